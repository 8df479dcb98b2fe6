"""A trained Transformer laid out for `kernels.transformer`, which translates with it on a CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from raywe.kernels.products import PANEL, aligned, pack
from raywe.kernels.simd import LANES
from raywe.kernels.transformer import COUNT, PLACES, SOURCE, Block, Stack, transform
from raywe.seq2seq.transformer import Transformer, position_codes
from raywe.text.sentence_codes import PAD

_NO_WEIGHTS = np.empty((0, 0, 0, 0), np.float32)
_NO_BLOCK = Block(np.empty((0, 0, 0), np.float32), _NO_WEIGHTS, _NO_WEIGHTS, _NO_WEIGHTS)
_SPARE = 7
"""Room for so many times a batch's source tokens lasts most batches to their end."""


class PackedTransformer:
    """A copy of the weights. Each search computes on its own thread alone, and without the GIL."""

    def __init__(self, network: Transformer) -> None:
        layers: Sequence[Any] = list(network.decoder)
        heads, blocks = layers[0].own.heads, _blocks(layers, layers[0].own.heads)
        first_norm, last_norm = _norms([network.encoder_norm, network.decoder_norm])
        table = network.source_embedding.weight.numpy(force=True)
        self.output_weight = network.output_weight.numpy(force=True)
        self.encoder = Stack(
            table, _blocks(list(network.encoder), heads), heads, first_norm, blocks[1].keys_values
        )
        self.decoder = Stack(
            self.output_weight, blocks, heads, last_norm, pack(self.output_weight[None])
        )

    def start(self) -> "_Search":
        return _Search(self)


class _Search:
    """Sentences can be added at any step. `kernels.transformer` explains sights and entries."""

    def __init__(self, network: PackedTransformer) -> None:
        self._encoder, self._decoder = network.encoder, network.decoder
        self._sights = np.empty((0, PLACES), np.int32)
        self._most = np.empty(0, np.int64)  # The places that each row may come to see.
        self._entries, self._used = self._room(0), 0

    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        is_token = source != PAD
        lengths = is_token.sum(1)
        start = self._reserve(int(lengths.sum()))
        sights = np.zeros((len(source), PLACES + source.shape[1]), np.int32)
        sights[:, COUNT] = lengths
        sights[:, PLACES:][is_token] = np.arange(start, self._used)
        self._most = np.concatenate([self._most, lengths + limits + 1])
        longest, dim = int(self._most.max()), self._decoder.table.shape[1]
        self._codes = position_codes(longest, dim, torch.float32, torch.device("cpu")).numpy()

        # The source's keys and values take the places of the encoder's own.
        own, entries = sights.repeat(lengths, axis=0), self._entries
        transform(self._encoder, source[is_token], self._codes, own, entries, start, entries, start)
        sights[:, SOURCE] = lengths
        self._sights = stacked(self._sights, sights, PLACES + longest)

    def logits(self, tokens: np.ndarray) -> np.ndarray:
        assert len(tokens) == len(self._sights)  # The kernel checks no bounds.
        start, decoder = self._reserve(len(tokens)), self._decoder
        out = aligned((1, len(tokens), PANEL * decoder.outputs.shape[1]))
        transform(decoder, tokens, self._codes, self._sights, self._entries, start, out, 0)
        return out[0]

    def reorder(self, parents: np.ndarray) -> None:
        self._sights, self._most = self._sights[parents], self._most[parents]

    def _reserve(self, count: int) -> int:
        """The first of `count` new places. When they run out, those that no row sees are freed."""
        if self._used + count > self._entries.shape[1]:
            places = self._sights[:, PLACES:]
            is_seen = np.arange(places.shape[1]) < self._sights[:, COUNT, None]
            kept, places[is_seen] = np.unique(places[is_seen], return_inverse=True)
            before, self._used = self._entries, len(kept)
            self._entries = self._room(2 * len(kept) + _SPARE * count)
            for old, new in zip(before, self._entries, strict=True):
                old.take(kept, axis=0, out=new[: len(kept)], mode="clip")
        self._used += count
        return self._used - count

    def _room(self, places: int) -> np.ndarray:
        layers, panels, *_ = self._encoder.outputs.shape
        return aligned((layers, places, panels * PANEL))


def stacked(upper: np.ndarray, lower: np.ndarray, width: int) -> np.ndarray:
    """One table above another, each cut or filled with zeros to `width` columns."""
    both = np.zeros((len(upper) + len(lower), width), upper.dtype)
    both[: len(upper), : upper.shape[1]] = upper[:, :width]
    both[len(upper) :, : lower.shape[1]] = lower[:, :width]
    return both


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
