"""Beam search and forced scoring, for one network or an ensemble.

The beams are kept on the CPU. A GPU sends back only each hypothesis's likeliest next tokens.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from raywe.kernels.beams import LENGTH, LIMIT, PATH, ROOM, SENTENCE, extend, likeliest
from raywe.kernels.softmax import FLOOR
from raywe.seq2seq.network import Network
from raywe.seq2seq.packed import PackedTransformer, stacked
from raywe.text.sentence_codes import END, PAD, START
from raywe.training.losses import log_likelihoods
from raywe.training.tuning import project


class Found(NamedTuple):
    tokens: list[int]
    """Without the end token."""
    score: float
    """The log-probability with the end token, over that length to the power `length_penalty`."""


class Search(Protocol):
    """One network's part in a search. It has a row for each live hypothesis."""

    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        """Append a row for each of these padded sentences, which may get so many tokens."""

    def logits(self, tokens: np.ndarray) -> np.ndarray | Tensor:
        """From each row's last token. Columns past the vocabulary's end mean nothing."""

    def reorder(self, parents: np.ndarray) -> None:
        """Go on with these rows, if any. Those of a sentence are together."""


class _TorchSearch:
    """Its sentences all start together. It keeps their hypotheses as (sentences, beam)."""

    def __init__(self, network: Network) -> None:
        self._network, self._device = network, network.source_embedding.weight.device
        self._cells = np.empty(0, np.int64)  # Where each row is in (sentences, beam).

    @torch.inference_mode()
    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        assert not len(self._cells), "sentences cannot join this network's search"
        self._decoding = self._network.start(torch.from_numpy(source).to(self._device))
        self._shape, self._cells = (len(source), 1), np.arange(len(source))

    @torch.inference_mode()
    def logits(self, tokens: np.ndarray) -> np.ndarray | Tensor:
        weight, states = self._network.output_weight, self._decoding.step(self._grid(tokens))
        live = torch.from_numpy(self._cells).to(weight.device)
        logits = project(states.flatten(0, 1).index_select(0, live), weight)
        return logits.numpy() if logits.is_cpu else logits

    @torch.inference_mode()
    def reorder(self, parents: np.ndarray) -> None:
        if not len(parents):
            self._cells = parents
            return
        before, beam = self._shape
        sentences, columns = np.divmod(self._cells[parents], beam)
        kept, firsts, rows = np.unique(sentences, return_index=True, return_inverse=True)
        ranks = np.arange(len(rows)) - firsts[rows]
        self._shape = len(kept), int(ranks.max()) + 1
        self._cells = rows * self._shape[1] + ranks
        fewer = torch.from_numpy(kept).to(self._device) if len(kept) < before else None
        self._decoding.reorder(fewer, self._grid(columns))

    def _grid(self, values: np.ndarray) -> Tensor:
        grid = np.zeros(self._shape, np.int64)
        grid.flat[self._cells] = values
        return torch.from_numpy(grid).to(self._device)


class BeamSearch:
    """Sentences are numbered as they are added, and each leaves at the step that finishes it.

    As in Sutskever et al. 2014, a hypothesis that ends takes its place in the beam with it. Every
    rule looks at one sentence only, so the others have no say in its result. While some are under
    way, only a search by packed networks takes more.
    """

    def __init__(
        self,
        networks: Sequence[Network | PackedTransformer],
        beam: int,
        length_penalty: float = 1.0,
        banned: Sequence[int] = (PAD, START),
    ) -> None:
        self._searches: list[Search] = [
            _TorchSearch(one) if isinstance(one, Network) else one.start() for one in networks
        ]
        self._beam, self._length_penalty = beam, length_penalty
        self._size, self._banned = len(networks[0].output_weight), np.array(banned, np.int64)
        self._table = np.empty((0, PATH), np.int64)
        self._scores, self._last = np.empty(0), np.empty(0, np.int64)
        self._found: dict[int, list[Found]] = {}
        self._added = 0

    def __len__(self) -> int:
        """The sentences under way."""
        return len(self._found)

    def add(self, source: np.ndarray, limits: np.ndarray) -> range:
        """Start these padded sentences, which get 1 to `limits` tokens, and give their numbers."""
        for search in self._searches:
            search.add(source, limits)
        numbers = range(self._added, self._added + len(source))
        self._added = numbers.stop
        self._found |= {number: [] for number in numbers}
        rows = np.zeros((len(source), PATH), np.int64)
        rows[:, SENTENCE], rows[:, LIMIT], rows[:, ROOM] = numbers, limits, self._beam
        longest = max(limits.max(), self._table[:, LIMIT].max(initial=0))
        self._table = stacked(self._table, rows, PATH + longest + 1)
        self._scores = np.concatenate([self._scores, np.zeros(len(source))])
        self._last = np.concatenate([self._last, np.full(len(source), START)])
        return numbers

    def step(self) -> dict[int, list[Found]]:
        """Add a token to each hypothesis. Gives finished sentences' translations, best first."""
        logits = [search.logits(self._last) for search in self._searches]
        choices = _likeliest(logits, self._size, self._banned, self._beam + 1)
        table, scores, parents, last, going = extend(self._table, self._scores, *choices, END)
        self._table, self._scores, self._last = table[:going], scores[:going], last[:going]
        for search in self._searches:
            search.reorder(parents[:going])
        for row, score in zip(table[going:].tolist(), scores[going:].tolist(), strict=True):
            tokens = row[PATH : PATH + row[LENGTH] - 1]
            score /= row[LENGTH] ** self._length_penalty
            self._found[row[SENTENCE]].append(Found(tokens, score))
        finished = self._found.keys() - set(self._table[:, SENTENCE].tolist())
        return {n: sorted(self._found.pop(n), key=lambda one: -one.score) for n in finished}


_Choices = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Each row's best probabilities (zero where tokens run out), their tokens, and the end's."""


def _likeliest(logits: list, size: int, banned: np.ndarray, count: int) -> _Choices:
    """By the mean of the networks' probabilities. The logits may be overwritten."""
    if isinstance(logits[0], Tensor):
        return _likeliest_by_torch(logits, banned.tolist(), count)
    each = logits[0][None] if len(logits) == 1 else np.stack([one[:, :size] for one in logits])
    return likeliest(each, size, banned, count, END)


def _likeliest_by_torch(logits: list[Tensor], banned: list[int], count: int) -> _Choices:
    total = functools.reduce(Tensor.add_, (one.softmax(1) for one in logits))
    ending = total.clamp_(min=math.exp(FLOOR))[:, END].clone()
    total[:, banned] = 0
    if count > total.shape[1]:
        total = torch.nn.functional.pad(total, (0, count))
    best, tokens, ends = (part.numpy(force=True) for part in (*total.topk(count), ending))
    return best / len(logits), tokens, ends / len(logits)


@torch.inference_mode()
def log_probabilities(networks: Sequence[Network], source: Tensor, target: Tensor) -> Tensor:
    """Of each row of `target`, given its row of `source`. An ensemble averages probabilities."""
    each = []
    for network in networks:
        states = network(source, target).flatten(0, 1)
        wanted = target.flatten().to(states.device)
        each.append(log_likelihoods(states, network.output_weight, wanted))
    return (torch.stack(each).logsumexp(0) - math.log(len(each))).view(target.shape).sum(1)
