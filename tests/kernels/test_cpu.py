import os
import subprocess
import sys

import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.config.embed import EmbedSettings
from raywe.embedding.model import build_model
from raywe.kernels import cpu
from raywe.kernels.rows import GROUP, logistic_step
from raywe.kernels.simd import LANES
from raywe.text.vocab import Vocab

WIDTH = 48


@numba.njit
def one_step(table, inputs, targets, signs, rate, paces):
    steps, losses = np.zeros(GROUP * len(inputs) + 32, np.float32), np.zeros(LANES, np.float32)
    flat, count = table.ravel(), len(inputs)
    left, right = inputs * WIDTH, targets * WIDTH
    logistic_step(
        flat,
        WIDTH,
        left,
        paces[inputs],
        count,
        right,
        signs,
        paces[targets],
        0,
        rate,
        steps,
        losses,
    )
    return losses.sum()


@pytest.mark.parametrize("scale", [0.05, 0.5, 3.0])
@pytest.mark.parametrize(
    ("inputs", "targets", "rate", "tolerance"),
    [
        ([0], [10, 11, 12, 13, 14, 15], 0.1, 1e-4),
        ([0, 1], [10, 11, 12, 13, 14, 15], 0.1, 1e-4),
        ([0, 1, 2, 3, 4, 5, 6], [10, 11, 11, 13, 11, 15], 0.1, 1e-4),
        ([0, 1, 0, 0, 2], [10, 11, 12, 12, 14, 15], 1e-3, 5e-3),  # Repeats see each other's step.
    ],
)
def test_a_step_matches_autograd(reference, inputs, targets, rate, tolerance, scale):
    table = np.random.default_rng(0).normal(0, scale, (16, WIDTH)).astype(np.float32)
    signs, after = np.float32([1, -1, -1, -1, -1, 0, 7, 7]), table.copy()
    paces = np.linspace(1, 0.2, 16, dtype=np.float32)

    loss = one_step(after, np.array(inputs), np.array(targets), signs, np.float32(rate), paces)

    terms = [
        ([i], t, s, abs(s)) for i in inputs for t, s in zip(targets, signs.tolist(), strict=False)
    ]
    change, expected_loss = reference(table, terms, rate)
    change *= paces[:, None]
    assert np.linalg.norm(after - table - change) < tolerance * np.linalg.norm(change)
    assert loss == pytest.approx(expected_loss, rel=1e-4)


def test_values_that_are_not_finite_show_in_the_loss():
    table = np.full((7, WIDTH), np.nan, np.float32)
    signs = np.float32([1, -1, -1, -1, -1, -1, 0, 0])
    rate, paces = np.float32(0.1), np.ones(7, np.float32)
    assert np.isnan(one_step(table, np.array([0]), np.arange(1, 7), signs, rate, paces))


def small_model(**settings):
    vocab = Vocab(
        pa.array([f"wo{i}rd" for i in range(20)]), (1.6 ** np.arange(20, 0, -1)).astype(int)
    )
    return build_model(
        vocab, EmbedSettings(**({"dim": WIDTH, "sample": 0, "window": 1} | settings))
    )


def run(model, table, ids, offsets, noise, rate):
    padded = np.vstack(
        [table, np.zeros((cpu.scratch_rows(model.wiring.window), WIDTH), np.float32)]
    )
    view = cpu.View(np.arange(model.rows, dtype=np.int32), WIDTH, 0, 0, model.rows)
    arrays = np.int32(ids), np.int64(offsets), np.int32(noise)
    totals = cpu.train(padded, view, model.wiring, *arrays, (rate, rate), np.random.SeedSequence(1))
    return padded[: model.rows], *totals


@pytest.mark.parametrize("subwords", [False, True])
@pytest.mark.parametrize("output", [{"negative": 2}, {"negative": 13}, {"loss": "hs"}], ids=str)
@pytest.mark.parametrize("kind", ["skipgram", "cbow"])
def test_a_pass_matches_autograd(reference, kind, output, subwords):
    """Window 1 and one noise word leave nothing to chance; a tiny rate makes order immaterial."""
    settings = {"model": kind, "subwords": subwords, "min_n": 3, "max_n": 3, "epochs": 100}
    model, rate = small_model(**settings, **output), 2e-5
    wiring, sentences = model.wiring, [[0, 3, 19, 3, 5], [7], [1, 2], [18, 0, 0, 4]]
    wiring_parts = np.split(wiring.parts, wiring.part_offsets[1:-1])
    table = np.random.default_rng(1).normal(0, 0.1, (model.rows, WIDTH)).astype(np.float32)
    if kind == "cbow" and subwords:  # A mean of means is one mean only for words of one length.
        sentences = [[word % 10 for word in sentence] for sentence in sentences]

    terms = []
    for sentence in sentences:
        for i, word in enumerate(sentence):
            near = [sentence[j] for j in (i - 1, i + 1) if 0 <= j < len(sentence)]
            inputs = [wiring_parts[w].tolist() if subwords else [w] for w in near]
            targets = [(word, 1)] + [(5, -1)] * wiring.negative * (word != 5)
            if "loss" in output:
                path = slice(*wiring.path_offsets[word : word + 2])
                targets = list(
                    zip(wiring.paths[path].tolist(), wiring.path_signs[path].tolist(), strict=True)
                )
            for rows in filter(
                None, [[r for part in inputs for r in part]] if kind == "cbow" else inputs
            ):
                terms += [(rows, wiring.outputs + target, sign, 1.0) for target, sign in targets]

    offsets = np.cumsum([0, *map(len, sentences)])
    after, loss, examples = run(model, table, np.concatenate(sentences), offsets, [5], rate)
    change, expected_loss = reference(table, terms, rate)
    assert wiring.paces.min() < 0.7
    change *= wiring.paces[:, None]
    assert np.linalg.norm(after - table - change) < 1e-2 * np.linalg.norm(change)
    assert loss == pytest.approx(expected_loss, rel=1e-3)
    assert examples == (11 if kind == "cbow" else 16)


def test_the_window_reaches_one_to_its_size_uniformly():
    model = small_model(window=7)
    _, _, examples = run(model, model.initial_table(1), np.zeros(50_000), [0, 50_000], [1], 0.0)
    assert examples / 50_000 == pytest.approx(8, rel=0.01)


@given(st.lists(st.lists(st.integers(0, 2), max_size=6), min_size=1), st.integers(2**40, 2**64 - 1))
def test_subsampling_keeps_order_and_sentences(sentences, seed):
    ids, offsets = np.int32([w for s in sentences for w in s]), np.cumsum([0, *map(len, sentences)])
    kept, bounds = cpu.subsample(
        ids, offsets, np.uint32([2**32 - 1, 0, 2**32 - 1]), np.uint64(seed)
    )
    assert [part.tolist() for part in np.split(kept, bounds[1:-1])] == [
        [w for w in s if w != 1] for s in sentences
    ]


@pytest.mark.skipif(LANES < 16, reason="the narrower widths are this CPU's own")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", "+sse2"])
def test_narrower_cpus_get_the_same_step(features, tmp_path):
    narrow = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_a_step_matches_autograd"]
    done = subprocess.run(command, env=os.environ | narrow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
