import numpy as np
import pytest

from raywe.kernels.products import HAS_INT16, PANEL, multiply, pack
from raywe.kernels.simd import LANES

needs_int16 = pytest.mark.skipif(not HAS_INT16, reason="this CPU has no VNNI")


def product(rows, weight, in_int16):
    """Twice the product: written, and then added."""
    (packed,) = pack(weight[None].astype(np.float32), in_int16)
    filled = np.pad(rows, [(0, 0), (0, -rows.shape[1] % LANES)]).astype(np.float32)
    out = np.full((len(rows) + 1, len(packed) * PANEL), np.nan, np.float32)
    for adds in (np.False_, np.True_):
        multiply(filled, packed, out, adds, np.empty_like(filled, packed.dtype))
    assert np.isnan(out[-1]).all() and not out[:-1, len(weight) :].any()
    return out[:-1, : len(weight)]


@pytest.mark.parametrize("in_int16", [False, pytest.param(True, marks=needs_int16)])
@pytest.mark.parametrize("height", [0, 1, 2, 3, 4, 5, 6, 199])
def test_errors_are_small_beside_the_factors_whatever_their_scale(height, in_int16):
    rng = np.random.default_rng(height)
    inputs, outputs = rng.integers(1, 300, 2)
    rows, weight = (
        rng.standard_normal((n, inputs)) * 10 ** rng.uniform(-6, 6, (n, 1))
        for n in (height, outputs)
    )
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(weight, axis=1))
    errors = abs(product(rows, weight, in_int16) / 2 - rows @ weight.T) / lengths
    assert (errors < (1e-4 if in_int16 else 1e-6)).all()


@needs_int16
@pytest.mark.parametrize("inputs", [1, 16, 65_536])
def test_the_largest_sums_do_not_overflow(inputs):
    rows = np.stack([np.ones(inputs), -np.ones(inputs), np.eye(1, inputs)[0], np.zeros(inputs)])
    np.testing.assert_allclose(product(rows, rows, True), 2 * rows @ rows.T, rtol=1e-3)
