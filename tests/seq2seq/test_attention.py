import pytest
import torch

from raywe.seq2seq import attention


@pytest.mark.parametrize("causal", [False, True])
def test_plain_products_have_the_gradients_of_the_fused_kernel(causal, monkeypatch):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 5, 12, dtype=torch.float64, requires_grad=True)
    tokens = torch.tensor([[4, 4, 3, 0, 0], [4, 4, 4, 4, 3]])
    bias = None if causal else attention.padding_bias(tokens, torch.float64)

    def results():
        mixed = attention.attend(*inputs, bias, 3)
        return mixed, *torch.autograd.grad(mixed.sin().sum(), inputs)

    plain = results()
    monkeypatch.setattr(attention, "_SHORT", 0)
    torch.testing.assert_close(plain, results())
