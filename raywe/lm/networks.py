"""The two networks. Each turns tokens into the features from which the next one is predicted."""

import torch
from torch import Tensor, nn

from raywe.config.lm import LmShape
from raywe.text.sentence_codes import END
from raywe.training.dropout import Dropout


class Network(nn.Module):
    """A word's logit is `features @ output_weight[word] + bias[word]`, plus its log frequency."""

    history = 0
    """The tokens that a training window needs before its first."""

    def __init__(self, size: int, dim: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(size, dim)
        self.bias = nn.Parameter(torch.zeros(size))
        self.dropout = Dropout()
        nn.init.normal_(self.embedding.weight, std=0.05)

    @property
    def output_weight(self) -> Tensor:
        raise NotImplementedError

    def start(self, rows: int) -> Tensor:
        """The state before any token, with one row for each sequence."""
        raise NotImplementedError

    def advance(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The (rows, length, features) after each of `tokens`, and the state after the last."""
        raise NotImplementedError

    def forward(self, windows: Tensor) -> Tensor:
        return self.advance(windows, self.start(len(windows)))[0]


class Nplm(Network):
    """Bengio et al. (2003): b + Wx + U tanh(d + Hx), where x joins the last words' embeddings."""

    def __init__(self, size: int, dim: int, order: int, hidden: int, direct: bool) -> None:
        super().__init__(size, dim)
        self.history, self.direct = order - 2, direct
        self.hidden = nn.Linear((order - 1) * dim, hidden)
        self.output = nn.Parameter(torch.zeros(size, hidden + direct * (order - 1) * dim))

    @property
    def output_weight(self) -> Tensor:
        return self.output

    def start(self, rows: int) -> Tensor:
        return torch.full((rows, self.history), END, device=self.bias.device)

    def advance(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        windows = torch.cat([state, tokens], dim=1)
        return self(windows), windows[:, tokens.shape[1] :]

    def forward(self, windows: Tensor) -> Tensor:
        contexts = windows.unfold(1, self.history + 1, 1)
        of_earlier_line = (contexts == END).flip(2).cumsum(2).flip(2) > 0
        joined = self.dropout(self.embedding(contexts.masked_fill(of_earlier_line, END)).flatten(2))
        hidden = self.dropout(self.hidden(joined).tanh())
        return torch.cat([hidden, joined], dim=2) if self.direct else hidden


class PeepholeLayer(nn.Module):
    """Graves (2013), equations 7 to 11, called like `nn.LSTM`: each gate also sees the cell."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(dim, 4 * dim)
        self.from_output = nn.Linear(dim, 4 * dim, bias=False)
        self.from_cell = nn.Parameter(torch.zeros(3, dim))

    def forward(
        self, inputs: Tensor, state: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        (output,), (cell,) = state
        to_input, to_forget, to_output = self.from_cell
        outputs = []
        for sums in self.from_input(inputs):
            i, f, g, o = sums.addmm(output, self.from_output.weight.T).chunk(4, dim=1)
            kept = f.addcmul(cell, to_forget).sigmoid() * cell
            cell = kept.addcmul(i.addcmul(cell, to_input).sigmoid(), g.tanh())
            output = o.addcmul(cell, to_output).sigmoid() * cell.tanh()
            outputs.append(output)
        return torch.stack(outputs), (output[None], cell[None])


class Lstm(Network):
    """A stack whose layers' outputs add up, as in Graves (2013). One table serves both ends."""

    def __init__(self, size: int, dim: int, layers: int, peepholes: bool) -> None:
        super().__init__(size, dim)
        self.layers = nn.ModuleList(
            PeepholeLayer(dim) if peepholes else nn.LSTM(dim, dim) for _ in range(layers)
        )

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def start(self, rows: int) -> Tensor:
        return self.bias.new_zeros(rows, len(self.layers), 2, self.embedding.embedding_dim)

    def advance(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        values, states = self.dropout(self.embedding(tokens.T)), []  # (length, rows, dim)
        for number, layer in enumerate(self.layers):
            output, cell = state[None, :, number].movedim(2, 0).contiguous()
            outputs, (output, cell) = layer(values, (output, cell))
            values = self.dropout(outputs, values if number else None)
            states.append(torch.stack([output[0], cell[0]], dim=1))
        return values.transpose(0, 1), torch.stack(states, dim=1)


def build_network(shape: LmShape, size: int) -> Network:
    """A network with random weights, for `size` tokens."""
    if shape.arch == "nplm":
        return Nplm(size, shape.width, shape.order, shape.hidden, shape.direct)
    return Lstm(size, shape.width, shape.layers, shape.peepholes)
