"""Tagged text: CoNLL-U, or a word and its tag on each line. A blank line ends a sentence."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from raywe.errors import InputError
from raywe.storage import files
from raywe.text.conllu import MAX_WORDS, Column, bare, read_conllu, starts_as_conllu
from raywe.text.delimited import name_places

log = logging.getLogger(__name__)

OUTSIDE = "O"
SPAN_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?")
"""A word's place in a span, and the span's type."""

_NO_TAG = ("", "_")
_METADATA = re.compile(r'"?(# +(newdoc|newpar|[\w.-]+ ?[=:] )|sep=.?"?$)')
_DOCUMENT_START = "-DOCSTART-"
_WORD_NAME = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
_TAG_NAME = re.compile(r"([a-z]+[_ ])?(tag|label|u?pos|ner|bio|iob)s?", re.IGNORECASE)
_SAMPLE_LINES = 1000
_TITLE_LINES = 10


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]
    line: int
    """Of its first word."""


class _Layout(NamedTuple):
    separator: str
    width: int
    """The fields in a row; 0 under a header, where further ones are notes."""
    word: int
    tag: int
    start: int = 0
    """Lines of title and header."""


def read_tagged(location: str, column: Column = "upos", encoding: str = "utf-8") -> list[Sentence]:
    """The sentences of a file in either form. `column` says which of CoNLL-U's tags to take."""
    ended = files.read_lines(location, encoding)
    split = (line for text in ended for line in text.rstrip("\r").split("\r"))  # Excel for Mac.
    is_conllu, lines = starts_as_conllu(split, location)
    if is_conllu := is_conllu or files.suffix(location) == ".conllu":
        sentences = [
            Sentence(block.values("form"), block.values(column), block.line + block.word_rows[0])
            for block in read_conllu(lines, location)
            if block.word_rows
        ]
    else:
        sentences = _read_columns(location, lines)
    if not sentences:
        raise InputError(f"{location}: holds no sentences")
    untagged = {one.line for one in sentences if any(tag.strip() in _NO_TAG for tag in one.tags)}
    if len(untagged) == len(sentences):
        place = f" in its {column.upper()} column" if is_conllu else ""
        raise InputError(f"{location}: every sentence has a word without a tag{place}")
    if untagged:
        log.warning(
            "%s, %s: the sentence that starts here has a word without a tag; skipped",
            *(location, name_places(sorted(untagged))),
        )
    return [one for one in sentences if one.line not in untagged]


def marks_spans(tags: Iterable[str]) -> bool:
    """Whether these are the tags of BIO or one of its kin: IOB1, BIOES or BILOU."""
    return all(tag == OUTSIDE or SPAN_TAG.fullmatch(tag) for tag in tags)


def _read_columns(location: str, lines: Iterator[str]) -> list[Sentence]:
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    layout = _find_layout(sample)
    usual_tags = {cell for line in sample for cell in _fields(line, layout.separator)[1:]}
    sentences: list[Sentence] = []
    is_open = False
    rows = itertools.chain(sample[layout.start :], lines)
    for number, line in enumerate(rows, layout.start + 1):
        fields = _fields(line, layout.separator)
        if len(fields) == 1 and (spaced := _fields(line, " "))[-1] in usual_tags:
            fields = spaced  # Someone has typed a space among the tabs.
        cells = [cell for n, cell in enumerate(fields) if n in (layout.word, layout.tag)]
        if not any(cells) or line.startswith(_DOCUMENT_START):
            is_open = False
        elif _METADATA.match(line) or (line[0] == "#" and not (is_open or _fits(fields, layout))):
            continue
        elif "\0" in line or not _fits(fields, layout):
            raise InputError(f"{location}, line {number}: {_describe(line, fields, layout)}")
        else:
            if not is_open:
                sentences.append(Sentence([], [], number))
            is_open = True
            sentences[-1].words.append(fields[layout.word])
            sentences[-1].tags.append(fields[layout.tag].strip())
            if len(sentences[-1].words) > MAX_WORDS:
                raise InputError(
                    f"{location}, line {number}: the sentence is longer than the limit of "
                    f"{MAX_WORDS:,} words; put a blank line between sentences"
                )
    _check_plausible(location, sentences)
    return sentences


def _find_layout(sample: Sequence[str]) -> _Layout:
    """As a header names the columns; or else the word first and the tag last, as in CoNLL-2003.

    Notes may follow the last column of BIO tags.
    """
    usual = [line for line in sample if not line.startswith("#")] or sample
    fits = Counter((s, len(_fields(line, s))) for s in "\t;, " for line in usual if s in line)
    # Spaces also stand in titles, and beside the other separators.
    weights = {fit: n / 2 if fit[0] == " " else n for fit, n in fits.items() if fit[1] > 1}
    separator, width = max(weights, key=weights.__getitem__, default=("\t", 2))
    uses = Counter(cell for line in sample for cell in _fields(line, separator)[1:])
    for number, line in enumerate(sample[:_TITLE_LINES], 1):
        names = _fields(line, separator)
        words = [n for n, name in enumerate(names) if _WORD_NAME.fullmatch(name)]
        tags = [n for n, name in enumerate(names) if _TAG_NAME.fullmatch(name) and uses[name] < 2]
        if words and tags:
            return _Layout(separator, 0, words[0], tags[-1], number)
    rows = (_fields(line, separator) for line in usual if not line.startswith(_DOCUMENT_START))
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    spans = [n for n, cells in enumerate(columns) if n and marks_spans(cells)]
    return _Layout(separator, width, 0, max(spans, default=width - 1))


def _fields(line: str, separator: str) -> list[str]:
    """Without empty fields at the end, so that a blank row of any kind has none."""
    if separator == " ":
        fields = re.findall(r"[^ \t]+", line)
    elif separator == "\t":
        fields = [bare(cell) for cell in re.split(r"\t+", line)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            cells = [line]
        fields = [cell.strip(" ") for cell in cells]
    while fields and not fields[-1].strip():
        fields.pop()
    return fields


def _fits(fields: list[str], layout: _Layout) -> bool:
    is_whole = len(fields) > max(layout.word, layout.tag) and layout.width in (0, len(fields))
    return is_whole and bool(fields[layout.word])


def _describe(line: str, fields: list[str], layout: _Layout) -> str:
    if "\0" in line:
        return "holds NUL bytes; for UTF-16, use --encoding"
    columns = f" in {layout.width} columns" if layout.width > 2 else ""
    return f"expected a word and its tag{columns}, found {' | '.join(fields)[:80]!r}"


def _check_plausible(location: str, sentences: list[Sentence]) -> None:
    """Refuse what fits the layout, but cannot be what was meant."""
    words = {word for one in sentences for word in one.words}
    tags = {tag for one in sentences for tag in one.tags}
    advice = "put the word first and the tag last, or add a header row that names `word` and `tag`"
    if len(tags) > max(5, len(words)):
        raise InputError(f"{location}: has {len(tags):,} tags for {len(words):,} words; {advice}")
    if len(words) > 2 and all(map(str.isdecimal, words)):
        raise InputError(f"{location}: its first column holds numbers; {advice}")
    if len(sentences) > 10 and all(len(one.words) == 1 for one in sentences):
        raise InputError(f"{location}: a blank line follows every word; it should end a sentence")
