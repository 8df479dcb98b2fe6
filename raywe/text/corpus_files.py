"""Users' corpora, whatever their format, as batches of sentences."""

import csv
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raywe.errors import InputError
from raywe.storage import files
from raywe.text.delimited import parse_decimal
from raywe.text.tables import is_text, open_parquet

log = logging.getLogger(__name__)

BATCH_BYTES = 1 << 23
_ROWS = 4096
_HEAD_LINES = 20
_NAME_WORDS = 2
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
        case ".jsonl" | ".ndjson" | ".json":
            return _in_arrays(_read_json_lines(location, encoding, column))
        case ".csv" | ".tsv":
            return _in_arrays(_read_table(location, encoding, column))
        case ".tar" | ".tgz":
            raise InputError(f"{location}: is a tar archive; unpack it, and give its folder")
        case _:
            return _read_plain(location, encoding)


def _read_plain(location: str, encoding: str) -> Iterator[pa.Array]:
    rest = ""
    for text in files.read_text(location, encoding):
        if text.count("\0") > len(text) / 20:
            raise InputError(f"{location}: is full of NUL bytes; for UTF-16, use --encoding")
        text = rest + text.replace("\r", "\n").replace(files.BOM, "")  # Joined files have several.
        # A line longer than a chunk is cut at a space: every word of it is still trained on.
        end = text.rfind("\n") + 1
        if len(text) - end > files.CHUNK_BYTES:
            end = max(map(text.rfind, " \t\n")) + 1
        rest = text[end:]
        if len(rest) > 2 * files.CHUNK_BYTES:
            raise InputError(f"{location}: {len(rest):,} characters without a space between words")
        yield pc.split_pattern(pa.array([text[:end]], pa.large_string()), "\n").values
    yield pa.array([rest])


def _read_parquet(location: str, column: str | None) -> Iterator[pa.Array]:
    with open_parquet(location) as parquet:
        names = [field.name for field in parquet.schema_arrow if is_text(field.type)]
        chosen = _choose_column(location, names, column, parquet.schema_arrow.names)
        for batch in parquet.iter_batches(_ROWS, columns=[chosen], use_threads=False):
            batch.validate(full=True)  # Parquet does not check its strings' UTF-8.
            yield batch.column(0)


def _read_json_lines(location: str, encoding: str, column: str | None) -> Iterator[str]:
    records = _read_records(location, encoding)
    head = list(islice(records, _HEAD_LINES))
    if not head:
        return
    cells = [cell for record in head for cell in record.items()]
    names = {
        key: 0
        for key, value in cells
        if isinstance(value, str) or (value is None and _is_wanted(key, column))
    }
    chosen, others = _choose_column(location, list(names), column, [key for key, _ in cells]), 0
    for record in chain(head, records):
        if isinstance(text := record.get(chosen, 0), str):
            yield text.encode(errors="replace").decode()  # JSON can escape half a character.
        elif text is not None:
            others += 1
    if others:
        log.warning("%s: skipped %d records that have no text in %r", location, others, chosen)


