"""One query for neighbours, or one analogy."""

import os
from collections.abc import Sequence
from typing import Any

from raywe.config.base import as_list
from raywe.config.similar import SimilarJob
from raywe.pipelines.load import expect_spaces, load
from raywe.vectors.queries import Neighbour


def similar(model: Any, words: str | Sequence[str], **settings: Any) -> list[Neighbour]:
    """The words nearest to `words` in `model`, which is a location or a loaded model."""
    is_loaded = not isinstance(model, str | os.PathLike)
    values = {"model": repr(model) if is_loaded else model, "words": as_list(words), **settings}
    values["negative"] = as_list(settings.get("negative", []))
    return run_similar(SimilarJob.parse(values), model if is_loaded else None)


def run_similar(job: SimilarJob, model: Any = None) -> list[Neighbour]:
    """Run `job`. A `model` that is already loaded stands in for `job.model`."""
    if model is None:
        model = load(job.model, job.encoding)
    source, target = expect_spaces(job.model, model)
    positive, negative = job.words, job.negative
    if job.analogy:
        positive, negative = job.words[1:], job.words[:1]
    if source is target:
        return source.most_similar(positive, job.top, negative=negative, rule=job.rule)
    near, away = ([source[word] for word in words] for words in (positive, negative))
    return target.most_similar(near, job.top, negative=away, rule=job.rule)
