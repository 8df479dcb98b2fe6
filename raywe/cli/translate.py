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
        sys.stdout.buffer.write("".join("\t".join(ranked) + "\n" for ranked in batch).encode())
        sys.stdout.buffer.flush()


@job_command(TranslateJob, "models")
def _collect(job: TranslateJob) -> Result:
    lines = [ranked for batch in _translated_batches(job) for ranked in batch]
    return Result({"translations": lines if job.top > 1 else [best for best, *_ in lines]}, "")


@functools.wraps(_stream)
def translate(*models: str, json: bool = False, **flags: Any) -> None:
    (_collect if json else _stream)(*models, json=json, **flags)  # One JSON object cannot stream.


def _translated_batches(job: TranslateJob) -> Iterator[list[list[str]]]:
    from raywe.pipelines.translate import open_engine

    return map(open_engine(job.models, job), _arriving_lines(job.encoding))


def _arriving_lines(encoding: str) -> Iterator[list[str]]:
    """Whatever whole lines have arrived: one at a time from a person, thousands from a file."""
    from raywe.storage.files import decode, whole_lines

    chunks = iter(lambda: os.read(sys.stdin.fileno(), READ_BYTES), b"")
    return whole_lines(decode(chunks, encoding, "standard input"))
