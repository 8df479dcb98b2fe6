"""Splitting plain text as a treebank does, guided by the words that it holds."""

from collections.abc import Callable, Iterator

import regex

from raywe.text.verbatim import VERBATIM

_PIECE = regex.compile(
    r"""\d++ (?: [.,:/] \d++ )++ \w*+      # 1,000.5 and 9:30
      | (?<!\w) (?: \p{L} \. ){2,}+        # U.S.
      | \w++ (?: ['’] \w++ )*+
      | [.!?]++ | ([^\w\s]) \1*+""",
    regex.VERBOSE,
)
_APOSTROPHE = regex.compile(r"['’]")
_MOST_PIECES = 5
"""In one known word, such as mother-in-law."""
_LONGEST_WORD = 64

Knows = Callable[[str], bool]


def split_words(sentence: str, knows: Knows) -> list[str]:
    """Words and marks. `Dr.` stays whole and `don't` is divided, if the known words say so."""
    words: list[str] = []
    chunks = sentence.split()
    for place, chunk in enumerate(chunks, 1):
        for n, part in enumerate(VERBATIM.split(chunk)):
            is_end = place == len(chunks) and chunk.endswith(part)
            words += [part] if n % 2 else _split_chunk(part, knows, is_end)
    return words


def _split_chunk(chunk: str, knows: Knows, ends_sentence: bool) -> Iterator[str]:
    pieces = [match[0] for match in _PIECE.finditer(chunk)]
    # `no.` may be a known abbreviation, but a sentence's last full stop is its own.
    stop = [pieces.pop()] if ends_sentence and pieces[-1:] == ["."] else []
    start = 0
    while start < len(pieces):
        ends = range(min(start + _MOST_PIECES, len(pieces)), start + 1, -1)
        end = next((end for end in ends if knows("".join(pieces[start:end]))), start + 1)
        yield from _split_clitics("".join(pieces[start:end]), knows)
        start = end
    yield from stop


def _split_clitics(word: str, knows: Knows) -> list[str]:
    """Take off a known ending or start with an apostrophe, such as n't, 's or l'."""
    marks = [match.start() for match in _APOSTROPHE.finditer(word)]
    if not marks or len(word) > _LONGEST_WORD or knows(word):
        return [word]
    for cut in (marks[-1] - 1, marks[-1]):
        if cut > 0 and knows(word[cut:]) and (cut == marks[-1] or knows(word[:cut])):
            return [*_split_clitics(word[:cut], knows), word[cut:]]
    if knows(word[: marks[0] + 1]) and word[marks[0] + 1 :]:
        return [word[: marks[0] + 1], *_split_clitics(word[marks[0] + 1 :], knows)]
    return [word]
