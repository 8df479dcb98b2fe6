"""word2vec text and GloVe: a word and its values on each line, with or without a header.

Arrow splits and converts whole blocks of lines, on several threads. Only the lines that are not
plain `word value value ...` pass through Python.
"""

import codecs
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raywe.errors import InputError
from raywe.hardware import usable_cores
from raywe.storage import files
from raywe.text.delimited import name_places
from raywe.threads import map_ahead
from raywe.vectors.formats.records import (
    BLOCK_BYTES,
    MAX_DIM,
    Header,
    Records,
    decode_words,
    parse_header,
)

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 64 * MAX_DIM
_MOST_THREADS = 8
_FIRST_ROWS = 20
_NUMBER = re.compile(
    rb"[+-]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE
)


class _Block(NamedTuple):
    first_line: int
    data: bytes


class _Rows(NamedTuple):
    words: list[bytes]
    matrix: np.ndarray
    lines: list[int]


def read_text(
    location: str, encoding: str = "utf-8", limit: int | None = None
) -> tuple[list[str], np.ndarray]:
    """The words and float32 matrix of a text file, or its first `limit` words."""
    blocks = _blocks(location, encoding)
    header, first = _take_header(location, next(blocks, _Block(1, b"")))
    records = Records(location, "line", _dimension(location, header, first), limit)
    if header:
        records.expect(header.rows)
    spaced: list[int] = []
    last = first

    def parse(block: _Block) -> tuple[_Block, _Rows]:
        return block, _parse_plain(block, records.dim) or _parse_any(location, block, records.dim)

    threads = min(usable_cores(), _MOST_THREADS)
    for last, rows in map_ahead(parse, itertools.chain([first], blocks), threads):  # noqa: B007
        words = decode_words(location, rows.words, rows.lines, "line", "utf-8")
        kept = records.add(words, rows.matrix, rows.lines)
        spaced += [rows.lines[row] for row in kept if " " in words[row] or "\t" in words[row]]
        if records.is_full:
            break
    # The last value may have lost digits, which only the header can tell.
    if (
        header
        and records.rows_read < header.rows
        and last.data[-1:].strip()
        and not records.is_full
    ):
        raise InputError(
            f"{location}, line {rows.lines[-1]}: the file ends inside this row, at row "
            f"{records.rows_read:,} of the {header.rows:,} that the header promises"
        )
    if spaced:
        log.warning(
            "%s, %s: the word holds a space; took the last %d fields as its vector",
            *(location, name_places(spaced), records.dim),
        )
    return records.finish()


def _blocks(location: str, encoding: str) -> Iterator[_Block]:
    """The file as UTF-8, in blocks of whole lines."""
    line, rest = 1, b""
    for chunk in _utf8_chunks(location, encoding):
        end = chunk.rfind(b"\n") + 1
        if end:
            yield _Block(line, b"".join([rest, memoryview(chunk)[:end]]))
            line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        rest = chunk[end:] if end else rest + chunk
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(
                f"{location}, line {line}: longer than the limit of {MAX_LINE_BYTES:,} bytes"
            )
    if rest:
        yield _Block(line, rest)


def _utf8_chunks(location: str, encoding: str) -> Iterator[bytes]:
    if codecs.lookup(encoding).name != "utf-8":
        yield from (text.encode() for text in files.read_text(location, encoding))
        return
    with files.open_bytes(location) as file:  # Only the words need decoding.
        yield file.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        yield from iter(lambda: file.read(BLOCK_BYTES), b"")


def _take_header(location: str, block: _Block) -> tuple[Header | None, _Block]:
    """The header, if there is one, and the block from its first row on."""
    data = block.data.lstrip(b"\r\n")
    number = 1 + block.data.count(b"\n", 0, len(block.data) - len(data))
    line, _, rest = data.partition(b"\n")
    if not line:
        raise InputError(f"{location}: holds no vectors")
    if b"\0" in line:
        raise InputError(
            f"{location}, line {number}: not valid UTF-8 text, nor a binary vector format; "
            "if it is UTF-16, say so with --encoding"
        )
    if b"\r" in line.rstrip():
        raise InputError(f"{location}, line {number}: holds a lone CR; end lines with LF or CRLF")
    header = parse_header(line)
    return header, _Block(number + 1, rest) if header or _numbers_columns(line) else _Block(
        number, data
    )


def _numbers_columns(line: bytes) -> bool:
    """Whether this is the header 0, 1, 2, ... that pandas puts above a matrix in a TSV file."""
    names = line.rstrip().split(b"\t")[1:]
    return len(names) > 2 and names == [b"%d" % n for n in range(len(names))]


