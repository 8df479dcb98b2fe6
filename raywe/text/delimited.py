"""Word lists as people save them: a few columns, divided by spaces, tabs, commas or semicolons."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raywe.errors import InputError
from raywe.storage import files

_SAMPLE_LINES = 1000
_DECIMAL = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_COLUMN_NAME = re.compile(
    r"(source|src|target|tgt|trg|word|term|translation|lang|language|original|headword)s?"
    r"([ _-]?(word|term|text|lang|language|[12]))?"
    r"|(en|fr|de|es|it|pt|nl|ru|zh|ja|ko|ar|english|french|german|spanish|italian|portuguese"
    r"|dutch|russian|chinese|japanese|korean|arabic)([ _-](word|term|translation))?",
    re.IGNORECASE,
)
_DECIMAL_COMMA = re.compile(r"(\s-?[0-9]+),(?=[0-9]+(\s|$))")
_SEPARATOR_HINT = re.compile(r'"?sep=.?"?[,;\t]*')  # Excel's first line.


class Row(NamedTuple):
    line: int
    fields: list[str]
    """Trimmed, without empty fields at the end. Never empty."""
    separator: str
    """If it is a space, an entry of several words cannot be told from several entries."""


def read_rows(location: str, width: int, encoding: str = "utf-8") -> Iterator[Row]:
    """The rows of a file in which most lines have `width` fields or more, without blank ones."""
    lines = (
        (number, line)
        for number, line in enumerate(files.read_lines(location, encoding), 1)
        if line.strip() and not _SEPARATOR_HINT.fullmatch(line)
    )
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    try:
        usual = [line.replace("\r", " ") for _, line in sample if not line.startswith("#")]
        separator = _choose_separator(usual, width)
        # With no further columns in the file, empty fields only line the others up.
        cells = (_split(line, separator or "\t") for line in usual)
        padded = all(sum(map(bool, fields)) <= width for fields in cells)
        for number, line in itertools.chain(sample, lines):
            if "\0" in line or "\r" in line.strip():
                cause = "NUL bytes; is it UTF-16? See --encoding" if "\0" in line else "a lone CR"
                raise InputError(f"{location}, line {number}: holds {cause}")
            row = _row(number, line, separator)
            if padded and "" in row.fields:
                row = row._replace(fields=[field for field in row.fields if field])
            if row.fields:
                yield row
    except csv.Error as error:
        raise InputError(f"{location}: {error}") from None


def _choose_separator(lines: Sequence[str], width: int) -> str | None:
    """The comma or semicolon that divides most lines; None for tabs and spaces."""
    lines = [_DECIMAL_COMMA.sub(r"\1.", line) for line in lines]
    fitting = {
        separator: sum(len(_split(line, separator)) >= width for line in lines)
        for separator in "\t;,"
    }
    best = max(fitting, key=fitting.__getitem__)
    spaced = sum(
        best not in line and not is_sentence(_row(0, line, None), width) and " " in line.strip()
        for line in lines
    )
    return best if best != "\t" and fitting[best] > spaced else None


def is_sentence(row: Row, width: int) -> bool:
    """Whether more than `width` words have only spaces between them. Numbers may follow them."""
    return row.separator == " " and any(parse_decimal(cell) is None for cell in row.fields[width:])


def _row(number: int, line: str, separator: str | None) -> Row:
    # Tabs and spaces mix freely in published dictionaries.
    separator = separator or ("\t" if "\t" in line.strip() else " ")
    return Row(number, _split(line, separator), separator)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        fields = [field for field in line.strip(" \t\r").split(" ") if field]
    elif separator == "\t":
        fields = [_unquote(field.strip(" \r")) for field in line.split("\t")]
    else:
        fields = next(csv.reader([line.strip("\r")], delimiter=separator, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _unquote(field: str) -> str:
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if quoted else field


def parse_decimal(text: str) -> float | None:
    """The number in `text`, with a decimal point or comma; None if it is not one."""
    text = text.replace("−", "-")
    is_number = len(text) < 100 and _DECIMAL.fullmatch(text)
    return float(text.replace(",", ".")) if is_number else None


def names_columns(first: str, second: str) -> bool:
    """Whether these are a header's usual names for a source and a target column."""
    named = _COLUMN_NAME.fullmatch(first) and _COLUMN_NAME.fullmatch(second)
    return bool(named) and first.lower() != second.lower()


def name_places(numbers: Sequence[int], unit: str = "line") -> str:
    """Line numbers for a message: `line 3`, or `lines 3, 4, 7, 8, 9 and 12 more`."""
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"{unit}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
