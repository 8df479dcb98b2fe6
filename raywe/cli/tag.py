"""`raywe tag`."""

import functools
import io
import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from raywe.cli.job_command import Result, job_command
from raywe.config.tagger import TagJob

if TYPE_CHECKING:
    from raywe.pipelines.tag import Tagged


@job_command(TagJob, "model", "file")
def _stream(job: TagJob) -> None:
    """Tag text with a sentence on each line, or fill in the tags of CoNLL-U."""
    for sentence in _tagged(job):
        sys.stdout.buffer.write(sentence.text.encode())
        sys.stdout.buffer.flush()


@job_command(TagJob, "model", "file")
def _collect(job: TagJob) -> Result:
    return Result(
        {"sentences": [{"words": one.words, "tags": one.tags} for one in _tagged(job)]}, ""
    )


@functools.wraps(_stream)
def tag(*arguments: str, json: bool = False, **flags: Any) -> None:
    (_collect if json else _stream)(*arguments, json=json, **flags)


def _tagged(job: TagJob) -> Iterator["Tagged"]:
    from raywe.pipelines.tag import open_tagger, tag_lines
    from raywe.storage.files import decode, read_lines, whole_lines

    tagger = open_tagger(job.model)
    if job.file:
        return tag_lines(tagger, read_lines(job.file, job.encoding), job, job.file)
    stdin, origin = cast(io.BufferedReader, sys.stdin.buffer), "standard input"
    arriving = whole_lines(decode(iter(stdin.read1, b""), job.encoding, origin))
    options = {"at_once": 1} if sys.stdin.isatty() else {}  # A person waits for each answer.
    return tag_lines(tagger, itertools.chain.from_iterable(arriving), job, origin, **options)