def _dimension(location: str, header: Header | None, block: _Block) -> int:
    """The header's dimension, unless most of the first rows exceed it; or else theirs."""
    lines = block.data.split(b"\n", _FIRST_ROWS)[:_FIRST_ROWS]
    widths = Counter(count_values(line) for line in lines if line.strip())
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    if header and usual > header.dim and widths[usual] > widths[header.dim]:
        raise InputError(
            f"{location}, line {block.first_line - 1}: the header gives {header.dim} dimensions, "
            f"but the rows have {usual} values"
        )
    if not header and not usual:
        raise InputError(
            f"{location}, line {block.first_line}: not word vectors; expected a word and its "
            "values, with spaces between them"
        )
    if not header and lacks_words([line.split()[0] for line in lines if line.strip()]):
        raise InputError(
            f"{location}, line {block.first_line}: the rows start with values; put each row's "
            "word in front of it"
        )
    return header.dim if header else usual


def lacks_words(starts: list[bytes]) -> bool:
    """Whether rows with these first fields are a bare matrix, as NumPy and TensorBoard write."""
    return len(starts) > 1 and all(b"." in field and _NUMBER.fullmatch(field) for field in starts)


def count_values(line: bytes) -> int:
    """How many numbers end this line, after its word."""
    return sum(1 for _ in itertools.takewhile(_NUMBER.fullmatch, line.split()[:0:-1]))


def _parse_plain(block: _Block, dim: int) -> _Rows | None:
    """A block in which single spaces divide each line into dim + 1 fields, or else None."""
    if b"\t" in block.data:
        return None
    lines = pc.split_pattern(pa.array([block.data], pa.binary()), "\n").flatten()
    lines = pc.ascii_rtrim(lines.view(pa.string()), " \r")
    filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
    if len(filled) and filled[-1] == len(filled) - 1:
        lines = lines[: len(filled)]
    else:
        lines = lines.take(filled)
    halves = pc.split_pattern(lines, " ", max_splits=1)
    try:
        values = pc.split_pattern(pc.list_element(halves, 1), " ")
        if (pc.list_value_length(values).to_numpy() != dim).any():
            return None
        matrix = values.flatten().cast(pa.float32()).to_numpy().reshape(-1, dim)
    except pa.ArrowInvalid:
        return None
    words = pc.list_element(halves, 0).view(pa.binary()).to_pylist()
    return _Rows(words, matrix, (filled + block.first_line).tolist())


def _parse_any(location: str, block: _Block, dim: int) -> _Rows:
    """Line by line: tabs, runs of spaces, decimal commas, words with spaces, and errors."""
    words, rows, lines = [], [], []
    for number, line in enumerate(block.data.split(b"\n"), block.first_line):
        if not line.strip():
            continue
        fields = line.rsplit(None, dim)
        if len(fields) == dim and line.startswith(b" ") and _NUMBER.fullmatch(fields[0]):
            fields.insert(0, b" " if line.startswith(b"  ") else b"")  # The word is blank.
        word, *values = fields
        text = b" ".join(values)
        try:
            row = np.array(text.replace(b",", b".").split(), np.float64)
        except ValueError:
            row = None
        if row is None or len(row) != dim or b"_" in text or _holds_values(word):
            raise InputError(f"{location}, line {number}: {_describe_fault(line, dim)}")
        words.append(word.strip(b" \t") or word)
        rows.append(row)
        lines.append(number)
    with np.errstate(over="ignore"):  # Reported later, as a non-finite value.
        return _Rows(words, np.array(rows, np.float32).reshape(-1, dim), lines)


def _holds_values(word: bytes) -> bool:
    """`route 66` and `web 2.0` are words; `pont 0.25 -0.5` is part of a row that is too long."""
    decimals = sum(b"." in part and bool(_NUMBER.fullmatch(part)) for part in word.split()[1:])
    return decimals > (0 if b"\t" in word else 1)


def _describe_fault(line: bytes, dim: int) -> str:
    fields = line.split()
    if len(fields) <= dim:
        return f"a short row: {len(fields) - 1} values, where {dim} are expected"
    for field in fields[-dim:]:
        if not _NUMBER.fullmatch(field):
            found = field[:30].decode(errors="replace")
            return f"expected {dim} numbers after the word, found {found!r}"
    return f"more fields than a word and {dim} values"


def write_text(file: BinaryIO, words: list[str], matrix: np.ndarray, header: bool) -> None:
    """Write each value in the fewest digits that give the same float32 back."""
    dim = matrix.shape[1]
    step = max(1, BLOCK_BYTES // (8 * dim))

    def spell(start: int) -> pa.Buffer:
        digits = pa.array(matrix[start : start + step].ravel()).cast(pa.string())
        offsets = np.arange(0, len(digits) + 1, dim, dtype=np.int32)
        values = pc.binary_join(pa.ListArray.from_arrays(offsets, digits), " ")
        lines = pc.binary_join_element_wise(words[start : start + step], values, " ")
        return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()

    if header:
        file.write(b"%d %d\n" % matrix.shape)
    for block in map_ahead(spell, range(0, len(words), step), min(usable_cores(), _MOST_THREADS)):
        file.write(memoryview(block))
        file.write(b"\n")
