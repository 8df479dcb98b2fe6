"""Sentence retrieval (Conneau et al. 2017): finding a sentence's translation among many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from raywe.alignment.alignment import Alignment
from raywe.errors import InputError
from raywe.evaluation.bli import CUTOFFS
from raywe.evaluation.score import Score, percent
from raywe.text.parallel import Batch
from raywe.vectors.neighbours import radii, top_k, unit
from raywe.vectors.vectors import Vectors

HUB_SAMPLE = 10_000
"""How many source sentences tell CSLS which targets are hubs."""


class _Sentences(NamedTuple):
    matrix: np.ndarray
    """Unit rows; zeros for a sentence with no known word."""
    tokens: int
    known_tokens: int


def score_retrieval(
    alignment: Alignment, text: Batch, queries: int = 2000, name: str = "text"
) -> Score:
    """Precision over evenly spaced source sentences, each sought among all distinct targets.

    Every query counts: one without a known word on either side is wrong.
    """
    if alignment.retrieval == "inverted-softmax":
        raise InputError("sentences are ranked by csls or nearest; choose one with --retrieval")
    rows: dict[str, int] = {}
    answers = np.array([rows.setdefault(sentence, len(rows)) for sentence in text.target])
    source, target = _embed(alignment.source, text.source), _embed(alignment.target, list(rows))
    has_source, has_target = (np.asarray(side.matrix.any(axis=1)) for side in (source, target))
    asked = _evenly(np.arange(len(answers)), queries)
    covered = asked[has_source[asked] & has_target[answers[asked]]]
    if not len(covered):
        raise InputError(
            f"{name}: coverage is zero: no query has a known word on both sides; check the "
            "languages and the order of the files or columns"
        )

    candidates = np.flatnonzero(has_target)
    keys, penalty = target.matrix[candidates], None
    if alignment.retrieval == "csls":
        penalty = radii(keys, source.matrix[_evenly(np.flatnonzero(has_source), HUB_SAMPLE)]) / 2
    found = candidates[top_k(source.matrix[covered], keys, CUTOFFS[-1], penalty).rows]
    hits = {str(k): int((found[:, :k] == answers[covered, None]).sum()) for k in CUTOFFS}
    precision = {f"p@{k}": percent(hits[k], len(asked)) for k in hits}
    coverage = percent(source.known_tokens + target.known_tokens, source.tokens + target.tokens)
    line = (
        f"P@1 {precision['p@1']:.1f}, P@5 {precision['p@5']:.1f}, P@10 {precision['p@10']:.1f} "
        f"({hits['1']:,} right of {len(asked):,} queries, among {len(rows):,} sentences); "
        f"coverage {coverage:.1f}% of tokens"
    )
    counts = {"hits": hits, "total": len(asked), "covered": len(covered), "candidates": len(rows)}
    details = precision | counts | {"retrieval": alignment.retrieval}
    return Score("retrieval", precision["p@1"], coverage, line, details)


def _evenly(values: np.ndarray, count: int) -> np.ndarray:
    return values if len(values) <= count else values[np.arange(count) * len(values) // count]


def _embed(vectors: Vectors, sentences: Sequence[str]) -> _Sentences:
    """The mean of each sentence's distinct words, weighted by their idf in `sentences`."""
    columns: dict[str, int] = {}
    ids: list[int] = []
    ends = [0]
    for sentence in sentences:
        ids += [columns.setdefault(word, len(columns)) for word in vectors.tokenizer(sentence)]
        ends.append(len(ids))
    words, found = vectors.lookup(list(columns))
    bags = sparse.csr_array(
        (np.ones(len(ids), np.float32), ids, ends), shape=(len(sentences), len(columns))
    )
    known_tokens = int(found[bags.indices].sum())
    bags.sum_duplicates()
    idf = np.log((1 + len(sentences)) / np.bincount(bags.indices, minlength=len(columns)))
    bags.data = idf[bags.indices].astype(np.float32)
    return _Sentences(unit(bags @ unit(words)), len(ids), known_tokens)