def _read_records(location: str, encoding: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(files.read_lines(location, encoding), 1):
        try:
            if not line.strip():
                continue
            if isinstance(record := json.loads(line), dict):
                yield record
                continue
            cause = "it is no object"
        except json.JSONDecodeError as error:
            cause = error.msg
        except (ValueError, RecursionError):
            cause = "a number is too long, or the nesting too deep"
        if line.lstrip().startswith("["):
            cause = "it starts an array; write one object on each line"
        raise InputError(f"{location}, line {number}: not valid JSON Lines: {cause}")


def _read_table(location: str, encoding: str, column: str | None) -> Iterator[str]:
    lines = (
        line + "\n" for text in files.read_lines(location, encoding) for line in text.split("\r")
    )
    head = list(islice(lines, _HEAD_LINES))
    if len(head) < _HEAD_LINES and not "".join(head).strip():  # An empty part of a folder.
        return
    csv.field_size_limit(2**31 - 1)
    start, delimiter, names = _find_header(location, head, column)
    quoting: Any = csv.QUOTE_NONE if files.suffix(location) == ".tsv" else csv.QUOTE_MINIMAL
    below = head[start + 1 :]
    figures = _numeric_columns(csv.reader(below, delimiter=delimiter, quoting=quoting))
    if _is_data(names, figures, column):
        start, below, names = start - 1, head[start:], [str(n + 1) for n in range(len(names))]
    texts = [name for n, name in enumerate(names) if n not in figures or _is_wanted(name, column)]
    position = names.index(_choose_column(location, texts, column))
    rows = csv.reader(chain(below, lines), delimiter=delimiter, quoting=quoting, strict=True)
    try:
        for row in (row for row in rows if "".join(row).strip()):
            if len(names) == 1:
                yield delimiter.join(row)
            elif any(row[len(names) :]) or len(row) < len(names):
                raise csv.Error(f"{len(row)} fields under a header of {len(names)}")
            else:
                yield row[position]
    except csv.Error as error:
        raise InputError(f"{location}, line {start + 1 + rows.line_num}: {error}") from None


def _find_header(location: str, head: list[str], column: str | None) -> tuple[int, str, list[str]]:
    """The header's line, delimiter and names. A title may stand above the wanted name."""
    readings = []
    for number, line in enumerate(head):
        is_tsv = files.suffix(location) == ".tsv" and ("\t" in line or " " in line)
        delimiter = "\t" if is_tsv else max(",;\t", key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter), [])
        if any(names := [cell.strip() for cell in cells]):
            readings.append((number, delimiter, names))
    if not readings:
        raise InputError(f"{location}: has no header row")
    for number, delimiter, names in readings:
        # A row with a number in it is data, even if its text is the word "text".
        if any(_is_wanted(name, column) for name in names) and not any(map(str.isdecimal, names)):
            return number, delimiter, names
    for (number, delimiter, names), (below, _, cells) in pairwise(readings):
        is_apart = len(names) > 1 or below > number + 1
        if not (is_apart and names[0] and not any(names[1:]) and len(cells) > 1):  # No title.
            return number, delimiter, names
    return readings[-1]


def _is_data(names: list[str], figures: set[int], column: str | None) -> bool:
    """Whether the first row is no header, but a sentence or a row with its numbers."""
    if len(names) == 1:
        return column is None and len(names[0].split()) > _NAME_WORDS
    numbered = [n for n, name in enumerate(names) if parse_decimal(name) is not None]
    is_named = any(_is_wanted(name, column) and not name.isdecimal() for name in names)
    return bool(numbered) and figures.issuperset(numbered) and not is_named


def _numeric_columns(rows: Iterable[list[str]]) -> set[int]:
    """Columns of ids or scores, which are no candidates for the text."""
    cells = [
        (n, parse_decimal(cell.strip()))
        for row in rows
        for n, cell in enumerate(row)
        if cell.strip()
    ]
    return {n for n, _ in cells} - {n for n, number in cells if number is None}


def _is_wanted(name: str, column: str | None) -> bool:
    return name.casefold() == (column or "text").casefold()


def _choose_column(
    location: str, names: list[str], column: str | None, every: Iterable[str] = ()
) -> str:
    """One of the text columns `names`, which are among `every` column."""
    if matches := [name for name in names if _is_wanted(name, column)]:
        return (column or "text") if (column or "text") in matches else matches[0]
    other = next((name for name in every if _is_wanted(name, column)), None)
    if column is None and len(names) == 1 and other is None:
        return names[0]
    if other is not None:
        cause = f"its column {other!r} does not hold strings"
    elif not names:
        cause = "has no column of text"
    else:
        cause = f"has no text column {column!r}" if column else "has several text columns"
    choice = f"; choose with --column from: {', '.join(names)}" if names else ""
    raise InputError(f"{location}: {cause}{choice}")


def _in_arrays(texts: Iterator[str | None]) -> Iterator[pa.Array]:
    while batch := list(islice(texts, _ROWS)):
        yield pa.array(batch, pa.large_string())
