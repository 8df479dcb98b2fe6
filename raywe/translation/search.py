"""Beam search through each word's translations, with local reordering, drops and insertions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from raywe.lm.prefixes import Predictor, Prefixes

NOTHING = -1

_CONTENDERS = 4
"""Times the beam: so many of the best are looked through for distinct endings."""


class Choices(NamedTuple):
    """Tokens of the language model, with what is added to the score for taking each."""

    ids: np.ndarray
    gains: np.ndarray


class Lattice(NamedTuple):
    """A sentence as slots, the last of which is its end. A gain of minus infinity forbids."""

    ids: np.ndarray
    """(slots, choices), like `gains`."""
    gains: np.ndarray
    insert: np.ndarray
    """For each slot, the gain of putting a filler before it."""
    drop: np.ndarray
    swap: np.ndarray
    """The gain of changing places with the next slot."""


class Path(NamedTuple):
    score: float
    steps: list[list[int]]
    """For each place: the filler put there, the slot that follows it, and that slot's choice."""


class _Beam(NamedTuple):
    """Arrays are (sentences, width, ...), and the rows of `prefixes` lie in that order."""

    scores: np.ndarray
    owes: np.ndarray
    """Whether the last place took the next slot, so that this place must take the last."""
    steps: np.ndarray
    prefixes: Prefixes

    def pick(self, columns: np.ndarray) -> "_Beam":
        """These columns of the first `len(columns)` sentences."""
        rows = np.arange(len(columns))[:, None]
        arrays = (array[rows, columns] for array in (self.scores, self.owes, self.steps))
        return _Beam(*arrays, self.prefixes.take(rows * self.scores.shape[1] + columns))  # type: ignore[call-arg]


class Search(NamedTuple):
    """A path's score is the sum of its gains, and `weight` times its log-probability."""

    predictor: Predictor
    weight: float
    fillers: Choices
    beam: int

    @torch.inference_mode()
    def __call__(self, lattices: Sequence[Lattice]) -> list[list[Path]]:
        """Each lattice's paths, best first. The lattices come longest first."""
        lengths, count = np.array([len(one.ids) for one in lattices]), len(lattices)
        batch = _stack(lattices)
        beam = _Beam(
            np.zeros((count, 1)),
            np.zeros((count, 1), bool),
            np.full((count, 1, lengths[0], 3), NOTHING, np.int16),
            self.predictor.start().take(np.zeros(count, np.int64)),
        )
        paths: list[list[Path]] = [[] for _ in lattices]
        for place in range(lengths[0]):
            live = Lattice(*(part[: len(beam.scores)] for part in batch))
            beam = self._fill(self._with_fillers(beam, live, place), live, place)
            going_on = int((lengths > place + 1).sum())
            for row in range(going_on, len(beam.scores)):
                steps = beam.steps[row, :, : place + 1].tolist()
                found = map(Path, beam.scores[row].tolist(), steps)
                paths[row] = sorted((path for path in found if path.score > -np.inf), reverse=True)
            if 0 < going_on < len(beam.scores):
                beam = beam.pick(np.tile(np.arange(beam.scores.shape[1]), (going_on, 1)))
        return paths

    def _with_fillers(self, beam: _Beam, lattice: Lattice, place: int) -> _Beam:
        """`beam`, widened by its best hypotheses with one filler more."""
        (count, width), (ids, gains) = beam.scores.shape, self.fillers
        if not len(ids) or np.isneginf(lattice.insert[:, place]).all():
            return beam
        scores = self.weight * self.predictor.scores(beam.prefixes, ids[None]).reshape(
            count, width, -1
        )
        scores += gains + (beam.scores + lattice.insert[:, place, None])[..., None]
        scores = scores.reshape(count, -1)
        best = np.argsort(-scores)[:, : self.beam]
        columns, fillers = np.divmod(best, len(ids))
        longer = beam.pick(columns)
        longer.steps[:, :, place, 0] = fillers
        prefixes = beam.prefixes.join(self.predictor.extend(longer.prefixes, ids[fillers]))
        rows = np.split(np.arange(len(prefixes.state)), [count * width])
        return _Beam(
            np.hstack([beam.scores, np.take_along_axis(scores, best, 1)]),
            np.hstack([beam.owes, longer.owes]),
            np.hstack([beam.steps, longer.steps]),
            prefixes.take(np.hstack([part.reshape(count, -1) for part in rows])),
        )

    def _fill(self, beam: _Beam, lattice: Lattice, place: int) -> _Beam:
        """The best hypotheses once this place has taken a slot, or dropped its own."""
        ids, scores = self._moves(beam, lattice, place)
        count, choices = len(ids), lattice.ids.shape[2]
        best = np.argsort(-(flat := scores.reshape(count, -1)))[:, : _CONTENDERS * self.beam]
        columns, moves = np.divmod(best, scores.shape[2])
        last = beam.prefixes.contexts[:, 1].reshape(count, -1).cpu().numpy()
        endings = np.take_along_axis(last, columns, 1) * scores.shape[2] + moves
        kept = _distinct_first(endings, np.take_along_axis(flat, best, 1))[:, : self.beam]
        best, columns, moves = (np.take_along_axis(a, kept, 1) for a in (best, columns, moves))

        chosen, drops = beam.pick(columns), moves == 3 * choices
        chosen.steps[:, :, place, 1] = np.where(drops, NOTHING, place - 1 + moves // choices)
        chosen.steps[:, :, place, 2] = moves % choices
        tokens = np.take_along_axis(ids, np.where(drops, 0, moves), 1)
        prefixes = self.predictor.extend(chosen.prefixes, tokens)
        if drops.any():
            rows = np.arange(drops.size) + drops.size * drops.ravel()
            prefixes = prefixes.join(chosen.prefixes).take(rows)
        return _Beam(
            np.take_along_axis(flat, best, 1), moves // choices == 2, chosen.steps, prefixes
        )

    def _moves(self, beam: _Beam, lattice: Lattice, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The choices of the last, this and the next slot; their scores, and that of a drop."""
        slots = np.clip([place - 1, place, place + 1], 0, lattice.ids.shape[1] - 1)
        count, width = beam.scores.shape
        ids = lattice.ids[:, slots].reshape(count, -1)
        scores = self.weight * self.predictor.scores(beam.prefixes, ids).reshape(
            count, width, 3, -1
        )
        scores += lattice.gains[:, None, slots]
        scores[:, :, 2] += lattice.swap[:, place, None, None]
        scores[beam.owes[..., None] != [True, False, False]] = -np.inf
        may_drop = ~beam.owes & (beam.steps[:, :, place, 0] == NOTHING)
        drops = np.where(may_drop, lattice.drop[:, place, None], -np.inf)
        scores = np.dstack([scores.reshape(count, width, -1), drops])
        return ids, scores + beam.scores[..., None]


def _stack(lattices: Sequence[Lattice]) -> Lattice:
    """One lattice with a first axis more, padded with what is forbidden."""
    stacked = []
    for parts in zip(*lattices, strict=True):
        padding = -np.inf if parts[0].dtype.kind == "f" else 0
        stacked.append(np.full((len(parts), *parts[0].shape), padding, parts[0].dtype))
        for row, part in zip(stacked[-1], parts, strict=True):
            row[: len(part)] = part
    return Lattice(*stacked)


def _distinct_first(endings: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """An order of each row in which any that ends like a better one goes to the back.

    Such a one would seldom overtake it, and only fill the beam with variants of the past.
    """
    repeats = np.tril(endings[:, :, None] == endings[:, None, :], -1).any(2)
    return np.argsort(repeats + 2 * np.isneginf(scores), kind="stable")
