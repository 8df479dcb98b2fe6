import numpy as np
import pytest

from raywe.kernels.products import HAS_VNNI, PANEL, multiply, pack
from raywe.kernels.simd import LANES

ERRORS = {"float32": 1e-6, "int16": 1e-4, "int8": 1e-2}
each_type = pytest.mark.parametrize("dtype", list(ERRORS) if HAS_VNNI else ["float32"])


def product(rows, weight, dtype):
    """Twice the product: written, and then added."""
    (packed,) = pack(weight[None].astype(np.float32), dtype)
    filled = np.pad(rows, [(0, 0), (0, -rows.shape[1] % LANES)]).astype(np.float32)
    out = np.full((len(rows) + 1, len(packed) * PANEL), np.nan, np.float32)
    for adds in (np.False_, np.True_):
        multiply(filled, packed, out, adds, np.empty_like(filled).view(dtype))
    assert np.isnan(out[-1]).all() and not out[:-1, len(weight) :].any()
    return out[:-1, : len(weight)]


@each_type
@pytest.mark.parametrize("height", [0, 1, 2, 3, 4, 5, 6, 199])
def test_errors_are_small_beside_the_factors_whatever_their_scale(height, dtype):
    rng = np.random.default_rng(height)
    inputs, outputs = rng.integers(1, 300, 2)
    rows, weight = (
        rng.standard_normal((n, inputs)) * 10 ** rng.uniform(-6, 6, (n, 1))
        for n in (height, outputs)
    )
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(weight, axis=1))
    errors = abs(product(rows, weight, dtype) / 2 - rows @ weight.T) / lengths
    assert (errors < ERRORS[dtype]).all()


@each_type
@pytest.mark.parametrize("inputs", [1, 16, 65_536])
def test_the_largest_sums_do_not_overflow(inputs, dtype):
    rows = np.stack([np.ones(inputs), -np.ones(inputs), np.eye(1, inputs)[0], np.zeros(inputs)])
    np.testing.assert_allclose(product(rows, rows, dtype), 2 * rows @ rows.T, rtol=1e-3)
