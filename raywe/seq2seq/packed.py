"""A trained Transformer laid out for `kernels.transformer`, which translates with it on a CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raywe.kernels.products import PANEL, multiply, pack
from raywe.kernels.simd import LANES
from raywe.kernels.transformer import Block, View, normalise, run_layers
from raywe.seq2seq.transformer import Transformer, position_codes
from raywe.text.sentence_codes import PAD

_NO_WEIGHTS = np.empty((0, 0, 0, 0), np.float32)
_NO_BLOCK = Block(np.empty((0, 0, 0), np.float32), _NO_WEIGHTS, _NO_WEIGHTS, _NO_WEIGHTS)


class PackedTransformer:
    """A copy of the weights. Each search computes on its own thread alone, and without the GIL."""

    def __init__(self, network: Transformer) -> None:
        decoder: Sequence[Any] = list(network.decoder)
        self.heads: int = decoder[0].own.heads
        self.encoder = _blocks(list(network.encoder), self.heads)
        self.decoder = _blocks(decoder, self.heads)
        self.encoder_norm, self.decoder_norm = _norms([network.encoder_norm, network.decoder_norm])
        self.source_table = network.source_embedding.weight.numpy(force=True)
        self.output_weight = network.output_weight.numpy(force=True)
        self.output = pack(self.output_weight)

    def start(self, source: Tensor) -> "_Search":
        return _Search(self, source.numpy())


class _Search:
    def __init__(self, network: PackedTransformer, source: np.ndarray) -> None:
        self._network = network
        sentences, positions = np.nonzero(source != PAD)
        self._lengths = np.bincount(sentences).astype(np.int32)
        starts = self._lengths.cumsum() - self._lengths
        self._source = (starts[:, None] + np.arange(source.shape[1])).astype(np.int32)

        states = _embed(network.source_table, source[sentences, positions], positions)
        entries = _room(network.encoder[0], len(states))
        view = View(entries, self._source[sentences], self._lengths[sentences])
        run_layers(states, network.encoder, network.heads, view, 0, view)
        normalise(states, network.encoder_norm, states)
        self._memory = entries  # The encoder has finished with them.
        for weights, memory in zip(network.decoder[1].keys_values, self._memory, strict=True):
            multiply(states, weights, memory, False)

        # Every token that any hypothesis has had, and the places of each one's own.
        self._history, self._used = _room(network.decoder[0], 6 * len(states)), 0
        self._places = np.empty((len(source), 1, 0), np.int32)

    def logits(self, tokens: np.ndarray) -> Tensor:
        network, position = self._network, self._places.shape[2]
        live = np.nonzero(tokens != PAD)
        states = _embed(network.output_weight, tokens[live], np.array([position]))
        start, self._used = self._used, self._used + len(states)
        if self._used > self._history.shape[1]:
            before, self._history = self._history, _room(network.decoder[0], 2 * self._used)
            self._history[:, :start] = before[:, :start]
        newest = np.zeros((*tokens.shape, 1), np.int32)
        newest[live[0], live[1], 0] = np.arange(start, self._used)
        self._places = np.concatenate([self._places, newest], axis=2)

        own = View(self._history, self._places[live], np.full(len(states), position + 1, np.int32))
        source = View(self._memory, self._source[live[0]], self._lengths[live[0]])
        run_layers(states, network.decoder, network.heads, own, start, source)
        normalise(states, network.decoder_norm, states)
        logits = torch.empty(len(states), PANEL * len(network.output))
        multiply(states, network.output, logits.numpy(), False)
        return logits

    def reorder(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        self._places = self._places[sentences[:, None], parents]
        self._source, self._lengths = self._source[sentences], self._lengths[sentences]


def _embed(table: np.ndarray, tokens: np.ndarray, positions: np.ndarray) -> np.ndarray:
    dim = table.shape[1]
    codes = position_codes(int(positions.max()) + 1, dim, torch.float32, torch.device("cpu"))
    states = np.zeros((len(tokens), dim + -dim % PANEL), np.float32)
    states[:, :dim] = table[tokens] * dim**0.5 + codes.numpy()[positions]
    return states


def _room(block: Block, tokens: int) -> np.ndarray:
    """For the keys and values of so many tokens. torch starts them on a cache line."""
    layers, panels, *_ = block.keys_values.shape
    return torch.empty(layers, tokens, panels * PANEL).numpy()


def _blocks(layers: Sequence[Any], heads: int) -> tuple[Block, Block, Block]:
    own, wide = [layer.own for layer in layers], [layer.feed_forward for layer in layers]
    source = _NO_BLOCK
    if looks := [layer.source for layer in layers if hasattr(layer, "source")]:
        both = np.concatenate([_stack(looks, "query"), _stack(looks, "keys_values")], axis=1)
        source = _attention(looks, both, heads)
    widen, narrow = (pack(_stack(wide, name)) for name in ("widen", "narrow"))
    feed_forward = Block(_norms([one.norm for one in wide]), widen, _NO_WEIGHTS, narrow)
    return _attention(own, _stack(own, "project"), heads), source, feed_forward


def _attention(modules: Sequence[Any], inputs: np.ndarray, heads: int) -> Block:
    """`inputs` is (layers, 3 * dim, dim): what makes the queries, keys and values."""
    layers, _, dim = inputs.shape
    size = dim // heads
    parts = np.concatenate([inputs, _stack(modules, "out").swapaxes(1, 2)], axis=1)
    by_head = parts.reshape(layers, 4 * heads, size, dim)
    filled = np.pad(by_head, [(0, 0), (0, 0), (0, -size % LANES), (0, 0)])
    query, keys, values, out = np.split(filled.reshape(layers, -1, dim), 4, axis=1)
    return Block(
        _norms([one.norm for one in modules]),
        pack(query * size**-0.5),
        pack(np.concatenate([keys, values], axis=1)),
        pack(out.swapaxes(1, 2)),
    )


def _stack(modules: Sequence[nn.Module], name: str) -> np.ndarray:
    return np.stack([getattr(module, name).weight.numpy(force=True) for module in modules])


def _norms(norms: Sequence[nn.LayerNorm]) -> np.ndarray:
    return np.array([[one.weight.numpy(force=True), one.bias.numpy(force=True)] for one in norms])
