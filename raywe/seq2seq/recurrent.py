"""Two LSTM translators: Sutskever et al. 2014, and a bidirectional encoder with attention."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from raywe.seq2seq.attention import Memory, SourceAttention, padding_bias
from raywe.seq2seq.network import Network, mean_over_tokens, pick, shifted
from raywe.text.sentence_codes import PAD
from raywe.training.dropout import Dropout

Cells = tuple[Tensor, Tensor]
"""An LSTM layer's output and cell values, each (1, rows, dim)."""

_BIAS_COLUMNS = 8
"""One is used; the rest keep rows aligned."""


def _initialise(weight: Tensor) -> None:
    """The paper's range of 0.08 at a width of 1,000, and the same gain at any other."""
    bound = 0.08 * (1000 / weight.shape[1]) ** 0.5
    nn.init.uniform_(weight, -bound, bound)


class Layer(nn.Module):
    """An LSTM layer that padding in front of a sentence does not disturb.

    Its bias is the weight of an input that is 1 on real tokens. Padding is then all zeros, and
    leaves a zero state at zero. So no batch needs packing, which would wait for the GPU.
    """

    def __init__(self, dim: int, bidirectional: bool = False) -> None:
        super().__init__()
        size = dim // 2 if bidirectional else dim
        self.lstm = nn.LSTM(
            dim + _BIAS_COLUMNS, size, bias=False, batch_first=True, bidirectional=bidirectional
        )
        with torch.no_grad():
            for name, weight in self.lstm.named_parameters():
                _initialise(weight)
                if "_ih_" in name:
                    weight[size : 2 * size, dim] = 1  # Forget gates start mostly open.

    def forward(
        self, inputs: Tensor, real: Tensor | None = None, cells: Cells | None = None
    ) -> tuple[Tensor, Cells]:
        inputs = inputs.to(next(self.parameters()).device)
        bias = inputs.new_zeros(*inputs.shape[:2], _BIAS_COLUMNS)
        bias[..., :1].fill_(1)
        inputs = torch.cat([inputs, bias], dim=2)
        if real is not None:
            inputs = inputs * real[..., None].to(inputs.device)
        return self.lstm(inputs, cells)


