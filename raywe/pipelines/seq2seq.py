"""`train seq2seq`: a sentence translator from parallel text."""

import functools
import logging
import posixpath
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from raywe.config.seq2seq import Seq2SeqJob
from raywe.errors import InputError
from raywe.hardware import require_memory, resolve_device, usable_cores
from raywe.pipelines.placement import runs_on_ray
from raywe.pipelines.work_folder import CHECKPOINT, write_resumably
from raywe.seq2seq import pairs
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.learning import Plan, Rows
from raywe.seq2seq.translator import KIND, Translator
from raywe.storage import files
from raywe.storage.artifact import Artifact, is_current, recipe_of, write_artifact
from raywe.text.parallel import Batch, ParallelText
from raywe.text.tables import is_text, open_parquet
from raywe.training.checkpoint import Checkpoints, Report
from raywe.training.curves import show_report
from raywe.training.team import Team

log = logging.getLogger(__name__)

CURVES = ".curves"
"""In `out`, for `tensorboard --logdir`."""
VALID_PAIRS = 10_000
"""More would only slow every validation down."""

_VALID_SPLITS = ("valid", "validation", "val", "dev")
_CODE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2,4})?")

Runner = Callable[[Plan, str, Callable[[Report], None]], Translator]


def train_seq2seq(source: Any, target: Any = None, out: Any = None, **settings: Any) -> Translator:
    """Train a translator, and store it in `out` if given. Settings are `Seq2SeqJob`'s."""
    with tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        values = {"source": source, "target": target, "out": out or folder, **settings}
        return run_seq2seq(Seq2SeqJob.parse(values))


def run_seq2seq(job: Seq2SeqJob, reuse: bool = False) -> Translator:
    named = [job.source, job.target, job.valid_source, job.valid_target]
    recipe = recipe_of(job, filter(None, [*named, job.source_vectors, job.target_vectors]))
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return Translator.read(Artifact(job.out))

    with write_resumably(job.out, KIND, recipe) as (writer, work), ExitStack() as stack:
        data = _prepared(job, f"{work}/pairs", recipe)
        languages = Languages.read(data)
        _require_room(job, languages)
        first_rows = _first_rows(job, languages)
        threads, run = _choose_hardware(job, stack)
        checkpoints = Checkpoints(f"{work}/{CHECKPOINT}", recipe)
        if not is_current(checkpoints.location, recipe):
            files.remove(f"{job.out}/{CURVES}")
        plan = Plan(job, data.location, threads, checkpoints, first_rows)
        translator = run(plan, work, functools.partial(show_report, folder=f"{job.out}/{CURVES}"))
        translator.write(writer)
    return translator


def _prepared(job: Seq2SeqJob, folder: str, recipe: dict[str, Any]) -> Artifact:
    if not is_current(folder, recipe):
        text = _text(job, job.source, job.target, job.split, "train")
        valid = _validation_text(job, text)
        with write_artifact(folder, pairs.KIND, recipe) as writer:
            pairs.write_pairs(text, valid, _language_codes(job), job, writer)
    data = Artifact(folder)
    log.info("%s pairs, %s to validate on", f"{data.meta['pairs']:,}", len(data.table("valid")))
    return data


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


def _validation_text(job: Seq2SeqJob, training: ParallelText) -> Batch | None:
    split = _validation_split(job.valid_source or job.source)
    if job.valid_source:
        return _text(job, job.valid_source, job.valid_target, None, split).read(VALID_PAIRS)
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
    """As given, or as the columns' names or the files' endings suggest."""
    names: list[str] = []
    if job.columns:
        names = [name.strip() for name in job.columns.split(",")]
    elif files.suffix(job.source) == ".parquet":
        with open_parquet(job.source) as file:
            schema = file.schema_arrow.empty_table().flatten().schema
        names = [f.name.rpartition(".")[2] for f in schema if is_text(f.type) and f.name != "split"]
    elif job.target:
        first, second = (posixpath.basename(f).split(".") for f in (job.source, job.target))
        names = [part for part in first if part not in second][-1:]
        names += [part for part in second if part not in first][-1:]
    if len(names) != 2 or not all(map(_CODE.fullmatch, names)):
        names = ["source", "target"]
    codes = job.source_lang or names[0], job.target_lang or names[1]
    if codes[0] == codes[1] and not (job.source_lang and job.target_lang):
        raise InputError(
            f"{job.source}: seems to translate {names[0]} to {names[1]}; "
            "give both source_lang and target_lang"
        )
    return codes


def _require_room(job: Seq2SeqJob, languages: Languages) -> None:
    with torch.device("meta"):
        count = sum(p.numel() for p in build_network(job, *languages.sizes).parameters())
    # The weights and the candidates for averaging; on a CPU, also the gradient and two moments.
    copies = 2 + job.average + 3 * (job.device == "cpu")
    require_memory(4 * copies * count, f"{count:,} weights", "lower --dim, --layers or --average")
    for device in job.layer_devices:
        if (torch.device(device).index or 0) >= torch.cuda.device_count() and device != "cpu":
            raise InputError(f"layer_devices: this machine has no {device}")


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


def _choose_hardware(job: Seq2SeqJob, stack: ExitStack) -> tuple[int, Runner]:
    """A worker's threads, and what runs a plan: this process, or Ray (started on `stack`)."""
    if job.layer_devices or not runs_on_ray(job.workers, job.address):
        device = torch.device(next(iter(job.layer_devices), None) or resolve_device(job.device))
        return job.threads or min(8, usable_cores()), lambda plan, _, observe: plan(
            device, Team(), observe
        )
    from raywe.distributed.resources import require_shared, share_out
    from raywe.distributed.runtime import ray_cluster
    from raywe.distributed.train_networks import train_on_ray

    stack.enter_context(ray_cluster(job.address))
    share = share_out(job.workers, job.device, job.threads)
    require_shared(job.out)

    def run(plan: Plan, work: str, observe: Callable[[Report], None]) -> Translator:
        return Translator.read(Artifact(train_on_ray(plan, job.workers, share, work, observe)))

    return share.threads, run
