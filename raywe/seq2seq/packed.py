"""A trained Transformer laid out for `kernels.transformer`, which translates with it on a CPU."""

import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np

from raywe.config.seq2seq import Architecture
from raywe.kernels.beams import rows_of
from raywe.kernels.products import PANEL, aligned, pack
from raywe.kernels.simd import LANES
from raywe.kernels.transformer import (
    COUNT,
    PLACES,
    SOURCE,
    Block,
    Heads,
    Stack,
    make_room,
    transform,
)
from raywe.text.sentence_codes import PAD

Weights = Mapping[str, np.ndarray]
"""A network's parameters, under torch's names for them."""

_SPARE = 7
"""Room for so many times a batch's source tokens lasts most batches to their end."""


def weight_shapes(shape: Architecture, sizes: tuple[int, int, bool]) -> dict[str, tuple[int, ...]]:
    """What a Transformer has to consist of, given `Languages.sizes`: kernels check no bounds."""
    dim, inner, (sources, targets, shared) = shape.width, shape.inner_width, sizes
    norm = {"norm.weight": (dim,), "norm.bias": (dim,)}
    out = norm | {"out.weight": (dim, dim)}
    blocks = {
        "own": out | {"project.weight": (3 * dim, dim)},
        "source": out | {"query.weight": (dim, dim), "keys_values.weight": (2 * dim, dim)},
        "feed_forward": norm | {"widen.weight": (inner, dim), "narrow.weight": (dim, inner)},
    }
    shapes: dict[str, tuple[int, ...]] = {"source_embedding.weight": (sources, dim)}
    if not shared:
        shapes["target_embedding.weight"] = targets, dim
    for stack, kinds in (("encoder", ["own", "feed_forward"]), ("decoder", list(blocks))):
        shapes |= {f"{stack}_{name}": size for name, size in norm.items()}
        for layer, kind in itertools.product(range(shape.depth), kinds):
            shapes |= {
                f"{stack}.{layer}.{kind}.{name}": size for name, size in blocks[kind].items()
            }
    return shapes


class PackedTransformer:
    """A copy of the weights. Each search computes on its own thread alone, and without the GIL."""

    def __init__(self, shape: Architecture, weights: Weights, dtype: str) -> None:
        packer, table = _Packer(shape, weights, dtype), weights["source_embedding.weight"]
        targets = weights.get("target_embedding.weight", table)
        source = packer.attention("decoder.{}.source", "query", "keys_values")
        unused = Block(*(part[:0] for part in source))
        self.encoder = packer.stack("encoder", table, unused, source.keys_values)
        self.decoder = packer.stack("decoder", targets, source, pack(targets[None], dtype))

    def start(self) -> "_Search":
        return _Search(self)


