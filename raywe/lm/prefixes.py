"""Many unfinished lines at once, for a search that asks about a few next tokens for each."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raywe.lm.model import LanguageModel
from raywe.lm.softmax import Sampler, output_rows, with_ones
from raywe.text.sentence_codes import END
from raywe.training.tuning import project

_SAMPLES = 1024


class Prefixes(NamedTuple):
    """What the model knows after each line so far. Every tensor has a row for each."""

    contexts: Tensor
    """The last two tokens."""
    state: Tensor
    features: Tensor
    normalisers: Tensor

    def take(self, rows: np.ndarray) -> "Prefixes":
        index = torch.from_numpy(rows.ravel()).to(self.state.device)
        return Prefixes(*(part.index_select(0, index) for part in self))

    def join(self, other: "Prefixes") -> "Prefixes":
        return Prefixes(*map(torch.cat, zip(self, other, strict=True)))


class Predictor:
    """Estimates the softmax's sum from a fixed sample of words, at a small part of its cost."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        sampler = Sampler(model.tokens.frequencies, _SAMPLES)
        shortlist, _ = sampler.draw(np.random.default_rng(0), np.empty(0, np.int64))
        with torch.no_grad():
            self._sample = output_rows(model.network, *map(model.tensor, shortlist))

    def start(self) -> Prefixes:
        """One empty line."""
        contexts = self._model.tensor(np.array([[END, END]]))
        return self._after(contexts, self._model.network.start(1))

    def extend(self, prefixes: Prefixes, tokens: np.ndarray) -> Prefixes:
        contexts = torch.stack([prefixes.contexts[:, 1], self._model.tensor(tokens.ravel())], dim=1)
        return self._after(contexts, prefixes.state)

    def scores(self, prefixes: Prefixes, ids: np.ndarray) -> np.ndarray:
        """(groups, rows, tokens): log-probabilities, for equal groups of rows that share `ids`."""
        model, (groups, width) = self._model, ids.shape
        features = prefixes.features.unflatten(0, (groups, -1))
        logits = (features @ model.output[model.tensor(ids)].mT).view(-1, width)
        network = (logits - prefixes.normalisers[:, None]).clamp(max=0).cpu().numpy()
        wanted = ids.repeat(features.shape[1], axis=0)
        return model.mix(network, prefixes.contexts.cpu().numpy(), wanted).reshape(
            groups, -1, width
        )

    def _after(self, contexts: Tensor, state: Tensor) -> Prefixes:
        features, state = self._model.network.advance(contexts[:, 1:], state)
        features = with_ones(features[:, 0])
        return Prefixes(contexts, state, features, project(features, self._sample).logsumexp(1))
