"""Bilingual dictionaries: a source entry and a translation on each line."""

import logging
import os
import re
from collections.abc import Iterator, Sequence

from raywe.errors import InputError
from raywe.text.delimited import (
    Row,
    is_backwards,
    is_sentence,
    name_places,
    named_columns,
    names_columns,
    parse_decimal,
    read_rows,
)

log = logging.getLogger(__name__)

MAX_LINES = 10_000_000

_BETWEEN_TRANSLATIONS = re.compile(r"[;|\n]|(?<!\d),|,(?!\d)")


def read_dictionary(
    location: str | os.PathLike[str], encoding: str = "utf-8", languages: Sequence[str | None] = ()
) -> list[tuple[str, str]]:
    """The distinct (source, translation) pairs, in the file's order and with its capitals.

    If a header names the source and target `languages` the other way round, pairs are turned.
    """
    location = os.fspath(location)
    rows: list[Row] = []
    for row in read_rows(location, 2, encoding):
        if len(rows) == MAX_LINES:
            raise InputError(f"{location}: has more than the limit of {MAX_LINES:,} lines")
        rows.append(row)
    if (columns := _entry_columns(rows)) is not None:
        rows = [row._replace(fields=row.fields[columns] or [""]) for row in rows]
    start, has_header = _first_entry(rows)
    if start:
        lines = name_places([row.line for row in rows[:start]])
        log.info("%s, %s: skipped as a title or header", location, lines)
    pairs = list(dict.fromkeys(_pairs(location, rows[start:], has_header)))
    if not pairs:
        raise InputError(f"{location}: holds no word pairs; expected a word and its translation")
    if has_header:
        first, second = rows[start - 1].fields[:2]
        if is_backwards(first, second, languages):
            return [(source, target) for target, source in pairs]
    return pairs


def _entry_columns(rows: list[Row]) -> slice | None:
    """Where the entries stand, if not at the start: as a header says, or after row numbers."""
    wide = [row for row in rows[:10] if len(row.fields) > 2 and row.separator != " "]
    for row in wide[:1]:
        if len(named := named_columns(row.fields)) == 2 and named != [0, 1]:
            return slice(named[0], named[1] + 1, named[1] - named[0])
    numbered = [row.fields for row in rows[:100] if row.fields[0].isdecimal()]
    with_pairs = sum(len(cells) > 2 and parse_decimal(cells[2]) is None for cells in numbered)
    return slice(1, None) if with_pairs > max(1, len(rows[:100]) / 2) else None


def _first_entry(rows: list[Row]) -> tuple[int, bool]:
    """Where the entries start, and whether a header stands above them."""
    for index, row in enumerate(rows[:10]):
        if len(row.fields) < 2 or is_sentence(row, 2) or row.fields[0].startswith("#"):
            continue
        if _is_title_above_tabs(row, rows[index + 1 : index + 100]):
            continue
        is_header = names_columns(*row.fields[:2])
        return index + is_header, is_header
    return 0, False


def _is_title_above_tabs(row: Row, below: list[Row]) -> bool:
    """Two words that a blank line or a header sets apart from rows that all have tabs."""
    if row.separator != " " or {other.separator for other in below} != {"\t"}:
        return False
    first, *rest = below[0].fields
    return below[0].line > row.line + 1 or (bool(rest) and names_columns(first, rest[0]))


def _pairs(location: str, rows: list[Row], has_header: bool) -> Iterator[tuple[str, str]]:
    # A column that every row fills is a note, such as a part of speech; ragged rows list senses.
    ragged = not has_header and len({len(row.fields) for row in rows} - {1}) > 1
    incomplete, unread = [], []
    for row in rows:
        source, *cells = row.fields
        if source.startswith("#") and (not cells or is_sentence(row, 2)):
            continue
        if is_sentence(row, 2):
            raise InputError(
                f"{location}, line {row.line}: {len(row.fields)} fields and no tab; "
                "put a tab between an entry of several words and its translation"
            )
        if not (source and cells and cells[0]):
            incomplete.append(row.line)
            continue
        further = [cell for cell in cells[1:] if cell and parse_decimal(cell) is None]
        if further and not (ragged or has_header):
            unread.append(row.line)
        for cell in [cells[0], *(further if ragged else [])]:
            parts = [part.strip() for part in _BETWEEN_TRANSLATIONS.split(cell)]
            for target in [part for part in parts if part] or [cell]:
                yield source.replace("\n", " "), target
    if incomplete:
        log.warning("%s, %s: one field, so no pair; skipped", location, name_places(incomplete))
    if unread:
        log.warning(
            "%s: only the first two columns are read; if the others are translations, "
            "give each a line of its own",
            location,
        )
