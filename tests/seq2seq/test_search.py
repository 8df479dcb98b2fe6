import itertools

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from raywe.config.seq2seq import Architecture
from raywe.seq2seq.search import _top, beam_search, log_probabilities
from raywe.text.sentence_codes import END, UNKNOWN


def matrix(sentences):
    return pad_sequence([torch.tensor([*tokens, END]) for tokens in sentences], batch_first=True)


@torch.no_grad()
def by_whole_passes(networks, source, candidates):
    """Each candidate's log-probability, without any cached state."""
    target, sources = matrix(candidates), matrix([source] * len(candidates))
    chances = sum((n(sources, target) @ n.output_weight.T).softmax(2) for n in networks)
    logs = (chances / len(networks)).log().gather(2, target[..., None])[..., 0]
    return (logs * (target != 0)).sum(1)


def assert_equals_enumeration(networks, length_penalty):
    sources, limits = [[4, 5, 4, 1], [5]], [3, 4]
    found = beam_search(networks, matrix(sources), torch.tensor(limits), 120, length_penalty)
    for source, limit, ranked in zip(sources, limits, found, strict=True):
        every = [
            tokens
            for length in range(1, limit + 1)
            for tokens in itertools.product([UNKNOWN, 4, 5], repeat=length)
        ]
        logs = by_whole_passes(networks, source, every).tolist()
        scores = {t: p / (len(t) + 1) ** length_penalty for t, p in zip(every, logs, strict=True)}
        assert {tuple(one.tokens): one.score for one in ranked} == pytest.approx(scores, abs=1e-4)
        assert tuple(ranked[0].tokens) == max(scores, key=scores.get)


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_a_wide_beam_equals_enumeration(shape, random_network, length_penalty):
    assert_equals_enumeration([random_network(shape, 6)], length_penalty)


def test_an_ensemble_of_all_architectures_equals_enumeration(random_network):
    shapes = [Architecture(arch=arch, dim=8) for arch in ("transformer", "attention", "lstm")]
    assert_equals_enumeration([random_network(shape, 6) for shape in shapes], 0.6)


@pytest.mark.parametrize("beam", [1, 4])
def test_batched_equals_alone(shape, random_network, beam):
    network = random_network(shape, 9)
    sources = [torch.randint(4, 9, (length,)).tolist() for length in (1, 9, 3, 20, 3, 6)]
    limits = torch.tensor([2 * len(source) + 3 for source in sources])
    together = beam_search([network], matrix(sources), limits, beam)
    for source, limit, ranked in zip(sources, limits, together, strict=True):
        (alone,) = beam_search([network], matrix([source]), limit[None], beam)
        assert len(alone) == beam
        assert [one.tokens for one in ranked] == [one.tokens for one in alone]
        assert [one.score for one in ranked] == pytest.approx([o.score for o in alone], abs=1e-4)


def test_a_narrow_beam_reports_true_scores(shape, random_network):
    network, source = random_network(shape, 12), [7, 8, 9, 4]
    (ranked,) = beam_search([network], matrix([source]), torch.tensor([40]), 3, 0)
    candidates = [one.tokens for one in ranked]
    expected = by_whole_passes([network], source, candidates).tolist()
    assert [one.score for one in ranked] == pytest.approx(expected, abs=1e-3)
    forced = log_probabilities([network], matrix([source] * 3), matrix(candidates))
    assert forced.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("size", [1280, 2001])
def test_narrowing_by_blocks_equals_topk(size):
    values = torch.randn(3, 4, size, generator=torch.Generator().manual_seed(1))
    values[0, 0, 64:69] = values[1, 1, -5:] = torch.arange(10.0, 15)  # All five in one block.
    for ours, theirs in zip(_top(values, 5), values.topk(5), strict=True):
        assert torch.equal(ours, theirs)


def test_reversal_is_reading_the_source_backwards(random_network):
    backwards, forwards = (
        random_network(Architecture(arch="lstm", dim=8, reverse_source=reverse), 9)
        for reverse in (True, False)
    )
    torch.testing.assert_close(
        backwards.sentence_vectors(matrix([[4, 5, 6, 7], [8, 4]])),
        forwards.sentence_vectors(matrix([[7, 6, 5, 4], [4, 8]])),
    )
