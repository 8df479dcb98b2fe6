"""The whole job: two corpora to vectors, an alignment, a score, a lexicon and an endpoint."""

import json
import logging
import re
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from raywe.alignment.alignment import Alignment
from raywe.config.align import AlignJob
from raywe.config.base import Settings
from raywe.config.dictionary import DictionaryJob, Side
from raywe.config.embed import EmbedJob
from raywe.config.lexicon import LexiconJob
from raywe.config.lm import LmJob
from raywe.config.serve import ServeJob
from raywe.config.text import PrepareJob
from raywe.errors import InputError
from raywe.evaluation.bli import score_bli
from raywe.evaluation.score import Score
from raywe.pipelines.align import run_align
from raywe.pipelines.embed import find_inputs, run_embed
from raywe.pipelines.lexicon import run_lexicon
from raywe.pipelines.prepare import run_prepare
from raywe.pipelines.serve import check_serve_settings, serving, wait_until_stopped
from raywe.storage import files
from raywe.storage.artifact import claim_folder, is_artifact
from raywe.text.dictionary import read_dictionary
from raywe.text.generated import generate_sentences, generated_dictionary

if TYPE_CHECKING:
    from raywe.translation.guided import GuidedTranslator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DictionaryRun:
    """What the whole job has made."""

    out: str
    alignment: Alignment
    score: Score | None
    lexicon: str
    """The file that holds the dictionary."""
    translations: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    """The endpoint that `translations` came from."""
    translator: "GuidedTranslator | None" = None
    """The alignment with its language model, if the job has an `lm` section."""

    def translate(self, text: Any) -> Any:
        return (self.translator or self.alignment).translate(text)


def run_dictionary(job: DictionaryJob, reuse: bool = False) -> DictionaryRun:
    job = job.replace(out=job.out.rstrip("/") or "/")  # A shell completes a folder with a slash.
    gold = _check_inputs(job)
    claim_folder(job.out)
    from raywe.distributed.resources import share_out
    from raywe.distributed.runtime import ray_cluster

    with ray_cluster(job.address), ExitStack() as stack:
        if "cuda" in (job.embed.device, job.align.device, job.lm and job.lm.device):
            share_out(1, "cuda")  # Raises now if there is none.
        source, target = (_vectors(job, side, reuse) for side in (job.source, job.target))
        log.info("== align")
        folder, lexicon = f"{job.out}/alignment", f"{job.out}/lexicon.tsv"
        languages = {"source_lang": job.source.lang, "target_lang": job.target.lang}
        stage = _given(job.align) | languages | {"source": source, "target": target, "out": folder}
        alignment = run_align(AlignJob.parse(stage), reuse)
        score = (
            score_bli(alignment, gold, job.evaluate.dictionary or "the grammar") if gold else None
        )
        run_lexicon(LexiconJob.parse(_given(job.lexicon) | {"alignment": folder, "out": lexicon}))
        translator = _guided(job, alignment, reuse) if job.lm else None
        run = DictionaryRun(job.out, alignment, score, lexicon, translator=translator)
        if not job.serve:
            return replace(run, translations={text: run.translate(text) for text in job.translate})

        log.info("== serve")
        stage = _given(job.serve, without="keep") | {"models": folder}
        stage |= {"lm": f"{job.out}/{job.target.lang}.lm"} if job.lm else {}
        url = stack.enter_context(serving(ServeJob.parse(stage)))
        translations = {text: _translate_over_http(job, url, text) for text in job.translate}
        if job.serve.keep:
            log.info("%sserving at %s until interrupted", f"{score}\n" if score else "", url)
            wait_until_stopped()
        return replace(run, translations=translations, url=url)


