"""Combining the changes of replicas that started from the same rows.

Summed changes diverge and averaged ones stall. Along a direction of curvature c, a block removes
the share 1 - exp(-a) of a row's error, where a = c * rate * (dot products that the row enters).
K blocks in turn would remove 1 - exp(-K a), but their sum removes K times the first share. The sum
is scaled by the ratio of the two: near 1 for rare rows and flat directions, near 1 / K otherwise.
"""

from typing import NamedTuple

import numpy as np

DIRECTIONS = 8
"""The stiffest directions get a scale each, and all others share one."""
SLOPE = 0.2
"""The sigmoid's typical slope in training."""
_ROWS_AT_ONCE = 2048


class Curvature(NamedTuple):
    """Of the loss with respect to one side's rows."""

    basis: np.ndarray
    """(directions, dim), orthonormal."""
    values: np.ndarray
    """Along each direction, and last the mean along all others."""


def curvature_from(partners: np.ndarray) -> Curvature:
    """From a sample of the vectors that the rows are multiplied with, by subspace iteration."""
    samples, dim = partners.shape
    partners = np.nan_to_num(partners, nan=0, posinf=0, neginf=0)  # The loss reports divergence.
    basis = partners[:: samples // DIRECTIONS][: min(DIRECTIONS, dim)].T.astype(np.float64)
    wide = partners.astype(np.float64)
    for _ in range(3):
        basis = np.linalg.qr(wide.T @ (wide @ basis)).Q
    projected = wide @ basis
    values, rotation = np.linalg.eigh(projected.T @ projected / samples)
    rest = (np.vdot(wide, wide) / samples - values.sum()) / max(1, dim - len(values))
    return Curvature(
        (basis @ rotation).T.astype(np.float32),
        np.clip(SLOPE * np.append(values, rest), 1e-8, 1e8).astype(np.float32),
    )


def damp(summed: np.ndarray, exposure: np.ndarray, curvature: Curvature, replicas: int) -> None:
    """Scale summed changes in place. `exposure` is each row's rate * dot products in one block."""
    for start in range(0, len(summed), _ROWS_AT_ONCE):  # Each piece stays in the cache.
        rows = summed[start : start + _ROWS_AT_ONCE]
        a = np.maximum(np.outer(exposure[start : start + _ROWS_AT_ONCE], curvature.values), 1e-12)
        scales = np.expm1(-replicas * a) / (replicas * np.expm1(-a))
        correction = (rows @ curvature.basis.T) * (scales[:, :-1] - scales[:, -1:])
        rows *= scales[:, -1:]
        rows += correction @ curvature.basis


def merge_into(
    table: np.ndarray,
    rows: np.ndarray,
    summed: np.ndarray,
    is_output: np.ndarray,
    exposure: np.ndarray,
    curvatures: tuple[Curvature, Curvature],
    replicas: int,
) -> None:
    """Add the damped sum of `replicas` changes to `rows` of `table`."""
    for side, curvature in zip((~is_output, is_output), curvatures, strict=True):
        changes = summed[side]
        damp(changes, exposure[side], curvature, replicas)
        table[rows[side]] += changes


def curvatures_from(probes: np.ndarray) -> tuple[Curvature, Curvature]:
    """For input rows and for output rows, from the values of `Model.probes`."""
    return curvature_from(probes[1]), curvature_from(probes[0])
