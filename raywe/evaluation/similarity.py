"""Word similarity: how cosines correlate with people's ratings, in one language or across two."""

import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from raywe.errors import InputError
from raywe.evaluation.entries import find_entries
from raywe.evaluation.score import Score, percent
from raywe.text.delimited import Row, is_sentence, name_places, parse_decimal, read_rows
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

_NO_RATING = {"nan", "inf", "-inf", "na", "n/a", "#n/a", "null", "none"}


class Rating(NamedTuple):
    first: str
    second: str
    value: float


def read_ratings(location: str, encoding: str = "utf-8") -> list[Rating]:
    """Lines of two entries and a rating, which is the first number after them."""
    rows = [row for row in read_rows(location, 3, encoding) if not _is_comment(row)]
    if _has_ids(rows):
        rows = [row._replace(fields=row.fields[1:] or [""]) for row in rows]
    elif all(_starts_with_rating(row) for row in rows[1:] or rows):
        rows = [row._replace(fields=[*row.fields[1:], row.fields[0]]) for row in rows]
    columns = [_first_number(row) for row in rows]
    column = max(set(columns) - {None}, key=columns.count, default=None)
    if column is None:
        raise InputError(f"{location}: holds no ratings; expected two words and a number on a line")
    start = _first_rating(rows, min(columns.index(column), 10))
    if start:
        lines = name_places([row.line for row in rows[:start]])
        log.info("%s, %s: skipped as a title or header", location, lines)
    named = len(rows[start - 1].fields) if start else 0
    ratings = []
    for row, found in zip(rows[start:], columns[start:], strict=True):
        if found != column or not all(row.fields[:2]):
            raise InputError(
                f"{location}, line {row.line}: expected two words and a rating, found "
                f"{' | '.join(row.fields)[:80]!r}; an entry of several words needs tabs around it"
            )
        if _has_split_decimal(row, column) and len(row.fields) > named:
            raise InputError(
                f"{location}, line {row.line}: {','.join(row.fields[column:])} may be one rating "
                "or two columns; use a decimal point, or add a header row"
            )
        ratings.append(
            Rating(row.fields[0], row.fields[1], parse_decimal(row.fields[column]) or 0.0)
        )
    return ratings


def _is_comment(row: Row) -> bool:
    return row.fields[0].startswith("#") and (row.fields[0] == "#" or not _first_number(row))


def _first_rating(rows: list[Row], first_rated: int) -> int:
    """Where ratings must start: below the header, so that a bad first row is no second header."""
    width = len(rows[first_rated].fields)
    for index, row in enumerate(rows[:first_rated]):
        if len(row.fields) >= width and not is_sentence(row, width):
            return index + (row.fields[-1].lower() not in _NO_RATING)
    return first_rated


def _starts_with_rating(row: Row) -> bool:
    return [parse_decimal(field) is not None for field in row.fields] == [True, False, False]


def _has_ids(rows: list[Row]) -> bool:
    """Whether a column of row numbers, as pandas writes it, stands before the words."""
    rated = (row.fields for row in rows if _first_number(row))
    has_id = (fields[0].isdecimal() and len(fields) > 3 for fields in rated)
    return next(has_id, False) and all(has_id)


def _first_number(row: Row) -> int | None:
    numbers = (n for n, field in enumerate(row.fields) if parse_decimal(field) is not None)
    return next((column for column in numbers if column >= 2), None)


def _has_split_decimal(row: Row, column: int) -> bool:
    """Whether the row ends as `3,5` does in a file that commas divide."""
    rest = row.fields[column:]
    return row.separator == "," and len(rest) == 2 and all(map(str.isdecimal, rest))


def score_similarity(
    first: Vectors, second: Vectors, sets: Mapping[str, Sequence[Rating]]
) -> Score:
    """100 times Spearman's correlation over the covered pairs; for several sets, their mean."""
    results = {name: _correlate(first, second, ratings, name) for name, ratings in sets.items()}
    covered, total = (sum(one[key] for one in results.values()) for key in ("covered", "total"))
    score, pearson = (fmean(one[key] for one in results.values()) for key in ("score", "pearson"))
    lines = [
        f"{name + ': ' if len(sets) > 1 else ''}Spearman {one['score']:.1f}, Pearson "
        f"{one['pearson']:.1f} over {one['covered']:,} covered pairs; coverage "
        f"{one['coverage']:.1f}% of {one['total']:,}"
        for name, one in results.items()
    ]
    if len(sets) > 1:
        lines.append(f"mean Spearman {score:.1f}; coverage {percent(covered, total):.1f}%")
    details = {"pearson": pearson, "covered": covered, "total": total, "files": results}
    return Score("similarity", score, percent(covered, total), "\n".join(lines), details)


def _correlate(
    first: Vectors, second: Vectors, ratings: Sequence[Rating], name: str
) -> dict[str, Any]:
    firsts, seconds = [one.first for one in ratings], [one.second for one in ratings]
    rows = find_entries(first, firsts + seconds)
    left, left_found = _entry_vectors(first, firsts, rows)
    rows = rows if first is second else find_entries(second, seconds)
    right, right_found = _entry_vectors(second, seconds, rows)
    covered = left_found & right_found
    if not covered.any():
        raise InputError(
            f"{name}: coverage is zero: none of its {len(ratings):,} pairs has both words in the "
            "vocabulary; check the language and the order of the columns"
        )
    cosines = (left * right).sum(axis=1, dtype=np.float64)[covered]
    values = np.array([rating.value for rating in ratings])[covered]
    if not (np.ptp(cosines) and np.ptp(values)):
        raise InputError(
            f"{name}: coverage is {covered.sum()} of {len(ratings):,} pairs; a correlation needs "
            "pairs that differ in both rating and cosine"
        )
    return {
        "score": 100 * float(np.corrcoef(_ranks(cosines), _ranks(values))[0, 1]),
        "pearson": 100 * float(np.corrcoef(cosines, values)[0, 1]),
        "coverage": percent(int(covered.sum()), len(ratings)),
        "covered": int(covered.sum()),
        "total": len(ratings),
    }


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank. Importing scipy.stats would double the command's time."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[groups]


def _entry_vectors(
    vectors: Vectors, entries: list[str], rows: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors and a mask. N-grams stand in for an unseen word, but not for a phrase."""
    found, known = vectors.lookup([vectors.words[rows[e]] if e in rows else e for e in entries])
    return unit(found), known & np.array([e in rows or " " not in e for e in entries])
