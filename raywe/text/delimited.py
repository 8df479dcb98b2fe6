"""Word lists as people save them: a few columns, divided by spaces, tabs, commas or semicolons."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raywe.errors import InputError
from raywe.storage import files

_SAMPLE_LINES = 1000
_CELL_LINES = 20
_DECIMAL = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_COLUMN_NAME = re.compile(
    r"([a-z]+?)s?(?:[ _-]?(?:word|term|text|lang|language|translation|[12]))?"
)
# What headers call their columns, and the side or language that each name stands for.
_MEANINGS = {
    name: names.split()[0]
    for names in re.split(
        r",\s*",
        """source src original headword, target tgt trg translation, word term lang language,
        en english anglais englisch inglés, fr french français französisch francés,
        de german deutsch allemand alemán, es spanish español espagnol spanisch,
        it italian italiano, pt portuguese português, nl dutch nederlands, ru russian русский,
        pl polish, sv swedish, nb norwegian, da danish, fi finnish, cs czech, el greek, tr turkish,
        uk ukrainian, hi hindi, zh chinese 中文, ja japanese 日本語, ko korean 한국어, ar arabic""",
    )
    for name in names.split()
}
_DECIMAL_COMMA = re.compile(r"(\s-?[0-9]+),(?=[0-9]+(\s|$))")
_SEPARATOR_HINT = re.compile(r'"?sep=.?"?[,;\t]*')  # Excel's first line.
_OPENS_CELL = re.compile(r'(^|[,;\t])"\w[^"\t]*+$')
_CLOSES_CELL = re.compile(r'[^"\t]*+(?<=[^\s,;])"([,;\t]|$)')


class Row(NamedTuple):
    line: int
    fields: list[str]
    """Trimmed, without empty fields at the end. Never empty."""
    separator: str
    """If it is a space, an entry of several words cannot be told from several entries."""


def read_rows(location: str, width: int, encoding: str = "utf-8") -> Iterator[Row]:
    """The rows of a file in which most lines have `width` fields or more, without blank ones."""
    ended = files.read_lines(location, encoding)
    every = (line for text in ended for line in text.split("\r"))  # Excel for Mac ends with CR.
    lines = (
        (number, line)
        for number, line in _whole_rows(every)
        if line.strip() and not _SEPARATOR_HINT.fullmatch(line)
    )
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    try:
        usual = [line for _, line in sample if not line.startswith("#")]
        separator = _choose_separator(usual, width)
        # With no further columns in the file, empty fields only line the others up.
        cells = (_split(line, separator or "\t") for line in usual)
        padded = all(sum(map(bool, fields)) <= width for fields in cells)
        for number, line in itertools.chain(sample, lines):
            if "\0" in line:
                raise InputError(
                    f"{location}, line {number}: holds NUL bytes; for UTF-16, use --encoding"
                )
            row = _row(number, line, separator)
            if padded and "" in row.fields:
                row = row._replace(fields=[field for field in row.fields if field])
            if row.fields:
                yield row
    except csv.Error as error:
        raise InputError(f"{location}: {error}") from None


def _whole_rows(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. Those that a spreadsheet's cell of several lines spans are joined."""
    held: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if held and _CLOSES_CELL.match(line):
            number, line = held[0][0], "\n".join([*(text for _, text in held), line])
            held = []
        elif held and not ('"' in line or "\t" in line or len(held) == _CELL_LINES):
            held.append((number, line))
            continue
        yield from held
        held = [(number, line)] if '"' in line and _OPENS_CELL.search(line) else []
        if not held:
            yield number, line
    yield from held


def _choose_separator(lines: Sequence[str], width: int) -> str | None:
    """The comma or semicolon that divides most lines; None for tabs and spaces."""
    lines = [_DECIMAL_COMMA.sub(r"\1.", line) for line in lines]
    fitting = {
        separator: sum(
            separator in line and len(_split(line, separator)) >= width for line in lines
        )
        for separator in "\t;,"
    }
    if (best := max(fitting, key=fitting.__getitem__)) == "\t":
        return None
    spaced = sum(
        best not in line and not is_sentence(_row(0, line, None), width) and " " in line.strip()
        for line in lines
    )
    return best if fitting[best] > spaced else None


def is_sentence(row: Row, width: int) -> bool:
    """Whether more than `width` words have only spaces between them. Numbers may follow them."""
    return row.separator == " " and None in map(parse_decimal, row.fields[width:])


def _row(number: int, line: str, separator: str | None) -> Row:
    # Tabs and spaces mix freely in published dictionaries.
    separator = separator or ("\t" if "\t" in line.strip() else " ")
    return Row(number, _split(line, separator), separator)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        fields = list(filter(None, line.strip(" \t").split(" ")))
    elif separator == "\t":
        fields = [unquote(field.strip(" ")) for field in line.split("\t")]
    else:
        parts = io.StringIO(line, newline="")  # A quoted cell may hold several lines.
        rows = csv.reader(parts, delimiter=separator, skipinitialspace=True)
        fields = [field for row in rows for field in row]
    fields = list(map(str.strip, fields))
    while fields and not fields[-1]:
        fields.pop()
    return fields


def unquote(field: str) -> str:
    """A field between tabs, without the quotes that a spreadsheet has put around it."""
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if quoted else field


def parse_decimal(text: str) -> float | None:
    """The number in `text`, with a decimal point or comma; None if it is not one."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    is_number = len(text) < 100 and _DECIMAL.fullmatch(text)
    return float(text.replace(",", ".")) if is_number else None


def names_columns(first: str, second: str) -> bool:
    """Whether these are a header's usual names for a source and a target column."""
    return bool(_meaning(first) and _meaning(second)) and first.lower() != second.lower()


def named_columns(names: Sequence[str]) -> list[int]:
    """The columns that a header's usual names for a source or a target stand over."""
    return [column for column, name in enumerate(names) if _meaning(name)]


def is_backwards(first: str, second: str, languages: Sequence[str | None] = ()) -> bool:
    """Whether a header puts the target first, given the source and target `languages`."""
    sides = [_meaning(second), _meaning(first)]
    return sides in (["source", "target"], ["word", "target"], list(languages))


def _meaning(name: str) -> str | None:
    match = _COLUMN_NAME.fullmatch(name.lower())
    return _MEANINGS.get(name.lower()) or (match and _MEANINGS.get(match[1]))


def name_places(numbers: Sequence[int], unit: str = "line") -> str:
    """Line numbers for a message: `line 3`, or `lines 3, 4, 7, 8, 9 and 12 more`."""
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"{unit}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
