"""RCSLS (Joulin et al. 2018): a map trained for the CSLS score of a dictionary's pairs."""

import numpy as np

from raywe.alignment.mappings import reweighted
from raywe.alignment.spaces import Maps, Pairs, Spaces
from raywe.vectors.neighbours import CSLS_NEIGHBOURS, top_k

WORDS = 20_000
"""Neighbours are sought among this many frequent words."""
STEPS, FIRST_RATE = 6, 3.0
"""Few and short: with thousands of pairs, longer training fits them at the cost of other words."""


def rcsls(spaces: Spaces, pairs: Pairs) -> Maps:
    """Descend from the re-weighted maps, unconstrained, halving the rate when a step fails."""
    start = reweighted(*spaces.paired(pairs))
    source, target = Spaces(*spaces.paired(pairs)).mapped(start).sides
    frequent = spaces.head(WORDS).mapped(start)
    matrix, rate = np.eye(spaces.dim, dtype=np.float32), FIRST_RATE
    loss, gradient = loss_and_gradient(matrix, source, target, frequent)
    for _ in range(STEPS):
        moved = matrix - rate * gradient
        new_loss, new_gradient = loss_and_gradient(moved, source, target, frequent)
        if new_loss < loss:
            matrix, loss, gradient = moved, new_loss, new_gradient
        else:
            rate /= 2
    return Maps(start.source @ matrix, start.target)


def loss_and_gradient(
    matrix: np.ndarray, source: np.ndarray, target: np.ndarray, frequent: Spaces
) -> tuple[float, np.ndarray]:
    """Minus the mean CSLS of the pairs. Given the neighbours, it is linear in `matrix`."""
    near_source = _neighbour_means(source @ matrix, frequent.target, frequent.device)
    near_target = _neighbour_means(target @ matrix.T, frequent.source, frequent.device)
    gradient = (source.T @ (near_source - 2 * target) + near_target.T @ target) / len(source)
    return float((matrix * gradient).sum()), gradient


def _neighbour_means(queries: np.ndarray, keys: np.ndarray, device: str) -> np.ndarray:
    rows = top_k(queries, keys, CSLS_NEIGHBOURS, device=device).rows
    return np.sum([keys[column] for column in rows.T], axis=0) / np.float32(rows.shape[1])
