"""`run`: a job file of any kind."""

import copy
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from raywe.config.base import Job
from raywe.config.job_file import apply_overrides, read_job_file, set_nested
from raywe.errors import InputError

KINDS = {
    "dictionary": "DictionaryJob",
    "prepare": "PrepareJob",
    "embed": "EmbedJob",
    "align": "AlignJob",
    "seq2seq": "Seq2SeqJob",
    "lm": "LmJob",
    "tagger": "TaggerJob",
}
"""Each is run by `run_<kind>` in the pipeline of its name, which also knows its job class."""


def run(job: Any, set: Iterable[str] | Mapping[str, Any] = (), **settings: Any) -> Any:
    """Run a job file or a mapping like one, and return what it has trained.

    `set` holds overrides such as "embed.dim=100", and `settings` top-level ones such as `out`.
    Stages whose inputs and settings are unchanged are reused.
    """
    return run_job(*load_job(job, set, **settings))


def load_job(
    job: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] | Mapping[str, Any] = (),
    **settings: Any,
) -> tuple[str, Job]:
    """The job's kind, and its validated settings."""
    values = copy.deepcopy(dict(job)) if isinstance(job, Mapping) else read_job_file(job)
    if isinstance(overrides, Mapping):
        settings = {**overrides, **settings}
    else:
        apply_overrides(values, [overrides] if isinstance(overrides, str) else overrides)
    kind = values.pop("kind", "dictionary")
    origin = "" if isinstance(job, Mapping) else f"{job}: "
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"{origin}unknown kind {kind!r}; known: {', '.join(KINDS)}")
    shortcuts = (
        {"workers": "embed.workers", "method": "align.method"} if kind == "dictionary" else {}
    )
    for name, value in settings.items():
        set_nested(values, shortcuts.get(name, name), value)
    try:
        return kind, getattr(_pipeline(kind), KINDS[kind]).parse(values)
    except InputError as error:
        raise InputError(f"{origin}{error}") from None


def run_job(kind: str, job: Job) -> Any:
    return getattr(_pipeline(kind), f"run_{kind}")(job, reuse=True)


def _pipeline(kind: str) -> Any:
    return import_module(f"raywe.pipelines.{kind}")