class _Packer:
    """In a block's name, `{}` stands for the layer."""

    def __init__(self, shape: Architecture, weights: Weights, dtype: str) -> None:
        self._shape, self._weights = shape, weights
        self._pack = functools.partial(pack, dtype=dtype)
        self._size, together = shape.width // shape.heads, math.gcd(shape.heads, LANES)
        span = self._size * together + -(self._size * together) % LANES
        self._heads = Heads(shape.heads // together, span, together)

    def stack(self, name: str, table: np.ndarray, source: Block, outputs: np.ndarray) -> Stack:
        own, block = self.attention(f"{name}.{{}}.own", "project"), f"{name}.{{}}.feed_forward"
        widen, narrow = (
            self._pack(self._layers(f"{block}.{n}.weight")) for n in ("widen", "narrow")
        )
        feed_forward = Block(self._norms(f"{block}.norm"), widen, widen[:0], narrow)
        norm = self._norms(f"{name}_norm")[0]
        return Stack(table, (own, source, feed_forward), self._heads, norm, outputs)

    def attention(self, block: str, *inputs: str) -> Block:
        """`inputs` name the matrices that make the queries, keys and values."""
        matrices = np.hstack([self._layers(f"{block}.{name}.weight") for name in inputs])
        query, keys_values = np.split(matrices, [self._shape.width], axis=1)
        out = self._layers(f"{block}.out.weight").swapaxes(1, 2)
        return Block(
            self._norms(f"{block}.norm"),
            self._pack(self._in_groups(query) * self._size**-0.5),
            self._pack(self._in_groups(keys_values)),
            self._pack(self._in_groups(out).swapaxes(1, 2)),
        )

    def _in_groups(self, matrices: np.ndarray) -> np.ndarray:
        """(layers, head after head, dim), with its rows as `Heads` wants them."""
        (layers, _, dim), (_, span, together) = matrices.shape, self._heads
        by_head = matrices.reshape(layers, -1, together, self._size, dim)
        filled = np.zeros((*by_head.shape[:2], span // together, together, dim), np.float32)
        filled[:, :, : self._size] = by_head.swapaxes(2, 3)
        return filled.reshape(layers, -1, dim)

    def _norms(self, name: str) -> np.ndarray:
        return np.stack([self._layers(f"{name}.{part}") for part in ("weight", "bias")], axis=1)

    def _layers(self, name: str) -> np.ndarray:
        return np.stack([self._weights[name.format(n)] for n in range(self._shape.depth)])


class _Search:
    """Sentences can be added at any step. `kernels.transformer` explains sights and entries."""

    def __init__(self, network: PackedTransformer) -> None:
        self._encoder, self._decoder = network.encoder, network.decoder
        self.size = len(self._decoder.table)
        self._sights = np.empty((0, PLACES), np.int32)
        self._most = np.empty(0, np.int64)  # The places that each row may come to see.
        self._entries, self._used = self._new_entries(0), 0
        self._room = make_room(self._decoder, 0)
        self._logits = aligned((1, 0, PANEL * self._decoder.outputs.shape[1]))

    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        is_token = source != PAD
        lengths = is_token.sum(1)
        start = self._reserve(int(lengths.sum()))
        sights = np.zeros((len(source), PLACES + source.shape[1]), np.int32)
        sights[:, COUNT] = lengths
        sights[:, PLACES:][is_token] = np.arange(start, self._used)
        self._most = np.concatenate([self._most, lengths + limits + 1])
        longest, dim = int(self._most.max()), self._decoder.table.shape[1]
        self._codes = _position_codes(1 << longest.bit_length(), dim)

        # The source's keys and values take the places of the encoder's own.
        own = sights.repeat(lengths, axis=0)
        self._transform(self._encoder, source[is_token], own, start, self._entries, start)
        sights[:, SOURCE] = lengths
        self._sights = stacked(self._sights, sights, PLACES + longest)

    def logits(self, tokens: np.ndarray) -> np.ndarray:
        """The next call overwrites them."""
        start, (_, height, width) = self._reserve(len(tokens)), self._logits.shape
        if height < len(tokens):
            self._logits = aligned((1, len(tokens), width))
        self._transform(self._decoder, tokens, self._sights, start, self._logits, 0)
        return self._logits[0, : len(tokens)]

    def reorder(self, parents: np.ndarray) -> None:
        self._sights, self._most = rows_of(self._sights, parents), self._most[parents]

    def _transform(
        self,
        stack: Stack,
        tokens: np.ndarray,
        sights: np.ndarray,
        start: int,
        out: np.ndarray,
        out_start: int,
    ) -> None:
        assert len(tokens) == len(sights)  # The kernel checks no bounds.
        if len(self._room[0]) < max(sights.shape):
            self._room = make_room(stack, max(sights.shape))
        codes, entries = self._codes, self._entries
        transform(stack, tokens, codes, sights, entries, start, out, out_start, self._room)

    def _reserve(self, count: int) -> int:
        """The first of `count` new places. When they run out, those that no row sees are freed."""
        if self._used + count > self._entries.shape[1]:
            places = self._sights[:, PLACES:]
            is_seen = np.arange(places.shape[1]) < self._sights[:, COUNT, None]
            kept, places[is_seen] = np.unique(places[is_seen], return_inverse=True)
            before, self._used = self._entries, len(kept)
            self._entries = self._new_entries(2 * len(kept) + _SPARE * count)
            for old, new in zip(before, self._entries, strict=True):
                old.take(kept, axis=0, out=new[: len(kept)], mode="clip")
        self._used += count
        return self._used - count

    def _new_entries(self, places: int) -> np.ndarray:
        layers, panels, *_ = self._encoder.outputs.shape
        return aligned((layers, places, panels * PANEL))


def stacked(upper: np.ndarray, lower: np.ndarray, width: int) -> np.ndarray:
    """One table above another, each cut or filled with zeros to `width` columns."""
    both = np.zeros((len(upper) + len(lower), width), upper.dtype)
    both[: len(upper), : upper.shape[1]] = upper[:, :width]
    both[len(upper) :, : lower.shape[1]] = lower[:, :width]
    return both


@functools.cache
def _position_codes(length: int, dim: int) -> np.ndarray:
    angles = np.arange(length)[:, None] * 10_000 ** (-np.arange(0, dim, 2) / dim)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
