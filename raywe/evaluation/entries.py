"""Matching the entries of gold data to a vocabulary."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress, count

from raywe.vectors.vectors import Vectors


def fold(entry: str) -> str:
    """An entry without regard to case, and with its words joined as phrases are."""
    return unicodedata.normalize("NFC", entry.lower()).replace(" ", "_")


def _fold_all(words: Sequence[str]) -> Sequence[str]:
    """In one call, unless a word holds a line break. Most vocabularies are folded already."""
    text = "\n".join(words)
    if (folded := fold(text)) == text:
        return words
    return parts if len(parts := folded.split("\n")) == len(words) else list(map(fold, words))


def spellings(words: Sequence[str], entries: Iterable[str]) -> dict[str, list[int]]:
    """For each folded entry, the rows of the words that fold to it, the most frequent first."""
    folded, wanted = _fold_all(words), set(map(fold, entries))
    rows: dict[str, list[int]] = {}
    for row in compress(count(), map(wanted.__contains__, folded)):
        rows.setdefault(folded[row], []).append(row)
    return rows


def find_entries(vectors: Vectors, entries: Iterable[str]) -> dict[str, int]:
    """The rows of those `entries` that have one: as written, or else folded."""
    asked = list(set(entries))
    found_rows = zip(asked, vectors.find_all(asked), strict=True)
    rows = {entry: row for entry, row in found_rows if row is not None}
    if missing := asked - rows.keys():
        others = spellings(vectors.words, missing)
        rows |= {entry: found[0] for entry in missing if (found := others.get(fold(entry)))}
    return rows
