import numpy as np
import pytest
import torch


@pytest.fixture
def reference():
    """One step of gradient descent by autograd: the yardstick of the CPU and GPU kernels alike.

    A term is (input rows, target row, sign, weight). Several input rows stand for their mean, and
    each gets the mean's whole gradient, as in word2vec. Returns the table's change, and the loss.
    """

    def step(table, terms, rate):
        values = torch.tensor(np.asarray(table), dtype=torch.float64, requires_grad=True)
        mixing = torch.zeros(len(terms), len(values), dtype=torch.float64)
        for line, (rows, *_) in zip(mixing, terms, strict=True):
            line += torch.bincount(torch.tensor(rows), minlength=len(values))
        sums = mixing @ values
        means = sums + (sums / mixing.sum(1, keepdim=True) - sums).detach()
        targets, signs, weights = (
            torch.tensor(column) for column in list(zip(*terms, strict=True))[1:]
        )
        margins = signs * (means * values[targets]).sum(1)
        loss = -(weights * torch.nn.functional.logsigmoid(margins)).sum()
        (gradient,) = torch.autograd.grad(loss, values)
        return -rate * gradient.numpy(), loss.item()

    return step
