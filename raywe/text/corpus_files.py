"""Users' corpora, whatever their format, as batches of sentences."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raywe.errors import InputError
from raywe.storage import files
from raywe.text.tables import is_text, open_parquet

BATCH_BYTES = 1 << 23
_ROWS = 4096
_MOST_FILES = 1000


def group_files(locations: Sequence[str]) -> list[list[str]]:
    """Neighbouring files in groups worth a task, so that many tiny files cost little."""
    groups: list[list[str]] = []
    size = BATCH_BYTES
    for location in locations:
        if size >= BATCH_BYTES or len(groups[-1]) == _MOST_FILES:
            groups.append([])
            size = 0
        fs, path = files.locate(location)
        groups[-1].append(location)
        size += fs.size(path)
    return groups


def read_sentences(
    locations: Iterable[str], encoding: str, column: str | None
) -> Iterator[pa.Array]:
    """The files' lines or rows, as large_string arrays of about `BATCH_BYTES`, without nulls."""
    held: list[pa.Array] = []
    size = 0
    for location in locations:
        for rows in _read_file(location, encoding, column):
            held.append(rows.cast(pa.large_string()).drop_null())
            size += held[-1].nbytes
            if size >= BATCH_BYTES:
                yield pa.concat_arrays(held)
                held, size = [], 0
    if held:
        yield pa.concat_arrays(held)


def check_readable(locations: Sequence[str], encoding: str, column: str | None) -> None:
    """Read the start of the first and last files, so that most faults show before long work."""
    for location in dict.fromkeys([*locations[:2], *locations[-2:]]):
        next(_read_file(location, encoding, column), None)


def _read_file(location: str, encoding: str, column: str | None) -> Iterator[pa.Array]:
    match files.suffix(location):
        case ".parquet" | ".pq":
            return _read_parquet(location, column)
        case ".jsonl" | ".ndjson":
            return _in_arrays(_read_json_lines(location, encoding, column))
        case ".csv" | ".tsv":
            return _in_arrays(_read_table(location, encoding, column))
        case _:
            return _read_plain(location, encoding)


def _read_plain(location: str, encoding: str) -> Iterator[pa.Array]:
    rest = ""
    for text in files.read_text(location, encoding):
        text = rest + text
        # A line longer than a chunk is cut at a space: every word of it is still trained on.
        end = text.rfind("\n") + 1
        if len(text) - end > files.CHUNK_BYTES:
            end = max(map(text.rfind, " \t\r\n")) + 1
        rest = text[end:]
        if len(rest) > 2 * files.CHUNK_BYTES:
            raise InputError(f"{location}: {len(rest):,} characters without a space between words")
        yield pc.split_pattern(pa.array([text[:end]], pa.large_string()), "\n").values
    yield pa.array([rest])


def _read_parquet(location: str, column: str | None) -> Iterator[pa.Array]:
    with open_parquet(location) as parquet:
        names = [field.name for field in parquet.schema_arrow if is_text(field.type)]
        chosen = _choose_column(location, names, column)
        for batch in parquet.iter_batches(_ROWS, columns=[chosen], use_threads=False):
            batch.validate(full=True)  # Parquet does not check its strings' UTF-8.
            yield batch.column(0)


def _read_json_lines(location: str, encoding: str, column: str | None) -> Iterator[str | None]:
    chosen = None
    for number, line in enumerate(files.read_lines(location, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if chosen is None:
                names = [key for key, value in record.items() if isinstance(value, str | None)]
                chosen = _choose_column(location, names, column)
            text = record.get(chosen)
            # JSON can escape half a character, as in a tweet cut short.
            yield None if text is None else text.encode(errors="replace").decode()
        except json.JSONDecodeError as error:
            raise InputError(f"{location}, line {number}: not valid JSON: {error.msg}") from None
        except AttributeError:
            raise InputError(f"{location}, line {number}: not an object with a text") from None


def _read_table(location: str, encoding: str, column: str | None) -> Iterator[str]:
    lines = (line + "\n" for line in files.read_lines(location, encoding))
    head = list(islice(lines, 20))
    start, delimiter, names = _find_header(location, head, column)
    position = names.index(_choose_column(location, names, column))
    csv.field_size_limit(2**31 - 1)
    quoting: Any = csv.QUOTE_NONE if files.suffix(location) == ".tsv" else csv.QUOTE_MINIMAL
    rows = csv.reader(
        chain(head[start + 1 :], lines), delimiter=delimiter, quoting=quoting, strict=True
    )
    try:
        for row in rows:
            if len(names) == 1:
                yield delimiter.join(row)
            elif any(row[len(names) :]):
                raise csv.Error(f"{len(row)} fields under a header of {len(names)}")
            elif position < len(row):
                yield row[position]
    except csv.Error as error:
        raise InputError(f"{location}, line {start + 1 + rows.line_num}: {error}") from None


def _find_header(location: str, head: list[str], column: str | None) -> tuple[int, str, list[str]]:
    """The header's line, delimiter and names. A title may stand above the wanted name."""
    readings = []
    for number, line in enumerate(head):
        delimiter = max(",;\t", key=line.count)
        cells = next(csv.reader([line.strip("\r\n").replace("\r", " ")], delimiter=delimiter), [])
        if any(names := [cell.strip() for cell in cells]):
            readings.append((number, delimiter, names))
    if not readings:
        raise InputError(f"{location}: has no header row")
    wanted = (column or "text").casefold()
    return next((r for r in readings if wanted in map(str.casefold, r[2])), readings[0])


def _choose_column(location: str, names: list[str], column: str | None) -> str:
    wanted = column or "text"
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if matches:
        return wanted if wanted in matches else matches[0]
    if column is None and len(names) == 1:
        return names[0]
    if not names:
        raise InputError(f"{location}: has no column of text")
    cause = f"has no text column {column!r}" if column else "has several text columns"
    raise InputError(f"{location}: {cause}; choose with --column from: {', '.join(names)}")


def _in_arrays(texts: Iterator[str | None]) -> Iterator[pa.Array]:
    while batch := list(islice(texts, _ROWS)):
        yield pa.array(batch, pa.large_string())
