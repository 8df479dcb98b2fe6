"""`raywe translate`."""

import codecs
import os
import sys
from collections.abc import Iterator

from raywe.cli.job_command import job_command
from raywe.config.translate import TranslateJob
from raywe.errors import InputError

READ_BYTES = 1 << 18


@job_command(TranslateJob, "models")
def translate(job: TranslateJob) -> None:
    """Translate standard input: one line out for each line in, as the lines arrive."""
    from raywe.pipelines.translate import open_engine

    engine = open_engine(job.models, job)
    for lines in _arriving_lines(job.encoding):
        text = "".join("\t".join(ranked) + "\n" for ranked in engine(lines))
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def _arriving_lines(encoding: str) -> Iterator[list[str]]:
    """Whatever whole lines have arrived: one at a time from a person, thousands from a file."""
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder = codecs.getincrementaldecoder("utf-8-sig" if is_utf8 else encoding)()
    rest, line = "", 1
    while True:
        data = os.read(sys.stdin.fileno(), READ_BYTES)
        try:
            *lines, rest = (rest + decoder.decode(data, final=not data)).split("\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"standard input, line {line}: not valid {encoding.upper()}; "
                "name its encoding with --encoding"
            ) from None
        if rest and not data:
            lines.append(rest)
        line += len(lines)
        if lines:
            yield [text.removesuffix("\r") for text in lines]
        if not data:
            return
