"""Scoring a model against gold data."""

import os
from collections.abc import Sequence
from typing import Any

from raywe.alignment.alignment import Alignment
from raywe.config.evaluate import EvaluateJob
from raywe.errors import InputError
from raywe.evaluation.bli import score_bli
from raywe.evaluation.score import Score
from raywe.pipelines.load import load
from raywe.text.dictionary import read_dictionary

Path = str | os.PathLike[str]


def evaluate(task: str, model: Any, files: Path | Sequence[Path], **settings: Any) -> Score:
    """Score `model`, which is a location or a loaded model, on the gold data in `files`."""
    is_loaded = not isinstance(model, str | os.PathLike)
    values = {"task": task, "model": repr(model) if is_loaded else model, "files": files}
    return run_evaluate(EvaluateJob.parse(values | settings), model if is_loaded else None)


def run_evaluate(job: EvaluateJob, model: Any = None) -> Score:
    """Run `job`. A `model` that is already loaded stands in for `job.model`."""
    if model is None:
        model = load(job.model, job.model_encoding)
    if not isinstance(model, Alignment):
        raise InputError(f"{job.model}: the {job.task} task needs an alignment")
    pairs = [pair for file in job.files for pair in read_dictionary(file, job.encoding)]
    return score_bli(model, pairs, ", ".join(job.files))
