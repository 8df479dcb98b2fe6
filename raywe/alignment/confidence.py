"""How likely a translation is to be right, by logistic regression on what the search knows."""

import numpy as np

WEIGHTS = np.array([-1.0, 0.0, 8.0, 4.0, 0.0, 0.0, 0.0, 0.0], np.float32)
"""Fitted by benchmarks/alignment_confidence.py, on training dictionaries only."""


def features(
    cosines: np.ndarray, csls: np.ndarray, source_rows: np.ndarray, target_rows: np.ndarray
) -> np.ndarray:
    """(words, top, features) from arrays that are (words, top); `source_rows` is (words,)."""
    leaders = csls[:, :2]  # Only these two, so that a figure does not depend on `top`.
    lead = csls - leaders.max(axis=1, keepdims=True)
    lead[:, 0] = leaders[:, 0] - leaders[:, -1]
    source_rarity = np.log1p(source_rows / 1000)[:, None]
    target_rarity = np.log1p(target_rows / 1000)
    columns = (
        1.0,
        cosines,
        csls,
        np.maximum(lead, 0),
        np.minimum(lead, 0),
        np.log1p(np.arange(csls.shape[1])),
        source_rarity,
        np.abs(target_rarity - source_rarity),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def confidence(
    cosines: np.ndarray, csls: np.ndarray, source_rows: np.ndarray, target_rows: np.ndarray
) -> np.ndarray:
    """The chance that each candidate is in a dictionary, (words, top)."""
    return 1 / (1 + np.exp(-features(cosines, csls, source_rows, target_rows) @ WEIGHTS))
