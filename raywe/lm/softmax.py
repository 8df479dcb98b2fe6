"""A softmax over part of the vocabulary that estimates the whole (Bengio and Senécal 2003)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from raywe.lm.networks import Network
from raywe.text.sentence_codes import PAD

NEVER = -1e4
"""A logit whose exponential is zero."""

_SIZE_STEP = 128
"""Shortlists come in few sizes, because kernels are chosen, and GPU work recorded, for each."""
_BIAS_COLUMNS = 8
"""Two are used; the rest keep rows aligned."""


class Shortlist(NamedTuple):
    ids: np.ndarray
    """Starts with padding, so that padding keeps its number."""
    offsets: np.ndarray
    """Added to each logit: the log of the word's frequency over its chance to be listed."""


class Sampler:
    """Lists about `samples` words, the frequent ones always, and a batch's `tokens` targets."""

    def __init__(self, frequencies: np.ndarray, samples: int = 0, tokens: int = 0) -> None:
        drawn = np.ones(len(frequencies))
        self.is_exact = not 0 < 2 * samples < len(frequencies)
        if not self.is_exact:
            drawn = frequencies**0.75
            for _ in range(20):
                drawn = np.minimum(1, drawn * samples / drawn.sum())
            drawn[PAD] = 1
        self._drawn = drawn
        occurs, listed = frequencies > 0, 1 - (1 - drawn) * np.exp(-tokens * frequencies)
        self._offsets = np.full(len(frequencies), NEVER, np.float32)
        self._offsets[occurs] = np.log(frequencies[occurs] / listed[occurs])

    def everything(self) -> Shortlist:
        return Shortlist(np.arange(len(self._offsets)), self._offsets)

    def draw(self, rng: np.random.Generator, targets: np.ndarray) -> tuple[Shortlist, np.ndarray]:
        """A shortlist that holds `targets`, and their places in it."""
        if self.is_exact:
            return self.everything(), targets
        is_listed = rng.random(len(self._drawn)) < self._drawn
        is_listed[targets] = True
        ids = np.flatnonzero(is_listed)
        filled = np.pad(ids, (0, -len(ids) % _SIZE_STEP), constant_values=PAD)
        return Shortlist(filled, self._offsets[filled]), np.searchsorted(ids, targets)


def output_rows(network: Network, ids: Tensor, offsets: Tensor) -> Tensor:
    """A row for each word. Its product with `with_ones(features)` is the word's logit."""
    weight = embedding(ids, network.output_weight)
    biases = torch.stack([network.bias.index_select(0, ids), offsets.to(weight.dtype)], dim=1)
    return torch.cat([weight, pad(biases, (0, _BIAS_COLUMNS - 2))], dim=1)


def with_ones(features: Tensor) -> Tensor:
    return pad(features, (0, _BIAS_COLUMNS), value=1.0)
