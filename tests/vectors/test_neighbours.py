"""One contract for every search backend, checked against brute force in float64."""

import subprocess
import sys
import tracemalloc
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from raywe.hardware import resolve_device
from raywe.vectors import neighbours, search_cells, search_faiss
from raywe.vectors.neighbours import csls_matches, csls_top_k, top_k, top_k_both_ways, unit

needs_card = [pytest.mark.gpu, pytest.mark.skipif(resolve_device("auto") == "cpu", reason="no GPU")]
needs_faiss = pytest.mark.skipif(not find_spec("faiss"), reason="faiss is not installed")
needs_faiss_gpu = pytest.mark.skipif(not search_faiss.has_gpu(), reason="no faiss-gpu")
BACKENDS = [
    ("numpy", "cpu"),
    ("numba", "cpu"),
    ("cells", "cpu"),
    ("torch", "cpu"),
    pytest.param("faiss", "cpu", marks=needs_faiss),
    pytest.param("torch", "cuda", marks=needs_card),
    pytest.param("faiss", "cuda", marks=[*needs_card, needs_faiss_gpu]),
]


def points(count, dim=17, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, dim)) + 0.3)


def brute_csls(first, second):
    cosines = first.astype(float) @ second.T
    row_radii = np.sort(cosines, axis=1)[:, -10:].mean(axis=1)
    return 2 * cosines - row_radii[:, None] - np.sort(cosines, axis=0)[-10:].mean(axis=0)


def assert_best(found, scores, k):
    expected = -np.sort(-scores, axis=1)[:, :k]
    np.testing.assert_allclose(found.scores, expected, atol=2e-5, rtol=1e-5)
    np.testing.assert_allclose(
        np.take_along_axis(scores, found.rows, 1), expected, atol=2e-5, rtol=1e-5
    )
    assert (np.diff(np.sort(found.rows), axis=1) > 0).all()


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
class TestContract:
    @pytest.mark.parametrize(
        ("queries", "keys", "k"),
        [(1, 1, 1), (3, 5, 10), (0, 5, 2), (700, 33, 33), (600, 2500, 10), (5, 1100, 300)],
    )
    def test_gives_the_best_keys_in_order(self, backend, device, queries, keys, k):
        left, right = points(queries), points(keys, seed=1)
        penalty = np.random.default_rng(2).random(keys).astype(np.float32)
        for array in left, right, penalty:
            array.flags.writeable = False  # As when mapped from an artifact.
        found = top_k(left, right, k, penalty, backend=backend, device=device)
        assert_best(found, left.astype(float) @ right.T - penalty, k)

    def test_ties_and_zero_rows_give_distinct_keys(self, backend, device):
        left = np.vstack([points(20), np.zeros((2, 17), np.float32)])
        right = points(30, seed=1).repeat(3, axis=0)
        assert_best(top_k(left, right, 7, backend=backend, device=device), left @ right.T, 7)

    def test_long_vectors_and_negative_scores(self, backend, device):
        left, right = 900 * np.abs(points(9)), -900 * np.abs(points(70, seed=1))
        assert_best(top_k(left, right, 4, backend=backend, device=device), left @ right.T, 4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_card)])
def test_csls_equals_brute_force(device):
    first, second = points(700), points(1300, seed=1)
    scores = brute_csls(first, second)
    assert_best(csls_top_k(first, second, 5, device=device), scores, 5)
    forward, backward = csls_matches(first, second, device=device)
    assert (forward == scores.argmax(axis=1)).all()
    assert (backward == scores.argmax(axis=0)).all()


@given(st.integers(1, 400), st.integers(1, 400), st.integers(2, 9), st.integers(0, 99))
def test_one_pass_matches_are_exact_even_among_hubs(rows, columns, dim, seed):
    first, second = points(rows, dim, seed), unit(points(columns, dim, seed + 1) + 0.5)
    scores = brute_csls(first, second)
    forward, backward = csls_matches(first, second)
    np.testing.assert_allclose(scores[range(rows), forward], scores.max(axis=1), atol=1e-5)
    np.testing.assert_allclose(scores[backward, range(columns)], scores.max(axis=0), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_both_ways_equals_two_searches(threads):
    first, second = points(1700), points(1100, seed=1)
    costs = first[:, 0], second[:, 1]
    with threadpool_limits(threads):
        forward, backward = top_k_both_ways(first, second, 6, *costs)
    assert_best(forward, first @ second.T - costs[1], 6)
    assert_best(backward, second @ first.T - costs[0], 6)


def test_cells_skip_most_keys_and_keep_their_recall(monkeypatch):
    random = np.random.default_rng(0)
    centres = random.normal(size=(200, 24))
    queries, keys = (
        unit(centres[random.integers(200, size=size)] + 0.5 * random.normal(size=(size, 24)))
        for size in (6000, 20_000)
    )
    exact = top_k(queries, keys, 10).rows
    scanned, scan = [], search_cells.search_cpu.scan

    def counting_scan(queries, slots, keys, *rest):
        scanned.append(len(slots) * len(keys))
        scan(queries, slots, keys, *rest)

    monkeypatch.setattr(search_cells.search_cpu, "scan", counting_scan)
    monkeypatch.setattr(neighbours, "EXACT_SCORES", 10**6)
    found = top_k(queries, keys, 10).rows
    assert (found[:, 0] == exact[:, 0]).mean() > 0.99
    assert (found[:, :, None] == exact[:, None]).any(axis=1).mean() > 0.97
    assert sum(scanned) < 0.6 * len(queries) * len(keys)  # A third is the check of the recall.


def test_all_scores_are_never_held_at_once():
    first, second = points(8000), points(8000, seed=1)
    csls_matches(first[:300], second[:300])
    tracemalloc.start()
    csls_matches(first, second)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 * 4 / 4


def test_a_small_query_imports_no_heavy_library():
    code = (
        "import sys, numpy as np\n"
        "from raywe.vectors.neighbours import top_k\n"
        "import raywe.alignment.alignment\n"
        "top_k(np.ones((1, 4)), np.ones((50_000, 4)), 5)\n"
        "assert not {'torch', 'numba', 'faiss', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
