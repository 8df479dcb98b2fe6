"""Beam search and forced scoring, for one network or an ensemble, without torch.

The beams are kept on the CPU. A GPU sends back only each hypothesis's likeliest next tokens.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from raywe.kernels.beams import (
    LENGTH,
    LIMIT,
    PATH,
    ROOM,
    SENTENCE,
    Choices,
    continued,
    extend,
    likeliest,
)
from raywe.seq2seq.packed import stacked
from raywe.text.sentence_codes import END, PAD, START


class Found(NamedTuple):
    tokens: list[int]
    """Without the end token."""
    score: float
    """The log-probability with the end token, over that length to the power `length_penalty`."""


class Search(Protocol):
    """One network's part in a search. It has a row for each live hypothesis."""

    size: int
    """The number of target tokens."""

    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        """Append a row for each of these padded sentences, which may get so many tokens."""

    def logits(self, tokens: np.ndarray) -> Any:
        """From each row's last token: an array, or a GPU's tensor. It may be wider than `size`."""

    def reorder(self, parents: np.ndarray) -> None:
        """Go on with these rows, if any. Those of a sentence are together."""


class BeamSearch:
    """Sentences are numbered as they are added, and each leaves at the step that finishes it.

    As in Sutskever et al. 2014, a hypothesis that ends takes its place in the beam with it. Every
    rule looks at one sentence only, so the others have no say in its result. While some are under
    way, only a search by packed networks takes more.
    """

    def __init__(
        self,
        searches: Sequence[Search],
        beam: int,
        length_penalty: float = 1.0,
        banned: Sequence[int] = (PAD, START),
    ) -> None:
        self._searches, self._banned = searches, list(banned)
        self._beam, self._length_penalty = beam, length_penalty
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
        scores, parents, last = extend(self._table, self._scores, self._choices(), END)
        for child in np.flatnonzero(last == END).tolist():
            row = self._table[parents[child]].tolist()
            score = float(scores[child]) / (row[LENGTH] + 1) ** self._length_penalty
            self._found[row[SENTENCE]].append(Found(row[PATH : PATH + row[LENGTH]], score))
        going = last != END
        parents, self._scores, self._last = parents[going], scores[going], last[going]
        self._table = continued(self._table, parents, self._last)
        for search in self._searches:
            search.reorder(parents)
        finished = self._found.keys() - set(self._table[:, SENTENCE].tolist())
        return {n: sorted(self._found.pop(n), key=lambda one: -one.score) for n in finished}

    def _choices(self) -> Choices:
        logits, count = [search.logits(self._last) for search in self._searches], self._beam + 1
        if isinstance(logits[0], np.ndarray):
            ends = np.full(len(self._last), END)
            return likeliest(logits, self._searches[0].size, self._banned, count, ends)
        from raywe.seq2seq.torch_search import likeliest_on_device

        return likeliest_on_device(logits, self._banned, count)


def forced(searches: Sequence[Search], source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The log-probability of each padded `target`, given its `source`, by packed networks."""
    distinct, parents = np.unique(source, axis=0, return_inverse=True)  # As in an n-best list.
    for search in searches:
        search.add(distinct, np.full(len(distinct), target.shape[1]))
    totals, rows, last = np.zeros(len(target)), np.arange(len(target)), np.full(len(target), START)
    for column in target.T:
        for search in searches:
            search.reorder(parents)
        logits, wanted = [search.logits(last) for search in searches], column[rows]
        totals[rows] += np.log(likeliest(logits, searches[0].size, [], 1, wanted).of_wanted)
        parents = np.flatnonzero(wanted != END)
        rows, last = rows[parents], wanted[parents]
    return totals
