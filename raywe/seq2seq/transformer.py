"""The Transformer (Vaswani et al. 2017), normalised before each block, with tied embeddings."""

import functools
from typing import cast

import torch
from torch import Tensor, nn

from raywe.seq2seq.attention import (
    History,
    Linear,
    Memory,
    SelfAttention,
    SourceAttention,
    padding_bias,
)
from raywe.seq2seq.network import Network, mean_over_tokens, shifted
from raywe.training.dropout import Dropout


class FeedForward(nn.Module):
    def __init__(self, dim: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.widen, self.narrow, self.dropout = Linear(dim, inner), Linear(inner, dim), Dropout()

    def forward(self, states: Tensor) -> Tensor:
        return self.dropout(self.narrow(self.widen(self.norm(states)).relu()), states)


class EncoderLayer(nn.Module):
    def __init__(self, dim: int, inner: int, heads: int) -> None:
        super().__init__()
        self.own, self.feed_forward = SelfAttention(dim, heads), FeedForward(dim, inner)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        return self.feed_forward(self.own(states, bias))


class DecoderLayer(nn.Module):
    def __init__(self, dim: int, inner: int, heads: int) -> None:
        super().__init__()
        self.own, self.source = SelfAttention(dim, heads), SourceAttention(dim, heads)
        self.feed_forward = FeedForward(dim, inner)

    def forward(self, states: Tensor, memory: Memory) -> Tensor:
        return self.feed_forward(self.source(self.own(states, None), memory))

    def step(self, states: Tensor, memory: Memory, history: History, number: int) -> Tensor:
        return self.feed_forward(self.source(self.own.step(states, history, number), memory))


class Transformer(Network):
    def __init__(
        self, embeddings: tuple[nn.Embedding, nn.Embedding], layers: int, inner: int, heads: int
    ) -> None:
        super().__init__()
        self.source_embedding, self.target_embedding = embeddings
        dim = self.target_embedding.embedding_dim
        self.encoder = nn.ModuleList(EncoderLayer(dim, inner, heads) for _ in range(layers))
        self.decoder = nn.ModuleList(DecoderLayer(dim, inner, heads) for _ in range(layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = Dropout()

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        states = self.embed(self.target_embedding, shifted(target), 0, target.shape[1])
        for layer, memory in zip(self.decoder, self._memories(source), strict=True):
            states = layer(states, memory)
        return self.decoder_norm(states)

    def start(self, source: Tensor) -> "_Decoding":
        return _Decoding(self, self._memories(source))

    def sentence_vectors(self, source: Tensor) -> Tensor:
        return mean_over_tokens(self._encode(source)[0], source)

    def embed(self, table: nn.Embedding, tokens: Tensor, first: int, last: int) -> Tensor:
        """The tokens' vectors plus the codes of the positions from `first` up to `last`."""
        rows, dim = table(tokens), table.embedding_dim
        codes = position_codes(last, dim, rows.dtype, rows.device)
        return self.dropout(codes[first:last].add(rows, alpha=dim**0.5))

    def _encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        states = self.embed(self.source_embedding, source, 0, source.shape[1])
        bias = padding_bias(source, states.dtype)
        for layer in self.encoder:
            states = layer(states, bias)
        return self.encoder_norm(states), bias

    def _memories(self, source: Tensor) -> list[Memory]:
        encoded, bias = self._encode(source)
        return [cast(DecoderLayer, layer).source.memorise(encoded, bias) for layer in self.decoder]


class _Decoding:
    def __init__(self, network: Transformer, memories: list[Memory]) -> None:
        self._network, self._memories = network, memories
        self._history = History(memories[0].keys, len(memories))
        self._position = 0

    def step(self, tokens: Tensor) -> Tensor:
        network, self._position = self._network, self._position + 1
        states = network.embed(network.target_embedding, tokens, self._position - 1, self._position)
        self._history.extend()
        for number, layer in enumerate(network.decoder):
            memory = self._memories[number]
            states = cast(DecoderLayer, layer).step(states, memory, self._history, number)
        return network.decoder_norm(states)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self._memories = [memory.keep(sentences) for memory in self._memories]
        self._history.reorder(sentences, parents)


def position_codes(length: int, dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(positions, dim), for at least `length` positions."""
    return _position_codes(1 << length.bit_length(), dim, dtype, device)


@functools.cache  # Never dropped, because recorded CUDA graphs point at these.
def _position_codes(length: int, dim: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        speeds = 10_000 ** (-torch.arange(0, dim, 2, device=device) / dim)
        angles = torch.arange(length, device=device)[:, None] * speeds
        return torch.cat([angles.sin(), angles.cos()], dim=1).to(dtype)
