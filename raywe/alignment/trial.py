"""One trial: a start by some method, then the refinement and scoring that all trials share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from raywe.alignment.refine import refine
from raywe.alignment.self_learning import WIDE_DIM, self_learn, widen
from raywe.alignment.spaces import Pairs, Spaces
from raywe.config.align import AdversarialSettings, SelfLearningSettings

TrialMethod = Literal["adversarial", "self-learning", "seeded"]

CRITERION_WORDS = 10_000
SCREEN_SIZES = (2000, 2000, 4000, 4000)
"""Vocabulary of each Procrustes round in the full space."""
AFTER_GAME_SIZES = (2000,) * 8 + (4000,) * 4
WORDS_PER_DIM = 6
"""With fewer words than this for each dimension, a rotation can fit almost any dictionary."""
POOR_GAIN = 0.01
AGREEMENT_WORDS = 2000
SAME = 0.08
"""Runs that agree this far have found one solution; unrelated runs agree on about 0.01."""
CANDIDATES = 300
SEED_SHARE = 0.5


@dataclass(frozen=True)
class Plan:
    """All that decides a trial's outcome."""

    number: int
    method: TrialMethod
    seed: int
    settings: AdversarialSettings | SelfLearningSettings | None = None
    drawn: tuple[tuple[str, Any], ...] = ()
    """The settings that the search chose."""


class Outcome(BaseModel):
    """What a trial found."""

    number: int
    method: TrialMethod
    drawn: dict[str, Any]
    dim: int
    seconds: float
    game_curve: list[float]
    """An adversarial game's criterion after each epoch, in its own space."""
    curve: list[float]
    """The criterion in each round of refinement."""
    null: float
    gain: float
    """How much of the way from `null` to 1 the last round has come."""
    criterion: float | None
    """Over the 10,000 most frequent words in the full space; None if stopped as poor."""
    dictionary: tuple[list[int], list[int]]
    translations: list[int]
    """The target row for each frequent source word."""

    @property
    def pairs(self) -> Pairs:
        return Pairs(*map(np.array, self.dictionary))


class Null(NamedTuple):
    """Where a random dictionary leads. Refining raises the criterion of any map, by an amount that
    depends on the vectors, so trials are measured from here."""

    criterion: float
    translations: np.ndarray


def agreement(first: Sequence[int] | np.ndarray, second: Sequence[int] | np.ndarray) -> float:
    """The share of frequent words that two lists of translations have in common."""
    return float(np.equal(first[:AGREEMENT_WORDS], second[:AGREEMENT_WORDS]).mean())


@dataclass(frozen=True, eq=False)
class Arena:
    """What the trials of a search share."""

    spaces: Spaces
    nulls: list[Null]
    seeds: Pairs | None = None

    @classmethod
    def prepare(cls, spaces: Spaces, seed: int, seeds: Pairs | None = None) -> Self:
        if spaces.dim * WORDS_PER_DIM > spaces.words:
            spaces = spaces.principal(max(2, spaces.words // WORDS_PER_DIM))
        random = np.random.default_rng(seed)
        words = min(spaces.words, SCREEN_SIZES[0])
        starts = [Pairs(np.arange(words), random.permutation(words)) for _ in range(3)]
        starts[0] = widen(spaces, starts[0], CANDIDATES, random)
        refined = (refine(spaces, pairs, SCREEN_SIZES) for pairs in starts)
        return cls(spaces, [Null(one.curve[-1], one.matches.forward) for one in refined], seeds)

    def null_for(self, translations: np.ndarray) -> float:
        """The best criterion of the random starts that ended elsewhere than `translations`.

        On an easy pair even a random start can find the alignment, and is then no null.
        """
        others = [null for null in self.nulls if agreement(null.translations, translations) < SAME]
        return max(null.criterion for null in others or self.nulls)

    def run(self, plan: Plan) -> list[Outcome]:
        """One outcome, or one for each finalist of an adversarial trial."""
        began = time.perf_counter()
        return [self._finish(plan, pairs, curve, began) for pairs, curve in self._starts(plan)]

    def _starts(self, plan: Plan) -> list[tuple[Pairs, list[float]]]:
        random = np.random.default_rng(plan.seed)
        if isinstance(plan.settings, SelfLearningSettings):
            return [(self_learn(self.spaces, plan.settings, random), [])]
        if isinstance(plan.settings, AdversarialSettings):
            from raywe.alignment.adversarial import play

            starts = play(self.spaces, plan.settings, plan.seed)
            if not plan.settings.dim:
                return list(starts)
            # A game in few directions leaves too rough a map to refine in all of them at once.
            wide = self.spaces.head(max(*AFTER_GAME_SIZES, plan.settings.criterion_words))
            wide = wide.principal(max(WIDE_DIM, plan.settings.dim))
            return [
                (refine(wide, pairs, AFTER_GAME_SIZES).matches.mutual(), curve)
                for pairs, curve in starts
            ]
        assert self.seeds is not None
        # Each trial sees other seeds, so that agreement between trials means something.
        share = self.seeds.where(random.random(len(self.seeds.source)) < SEED_SHARE)
        return [(widen(self.spaces, share, CANDIDATES, random), [])]

    def _finish(self, plan: Plan, pairs: Pairs, game_curve: list[float], began: float) -> Outcome:
        matches, curve = refine(self.spaces, pairs, SCREEN_SIZES)
        pairs, null, criterion = matches.mutual(), self.null_for(matches.forward), None
        gain = (curve[-1] - null) / max(1 - null, 1e-6)
        if gain >= POOR_GAIN:  # A poor trial stops here, before the dearest step.
            matches, (criterion,) = refine(self.spaces, pairs, [CRITERION_WORDS])
        return Outcome(
            number=plan.number,
            method=plan.method,
            drawn=dict(plan.drawn),
            dim=self.spaces.dim,
            seconds=time.perf_counter() - began,
            game_curve=game_curve,
            curve=curve,
            null=null,
            gain=gain,
            criterion=criterion,
            dictionary=(pairs.source.tolist(), pairs.target.tolist()),
            translations=matches.forward.tolist(),
        )
