"""Judging an alignment without a dictionary.

There are countless wrong alignments and one right one, so independent trials that give the same
translations have very likely found it. Vectors from very little text break that rule, by letting
trials agree on frequency alone; such trials do not beat the null, so both signs are required.
"""

from collections.abc import Sequence
from typing import NamedTuple

from raywe.alignment.trial import AGREEMENT_WORDS, SAME, Outcome, agreement
from raywe.config.align import Verdict

CLEAR, SETTLED, STRONG = 0.15, 0.2, 0.5
"""The agreement that confirms a trial; that ends a search, from two others; and from one."""
CLEAR_GAIN, FAINT_GAIN, LONE_GAIN = 0.03, 0.025, 0.04
"""The gain that a confirmed trial needs; that spares a half-confirmed one; and a lone one."""
MIN_WORDS, ENOUGH_DIM = 100, 20
CLEAR_HELD_OUT = 0.05
AGREEMENT_PER_GAIN, AGREEMENT_PER_HELD_OUT = 4.0, 1.5
"""Rough ratios, from pairs on which both sides of each were measured."""


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    reliability: float
    """Agreement between trials. Where there is none, it is estimated from what there is."""
    settled: bool = True
    """Whether more trials are unlikely to change the answer."""


def best_of(outcomes: Sequence[Outcome]) -> Outcome:
    """The outcome with the highest criterion; among stopped ones, with the highest gain."""
    return max(outcomes, key=lambda one: (-1 if one.criterion is None else one.criterion, one.gain))


def judge_trials(outcomes: Sequence[Outcome]) -> Judgement:
    """The verdict on the best of `outcomes`."""
    best = best_of(outcomes)
    others = [agreement(best.translations, one.translations) for one in outcomes if one is not best]
    first, second = sorted([*others, 0.0, 0.0], reverse=True)[:2]
    reason = (
        f"the best of {len(outcomes)} trials gains {best.gain:.1%} on a random start, and another "
        f"agrees with it on {first:.0%} of frequent words"
        if others
        else f"the only trial gains {best.gain:.1%} on a random start, and none can confirm it"
    )
    # With few words or dimensions, noise has a best fit of its own, which trials find and agree on.
    words = min(len(best.translations), AGREEMENT_WORDS)
    gain = best.gain * (words / AGREEMENT_WORDS) ** 0.5 * min(best.dim / ENOUGH_DIM, 1)
    if gain >= CLEAR_GAIN and first >= CLEAR and words >= MIN_WORDS:
        return Judgement("aligned", reason, first, settled=first >= STRONG or second >= SETTLED)
    if gain >= LONE_GAIN or (first >= SAME and gain >= FAINT_GAIN):
        return Judgement("doubtful", reason, min(AGREEMENT_PER_GAIN * gain, 1), settled=False)
    return Judgement("failed", reason, 0.0, settled=False)


def judge_held_out(hits: int, words: int, candidates: int) -> Judgement:
    """The verdict on a supervised map that translated `hits` of `words` unseen words rightly."""
    reason = f"{hits:,} of {words:,} words held out of the dictionary are translated rightly"
    reliability = min(AGREEMENT_PER_HELD_OUT * hits / max(words, 1), 1)
    beats_chance = hits >= 3 + 10 * words / candidates
    if beats_chance and hits >= CLEAR_HELD_OUT * words:
        return Judgement("aligned", reason, reliability)
    too_few_to_tell = CLEAR_HELD_OUT * words < 3
    return Judgement(
        "doubtful" if beats_chance or too_few_to_tell else "failed", reason, reliability, False
    )
