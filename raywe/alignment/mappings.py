"""Closed-form maps from paired vectors. The two sides may differ in dimension."""

import numpy as np

from raywe.alignment.spaces import Maps

PRIOR_PAIRS_PER_DIM = 0.25
"""Whitening acts as if it had seen this many more pairs, evenly spread; small dictionaries would
otherwise blow up the directions that they miss."""
COLOUR = 0.6
"""How much of the whitening a final map undoes. On held-out words, all costs a point of P@1."""


def rotation(covariance: np.ndarray) -> np.ndarray:
    """The orthogonal matrix nearest to `covariance`."""
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    return left @ right


def procrustes(source: np.ndarray, target: np.ndarray) -> Maps:
    """The best orthogonal map, into the space of the side with fewer dimensions."""
    turn = rotation(source.T @ target)
    unchanged = np.eye(min(turn.shape), dtype=np.float32)
    return Maps(turn, unchanged) if turn.shape[0] >= turn.shape[1] else Maps(unchanged, turn.T)


def least_squares(source: np.ndarray, target: np.ndarray) -> Maps:
    """The unconstrained map into the target's space (Mikolov et al. 2013)."""
    return Maps(np.linalg.lstsq(source, target)[0], np.eye(target.shape[1], dtype=np.float32))


def reweighted(source: np.ndarray, target: np.ndarray, colour: float = COLOUR) -> Maps:
    """Whiten, rotate, weight each direction by how well it agrees, and colour again.

    This is the chain of Artetxe et al. (2018), with the weights shared between the sides.
    """
    source_white, source_colour = scatter_powers(source, -1, colour)
    target_white, target_colour = scatter_powers(target, -1, colour)
    covariance = source_white @ (source.T @ target) @ target_white
    left, agreement, right = np.linalg.svd(covariance, full_matrices=False)
    weights = np.sqrt(agreement)
    return Maps(
        source_white @ (left * weights) @ (left.T @ source_colour @ left),
        target_white @ (right.T * weights) @ (right @ target_colour @ right.T),
    )


def scatter_powers(vectors: np.ndarray, *powers: float) -> list[np.ndarray]:
    """Powers of the square root of `vectors`' scatter matrix. The power -1 whitens them."""
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    roots = np.sqrt(np.maximum(variances, 0) + PRIOR_PAIRS_PER_DIM)
    return [(axes * roots**power) @ axes.T for power in powers]
