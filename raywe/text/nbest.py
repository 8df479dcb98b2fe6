"""N-best lists in the format of Moses."""

import math
from typing import NamedTuple

from raywe.errors import InputError
from raywe.storage.files import read_lines

SEPARATOR = "|||"


class Entry(NamedTuple):
    """One translation of a source sentence."""

    sentence: int
    """The source's line, counted from 0."""
    text: str
    features: str
    score: float
    rest: tuple[str, ...] = ()
    """Any further fields, such as a word alignment."""

    def __str__(self) -> str:
        fields = str(self.sentence), self.text, self.features, f"{self.score:.6f}", *self.rest
        return f" {SEPARATOR} ".join(fields)


def read_nbest(location: str, sentences: int, encoding: str = "utf-8") -> list[Entry]:
    """The entries of a list for a source of so many `sentences`."""
    entries = []
    for number, line in enumerate(read_lines(location, encoding), 1):
        if line.strip():
            try:
                entries.append(_parse(line, sentences))
            except ValueError as error:
                raise InputError(f"{location}, line {number}: {error}") from None
    if not entries:
        raise InputError(f"{location}: holds no translations")
    return entries


def _parse(line: str, sentences: int) -> Entry:
    fields = [field.strip() for field in line.split(SEPARATOR)]
    if len(fields) < 4:
        raise ValueError("expected number ||| translation ||| features ||| score")
    sentence, text, features, score, *rest = fields
    if not sentence.isdecimal():
        raise ValueError(f"the sentence number {sentence[:30]!r} is not a whole number")
    if int(sentence) >= sentences:
        raise ValueError(
            f"is for sentence {sentence}, but the source has {sentences} lines, counted from 0"
        )
    try:
        value = float(score)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the score {score[:30]!r} is not a finite number")
    return Entry(int(sentence), text, features, value, tuple(rest))
