"""Combining the changes of replicas that started from the same rows.

Summed changes diverge and averaged ones stall. Along a direction of curvature c, a block removes
the share 1 - exp(-a) of a row's error, where a = c * rate * (dot products that the row enters).
K blocks in turn would remove 1 - exp(-K a), but their sum removes K times the first share. The sum
is scaled by the ratio of the two: near 1 for rare rows and flat directions, near 1 / K otherwise.
"""

from typing import NamedTuple

import numpy as np

from raywe.kernels.damping import Damping

DIRECTIONS = 8
"""The stiffest directions get a scale each, and all others share one."""
SLOPE = 0.2
"""The sigmoid's typical slope in training."""
ROUNDS = 48
"""Merges in a run that two replicas need for the quality of one. More replicas need more."""


class Curvature(NamedTuple):
    """Of the loss, with respect to input rows and to output rows."""

    bases: np.ndarray
    """(2, directions, dim), orthonormal."""
    values: np.ndarray
    """(2, directions + 1): along each direction, and last the mean along all others."""

    @classmethod
    def measure(cls, probes: np.ndarray) -> "Curvature":
        """From the values of `Model.probes`: each side's curvature is the other's second moment."""
        partners = np.nan_to_num(probes[::-1].astype(float), posinf=0, neginf=0)
        _, samples, dim = partners.shape
        bases = partners[:, :: samples // DIRECTIONS][:, : min(DIRECTIONS, dim)].mT
        for _ in range(3):  # Subspace iteration.
            bases = np.linalg.qr(partners.mT @ (partners @ bases)).Q
        projected = partners @ bases
        top, rotations = np.linalg.eigh(projected.mT @ projected / samples)
        rest = np.square(partners).sum(axis=(1, 2)) / samples - top.sum(axis=1)
        values = np.column_stack([top, rest / max(1, dim - DIRECTIONS)])
        return cls(
            np.ascontiguousarray((bases @ rotations).mT, np.float32),
            np.clip(SLOPE * values, 1e-8, 1e8).astype(np.float32),
        )

    def damping(self, is_output: np.ndarray, exposure: np.ndarray, replicas: int) -> Damping:
        """For rows whose rate * dot products in one replica's block are `exposure`."""
        sides = is_output.astype(np.uint8)
        a = np.maximum(exposure.astype(np.float32)[:, None] * self.values[sides], 1e-12)
        return Damping(self.bases, sides, np.expm1(-replicas * a) / (replicas * np.expm1(-a)))


def words_between_merges(words: int, replicas: int, least_rounds: int = 0) -> int:
    """The longest block for each of `replicas` that costs a run of `words` no quality."""
    return int(words / replicas / max(least_rounds, ROUNDS * np.sqrt(replicas / 2)))
