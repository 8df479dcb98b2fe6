import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from llvmlite.binding import get_host_cpu_features
from torch.nn.utils.rnn import pad_sequence

from raywe.config.seq2seq import Architecture
from raywe.kernels.beams import likeliest
from raywe.kernels.products import HAS_VNNI
from raywe.kernels.simd import LANES
from raywe.seq2seq.member import Member
from raywe.seq2seq.packed import PackedTransformer
from raywe.seq2seq.search import BeamSearch, forced
from raywe.seq2seq.torch_search import TorchSearch, likeliest_on_device, log_probabilities
from raywe.text.sentence_codes import END, UNKNOWN


def matrix(sentences):
    return pad_sequence([torch.tensor([*tokens, END]) for tokens in sentences], batch_first=True)


ERRORS = {"float32": 1e-4, "int16": 5e-3, "int8": 0.5}
"""How far the log-probabilities of a few tokens may be off."""


@pytest.fixture(params=list(ERRORS) if HAS_VNNI else ["float32"])
def dtype(request):
    return request.param


def packed(network, shape, dtype="float32"):
    return PackedTransformer(shape, Member(shape, None, network).weights, dtype)


def started(networks):
    return [n.start() if isinstance(n, PackedTransformer) else TorchSearch(n) for n in networks]


def beam_search(networks, sources, limits, *settings):
    beams, found = BeamSearch(started(networks), *settings), {}
    numbers = beams.add(matrix(sources).numpy(), np.array(limits))
    while beams:
        found |= beams.step()
    return [found[number] for number in numbers]


@torch.no_grad()
def by_whole_passes(networks, source, candidates):
    """Each candidate's log-probability, without any cached state."""
    target, sources = matrix(candidates), matrix([source] * len(candidates))
    chances = sum((n(sources, target) @ n.output_weight.T).softmax(2) for n in networks)
    logs = (chances / len(networks)).log().gather(2, target[..., None])[..., 0]
    return (logs * (target != 0)).sum(1)


def assert_equals_enumeration(networks, length_penalty, searched=None, error=1e-4):
    sources, limits = [[4, 5, 4, 1], [5]], [3, 4]
    found = beam_search(searched or networks, sources, limits, 120, length_penalty)
    for source, limit, ranked in zip(sources, limits, found, strict=True):
        every = [
            tokens
            for length in range(1, limit + 1)
            for tokens in itertools.product([UNKNOWN, 4, 5], repeat=length)
        ]
        logs = by_whole_passes(networks, source, every).tolist()
        scores = {t: p / (len(t) + 1) ** length_penalty for t, p in zip(every, logs, strict=True)}
        assert {tuple(one.tokens): one.score for one in ranked} == pytest.approx(scores, abs=error)
        assert ranked[0].score == max(one.score for one in ranked)


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_a_wide_beam_equals_enumeration(shape, random_network, length_penalty):
    assert_equals_enumeration([random_network(shape, 6)], length_penalty)


def test_an_ensemble_of_all_architectures_equals_enumeration(random_network):
    shapes = [Architecture(arch=arch, dim=8) for arch in ("transformer", "attention", "lstm")]
    networks = [random_network(shape, 6) for shape in shapes]
    assert_equals_enumeration(networks, 0.6, [packed(networks[0], shapes[0]), *networks[1:]])


@pytest.mark.parametrize(
    ("dim", "heads", "inner"), [(6, 3, 5), (70, 2, 200), (128, 4, 64), (72, 12, 17), (64, 32, 8)]
)
def test_a_packed_transformer_equals_enumeration(random_network, dim, heads, inner, dtype):
    shape = Architecture(dim=dim, heads=heads, feed_forward=inner, layers=2)
    network = random_network(shape, 6)
    network.decoder_norm.weight.data *= 8 / dim  # No token is to fall below the floor.
    assert_equals_enumeration([network], 1, [packed(network, shape, dtype)], ERRORS[dtype])


@pytest.mark.parametrize("beam", [1, 7])
def test_a_packed_transformer_ignores_its_batch_to_the_last_bit(random_network, beam, dtype):
    network = random_network(shape := Architecture(dim=24, layers=2), 150)
    sources = [torch.randint(4, 150, (length,)).tolist() for length in (1, 9, 3, 70, 3, 200)]
    limits, ours = [min(40, 2 * len(one) + 3) for one in sources], packed(network, shape, dtype)
    together = beam_search([ours], sources, limits, beam)
    by_torch = beam_search([network], sources, limits, beam)
    for source, limit, ranked, expected in zip(sources, limits, together, by_torch, strict=True):
        assert [ranked] == beam_search([ours], [source], [limit], beam)
        if dtype == "float32":
            assert [one.tokens for one in ranked] == [one.tokens for one in expected]


@pytest.mark.parametrize("members", [1, 2])
def test_a_packed_transformer_gives_the_forced_scores_of_torch(random_network, members, dtype):
    shapes = [Architecture(dim=24, layers=2), Architecture(dim=8, layers=1)][:members]
    networks, rng = [random_network(shape, 21) for shape in shapes], np.random.default_rng(0)
    ours = [packed(*both, dtype) for both in zip(networks, shapes, strict=True)]
    sources = [rng.integers(4, 21, length).tolist() for length in (9, 0, 300)] * 2
    targets = [rng.integers(4, 21, length).tolist() for length in (0, 5, 2, 300, 5, 40)]
    sides = matrix(sources).numpy(), matrix(targets).numpy()
    together, expected = forced(started(ours), *sides), log_probabilities(networks, *sides)
    np.testing.assert_allclose(together, expected, rtol=ERRORS[dtype] / 10)
    for source, target, score in zip(sources, targets, together, strict=True):
        assert forced(started(ours), matrix([source]).numpy(), matrix([target]).numpy()) == score


