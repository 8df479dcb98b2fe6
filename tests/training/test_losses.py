import pytest
import torch
from torch.nn.functional import cross_entropy as reference
from torch.nn.functional import kl_div

from raywe.training import losses
from raywe.training.dropout import Dropout


def inputs(*shape):
    torch.manual_seed(0)
    states = torch.randn(*shape, 8, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(30, 8, dtype=torch.float64, requires_grad=True)
    return states, weight, torch.randint(30, shape[-1:])


def assert_same(ours, theirs, leaves):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x, leaves) for x in (ours, theirs)))


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_equals_autograd(smoothing, monkeypatch):
    monkeypatch.setitem(losses._LOGITS_AT_ONCE, "cpu", 1)  # Three parts.
    states, weight, targets = inputs(600)
    options = {"ignore_index": 0, "reduction": "sum", "label_smoothing": smoothing}
    ours = losses.cross_entropy(states, weight, targets, smoothing)
    assert_same(ours, reference(states @ weight.T, targets, **options), (states, weight))


def test_log_likelihoods_equal_torchs():
    states, weight, targets = inputs(50)
    expected = -reference(states @ weight.T, targets, ignore_index=0, reduction="none")
    torch.testing.assert_close(losses.log_likelihoods(states, weight, targets), expected.float())


def test_r_drop_equals_autograd():
    states, weight, targets = inputs(2, 90)
    a, b = (states @ weight.T)[:, targets != 0].log_softmax(2)
    wanted = targets[targets != 0]
    expected = sum(
        reference(p, wanted, reduction="sum", label_smoothing=0.1) / 2
        + 2.5 * kl_div(p, q, reduction="sum", log_target=True) / 2
        for p, q in ((a, b), (b, a))
    )
    ours = losses.consistent_cross_entropy(states, weight, targets, 0.1, 2.5)
    assert_same(ours, expected, (states, weight))


def test_dropout_keeps_the_mean_and_changes_its_mask():
    dropout, ones = Dropout(), torch.ones(200, 500)
    dropout.rate = 0.25
    first, second = dropout(ones), dropout(ones, ones) - 1
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)
