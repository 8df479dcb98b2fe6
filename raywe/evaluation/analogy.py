"""The analogy test of Mikolov et al. (2013), for words and phrases."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from raywe.config.similar import AnalogyRule
from raywe.errors import InputError
from raywe.evaluation.entries import fold, spellings
from raywe.evaluation.score import Score, percent
from raywe.text.delimited import name_places, read_rows
from raywe.vectors.neighbours import unit
from raywe.vectors.queries import analogy_terms
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

_QUESTIONS_AT_ONCE = 32_768
_CANDIDATES_AT_ONCE = 4096
_SUMS_AT_ONCE = 16  # Questions whose scores for one block of candidates stay in the cache.


class Question(NamedTuple):
    """a is to b as c is to d."""

    section: str
    words: tuple[str, ...]


def read_questions(location: str, encoding: str = "utf-8") -> list[Question]:
    """Lines of four entries, under headings such as `: family`."""
    questions: list[Question] = []
    section, titles = None, []
    for row in read_rows(location, 4, encoding):
        first = row.fields[0]
        if first.startswith(":"):
            section = " ".join(row.fields)[1:].strip()
        elif len(row.fields) == 4 and all(row.fields) and not first.startswith("#"):
            questions.append(Question(section or "questions", tuple(row.fields)))
        elif (questions or section) and not first.startswith("#"):
            raise InputError(
                f"{location}, line {row.line}: {len(row.fields)} fields; an analogy has four"
            )
        else:
            titles.append(row.line)
    if not questions:
        raise InputError(f"{location}: holds no analogies; expected four words on each line")
    if titles:
        log.info("%s, %s: skipped as a title or comment", location, name_places(titles))
    return questions


def score_analogies(
    vectors: Vectors,
    questions: Sequence[Question],
    rule: AnalogyRule = "3cosadd",
    words: int = 300_000,
    name: str = "questions",
) -> Score:
    """Accuracy over the questions whose four words are among the first `words`, in any case."""
    vectors = vectors.head(words)
    entries = {word for question in questions for word in question.words}
    found, spelling = spellings(vectors.words, entries), np.arange(len(vectors))
    for alike in found.values():
        spelling[alike] = alike[0]  # `paris` and `Paris` are one answer.
    rows = {entry: found.get(fold(entry), [-1])[0] for entry in entries}
    asked = np.array([[rows[word] for word in question.words] for question in questions])
    covered = asked.min(axis=1) >= 0
    if not covered.any():
        raise InputError(
            f"{name}: coverage is zero: none of its {len(questions):,} analogies has all four "
            "words in the vocabulary; check the language, and that phrases were learnt"
        )
    right = np.zeros(len(questions), bool)
    for part in np.array_split(np.flatnonzero(covered), covered.sum() // _QUESTIONS_AT_ONCE + 1):
        right[part] = _answer(vectors.matrix, spelling, asked[part, :3], rule) == asked[part, 3]
    return _summarise(questions, covered, right, {"rule": rule, "words": len(vectors)})


def _answer(
    matrix: np.ndarray, spelling: np.ndarray, asked: np.ndarray, rule: AnalogyRule
) -> np.ndarray:
    """The best word for each (a, b, c) of `asked`, other than those three; -1 if there is none.

    Questions share their words, about 900 among 19,544, so each word's cosines are computed once
    and a question costs two additions for each candidate instead of a dot product.
    """
    used, terms = np.unique(asked, return_inverse=True)
    terms = terms.reshape(asked.shape)
    queries = unit(matrix[used])
    best_scores, best_rows = np.full(len(asked), -np.inf, np.float32), np.full(len(asked), -1)
    for start in range(0, len(matrix), _CANDIDATES_AT_ONCE):
        block = slice(start, start + _CANDIDATES_AT_ONCE)
        added, taken = analogy_terms(queries @ unit(matrix[block]).T, rule)
        taken = -taken
        own_columns = np.flatnonzero(np.isin(spelling[block], used))
        own = np.searchsorted(used, spelling[block][own_columns]), own_columns
        added[own] = taken[own] = -np.inf
        columns = np.empty(len(asked), np.int64)
        for first in range(0, len(asked), _SUMS_AT_ONCE):
            a, b, c = terms[first : first + _SUMS_AT_ONCE].T
            sums = added[b]
            sums += added[c]
            sums += taken[a]
            columns[first : first + _SUMS_AT_ONCE] = sums.argmax(axis=1)
        a, b, c = terms.T
        scores = added[b, columns] + added[c, columns] + taken[a, columns]
        better = scores > best_scores
        best_scores[better], best_rows[better] = scores[better], spelling[start + columns[better]]
    return best_rows


def _summarise(
    questions: Sequence[Question], covered: np.ndarray, right: np.ndarray, settings: dict[str, Any]
) -> Score:
    def tally(chosen: np.ndarray) -> dict[str, Any]:
        hits, answered = int(right[chosen].sum()), int(covered[chosen].sum())
        score = percent(hits, answered) if answered else None
        return {"score": score, "hits": hits, "covered": answered, "total": int(chosen.sum())}

    names = np.array([question.section for question in questions])
    sections = {name: tally(names == name) for name in dict.fromkeys(names.tolist())}
    syntactic = np.char.startswith(names, "gram")
    groups = {"semantic": tally(~syntactic), "syntactic": tally(syntactic)}
    total = tally(np.ones(len(questions), bool))
    coverage, overall = (percent(total[key], total["total"]) for key in ("covered", "hits"))

    shown = [*sections.items(), *(groups.items() if syntactic.any() else ())]
    width = max(len(name) for name, _ in shown)
    lines = [
        f"{name:{width}}  {'-' if t['score'] is None else format(t['score'], '.1f'):>5}  "
        f"{t['hits']:,} of {t['covered']:,} covered, of {t['total']:,}"
        for name, t in shown
    ]
    lines.append(
        f"accuracy {total['score']:.1f} ({total['hits']:,} right of {total['covered']:,} covered "
        f"questions); coverage {coverage:.1f}% of {total['total']:,}; "
        f"{overall:.1f} with the others counted wrong"
    )
    details: dict[str, Any] = (
        total | {"score_all": overall} | groups | {"sections": sections} | settings
    )
    return Score("analogy", details.pop("score"), coverage, "\n".join(lines), details)
