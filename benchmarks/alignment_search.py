"""CSLS over a large vocabulary: raywe's search beside faiss's, on vectors grown from real ones.

    python benchmarks/alignment_search.py ALIGNMENT [WORDS]

Each search finds the targets' radii and then every source word's best translation. faiss's time
is linear in the number of queries, so it is taken on a sample of them and scaled up.
"""

import resource
import sys
import time

import faiss
import numpy as np
from alignment_data import grow

import raywe
from raywe.vectors.neighbours import CSLS_NEIGHBOURS, radii, top_k

SAMPLE = 2000


def exact_translations(
    queries: np.ndarray, source: np.ndarray, target: np.ndarray, rough_radii: np.ndarray
) -> np.ndarray:
    """True CSLS winners. A search that misses neighbours gives radii that are too low, so a
    target that still wins with its exact radius would win if all radii were exact."""
    known, is_exact = rough_radii.copy(), np.zeros(len(target), bool)
    best, unsure = np.zeros(len(queries), int), np.arange(len(queries))
    while len(unsure):
        best[unsure] = top_k(queries[unsure], target, 1, known / 2, backend="numba").rows[:, 0]
        unsure = unsure[~is_exact[best[unsure]]]
        rows = best[unsure]
        known[rows] = top_k(target[rows], source, CSLS_NEIGHBOURS, backend="numba").scores.mean(1)
        is_exact[rows] = True
    return best


def faiss_seconds(source: np.ndarray, target: np.ndarray, target_radii: np.ndarray) -> float:
    count = min(4 * SAMPLE, len(source))
    start = time.perf_counter()
    top_k(target[:count], source, CSLS_NEIGHBOURS, backend="faiss")
    top_k(source[:count], target, 1, target_radii / 2, backend="faiss")
    return (time.perf_counter() - start) * len(source) / count


def main(folder: str, words: str = "200000") -> None:
    alignment = raywe.load(folder)
    source = grow(alignment.source.matrix, int(words), 1)
    target = grow(alignment.target.matrix, int(words), 2)
    start = time.perf_counter()
    target_radii = radii(target, source)
    found = top_k(source, target, 1, target_radii / 2).rows[:, 0]
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"raywe: {seconds:.1f} s, peak memory {peak:.2f} GB", flush=True)
    theirs = faiss_seconds(source, target, target_radii)
    threads = faiss.omp_get_max_threads()
    print(f"exact faiss, {threads} threads: {theirs:.0f} s, {theirs / seconds:.1f}x", flush=True)
    sample = np.random.default_rng(0).choice(len(source), SAMPLE, replace=False)
    same = (
        found[sample] == exact_translations(source[sample], source, target, target_radii)
    ).mean()
    print(f"same top translation as exact search: {same:.1%} of {SAMPLE} words")


if __name__ == "__main__":
    main(*sys.argv[1:])
