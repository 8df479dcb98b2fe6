"""Matching the entries of gold data to a vocabulary."""

import unicodedata
from collections.abc import Iterable, Sequence

from raywe.vectors.vectors import Vectors


def fold(entry: str) -> str:
    """An entry without regard to case, and with its words joined as phrases are."""
    return unicodedata.normalize("NFC", entry.lower()).replace(" ", "_")


def folded_rows(words: Sequence[str]) -> dict[str, int]:
    """For each folded word, its most frequent spelling's row."""
    return {fold(words[row]): row for row in reversed(range(len(words)))}


def find_entries(vectors: Vectors, entries: Iterable[str]) -> dict[str, int]:
    """The rows of those `entries` that have one: as written, or else folded."""
    rows = {entry: vectors.find(entry) for entry in set(entries)}
    folded = folded_rows(vectors.words) if None in rows.values() else {}
    rows = {entry: folded.get(fold(entry)) if row is None else row for entry, row in rows.items()}
    return {entry: row for entry, row in rows.items() if row is not None}
