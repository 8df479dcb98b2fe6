"""CoNLL-U, read so that it can be written back whole."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from raywe.errors import InputError
from raywe.text.delimited import unquote

MAX_WORDS = 10_000
"""In a sentence."""

Column = Literal["form", "upos", "xpos"]

_FIELDS = 10
_PLACES = {"form": 1, "upos": 3, "xpos": 4}
_NO_WORD = re.compile(r"[0-9]+-[0-9]+|[0-9]+\.[1-9][0-9]*")
"""The ID of a multiword token, as 3-4, or of an empty node, as 8.1."""
_COMMENT_OR_BLANK = re.compile(r'"?#|\s*$')
_FIRST_ROW = re.compile(
    r'[ "]*(1|1-[0-9]+|0\.1)[ "]*(\t[^\t]*+){4}|[ "]*[0-9][^\t]*+(\t[^\t]*+){9}'
)
_ROW_WITHOUT_TABS = re.compile(r'"?1(-[0-9]+)?"?([ ,;]++[^ ,;]++){8}[ ,;]++(_|\w+=\S+)\s*$')
_MOST_COMMENTS = 1000


@dataclass
class Block:
    """A sentence with all its lines: comments, multiword tokens and the blank at its end."""

    line: int
    rows: list[list[str]] = field(default_factory=list)
    """Each line's fields."""
    word_rows: list[int] = field(default_factory=list)

    def values(self, column: Column) -> list[str]:
        """One column of the words. Multiword tokens and empty nodes are no words."""
        return [bare(self.rows[row][_PLACES[column]]) for row in self.word_rows]

    def text_with(self, column: Column, values: Sequence[str]) -> str:
        """The block's lines, with nothing but that column of its words changed."""
        rows = [list(row) for row in self.rows]
        for row, value in zip(self.word_rows, values, strict=True):
            rows[row][_PLACES[column]] = value
        return "".join("\t".join(row) + "\n" for row in rows)


def bare(cell: str) -> str:
    """A cell without the spaces and quotes that people and spreadsheets put around it."""
    return unquote(cell.strip(" ")) or cell


def starts_as_conllu(lines: Iterator[str], origin: str) -> tuple[bool, Iterator[str]]:
    """Whether the first line that is no comment is CoNLL-U's; and all of `lines` again."""
    seen, line = [], ""
    for line in itertools.islice(lines, _MOST_COMMENTS):
        seen.append(line)
        if not _COMMENT_OR_BLANK.match(line):
            break
    if "\t" not in line and _ROW_WITHOUT_TABS.match(line):
        raise InputError(f"{origin}, line {len(seen)}: CoNLL-U needs tabs between its columns")
    return bool(_FIRST_ROW.match(line)), itertools.chain(seen, lines)


def read_conllu(lines: Iterable[str], origin: str) -> Iterator[Block]:
    """Each sentence as soon as it has ended. Together the blocks hold every line."""
    block = Block(1)
    for number, line in enumerate(lines, 1):
        fields = line.split("\t")
        if not _COMMENT_OR_BLANK.match(line):
            name = fields[0].strip(' "')
            if block.word_rows and (name == "1" or name.startswith("1-")):
                yield block  # The blank line is missing, but the numbers leave no doubt.
                block = Block(number)
            if cause := _fault(name, fields, len(block.word_rows)):
                raise InputError(f"{origin}, line {number}: {cause}")
            if name.isdecimal():
                block.word_rows.append(len(block.rows))
        block.rows.append(fields)
        if not line.strip():
            yield block
            block = Block(number + 1)
    if block.rows:
        yield block


def _fault(name: str, fields: list[str], words: int) -> str | None:
    """What is wrong with the row whose ID is `name`, after so many `words` of its sentence."""
    if any("\0" in cell for cell in fields):
        return "holds NUL bytes; for UTF-16, use --encoding"
    if len(fields) < _FIELDS or "".join(fields[_FIELDS:]).strip():
        return f"CoNLL-U has 10 columns with tabs between them, and this line has {len(fields)}"
    if _NO_WORD.fullmatch(name):
        return None
    if name != str(words + 1):
        return f"expected the ID {words + 1}, a range such as 3-4 or a node 8.1, not {name[:30]!r}"
    if not fields[_PLACES["form"]]:
        return "the word (FORM) is empty"
    if words == MAX_WORDS:
        return f"the sentence is longer than the limit of {MAX_WORDS:,} words"
    return None
