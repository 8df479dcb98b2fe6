"""Many discriminators as one batched network, with the gradients written out.

The networks are small, so autograd's bookkeeping would cost more than their arithmetic.
"""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

SLOPE = 0.2
ADAM_MOMENTUM, ADAM_MEMORY = 0.5, 0.99


class Critics:
    """`copies` independent perceptrons with layers of `sizes`. Inputs are (copies, batch, size)."""

    def __init__(self, copies: int, sizes: list[int], device: str, dtype: torch.dtype) -> None:
        self.shapes = [(copies, rows, b) for a, b in pairwise(sizes) for rows in (a, 1)]
        bounds = [a**-0.5 for a in sizes[:-1] for _ in range(2)]
        parts = [
            torch.empty(shape, device=device).uniform_(-bound, bound).flatten()
            for shape, bound in zip(self.shapes, bounds, strict=True)
        ]
        self.parameters = torch.cat(parts)
        # Products run on `working`, which is `parameters` itself unless `dtype` is narrower.
        self.working = self.parameters.to(dtype)
        self.gradient = torch.zeros_like(self.working)
        self.layers, self.layer_gradients = self._split(self.working), self._split(self.gradient)
        self.momentum, self.energy = (torch.zeros_like(self.parameters) for _ in range(2))
        self.updates = torch.zeros((), device=device)

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = flat.split([a * b * c for a, b, c in self.shapes])
        views = [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def learn(self, inputs: Tensor, labels: Tensor) -> None:
        """Set `gradient` to that of each copy's mean cross-entropy."""
        activations, delta = self._forward(inputs, labels)
        for depth in reversed(range(len(self.layers))):
            weight_gradient, bias_gradient = self.layer_gradients[depth]
            torch.bmm(activations[depth].mT, delta, out=weight_gradient)
            torch.sum(delta, 1, keepdim=True, out=bias_gradient)
            if depth:
                delta = self._back(delta, depth, activations[depth])

    def input_gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """The gradient of the same loss with respect to `inputs`."""
        activations, delta = self._forward(inputs, labels)
        for depth in reversed(range(1, len(self.layers))):
            delta = self._back(delta, depth, activations[depth])
        return delta @ self.layers[0][0].mT

    def _forward(self, inputs: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor]:
        activations = [inputs]
        for weight, bias in self.layers[:-1]:
            hidden = torch.baddbmm(bias, activations[-1], weight)
            activations.append(leaky_relu(hidden, SLOPE, inplace=True))
        weight, bias = self.layers[-1]
        logits = torch.baddbmm(bias.mT, weight.mT, activations[-1].mT).mT
        return activations, logits.sigmoid_().sub_(labels).div_(inputs.shape[1])

    def _back(self, delta: Tensor, depth: int, activation: Tensor) -> Tensor:
        weight = self.layers[depth][0].mT
        delta = delta * weight if delta.shape[2] == 1 else delta @ weight
        return torch.ops.aten.leaky_relu_backward(delta, activation, SLOPE, True)

    def step(self, optimizer: str, rate: Tensor) -> None:
        """Descend `gradient`. All state is in tensors, so that a CUDA graph can replay this."""
        direction = self.gradient.float()
        if optimizer == "adam":
            self.updates += 1
            self.momentum.lerp_(direction, 1 - ADAM_MOMENTUM)
            self.energy.lerp_(direction.square(), 1 - ADAM_MEMORY)
            rate = rate * (1 - ADAM_MEMORY**self.updates).sqrt() / (1 - ADAM_MOMENTUM**self.updates)
            direction = self.momentum / self.energy.sqrt().add_(1e-8)
        self.parameters.addcmul_(direction, rate, value=-1)
        if self.working is not self.parameters:
            self.working.copy_(self.parameters)
