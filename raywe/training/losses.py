"""Losses over a large vocabulary, from the states that feed the output layer.

Each is a sum over the rows whose target is not padding. None reads a value back from the device.
"""

from typing import Any

import torch
from torch import Tensor

from raywe.text.sentence_codes import PAD
from raywe.training.tuning import product, project

_LOGITS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 29}
"""On a CPU few enough to stay in the cache."""


def cross_entropy(states: Tensor, weight: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
    """The summed, label-smoothed cross-entropy of `states @ weight.T`; states are (rows, dim)."""
    return _CrossEntropy.apply(states, weight, targets, smoothing)


class _CrossEntropy(torch.autograd.Function):
    """Takes one softmax over the logits, and turns it into their gradient on the spot.

    The smoothing term is linear in the logits, so it needs only the mean row of `weight`.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, targets: Tensor, eps: float) -> Tensor:
        exact = torch.promote_types(states.dtype, torch.float32)
        real = (targets != PAD)[:, None]
        states = (states * real).contiguous()
        mean_row = weight.mean(0, dtype=exact)
        total = states.new_zeros((), dtype=exact)
        by_states = torch.empty_like(states)
        by_weight = (states.sum(0, dtype=exact) * (-eps / len(weight))).to(weight.dtype)
        rows = max(256, _LOGITS_AT_ONCE[states.device.type] // len(weight))
        for start in range(0, len(states), rows):
            part = slice(start, start + rows)
            wanted = targets[part, None]
            logits = product(states[part], weight.T)
            gaps = logits.gather(1, wanted) - (states[part] * mean_row).sum(1, keepdim=True)
            chances = logits.softmax(1)
            right = chances.gather(1, wanted).to(exact)
            total += ((eps * gaps - right.clamp(min=1e-37).log()) * real[part]).sum()
            chances.scatter_(1, wanted, (right - (1 - eps)).to(chances.dtype))
            by_states[part] = product(chances, weight)
            by_weight = product(chances.T, states[part]).add_(by_weight)
        by_states = ((by_states - eps * mean_row) * real).to(states.dtype)
        ctx.save_for_backward(by_states, by_weight.contiguous())
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        by_states, by_weight = ctx.saved_tensors
        return by_states * scale, by_weight * scale, None, None


def log_likelihoods(states: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    """Each row's float32 log-probability of its target, and zero for padding."""
    rows = max(256, _LOGITS_AT_ONCE[states.device.type] // len(weight))
    parts = [
        project(part, weight).log_softmax(1, dtype=torch.float32).gather(1, wanted[:, None])
        for part, wanted in zip(states.split(rows), targets.split(rows), strict=True)
    ]
    return torch.cat(parts)[:, 0] * (targets != PAD)


def consistent_cross_entropy(
    states: Tensor, weight: Tensor, targets: Tensor, smoothing: float, consistency: float
) -> Tensor:
    """R-Drop (Liang et al. 2021). `states` is (2, rows, dim): two passes with different dropout.

    The mean of their cross-entropies, plus `consistency` times the mean of both KL divergences.
    """
    smoothed = cross_entropy(states.flatten(0, 1), weight, targets.repeat(2), smoothing) / 2
    return smoothed + consistency * _Divergence.apply(project(states, weight), targets != PAD)


class _Divergence(torch.autograd.Function):
    """(KL(p, q) + KL(q, p)) / 2, which is the sum of (p - q)(a - b) / 2 for logits a and b."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, real: Tensor) -> Tensor:
        exact = torch.promote_types(logits.dtype, torch.float32)
        chances = logits.softmax(2)
        gap = logits[0] - logits[1]
        gradient = chances * gap
        means = gradient.sum(2, keepdim=True, dtype=exact)
        gradient.addcmul_(chances, (1 - means).to(logits.dtype))
        gradient[0] -= chances[1]
        gradient[1].sub_(chances[1], alpha=2).add_(chances[0]).neg_()
        ctx.save_for_backward(gradient, real)
        return ((means[0] - means[1])[:, 0] * real).sum() / 2

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:
        gradient, real = ctx.saved_tensors
        return gradient * (real[:, None] * scale / 2).to(gradient.dtype), None