class PlainLstm(Network):
    """All that the decoder learns of a sentence is the encoder's last state in each layer."""

    def __init__(
        self, source_size: int, target_size: int, dim: int, layers: int, reverse_source: bool
    ) -> None:
        super().__init__()
        self.reverse_source = reverse_source
        self.source_embedding = nn.Embedding(source_size, dim)
        self.target_embedding = nn.Embedding(target_size, dim)
        self.encoder = nn.ModuleList(Layer(dim) for _ in range(layers))
        self.decoder = nn.ModuleList(Layer(dim) for _ in range(layers))
        self.output = nn.Linear(dim, target_size, bias=False)
        self.dropout = Dropout()
        for table in (self.source_embedding, self.target_embedding, self.output):
            _initialise(table.weight)

    @property
    def output_weight(self) -> Tensor:
        return self.output.weight

    def spread(self, devices: Sequence[str]) -> None:
        """Put the layers on `devices` in order, from the embeddings to the softmax."""
        stages = [*zip(self.encoder, self.decoder, strict=True), (self.output,)]
        for number, stage in enumerate(stages):
            for module in stage:
                module.to(devices[number * len(devices) // len(stages)])
        self.output.to(devices[-1])
        self.source_embedding.to(devices[0])
        self.target_embedding.to(devices[0])

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decode(shifted(target), self._encode(source), [])[0]

    def start(self, source: Tensor) -> "_Decoding":
        return _Decoding(self, self._encode(source), [])

    def sentence_vectors(self, source: Tensor) -> Tensor:
        """The paper's representation: 8,000 numbers for 4 layers of 1,000."""
        parts = [part[0].to(source.device) for cells in self._encode(source) for part in cells]
        return torch.cat(parts, dim=1)

    def decode(
        self, tokens: Tensor, cells: Sequence[Cells | None], memories: list[Memory]
    ) -> tuple[Tensor, list[Cells]]:
        states, after = self.target_embedding(tokens), []
        for layer, before in zip(self.decoder, cells, strict=True):
            states, last = layer(self.dropout(states), None, before)
            after.append(last)
        return self.dropout(states).to(self.output_weight.device), after

    def _encode(self, source: Tensor) -> list[Cells]:
        # Either way the padding comes first, and the end token last.
        width, lengths = source.shape[1], (source != PAD).sum(1, keepdim=True)
        columns = torch.arange(width, device=source.device)
        if self.reverse_source:
            order = torch.where(columns == width - 1, lengths - 1, width - 2 - columns)
            order = torch.where(columns < width - lengths, width - 1, order)
        else:
            order = (columns + lengths) % width
        tokens = source.gather(1, order)
        states, real, cells = self.source_embedding(tokens), tokens != PAD, []
        for layer in self.encoder:
            states, last = layer(self.dropout(states), real)
            cells.append(last)
        return cells


class AttentionLstm(Network):
    """Each decoder layer is an LSTM and then attention, both residual, as in Chen et al. 2018.

    No attention is fed back into the same layer, so each runs over a whole sentence in one call.
    """

    def __init__(
        self, embeddings: tuple[nn.Embedding, nn.Embedding], layers: int, heads: int
    ) -> None:
        super().__init__()
        self.source_embedding, self.target_embedding = embeddings
        dim = self.target_embedding.embedding_dim
        self.encoder = nn.ModuleList(Layer(dim, bidirectional=True) for _ in range(layers))
        self.decoder = nn.ModuleList(Layer(dim) for _ in range(layers))
        self.attention = nn.ModuleList(SourceAttention(dim, heads) for _ in range(layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = Dropout()
        # Larger inputs would drown what the layers add, which lies between -1 and 1.
        self._scale = dim**0.5 / 4

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decode(shifted(target), [None] * len(self.decoder), self._memories(source))[0]

    def start(self, source: Tensor) -> "_Decoding":
        return _Decoding(self, [None] * len(self.decoder), self._memories(source))

    def sentence_vectors(self, source: Tensor) -> Tensor:
        return mean_over_tokens(self._encode(source), source)

    def decode(
        self, tokens: Tensor, cells: Sequence[Cells | None], memories: list[Memory]
    ) -> tuple[Tensor, list[Cells]]:
        states, after = self.dropout(self.target_embedding(tokens) * self._scale), []
        for number, memory in enumerate(memories):
            outputs, last = self.decoder[number](states, None, cells[number])
            states = self.dropout(outputs, states)
            # In a search, a sentence's hypotheses attend as if they were its positions.
            by_sentence = states.reshape(len(memory.keys), -1, states.shape[2])
            states = self.attention[number](by_sentence, memory).view(states.shape)
            after.append(last)
        return self.dropout(self.decoder_norm(states)), after

    def _encode(self, source: Tensor) -> Tensor:
        states, real = self.dropout(self.source_embedding(source) * self._scale), source != PAD
        for layer in self.encoder:
            states = self.dropout(layer(states, real)[0], states)
        return self.encoder_norm(states)

    def _memories(self, source: Tensor) -> list[Memory]:
        encoded = self._encode(source)
        bias = padding_bias(source, encoded.dtype)
        return [cast(SourceAttention, one).memorise(encoded, bias) for one in self.attention]


class _Decoding:
    def __init__(
        self,
        network: PlainLstm | AttentionLstm,
        cells: Sequence[Cells | None],
        memories: list[Memory],
    ) -> None:
        self._network, self._cells, self._memories = network, cells, memories
        self._shape = torch.Size()

    def step(self, tokens: Tensor) -> Tensor:
        self._shape = tokens.shape
        states, self._cells = self._network.decode(
            tokens.reshape(-1, 1), self._cells, self._memories
        )
        return states.view(*tokens.shape, -1)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        def follow(values: Tensor) -> Tensor:
            return pick(values.view(*self._shape, -1), sentences, parents).flatten(0, 1)[None]

        self._cells = [cells and (follow(cells[0]), follow(cells[1])) for cells in self._cells]
        self._memories = [memory.keep(sentences) for memory in self._memories]
