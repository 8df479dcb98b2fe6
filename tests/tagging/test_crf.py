"""The CRF against the enumeration of every sequence."""

import itertools

import pytest
import torch

from raywe.tagging.crf import Crf


def random_case(tags, lengths, spread):
    torch.manual_seed(tags + len(lengths))
    crf = Crf(tags).double()
    for parameter in crf.parameters():
        parameter.data.normal_(std=spread)
    scores = (spread * torch.randn(len(lengths), max(lengths), tags)).double().requires_grad_()
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return crf, scores, real


def enumerated(crf, scores, length):
    """Each sequence's score, straight from the definition."""
    return {
        path: crf.first[path[0]]
        + sum(scores[n, tag] for n, tag in enumerate(path))
        + sum(crf.steps[a, b] for a, b in itertools.pairwise(path))
        + crf.last[path[-1]]
        for path in itertools.product(range(scores.shape[1]), repeat=length)
    }


CASES = [(3, [4, 1, 2, 4], 1), (2, [1], 1), (4, [3, 2], 40), (2, [2, 6, 0], 3), (1, [3], 1)]


@pytest.mark.parametrize(("tags", "lengths", "spread"), CASES)
def test_the_loss_and_its_gradient(tags, lengths, spread):
    crf, scores, real = random_case(tags, lengths, spread)
    gold = torch.randint(tags, real.shape)
    wanted = 0
    for row, length in filter(lambda pair: pair[1], enumerate(lengths)):
        totals = enumerated(crf, scores[row], length)
        own = totals[tuple(gold[row, :length].tolist())]
        wanted += torch.stack(list(totals.values())).logsumexp(0) - own
    loss = crf.loss(scores, gold, real)
    torch.testing.assert_close(loss, wanted)
    inputs = [scores, *crf.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(3 * loss, inputs, materialize_grads=True),
        torch.autograd.grad(3 * wanted, inputs, materialize_grads=True),
    )


@pytest.mark.parametrize(("tags", "lengths", "spread"), CASES)
def test_viterbi(tags, lengths, spread):
    crf, scores, real = random_case(tags, lengths, spread)
    for row, path in enumerate(crf.best(scores, real).tolist()):
        if lengths[row]:
            totals = enumerated(crf, scores[row], lengths[row])
            assert tuple(path[: lengths[row]]) == max(totals, key=totals.get)


def test_a_long_sentence_does_not_underflow():
    crf, scores, real = random_case(5, [2000], 20)
    totals = crf.first + scores[0, 0]
    for own in scores[0, 1:]:
        totals = (totals[:, None] + crf.steps).logsumexp(0) + own
    gold = crf.first[0] + scores[0, :, 0].sum() + 1999 * crf.steps[0, 0] + crf.last[0]
    loss = crf.loss(scores, torch.zeros(1, 2000, dtype=torch.long), real)
    torch.testing.assert_close(loss, (totals + crf.last).logsumexp(0) - gold)
    assert torch.autograd.grad(loss, scores)[0].abs().max() <= 1 + 1e-9
