"""torch's update rules as functions. Its optimiser classes import the compiler: 1 s and 200 MB."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from raywe.config.network import LoopSettings

_ADAM_STATE = "exp_avg", "exp_avg_sq", "step"


class Optimizer:
    """Updates `masters` in place from `gradients`."""

    def __init__(
        self, masters: list[Tensor], gradients: list[Tensor], settings: LoopSettings
    ) -> None:
        self._masters, self._gradients, self._settings = masters, gradients, settings
        self.state = {
            f"{n}.{name}": master.new_zeros(() if name == "step" else master.shape)
            for n, master in enumerate(masters)
            for name in (_ADAM_STATE if settings.optimizer == "adamw" else ())
        }

    def load(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.state.items():
            tensor.copy_(state[key])

    @torch.no_grad()
    def step(self, rate: float) -> None:
        masters, gradients = self._masters, self._gradients
        options: dict[str, Any] = {"lr": rate, "weight_decay": self._settings.weight_decay}
        if self._settings.optimizer == "sgd":
            options |= {"momentum": 0, "dampening": 0, "nesterov": False, "foreach": False}
            sgd(masters, gradients, [], maximize=False, **options)
            return
        means, squares, steps = (
            [self.state[f"{n}.{name}"] for n in range(len(masters))] for name in _ADAM_STATE
        )
        options |= {"beta1": 0.9, "beta2": 0.98, "eps": 1e-8, "amsgrad": False, "fused": True}
        adamw(masters, gradients, means, squares, [], steps, maximize=False, **options)
