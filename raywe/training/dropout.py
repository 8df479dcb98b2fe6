"""Dropout whose rate the loop sets, and whose masks cost a CPU almost nothing."""

import functools

import torch
from torch import Tensor, nn

_POOL = 1 << 21


class Dropout(nn.Module):
    """`residual + dropout(values)`.

    On a CPU, drawing a mask takes longer than the layer before it. So masks are slices, at random
    places, of one long mask that is drawn once.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rate = 0.0

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.training and self.rate:
            if values.is_cpu and 2 * values.numel() <= _POOL:
                start = int(torch.randint(_POOL - values.numel(), ()))
                mask = _pool(self.rate, values.dtype)[start : start + values.numel()]
                mask = mask.view(values.shape)
                return values * mask if residual is None else residual.addcmul(values, mask)
            values = nn.functional.dropout(values, self.rate)
        return values if residual is None else residual + values


@functools.lru_cache(maxsize=1)
def _pool(rate: float, dtype: torch.dtype) -> Tensor:
    draws = torch.rand(_POOL, generator=torch.Generator().manual_seed(0))
    return ((draws >= rate) / (1 - rate)).to(dtype)


def set_dropout(model: nn.Module, rate: float) -> None:
    for module in model.modules():
        if isinstance(module, Dropout):
            module.rate = rate
