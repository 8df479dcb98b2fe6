"""`train seq2seq`: a sentence translator from parallel text."""

import functools
import logging
from dataclasses import replace
from typing import Any

import torch

from raywe.config.seq2seq import Seq2SeqJob
from raywe.errors import InputError
from raywe.pipelines.language_codes import codes_of_columns, codes_of_files
from raywe.pipelines.network import require_room, train_network
from raywe.pipelines.work_folder import job_with_out
from raywe.seq2seq import pairs
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.learning import Plan, Rows
from raywe.seq2seq.translator import KIND, Translator
from raywe.storage import files
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.text.delimited import names_columns
from raywe.text.parallel import Batch, ParallelText
from raywe.text.tables import is_text, open_parquet

log = logging.getLogger(__name__)

VALID_PAIRS = 10_000
"""More would only slow every validation down."""

_VALID_SPLITS = ("valid", "validation", "val", "dev")


def train_seq2seq(source: Any, target: Any = None, out: Any = None, **settings: Any) -> Translator:
    """Train a translator, and store it in `out` if given. Settings are `Seq2SeqJob`'s."""
    with job_with_out(Seq2SeqJob, out, source=source, target=target, **settings) as job:
        return run_seq2seq(job)


def run_seq2seq(job: Seq2SeqJob, reuse: bool = False) -> Translator:
    texts = [job.source, job.target, job.valid_source, job.valid_target]
    inputs = [*texts, job.source_vectors, job.target_vectors]
    prepare, plan = functools.partial(_prepare, job), functools.partial(_plan, job)
    return train_network(
        job, inputs, KIND, Translator.read, prepare, plan, reuse, job.layer_devices
    )


def _prepare(job: Seq2SeqJob, writer: ArtifactWriter) -> None:
    for device in job.layer_devices:
        if (torch.device(device).index or 0) >= torch.cuda.device_count() and device != "cpu":
            raise InputError(f"layer_devices: this machine has no {device}")
    text, codes = _text(job, job.source, job.target, job.split, "train"), _language_codes(job)
    pairs.write_pairs(text, _validation_text(job, text, codes), codes, job, writer)


def _plan(job: Seq2SeqJob, data: Artifact) -> Plan:
    log.info("%s pairs, %s to validate on", f"{data.meta['pairs']:,}", len(data.table("valid")))
    languages = Languages.read(data)
    require_room(job, lambda: build_network(job, *languages.sizes))
    return Plan(job, data.location, _first_rows(job, languages))


def _text(
    job: Seq2SeqJob, source: str, target: str | None, split: str | None, default_split: str | None
) -> ParallelText:
    is_one_file = target is None or (source == target and files.suffix(source) == ".parquet")
    takes_columns = is_one_file or source == job.source
    return ParallelText(
        [source] if is_one_file or target is None else [source, target],
        columns=job.columns.split(",") if job.columns and takes_columns else None,
        languages=[job.source_lang, job.target_lang],
        split=split,
        default_split=default_split,
        encoding=job.encoding,
    )


def _validation_text(
    job: Seq2SeqJob, training: ParallelText, codes: tuple[str, str]
) -> Batch | None:
    split = _validation_split(job.valid_source or job.source)
    if job.valid_source:
        valid = _text(job, job.valid_source, job.valid_target, None, split)
        return replace(valid, languages=codes).read(VALID_PAIRS)  # Its columns may be turned.
    if split and job.split not in ("all", split):
        return replace(training, split=split).read(VALID_PAIRS)
    return None


def _validation_split(location: str) -> str | None:
    if files.suffix(location) != ".parquet":
        return None
    with open_parquet(location) as file:
        if "split" not in file.schema_arrow.names:
            return None
        batches = file.iter_batches(columns=["split"])
        names = {name for batch in batches for name in batch["split"].unique().to_pylist()}
    return next((name for name in _VALID_SPLITS if name in names), None)


def _language_codes(job: Seq2SeqJob) -> tuple[str, str]:
    """As given, or as the names of the columns or the files suggest."""
    if job.source_lang and job.target_lang:
        return job.source_lang, job.target_lang
    if job.target in (None, job.source):
        source, target = codes_of_columns(_column_names(job))
    else:
        source, target = codes_of_files(job.source, job.target)
    codes = job.source_lang or source or "source", job.target_lang or target or "target"
    if codes[0] == codes[1]:
        raise InputError(
            f"{job.source}: seems to translate {source or 'source'} to {target or 'target'}; "
            "give both source_lang and target_lang"
        )
    return codes


def _column_names(job: Seq2SeqJob) -> list[str]:
    if job.columns:
        return [name.strip() for name in job.columns.split(",")]
    if files.suffix(job.source) == ".parquet":
        with open_parquet(job.source) as file:
            schema = file.schema_arrow.empty_table().flatten().schema
        return [f.name.rpartition(".")[2] for f in schema if is_text(f.type) and f.name != "split"]
    first = next(files.read_lines(job.source, job.encoding), "")
    names = [name.strip() for name in first.split("\t")[:2]]
    return names if len(names) == 2 and names_columns(*names) else []


def _first_rows(job: Seq2SeqJob, languages: Languages) -> tuple[Rows | None, Rows | None]:
    if not (job.source_vectors or job.target_vectors):
        return None, None
    from raywe.pipelines.load import expect_spaces, load
    from raywe.seq2seq.word_vectors import first_rows

    def space(location: str | None, side: int, code: str) -> Any:
        if location is None:
            return None
        model = load(location, job.encoding)
        codes = [getattr(model, name, None) for name in ("source_lang", "target_lang")]
        return expect_spaces(location, model)[codes.index(code) if code in codes else side]

    spaces = (
        space(job.source_vectors, 0, languages.source_lang),
        space(job.target_vectors, 1, languages.target_lang),
    )
    return first_rows((languages.source, languages.target), spaces, job.width)
