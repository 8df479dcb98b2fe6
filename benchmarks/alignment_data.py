"""Inputs that the alignment benchmarks share."""

import numpy as np

from raywe.vectors.neighbours import top_k, unit


def grow(vectors: np.ndarray, size: int, seed: int, device: str = "cpu") -> np.ndarray:
    """`size` unit vectors: the real ones, then mixes of a word with a neighbour, plus noise."""
    random = np.random.default_rng(seed)
    neighbours = top_k(vectors, vectors, 11, device=device).rows[:, 1:]
    parts = [vectors[:size]]
    for start in range(len(vectors), size, 10_000):
        count = min(10_000, size - start)
        words = random.integers(len(vectors), size=count)
        others = neighbours[words, random.integers(10, size=count)]
        share = random.random((count, 1), np.float32)
        noise = unit(random.standard_normal((count, vectors.shape[1]), np.float32))
        parts.append(unit(unit(share * vectors[words] + (1 - share) * vectors[others]) + noise / 2))
    return np.vstack(parts)
