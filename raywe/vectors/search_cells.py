"""Approximate search for large vocabularies: each query meets only the keys of nearby cells.

This is an inverted file, but queries are grouped by cell, so that the work stays in matrix
products. The number of cells to visit is measured on the data at hand, against exact search.
"""

import numpy as np

from raywe.vectors import search_cpu
from raywe.vectors.search_cpu import Lists

RECALL_OF_BEST, RECALL_OF_ALL = 0.995, 0.98
"""The shares of sampled queries' best keys, and of all their `k` best, that must be found."""
SAMPLE = 2000
KEYS_PER_CELL = 256
QUERIES_AT_ONCE = 1 << 15


def search(queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray) -> Lists:
    """Scores and rows of each query's `k` best keys. Exact if cells would save too little."""
    random = np.random.default_rng(0)
    centres = _centres(keys, max(1, len(keys) // KEYS_PER_CELL), random)
    cells = _nearest(keys, centres)
    sizes = np.bincount(cells, minlength=len(centres))
    # A cell stands for its mean key, with that key's mean penalty.
    cost = (np.bincount(cells, penalty, len(centres)) / np.maximum(sizes, 1)).astype(np.float32)
    sample = queries[random.choice(len(queries), min(SAMPLE, len(queries)), replace=False)]
    truth = cells[search_cpu.search(sample, keys, k, penalty)[1]]
    probes = _probes_needed(sample @ centres.T - cost, truth)
    if probes > len(centres) / 2:
        return search_cpu.search(queries, keys, k, penalty)
    members = np.split(np.argsort(cells, kind="stable"), np.cumsum(sizes)[:-1])
    lists = search_cpu.empty_lists(len(queries), k)

    def scan_part(part: np.ndarray) -> None:
        for slots in np.array_split(part, -(-len(part) // QUERIES_AT_ONCE)):
            nearness = queries[slots] @ centres.T
            nearness -= cost
            floor = np.partition(nearness, -probes, axis=1)[:, -probes, None]
            for rows, visits in zip(members, (nearness >= floor).T.copy(), strict=True):
                search_cpu.scan(queries, slots[visits], keys[rows], rows, penalty[rows], lists)

    search_cpu.in_threads(scan_part, len(queries))
    if len(short := np.flatnonzero(np.isinf(lists[0][:, -1]))):  # Their cells held under k keys.
        lists[0][short], lists[1][short] = search_cpu.search(queries[short], keys, k, penalty)
    return lists


def _probes_needed(nearness: np.ndarray, true_cells: np.ndarray) -> int:
    places = np.take_along_axis(np.argsort(np.argsort(-nearness, axis=1), axis=1), true_cells, 1)
    needed = max(np.quantile(places[:, 0], RECALL_OF_BEST), np.quantile(places, RECALL_OF_ALL))
    return int(np.ceil(needed)) + 1


def _centres(keys: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Spherical k-means on a sample of the keys."""
    sample = keys[random.choice(len(keys), min(len(keys), 64 * count), replace=False)]
    centres = sample[:count].copy()
    for _ in range(6):
        np.add.at(centres, _nearest(sample, centres), sample)
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-30)
    return centres


def _nearest(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return search_cpu.search(vectors, centres, 1, np.zeros(len(centres), np.float32))[1][:, 0]
