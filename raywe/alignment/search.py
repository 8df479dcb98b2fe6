"""The search over trials: what to try next, when to stop, and what to keep across a kill.

Trial `n` depends only on the seed and `n`, and outcomes are judged in order of `n`. So the answer
is the same however many trials run at once, and whether or not the search was interrupted.
"""

import logging
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from raywe.alignment.spaces import Pairs, Spaces
from raywe.alignment.trial import CRITERION_WORDS, Arena, Outcome, Plan, TrialMethod
from raywe.alignment.verdict import judge_trials
from raywe.config.align import AlignSettings, Distribution
from raywe.storage import files

log = logging.getLogger(__name__)

CYCLES: dict[str, tuple[TrialMethod, ...]] = {
    # Self-learning is the cheaper and the surer; games succeed and fail on other pairs than it.
    "auto": ("self-learning", "self-learning", "self-learning", "adversarial"),
    "adversarial": ("adversarial",),
    "self-learning": ("self-learning",),
    "identical": ("seeded",),
    "supervised": ("seeded",),
}
TRIALS_PER_LEVEL, MAX_EFFORT = 8, 3
"""A pair that stays unsettled is hard: trials get longer after each of these many."""

_OUTCOMES = TypeAdapter(list[Outcome])


class Search:
    """Hands out plans and takes in outcomes. `journal` is a folder that keeps them for a rerun."""

    def __init__(
        self,
        spaces: Spaces,
        settings: AlignSettings,
        seeds: Pairs | None = None,
        journal: str | None = None,
    ) -> None:
        self.settings, self.journal = settings, journal
        self.arena = Arena.prepare(
            spaces.head(_words_needed(settings, seeds)), settings.seed, seeds
        )
        self.outcomes: list[Outcome] = []
        self.judged = 0
        """How many trials, counted from the first, `outcomes` covers."""
        self.finished = False
        self.on_trial: Callable[[], object] = bool
        self._waiting = self._read_journal()
        self._numbers = iter([n for n in range(settings.trials) if n not in self._waiting])
        if self._waiting:
            log.info("resuming the search after %d trials", len(self._waiting))
        self._advance()

    def next_plan(self) -> Plan | None:
        """The next trial to start; None if no more are needed."""
        number = None if self.finished else next(self._numbers, None)
        return None if number is None else plan_trial(self.settings, number)

    def record(self, outcomes: list[Outcome]) -> None:
        """Take in what one trial returned."""
        number = outcomes[0].number
        if self.journal:
            with files.replace_file(f"{self.journal}/{number}.json") as file:
                file.write(_OUTCOMES.dump_json(outcomes))
        self._waiting[number] = outcomes
        self._advance()
        self.on_trial()

    def run_here(self) -> None:
        """Run the trials one after another in this process."""
        while plan := self.next_plan():
            self.record(self.arena.run(plan))

    def _advance(self) -> None:
        while not self.finished and self.judged in self._waiting:
            self.outcomes += self._waiting.pop(self.judged)
            self.judged += 1
            settled = judge_trials(self.outcomes).settled
            self.finished = settled or self.judged == self.settings.trials

    def _read_journal(self) -> dict[int, list[Outcome]]:
        if not self.journal:
            return {}
        fs, root = files.locate(self.journal)
        kept = {}
        for path in fs.find(root):
            try:
                outcomes = _OUTCOMES.validate_json(fs.cat_file(path))
            except ValidationError:
                continue  # A draft that the kill cut short: its trial runs again.
            kept[outcomes[0].number] = outcomes
        return kept


def plan_trial(settings: AlignSettings, number: int) -> Plan:
    """Trial `number` of the search that `settings` describe."""
    cycle = CYCLES[settings.method]
    laps, place = divmod(number, len(cycle))
    method = cycle[place]
    random = np.random.default_rng([settings.seed, number])
    seed = int(random.integers(2**31))
    if method == "seeded":
        return Plan(number, method, seed)
    section = method.replace("-", "_")
    given = getattr(settings, section)
    turn = laps * cycle.count(method) + cycle[:place].count(method)
    drawn = {
        name: _draw(distribution, random, turn, [settings.seed, zlib.crc32(name.encode())])
        for name, distribution in settings.search_space(section).items()
    }
    if (effort := min(1 + number // TRIALS_PER_LEVEL, MAX_EFFORT)) > 1:
        length = "rounds" if method == "self-learning" else "epochs"
        drawn[length] = effort * drawn.get(length, getattr(given, length))
    return Plan(number, method, seed, given.replace(**drawn), tuple(drawn.items()))


def _draw(
    distribution: Distribution, random: np.random.Generator, turn: int, key: list[int]
) -> Any:
    if choices := distribution.choice:  # Each comes up once before any comes up again.
        lap, place = divmod(turn, len(choices))
        return choices[np.random.default_rng([*key, lap]).permutation(len(choices))[place]]
    low, high = distribution.extremes
    if distribution.randint:
        return int(random.integers(low, high, endpoint=True))
    if distribution.uniform:
        return float(random.uniform(low, high))
    return float(low * (high / low) ** random.random())


def _words_needed(settings: AlignSettings, seeds: Pairs | None) -> int:
    sizes = [CRITERION_WORDS, settings.adversarial.words, settings.self_learning.words]
    sizes += [settings.adversarial.criterion_words]
    sizes += [max(d.extremes) for name, d in settings.search.items() if name.endswith("words")]
    return max(sizes + [int(rows.max()) + 1 for rows in seeds or ()])
