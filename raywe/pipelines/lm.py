"""`train lm` and `generate`: a language model from text, and text from it."""

import functools
import logging
import os
from collections.abc import Iterator
from typing import Any, Literal

from raywe.config.lm import LmJob
from raywe.config.text import TextSettings
from raywe.errors import InputError
from raywe.lm.learning import Plan
from raywe.lm.model import KIND, LanguageModel
from raywe.lm.networks import build_network
from raywe.lm.preparation import write_text
from raywe.lm.tokens import Splitter
from raywe.pipelines.load import load_artifact
from raywe.pipelines.network import require_room, train_network
from raywe.pipelines.prepare import find_text
from raywe.pipelines.work_folder import job_with_out
from raywe.storage.artifact import Artifact, ArtifactWriter, is_artifact
from raywe.text.corpus import Corpus
from raywe.text.corpus_files import read_sentences
from raywe.text.draft import Draft

log = logging.getLogger(__name__)


def train_lm(text: Any, out: Any = None, **settings: Any) -> LanguageModel:
    """Train a language model, and store it in `out` if given. Settings are `LmJob`'s."""
    with job_with_out(LmJob, out, text=text, **settings) as job:
        return run_lm(job)


def generate(model: Any, prompt: str = "", **settings: Any) -> str | list[str]:
    """A line sampled from a language model or its location; with `lines`, a list of them."""
    return open_lm(model).generate(prompt, **settings)


def open_lm(model: Any, device: Literal["auto", "cpu", "cuda"] = "auto") -> LanguageModel:
    """`model`, or the language model that is stored there."""
    if isinstance(model, str | os.PathLike):
        return load_artifact(model, KIND, device=device)
    if not isinstance(model, LanguageModel):
        raise InputError(f"expected a language model, not {model!r:.80}")
    return model


def run_lm(job: LmJob, reuse: bool = False) -> LanguageModel:
    text, valid = _find_inputs(job)
    prepare, plan = functools.partial(_prepare, job, text, valid), functools.partial(_plan, job)
    inputs = [*text, *valid, job.vocabulary]
    return train_network(job, inputs, KIND, LanguageModel.read, prepare, plan, reuse)


def _find_inputs(job: LmJob) -> tuple[list[str], list[str]]:
    """The text files or one prepared corpus, and the validation files, if they are readable."""
    reading = TextSettings(encoding=job.encoding, column=job.column)
    is_prepared = len(job.text) == 1 and is_artifact(job.text[0])
    text = job.text if is_prepared else find_text(job.text, reading, job.out)
    return text, find_text([job.valid], reading, job.out) if job.valid else []


def _prepare(job: LmJob, text: list[str], valid: list[str], writer: ArtifactWriter) -> None:
    splitter = Splitter(job.tokenizer)

    def read(locations: list[str]) -> Iterator[Draft]:
        return map(splitter, read_sentences(locations, job.encoding, job.column))

    if is_artifact(text[0]):
        corpus = Corpus.read(Artifact(text[0], "corpus"))
        splitter = _splitter_of(corpus, job)
        drafts: Iterator[Draft] = (Draft(corpus.vocab.words, *shard) for shard in corpus)
    else:
        drafts = read(text)
    write_text(drafts, read(valid) if valid else None, splitter, job, writer)


def _splitter_of(corpus: Corpus, job: LmJob) -> Splitter:
    tokenizer = corpus.tokenizer
    if "tokenizer" in job.model_fields_set and job.tokenizer != tokenizer.rule:
        raise InputError(
            f"{job.text[0]}: was made with tokenizer {tokenizer.rule}, which cannot change"
        )
    if len(corpus) < corpus.tokens:
        log.warning(
            "%s: preparing has dropped its rare words, %.1f%% of the text; a model of the text "
            "itself also learns where unknown words stand",
            job.text[0],
            100 * (1 - len(corpus) / corpus.tokens),
        )
    return Splitter(tokenizer.rule, tokenizer if tokenizer.phrases else None)


def _plan(job: LmJob, data: Artifact) -> Plan:
    log.info(
        "%s tokens, %s in the vocabulary", f"{data.meta['tokens']:,}", f"{data.meta['words']:,}"
    )
    require_room(job, lambda: build_network(job, data.meta["words"]))
    return Plan(job, data.location)
