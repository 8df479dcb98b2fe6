"""How likely a translation is to be right, by logistic regression on what the search knows."""

import numpy as np

WEIGHTS = np.array([0.74, -2.55, 10.34, 3.95, 2.97, -0.17, -0.57, -0.47, 1.27], np.float32)
"""Fitted by benchmarks/alignment_confidence.py, on training dictionaries only."""


def features(
    cosines: np.ndarray,
    csls: np.ndarray,
    source_rows: np.ndarray,
    target_rows: np.ndarray,
    reliability: float,
) -> np.ndarray:
    """(words, top, features) from arrays that are (words, top); `source_rows` is (words,).

    A wrong map's neighbours look as close as a right one's, so the alignment's own `reliability`
    is a feature too.
    """
    leaders = csls[:, :2]  # Only these two, so that a figure does not depend on `top`.
    lead = csls - leaders.max(axis=1, keepdims=True)
    lead[:, 0] = leaders[:, 0] - leaders[:, -1]
    source_rarity, target_rarity = _rarity(source_rows)[:, None], _rarity(target_rows)
    columns = (
        1.0,
        cosines,
        csls,
        np.maximum(lead, 0),
        np.minimum(lead, 0),
        np.log1p(np.arange(csls.shape[1])),
        source_rarity,
        np.abs(target_rarity - source_rarity),
        np.log(reliability + 0.01),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def confidence(
    cosines: np.ndarray,
    csls: np.ndarray,
    source_rows: np.ndarray,
    target_rows: np.ndarray,
    reliability: float,
) -> np.ndarray:
    """The chance that each candidate is in a dictionary, (words, top)."""
    return 1 / (
        1 + np.exp(-features(cosines, csls, source_rows, target_rows, reliability) @ WEIGHTS)
    )


def _rarity(rows: np.ndarray) -> np.ndarray:
    return np.log1p(rows / 1000)