def _check_inputs(job: DictionaryJob) -> list[tuple[str, str]]:
    """Find now the faults that would stop a later stage. Returns the pairs to score with."""
    _check_side(job, "source", job.source)
    _check_side(job, "target", job.target)
    AlignJob.parse(_given(job.align) | {"source": "-", "target": "-"})
    for dictionary in filter(None, [job.align.dictionary, job.align.test_dictionary]):
        files.refuse_overwriting_inputs(f"{job.out}/lexicon.tsv", [dictionary])
        read_dictionary(dictionary, job.align.encoding)
    if job.serve:
        check_serve_settings(job.serve)
    if job.evaluate.dictionary:
        files.refuse_overwriting_inputs(f"{job.out}/lexicon.tsv", [job.evaluate.dictionary])
        languages = job.source.lang, job.target.lang
        return read_dictionary(job.evaluate.dictionary, job.evaluate.encoding, languages)
    if job.source.generated and job.target.generated:
        return [
            (en, fr) if job.source.lang == "en" else (fr, en) for en, fr in generated_dictionary()
        ]
    return []


def _check_side(job: DictionaryJob, name: str, side: Side) -> None:
    try:
        if side.corpus:
            find_inputs(_embed_job(job, side, side.corpus))
        elif side.vectors and not is_artifact(side.vectors):
            files.expand([side.vectors])
    except InputError as error:  # A job has settings where a command has flags.
        cause = re.sub(r"--(encoding|column)\b", rf"--set {name}.\1=NAME", str(error))
        raise InputError(f"{name}.{'corpus' if side.corpus else 'vectors'}: {cause}") from None


def _vectors(job: DictionaryJob, side: Side, reuse: bool) -> str:
    """Where the side's vectors are, once the stages that make them have run."""
    if side.vectors:
        return side.vectors
    stage = _embed_job(job, side, side.corpus or [_generate(job, side)])
    if not is_artifact(stage.corpus[0]):
        log.info("== prepare %s", side.lang)
        shared = stage.model_dump(include=set(PrepareJob.model_fields))
        corpus = f"{job.out}/{side.lang}.corpus"
        run_prepare(PrepareJob.parse(shared | {"text": stage.corpus, "out": corpus}), reuse)
        stage = stage.replace(corpus=corpus)
    log.info("== embed %s", side.lang)
    run_embed(stage, reuse)
    return stage.out


def _embed_job(job: DictionaryJob, side: Side, corpus: list[str]) -> EmbedJob:
    reading = side.model_dump(include={"encoding", "column"}, exclude_none=True)
    out = f"{job.out}/{side.lang}.vectors"
    return EmbedJob.parse(_given(job.embed) | reading | {"corpus": corpus, "out": out})


def _guided(job: DictionaryJob, alignment: Alignment, reuse: bool) -> "GuidedTranslator":
    from raywe.pipelines.lm import run_lm
    from raywe.translation.guided import GuidedTranslator

    assert job.lm
    side = job.target
    log.info("== lm %s", side.lang)
    stage = _embed_job(job, side, side.corpus or [_generated_file(job, side)])
    reading = stage.model_dump(include={"encoding", "column"})
    files_named = {"text": stage.corpus, "out": f"{job.out}/{side.lang}.lm"}
    return GuidedTranslator(
        alignment, run_lm(LmJob.parse(_given(job.lm) | reading | files_named), reuse)
    )


def _generated_file(job: DictionaryJob, side: Side) -> str:
    return f"{job.out}/{side.lang}.generated.txt"


def _generate(job: DictionaryJob, side: Side) -> str:
    assert side.generated
    location = _generated_file(job, side)
    sentences = generate_sentences(
        "en" if side.lang == "en" else "fr", side.generated, job.embed.seed
    )
    with files.replace_file(location) as file:
        file.write("\n".join([*sentences, ""]).encode())
    return location


def _given(section: Settings, without: str = "") -> dict[str, Any]:
    return section.model_dump(exclude_unset=True, exclude={without})


def _translate_over_http(job: DictionaryJob, url: str, text: str) -> str:
    assert job.serve
    query = {"q": text, "source": job.source.lang, "target": job.target.lang}
    if key := job.serve.required_key():
        query["api_key"] = key
    request = urllib.request.Request(
        f"{url}/translate", json.dumps(query).encode(), {"Content-Type": "application/json"}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # Not via HTTP_PROXY.
    with direct.open(request, timeout=60) as reply:
        return json.load(reply)["translatedText"]
