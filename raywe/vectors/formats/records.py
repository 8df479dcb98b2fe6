"""What the formats share: limits, and the checks on words and values, for reading and writing."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from raywe.errors import InputError
from raywe.hardware import require_memory
from raywe.text.delimited import name_places

log = logging.getLogger(__name__)

MAX_DIM = 65_536
MAX_WORD_BYTES = 65_536
BLOCK_BYTES = 1 << 20  # Small enough for a block and its parts to stay in the cache.
_BYTES_FOR_A_WORD = 150  # Its Python string, and its entries in a list and a dict.

_HEADER = re.compile(rb"[ \t]*([0-9]{1,30})[ \t]+([0-9]{1,30})[ \t\r]*")
_BREAKS_A_RECORD = re.compile(r"[ \t\n\r\v\f\0]")


class Header(NamedTuple):
    rows: int
    dim: int


def parse_header(line: bytes) -> Header | None:
    match = _HEADER.fullmatch(line)
    return Header(int(match[1]), int(match[2])) if match else None


def check_size(location: str, rows: int, dim: int) -> None:
    """Raise unless a table of this size is within the limits and fits this machine's memory."""
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"{location}: has {dim:,} dimensions; the limits are 1 to {MAX_DIM:,}")
    require_memory(
        rows * (4 * dim + _BYTES_FOR_A_WORD),
        f"{location}: {rows:,} rows of {dim} values",
        "check the header, or keep the first rows with `raywe convert --limit`",
    )


def check_finite(
    location: str, words: Sequence[str], matrix: np.ndarray, places: Sequence[int], unit: str
) -> None:
    """Raise at the first row that holds a NaN or an infinity. `places` numbers the rows."""
    if matrix.size and not np.isfinite([matrix.min(), matrix.max()]).all():
        row = int(np.isfinite(matrix).all(axis=1).argmin())
        raise InputError(
            f"{location}, {unit} {places[row]}: the vector of {words[row][:60]!r} has a "
            "non-finite value (NaN or infinity); the training that made it may have diverged"
        )


class Records:
    """The rows of one file, checked as they arrive. Of a repeated word, the first row is kept."""

    def __init__(self, location: str, unit: str, dim: int, limit: int | None) -> None:
        check_size(location, 0, dim)
        self.location, self.unit, self.dim, self.limit = location, unit, dim, limit
        self.rows_read = 0
        self._promised: int | None = None
        self._words: dict[str, None] = {}
        self._matrix = np.empty((0, dim), np.float32)
        self._repeats: dict[int, str] = {}

    def expect(self, rows: int) -> None:
        """Note how many rows the header promises, before the first is added."""
        self._promised, room = rows, max(0, min(rows, self.limit or rows))
        check_size(self.location, room, self.dim)
        with suppress(MemoryError):  # One piece gets huge pages. A false promise touches none.
            self._matrix = np.empty((room, self.dim), np.float32)

    @property
    def is_full(self) -> bool:
        return len(self._words) == self.limit

    def add(self, words: Sequence[str], matrix: np.ndarray, places: Sequence[int]) -> list[int]:
        """Take these rows, which stand at the lines or records `places`. Returns those kept."""
        kept = self._take_words(words, places)
        read = kept[-1] + 1 if self.is_full and kept else len(words)
        check_finite(self.location, words, matrix[:read], places, self.unit)
        check_size(self.location, len(self._words), self.dim)
        if (end := len(self._words)) > len(self._matrix):
            self._matrix.resize((end, self.dim), refcheck=False)  # In place: never held twice.
        self._matrix[end - len(kept) : end] = matrix if len(kept) == len(words) else matrix[kept]
        return kept

    def _take_words(self, words: Sequence[str], places: Sequence[int]) -> list[int]:
        distinct = dict.fromkeys(words)
        all_fit = self.limit is None or len(self._words) + len(words) <= self.limit
        if all_fit and len(distinct) == len(words) and self._words.keys().isdisjoint(words):
            self._words |= distinct
            self.rows_read += len(words)
            return list(range(len(words)))
        kept = []
        for row, word in enumerate(words):
            if self.is_full:
                break
            if word in self._words:
                self._repeats[int(places[row])] = word
            else:
                self._words[word] = None
                kept.append(row)
            self.rows_read += 1
        return kept

    def finish(self) -> tuple[list[str], np.ndarray]:
        """The words and their matrix."""
        if not self._words:
            raise InputError(f"{self.location}: holds no vectors")
        if self._promised not in (None, self.rows_read) and not self.is_full:
            log.warning(
                "%s: the header promises %d rows, and the file has %d whole rows; loaded those",
                *(self.location, self._promised, self.rows_read),
            )
        if self._repeats:
            log.warning(
                "%s, %s: duplicate words, such as %r; kept the first vector of each",
                self.location,
                name_places(list(self._repeats), self.unit),
                next(iter(self._repeats.values())),
            )
        return list(self._words), self._matrix[: len(self._words)]


def decode_words(
    location: str, raw: Sequence[bytes], places: Sequence[int], unit: str, encoding: str
) -> list[str]:
    """Decode words. One that ends inside a character is kept, as word2vec.c cuts by bytes."""
    with suppress(UnicodeDecodeError):
        return [word.decode(encoding) for word in raw]
    words, cut = [], []
    for word, place in zip(raw, places, strict=True):
        try:
            words.append(word.decode(encoding))
        except UnicodeDecodeError as error:
            # A short word that seems cut is Latin-1 with an accent at its end.
            if error.reason != "unexpected end of data" or len(word) < 48:
                raise InputError(
                    f"{location}, {unit} {place}: not valid {encoding.upper()}; "
                    "name the file's encoding with --encoding"
                ) from None
            words.append(word.decode(encoding, "replace"))
            cut.append(place)
    if cut:
        log.warning(
            "%s, %s: the word ends inside a character; its invalid %s was replaced by U+FFFD",
            *(location, name_places(cut, unit), encoding.upper()),
        )
    return words


def check_spellable(location: str, words: Sequence[str]) -> None:
    """Raise if a word cannot stand in a format that ends each word at a space."""
    if not all(words) or _BREAKS_A_RECORD.search("".join(words)):
        word = next(word for word in words if not word or _BREAKS_A_RECORD.search(word))
        raise InputError(
            f"{location}: this format cannot hold the word {word!r}, which is empty or has a "
            "space or line break; write .parquet, or use `raywe convert --underscores`"
        )
    if len(word := max(words, key=len)) > MAX_WORD_BYTES // 4:
        raise InputError(f"{location}: the word {word[:30]!r}... is too long; write .parquet")
