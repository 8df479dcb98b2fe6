"""`prepare`: text to tokenised Parquet shards and a vocabulary."""

import os
from collections.abc import Sequence
from typing import Any

from raywe.config.base import PlacementSettings
from raywe.config.text import PrepareJob, TextSettings
from raywe.errors import InputError
from raywe.hardware import usable_cores
from raywe.pipelines.placement import runs_on_ray
from raywe.storage import files
from raywe.storage.artifact import Artifact, is_artifact, is_current, recipe_of, write_artifact
from raywe.text.corpus import Corpus
from raywe.text.corpus_files import check_readable
from raywe.text.preparation import Known, ThreadMapper, prepare_corpus

_MOST_THREADS = 8  # Beyond this the tokenizer's Python rule, under the GIL, is the limit.


def prepare(text: Any, out: Any, **settings: Any) -> Corpus:
    """Tokenise and encode `text` once, for several runs of `embed`. Settings are `PrepareJob`'s."""
    return run_prepare(PrepareJob.parse({"text": text, "out": out, **settings}))


def run_prepare(job: PrepareJob, reuse: bool = False) -> Corpus:
    inputs = find_text(job.text, job, job.out)
    recipe = recipe_of(job, inputs)
    if not (reuse and is_current(job.out, recipe)):
        write_corpus(inputs, job, job, job.out, recipe)
    return Corpus.read(Artifact(job.out))


def find_text(locations: Sequence[str], settings: TextSettings, out: str | None) -> list[str]:
    """The files of a corpus, after a quick look for what would stop them being read."""
    for location in filter(is_artifact, locations):
        kind = Artifact(location).manifest.kind
        raise InputError(f"{location}: is an artifact of kind {kind!r}, and text is expected here")
    inputs = files.expand(locations)
    if out and (inside := [name for name in inputs if name.startswith(f"{files.absolute(out)}/")]):
        raise InputError(f"{inside[0]}: is an input and lies inside --out; choose another --out")
    for name in inputs:
        if name.startswith("/") and not os.path.isfile(name):
            raise InputError(f"{name}: is no regular file, and a corpus is read more than once")
    check_readable(inputs, settings.encoding, settings.column)
    return inputs


def write_corpus(
    inputs: list[str],
    settings: TextSettings,
    where: PlacementSettings,
    out: str,
    recipe: dict[str, Any],
    known: Known | None = None,
) -> None:
    with write_artifact(out, "corpus", recipe) as writer:
        if not runs_on_ray(where.workers, where.address):
            prepare_corpus(
                inputs, settings, writer, ThreadMapper(min(usable_cores(), _MOST_THREADS)), known
            )
            return
        from raywe.distributed.runtime import ray_cluster

        with ray_cluster(where.address):
            from raywe.distributed.data import DataMapper
            from raywe.distributed.resources import require_shared, share_out

            share_out(1, "cpu")
            require_shared(out, inputs)
            prepare_corpus(inputs, settings, writer, DataMapper(where.workers), known)
