"""Multi-head attention: over the source, and over the target so far."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from raywe.seq2seq.network import pick
from raywe.text.sentence_codes import PAD
from raywe.training.dropout import Dropout
from raywe.training.tuning import project

# cuDNN's attention compiles a plan for every new shape, and search meets one at each step.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_SHORT = 128
"""Up to this length a CPU trains by plain products: the fused kernel gains nothing from threads."""


def attend(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, heads: int) -> Tensor:
    """All are (sentences, length, dim). Without `bias`, each position sees those up to itself."""
    dtype = query.dtype
    # torch's fused CPU kernel is ten times slower in bfloat16 on sentences this short.
    inner = torch.promote_types(dtype, torch.float32) if query.is_cpu else dtype
    parts = [x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, keys, values)]
    mask = None if bias is None else bias.to(inner)
    if query.is_cpu and query.requires_grad and keys.shape[1] <= _SHORT:
        q, k, v = (x.to(inner, memory_format=torch.contiguous_format) for x in parts)
        if mask is None:
            mask = q.new_full((q.shape[2],) * 2, -torch.inf).triu_(1)
        # Keys go down the columns, because a softmax along short rows is slow.
        mixed = mask.mT.add(k @ q.mT, alpha=q.shape[3] ** -0.5).softmax(2).mT @ v
    else:
        q, k, v = (x.to(inner) for x in parts)
        with nullcontext() if query.is_cpu else sdpa_kernel(_GPU_KERNELS):
            mixed = scaled_dot_product_attention(q, k, v, mask, is_causal=bias is None)
    return mixed.transpose(1, 2).to(dtype, memory_format=torch.contiguous_format).flatten(2)


def padding_bias(source: Tensor, dtype: torch.dtype) -> Tensor:
    """(sentences, 1, 1, length): minus infinity at padding."""
    # The GPU kernel copies any bias whose rows do not start at a multiple of 16.
    aligned = nn.functional.pad(source, (0, -source.shape[1] % 16))
    bias = torch.zeros_like(aligned, dtype=dtype).masked_fill_(aligned == PAD, -torch.inf)
    return bias[:, None, None, : source.shape[1]]


class Linear(nn.Linear):
    """Without a bias: the normalisation before each block has one."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        return project(states, self.weight)


class Memory(NamedTuple):
    """The encoded source, as one layer looks it up. All of a sentence's hypotheses share it."""

    keys: Tensor
    values: Tensor
    bias: Tensor

    def keep(self, sentences: Tensor | None) -> "Memory":
        if sentences is None:
            return self
        return Memory(*(part.index_select(0, sentences) for part in self))


class SourceAttention(nn.Module):
    """A residual block that looks at the source."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(dim)
        self.query, self.keys_values = Linear(dim, dim), Linear(dim, 2 * dim)
        self.out, self.dropout = Linear(dim, dim), Dropout()

    def memorise(self, encoded: Tensor, bias: Tensor) -> Memory:
        keys, values = self.keys_values(encoded).chunk(2, dim=2)
        return Memory(keys, values, bias)

    def forward(self, states: Tensor, memory: Memory) -> Tensor:
        mixed = attend(self.query(self.norm(states)), *memory, self.heads)
        return self.dropout(self.out(mixed), states)


class History:
    """The keys and values of every hypothesis that a sentence has had, for all layers.

    Nothing is moved when the beam is reordered. Each hypothesis has a bias instead, which hides
    all but its own ancestors, and a sentence's hypotheses attend together in one product.
    """

    def __init__(self, like: Tensor, layers: int) -> None:
        sentences, _, dim = like.shape
        self._entries = like.new_empty(layers, sentences, 32, 2 * dim)
        self.bias = like.new_zeros(sentences, 1, 0)

    def extend(self) -> None:
        """Make room for one more token in each hypothesis."""
        sentences, beam, used = self.bias.shape
        own = self.bias.new_full((beam, beam), -torch.inf).fill_diagonal_(0)
        self.bias = torch.cat([self.bias, own.expand(sentences, -1, -1)], dim=2)
        if used + beam > self._entries.shape[2]:
            self._move(None, used, 2 * used + beam)

    def add(self, layer: int, keys_values: Tensor) -> Tensor:
        """Store this step's keys and values, and return all of the layer's."""
        _, beam, used = self.bias.shape
        self._entries[layer, :, used - beam : used] = keys_values
        return self._entries[layer, :, :used]

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.bias = pick(self.bias, sentences, parents)
        if sentences is not None:
            _, beam, used = self.bias.shape
            self._move(sentences, used, used + 4 * beam)

    def _move(self, sentences: Tensor | None, used: int, room: int) -> None:
        kept = self._entries[:, :, :used]
        if sentences is not None:
            kept = kept.index_select(1, sentences)
        self._entries = kept.new_empty(*kept.shape[:2], room, kept.shape[3])
        self._entries[:, :, :used] = kept


class SelfAttention(nn.Module):
    """A residual block in which positions look at each other."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(dim)
        self.project, self.out, self.dropout = Linear(dim, 3 * dim), Linear(dim, dim), Dropout()

    def forward(self, states: Tensor, bias: Tensor | None) -> Tensor:
        query, keys, values = self.project(self.norm(states)).chunk(3, dim=2)
        return self.dropout(self.out(attend(query, keys, values, bias, self.heads)), states)

    def step(self, states: Tensor, history: History, layer: int) -> Tensor:
        """`states` is (sentences, beam, dim): each hypothesis's newest position."""
        query, new = self.project(self.norm(states)).tensor_split([states.shape[2]], dim=2)
        keys, values = history.add(layer, new).chunk(2, dim=2)
        return states + self.out(attend(query, keys, values, history.bias[:, None], self.heads))