@pytest.mark.parametrize("seed", range(3))
def test_joining_a_running_search_changes_no_bit(random_network, monkeypatch, seed, dtype):
    monkeypatch.setattr("raywe.seq2seq.packed._SPARE", 1)  # Places are freed again and again.
    shapes = [Architecture(dim=24, layers=2), Architecture(dim=8, layers=1)][: 1 + seed % 2]
    ours = [packed(random_network(shape, 12), shape, dtype) for shape in shapes]
    rng, beams = np.random.default_rng(seed), BeamSearch(started(ours), 4)
    given, found = {}, {}
    while len(given) < 30 or beams:
        if len(given) < 30 and (not beams or rng.random() < 0.3):
            lengths = rng.choice([1, 3, 9, 70], rng.integers(1, 4))
            sources = [rng.integers(4, 12, length).tolist() for length in lengths]
            limits = rng.integers(1, 40, len(sources))
            numbers = beams.add(matrix(sources).numpy(), limits)
            given |= zip(numbers, zip(sources, limits, strict=True), strict=True)
        found |= beams.step()
    assert list(found) != sorted(found)
    assert found == {n: beam_search(ours, [s], [most], 4)[0] for n, (s, most) in given.items()}


def test_a_search_that_has_run_empty_can_start_again(random_network):
    network = random_network(shape := Architecture(dim=8), 12)
    for searched in (network, packed(network, shape)):
        beams = BeamSearch(started([searched]), 3)
        for number, source in enumerate(([4, 5, 6], [7], [8, 9])):
            beams.add(matrix([source]).numpy(), np.array([5]))
            while not (found := beams.step()):
                pass
            assert found == {number: beam_search([searched], [source], [5], 3)[0]}


def test_a_search_that_never_ends_stays_small(random_network):
    shape = Architecture(dim=8)
    beams = BeamSearch([packed(random_network(shape, 12), shape).start()], 3)
    for _ in range(500):
        beams.add(np.array([[4, 5, 6, END]]), np.array([5]))
        beams.step()
    assert 0 < len(beams) <= 5 and beams._searches[0]._entries.shape[1] < 500


@pytest.mark.parametrize("beam", [1, 4])
def test_batched_equals_alone(shape, random_network, beam):
    network = random_network(shape, 9)
    sources = [torch.randint(4, 9, (length,)).tolist() for length in (1, 9, 3, 20, 3, 6)]
    limits = [2 * len(source) + 3 for source in sources]
    together = beam_search([network], sources, limits, beam)
    for source, limit, ranked in zip(sources, limits, together, strict=True):
        (alone,) = beam_search([network], [source], [limit], beam)
        assert len(alone) == beam
        assert [one.tokens for one in ranked] == [one.tokens for one in alone]
        assert [one.score for one in ranked] == pytest.approx([o.score for o in alone], abs=1e-4)


def test_a_narrow_beam_reports_true_scores(shape, random_network):
    network, source = random_network(shape, 12), [7, 8, 9, 4]
    (ranked,) = beam_search([network], [source], [40], 3, 0)
    candidates = [one.tokens for one in ranked]
    expected = by_whole_passes([network], source, candidates).tolist()
    assert [one.score for one in ranked] == pytest.approx(expected, abs=1e-3)
    whole = log_probabilities([network], matrix([source] * 3).numpy(), matrix(candidates).numpy())
    assert whole.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("size", [6, 2001])
def test_a_cpu_and_a_gpu_choose_the_same_tokens(size):
    logits = list(5 * torch.randn(2, 9, size, generator=torch.Generator().manual_seed(1)) + 100)
    theirs = likeliest_on_device(logits, [0, 2], 7)
    arrays = [one.numpy() for one in logits]
    chances, tokens, ending = likeliest(arrays, size, [0, 2], 7, np.full(9, END))
    np.testing.assert_allclose(chances, theirs[0], rtol=1e-5)
    np.testing.assert_array_equal(tokens[chances > 0], theirs[1][chances > 0])
    np.testing.assert_allclose(ending, theirs[2], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(LANES < 16, reason="the narrower widths are this CPU's own")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma,+avxvnni", "+avx,+avx2,+fma", "+sse2"])
def test_the_packed_transformer_on_narrower_cpus(features, tmp_path):
    if not all(get_host_cpu_features()[name[1:]] for name in features.split(",")):
        pytest.skip("this CPU cannot stand in for that one")
    names = "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_CACHE_DIR"
    narrow = dict(zip(names, ("x86-64", features, str(tmp_path)), strict=True))
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "a_packed"]
    subprocess.run(command, env=os.environ | narrow | {"NUMBA_BOUNDSCHECK": "1"}, check=True)


def test_reversal_is_reading_the_source_backwards(random_network):
    backwards, forwards = (
        random_network(Architecture(arch="lstm", dim=8, reverse_source=reverse), 9)
        for reverse in (True, False)
    )
    torch.testing.assert_close(
        backwards.sentence_vectors(matrix([[4, 5, 6, 7], [8, 4]])),
        forwards.sentence_vectors(matrix([[7, 6, 5, 4], [4, 8]])),
    )
