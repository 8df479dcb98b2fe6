"""What training and search need of a network, whichever its architecture."""

from abc import ABC, abstractmethod
from typing import Protocol

import torch
from torch import Tensor, nn

from raywe.text.sentence_codes import PAD, START


class Decoding(Protocol):
    """A decoder part-way through some sentences, each with the same number of hypotheses."""

    def step(self, tokens: Tensor) -> Tensor:
        """From each hypothesis's last token (sentences, beam), its state (sentences, beam, dim)."""

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Keep these `sentences` (None for all), and in each continue its `parents`."""


class Network(nn.Module, ABC):
    """An encoder and a decoder. Token matrices are (sentences, length), padded on the right."""

    source_embedding: nn.Embedding
    target_embedding: nn.Embedding

    @property
    def output_weight(self) -> Tensor:
        """(target tokens, dim): a state's products with these rows are its logits."""
        return self.target_embedding.weight

    @abstractmethod
    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """The states (sentences, length, dim) that predict `target`, each from what precedes it."""

    @abstractmethod
    def start(self, source: Tensor) -> Decoding:
        """Encode `source`, with one empty hypothesis for each sentence."""

    @abstractmethod
    def sentence_vectors(self, source: Tensor) -> Tensor:
        """One vector for each sentence."""


def shifted(target: Tensor) -> Tensor:
    """The decoder's input: the start token, then `target` without its last column."""
    return nn.functional.pad(target[:, :-1], (1, 0), value=START)


def tied_embeddings(
    source_size: int, target_size: int, dim: int, shared: bool
) -> tuple[nn.Embedding, nn.Embedding]:
    """Rows of about unit length, which suits their second use as the output layer."""
    target = nn.Embedding(target_size, dim)
    source = target if shared else nn.Embedding(source_size, dim)
    for embedding in dict.fromkeys((source, target)):
        nn.init.normal_(embedding.weight, std=dim**-0.5)
    return source, target


def mean_over_tokens(states: Tensor, source: Tensor) -> Tensor:
    real = (source != PAD)[..., None]
    return (states * real).sum(1) / real.sum(1)


def pick(states: Tensor, sentences: Tensor | None, parents: Tensor) -> Tensor:
    """Rows of `states` (sentences, beam, ...), as `Decoding.reorder` chooses them."""
    if sentences is None:
        sentences = torch.arange(len(states), device=parents.device)
    return states[sentences[:, None].to(states.device), parents.to(states.device)]
