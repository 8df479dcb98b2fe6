import os
import subprocess
import sys

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from raywe.kernels import gpu

pytestmark = pytest.mark.triton
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def terms_of(words, outputs, sentences, reaches, negatives, window, cbow, weight):
    terms = []
    for centre, target in enumerate(outputs):
        near = range(
            max(0, centre - reaches[centre]), min(len(words), centre + reaches[centre] + 1)
        )
        context = [words[i] for i in near if i != centre and sentences[i] == sentences[centre]]
        for rows in filter(None, [context] if cbow else [[row] for row in context]):
            terms.append((rows, target, 1, 1.0))
            noise = negatives[centre // (gpu.TILE - 2 * window)]
            terms += [(rows, row, -1, weight) for row in noise if row != target]
    return terms


def launch(table, damping, arrays, window, cbow, rate, programs):
    table, damping = torch.tensor(table, device=DEVICE), torch.tensor(damping, device=DEVICE)
    totals = torch.full((programs, 2), torch.nan, dtype=torch.float64, device=DEVICE)
    tensors = [torch.tensor(array, dtype=torch.int32, device=DEVICE) for array in arrays]
    sizes = window, table.shape[1], cbow, gpu.TILE, gpu.NEGATIVES, gpu.COLUMNS
    gpu.train_tiles[(programs,)](
        table, damping, *tensors, totals, len(arrays[0]), rate, rate, 5 / gpu.NEGATIVES, *sizes
    )
    return table.cpu().numpy(), *totals.sum(0).tolist()


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize(
    ("length", "window", "vocabulary", "rate", "programs"),
    [(50, 5, 200, 0.05, 1), (50, 3, 4, 0.05, 1), (130, 5, 30, 2e-5, 2), (2, 1, 9, 0.05, 3)],
    ids=["one tile", "duplicate rows", "several tiles", "more programs than tiles"],
)
def test_a_step_matches_autograd(reference, cbow, length, window, vocabulary, rate, programs):
    rng = np.random.default_rng(length)
    table = rng.normal(0, 0.2, (2 * vocabulary, 2 * gpu.COLUMNS)).astype(np.float32)
    damping = rng.uniform(0.5, 1, len(table)).astype(np.float32)
    words = rng.integers(vocabulary, size=length)
    sentences, reaches = np.arange(length) // 17, rng.integers(1, window + 1, length)
    negatives = vocabulary + rng.integers(vocabulary, size=(3, gpu.NEGATIVES))
    arrays = words, words + vocabulary, sentences, reaches, negatives

    after, loss, examples = launch(table, damping, arrays, window, cbow, rate, programs)

    terms = terms_of(*(array.tolist() for array in arrays), window, cbow, 5 / gpu.NEGATIVES)
    change, expected_loss = reference(table, terms, rate)
    change *= damping[:, None]
    assert np.linalg.norm(after - table - change) < 5e-3 * np.linalg.norm(change)
    assert loss == pytest.approx(expected_loss, rel=2e-3)
    assert examples == sum(sign == 1 for _, _, sign, _ in terms)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from raywe.kernels import gpu

kinds = ["*fp32"] * 2 + ["*i32"] * 5 + ["*fp64", "i32"] + ["fp32"] * 3 + ["constexpr"] * 6
signature = dict(zip(gpu.train_tiles.arg_names, kinds, strict=True))
for cbow in (False, True):
    values = 5, 128, cbow, gpu.TILE, gpu.NEGATIVES, gpu.COLUMNS
    constants = dict(zip(gpu.train_tiles.arg_names[-6:], values, strict=True))
    source = triton.compiler.ASTSource(gpu.train_tiles, signature, constants)
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8, "num_stages": 1})
    print(len(kernel.asm["cubin"]) > 0, "mma" in kernel.asm["ptx"], kernel.metadata.shared < 99_000)
"""


def test_compiles_for_sm_90_onto_tensor_cores(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == ["True"] * 6, done.stderr
