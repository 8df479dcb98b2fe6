import pytest
import torch

from raywe.training.losses import cross_entropy
from raywe.training.tuning import product, project


def results(function, *inputs):
    leaves = [one.clone().requires_grad_() for one in inputs]
    result = function(*leaves)
    return [one.float() for one in (result, *torch.autograd.grad(result.sin().sum(), leaves))]


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 3), (48, 130), (130, 48)])
def test_a_projection_has_the_gradients_of_a_plain_product(inputs, outputs):
    torch.manual_seed(0)
    states, weight = torch.randn(9, 7, inputs).transpose(0, 1), torch.randn(outputs, inputs) / 9
    expected = results(lambda s, w: s @ w.T, states.double(), weight.double())
    torch.testing.assert_close(results(project, states, weight), expected, atol=1e-3, rtol=0)


def test_a_product_takes_any_layout():
    def layouts(rows, columns):
        wide = torch.randn(rows, 2 * columns)
        return wide[:, :columns], wide[:, ::2].contiguous(), torch.randn(columns, rows).T

    torch.manual_seed(0)
    for left in [*layouts(50, 60), *layouts(90, 60)]:
        for right in layouts(60, 70):
            torch.testing.assert_close(product(left, right), left @ right, atol=1e-4, rtol=0)


def test_the_float32_loss_over_many_slices_agrees_with_torch():
    torch.manual_seed(0)
    states, weight, targets = torch.randn(600, 16), torch.randn(9000, 16) / 4, torch.arange(600)

    def plain(s, w):
        options = {"ignore_index": 0, "reduction": "sum", "label_smoothing": 0.1}
        return torch.nn.functional.cross_entropy(s @ w.T, targets, **options) / 6000

    ours = results(lambda s, w: cross_entropy(s, w, targets, 0.1) / 6000, states, weight)
    torch.testing.assert_close(ours, results(plain, states, weight), atol=1e-6, rtol=1e-3)
