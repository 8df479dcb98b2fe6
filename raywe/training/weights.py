"""A network's weights as flat float32 tensors, so that an update is a handful of operations."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from raywe.config.network import LoopSettings
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.training.optimizer import Optimizer
from raywe.training.team import Team

_ALIGNMENT = 64
"""Each parameter starts at a multiple of this many values, as fast matrix kernels need."""

# cuDNN copies weights that are laid out here: a trifle beside a batch.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class Weights:
    """Takes over a model's parameters: they become views of one tensor on each device.

    In bfloat16 that tensor is a rounded copy, and updates are made to the float32 `masters`.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype, settings: LoopSettings) -> None:
        self.parameters = sorted(model.parameters(), key=lambda p: str(p.device))
        self._groups = [list(g) for _, g in itertools.groupby(self.parameters, lambda p: p.device)]
        self.masters = [
            torch.zeros(sum(map(_room, group)), device=group[0].device) for group in self._groups
        ]
        self.gradients = [torch.zeros_like(master) for master in self.masters]
        self._gradient_views = self._views(self.gradients)
        torch._foreach_copy_(self._views(self.masters), [p.data for p in self.parameters])
        self._working = [master.to(dtype) for master in self.masters]
        self._point_at(self._working)
        self._clip = settings.clip
        self.optimizer = Optimizer(self.masters, self.gradients, settings)

    def add_gradient(self, loss: Tensor, first: bool) -> None:
        """Add the gradient of `loss` to `gradients`; if `first`, replace them."""
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        (torch._foreach_copy_ if first else torch._foreach_add_)(self._gradient_views, found)

    def average_gradient(self, team: Team, count: float) -> None:
        """Sum the ranks' gradients, divide by `count`, and clip."""
        for gradient in self.gradients:
            team.add_up(gradient)
        home = self.gradients[0].device
        norm = torch.stack([gradient.dot(gradient).to(home) for gradient in self.gradients])
        scale = (self._clip * norm.sum().rsqrt()).clamp(max=1 / count)
        for gradient in self.gradients:
            gradient.mul_(scale.to(gradient.device))

    def update(self, rate: float) -> None:
        self.optimizer.step(rate)
        self.load(self.masters)

    def snapshot(self) -> list[Tensor]:
        return [master.to("cpu", copy=True) for master in self.masters]

    def load(self, snapshot: Sequence[Tensor]) -> None:
        for master, working, values in zip(self.masters, self._working, snapshot, strict=True):
            if values is not master:
                master.copy_(values)
            if working is not master:
                working.copy_(master)

    def release(self) -> None:
        """Give the model float32 parameters of its own again."""
        for parameter, view in zip(self.parameters, self._views(self.masters), strict=True):
            parameter.data = view.clone()

    def _point_at(self, flats: list[Tensor]) -> None:
        for parameter, view in zip(self.parameters, self._views(flats), strict=True):
            parameter.data = view

    def _views(self, flats: list[Tensor]) -> list[Tensor]:
        return [
            part[: parameter.numel()].view(parameter.shape)
            for flat, group in zip(flats, self._groups, strict=True)
            for part, parameter in zip(flat.split(list(map(_room, group))), group, strict=True)
        ]


def write_weights(writer: ArtifactWriter, name: str, model: nn.Module) -> None:
    """Store the parameters as `name`.safetensors. A tied table is stored once."""
    with writer.open(f"{name}.safetensors") as file:
        file.write(save({n: p.detach().to("cpu", copy=True) for n, p in model.named_parameters()}))


def read_weights(artifact: Artifact, name: str, model: nn.Module) -> None:
    """Fill `model` with what `write_weights` stored."""
    stored = load_file(artifact.local_path(f"{name}.safetensors"))
    for key, parameter in model.named_parameters():
        parameter.data.copy_(stored[key])


def count_weights(build: Callable[[], nn.Module]) -> int:
    """The size of the network that `build` would make, without the memory for it."""
    with torch.device("meta"), _WithoutNormalDraws():
        return sum(parameter.numel() for parameter in build().parameters())


class _WithoutNormalDraws(TorchFunctionMode):
    """On the meta device `normal_` has nothing to fill, but imports torch's compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.init.normal_:
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def _room(parameter: Tensor) -> int:
    return parameter.numel() + -parameter.numel() % _ALIGNMENT
