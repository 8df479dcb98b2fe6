"""The BiLSTM-CRF of Huang et al. (2015)."""

import torch
from torch import Tensor, nn

from raywe.config.tagger import TaggerShape
from raywe.tagging.crf import Crf
from raywe.training.dropout import Dropout


class Layer(nn.Module):
    """An LSTM for each direction (Schuster and Paliwal 1997).

    The backward one reads each sentence turned round in place. Padding then comes last for both,
    where it changes no word's state, so batches need no packing, which is slow on a CPU.
    """

    def __init__(self, inputs: int, dim: int, direction: str) -> None:
        super().__init__()
        self.onward = nn.LSTM(inputs, dim, batch_first=True) if direction != "backward" else None
        self.back = nn.LSTM(inputs, dim, batch_first=True) if direction != "forward" else None

    def forward(self, inputs: Tensor, turn: Tensor) -> Tensor:
        states = [self.onward(inputs)[0]] if self.onward else []
        if self.back:
            states.append(_reordered(self.back(_reordered(inputs, turn))[0], turn))
        return torch.cat(states, dim=2)


def _reordered(values: Tensor, order: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, order).view(values.shape)


class Network(nn.Module):
    """Its inputs are (sentences, length, ...), padded on the right; `real` marks the words."""

    def __init__(self, shape: TaggerShape, features: int, vector_dim: int, tags: int) -> None:
        super().__init__()
        dim = shape.dim
        width = 2 * dim if shape.direction == "both" else dim
        self.embedding = nn.Embedding(features, dim)
        nn.init.normal_(self.embedding.weight, std=0.03)
        self.from_vectors = nn.Linear(vector_dim, dim, bias=False) if vector_dim else None
        self.layers = nn.ModuleList(
            Layer(width if n else dim, dim, shape.direction) for n in range(shape.layers)
        )
        self.output = nn.Linear(dim + width, tags)
        self.dropout = Dropout()
        self.crf = Crf(tags) if shape.crf else None

    def forward(self, features: Tensor, vectors: Tensor, real: Tensor) -> Tensor:
        """Each word's score for each tag."""
        words = self.embedding(features).sum(2)
        if self.from_vectors:
            words = words + self.from_vectors(self.dropout(vectors.to(words.dtype)))
        rows, length = real.shape
        places = torch.arange(rows * length, device=real.device).view(rows, length)
        turn = torch.where(real, 2 * places[:, :1] + real.sum(1, keepdim=True) - 1 - places, places)
        states = words
        for layer in self.layers:
            states = layer(self.dropout(states), turn.flatten())
        # As in the paper, the features also reach the output directly.
        return self.output(self.dropout(torch.cat([words, states], dim=2)))

    def loss(self, features: Tensor, vectors: Tensor, real: Tensor, tags: Tensor) -> Tensor:
        """The negative log-likelihood of `tags`, summed."""
        scores = self(features, vectors, real)
        if self.crf:
            return self.crf.loss(scores, tags, real)
        return -(scores.float().log_softmax(2).gather(2, tags[..., None])[..., 0] * real).sum()

    def best(self, features: Tensor, vectors: Tensor, real: Tensor) -> Tensor:
        """The likeliest tags (sentences, length)."""
        scores = self(features, vectors, real)
        return self.crf.best(scores, real) if self.crf else scores.argmax(2)
