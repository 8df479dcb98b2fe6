"""`raywe translate`."""

import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from raywe.cli.job_command import Result, job_command
from raywe.config.translate import TranslateJob

READ_BYTES = 1 << 18


@job_command(TranslateJob, "models")
def _stream(job: TranslateJob) -> None:
    """Translate standard input: one line out for each line in, as the lines arrive."""
    for batch in _translated_batches(job):
        sys.stdout.buffer.write("".join(_line(ranked, job.scores) for ranked in batch).encode())
        sys.stdout.buffer.flush()


@job_command(TranslateJob, "models")
def _collect(job: TranslateJob) -> Result:
    lines = [ranked for batch in _translated_batches(job) for ranked in batch]
    values = {"translations": lines}
    if job.scores:
        values["translations"] = [[one.text for one in ranked] for ranked in lines]
        values["scores"] = [[one.score for one in ranked] for ranked in lines]
    if job.top == 1:
        values = {name: [best for best, *_ in column] for name, column in values.items()}
    return Result(values, "")


@functools.wraps(_stream)
def translate(*models: str, json: bool = False, **flags: Any) -> None:
    (_collect if json else _stream)(*models, json=json, **flags)  # One JSON object cannot stream.


def _line(ranked: list[Any], has_scores: bool) -> str:
    fields = [f"{one.text}\t{one.score:.4f}" for one in ranked] if has_scores else ranked
    return "\t".join(fields) + "\n"


def _translated_batches(job: TranslateJob) -> Iterator[list[list[Any]]]:
    from raywe.pipelines.translate import open_engine

    return map(open_engine(job.models, job), _arriving_lines(job.encoding))


def _arriving_lines(encoding: str) -> Iterator[list[str]]:
    """Whatever whole lines have arrived: one at a time from a person, thousands from a file."""
    from raywe.storage.files import decode, whole_lines

    chunks = iter(lambda: os.read(sys.stdin.fileno(), READ_BYTES), b"")
    return whole_lines(decode(chunks, encoding, "standard input"))
