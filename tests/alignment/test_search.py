from pathlib import Path

import numpy as np
import pytest

from raywe.alignment.search import Search, plan_trial
from raywe.alignment.trial import Arena, Null, Outcome
from raywe.alignment.verdict import best_of, judge_held_out, judge_trials
from raywe.config.align import AlignJob, AlignSettings
from raywe.config.job_file import read_job_file
from raywe.errors import InputError

HOPELESS = AlignSettings.parse(
    {"method": "self-learning", "trials": 4, "self_learning": {"rounds": 5}}
)


def outcome(gain, right=0, criterion=0.4, seed=0):
    """A trial that has `right` percent of the words right, and the others wrong in its own way."""
    translations = [*range(right), *[100 + seed] * (100 - right)] * 20
    figures = {"gain": gain, "null": 0.3, "criterion": criterion, "seconds": 1, "dim": 50}
    lists = {"game_curve": [], "curve": [], "dictionary": ([], []), "translations": translations}
    return Outcome(number=seed, method="seeded", drawn={}, **figures, **lists)


def timeless(search):
    return [one.model_dump(exclude={"seconds"}) for one in search.outcomes]


@pytest.mark.parametrize(
    ("trials", "verdict", "settled"),
    [
        ([(0.1, 60), (0.1, 60)], "aligned", True),
        ([(0.05, 25), (0.05, 25)], "aligned", False),
        ([(0.05, 25)] * 3, "aligned", True),
        ([(0.1, 60)], "doubtful", False),
        ([(0.1, 60), (0.0, 0)], "doubtful", False),
        ([(0.005, 60), (0.005, 60)], "failed", False),
        ([(0.02, 0), (0.01, 0)], "failed", False),
    ],
)
def test_a_verdict_needs_both_agreement_and_a_gain(trials, verdict, settled):
    judgement = judge_trials([outcome(*trial, seed=n) for n, trial in enumerate(trials)])
    assert (judgement.verdict, judgement.settled) == (verdict, settled)


def test_selection_is_by_the_criterion_and_skips_stopped_trials():
    trials = [outcome(0.2, criterion=0.4), outcome(0.1, criterion=0.5), outcome(0, criterion=None)]
    assert best_of(trials) is trials[1]


@pytest.mark.parametrize(
    ("hits", "words", "verdict"),
    [(30, 100, "aligned"), (20, 1000, "doubtful"), (0, 5, "doubtful"), (1, 1000, "failed")],
)
def test_held_out_verdicts(hits, words, verdict):
    assert judge_held_out(hits, words, 10_000).verdict == verdict


def test_a_random_start_that_found_the_same_alignment_is_no_null(planted):
    right, wrong = np.arange(100), np.arange(100)[::-1]
    arena = Arena(planted.spaces, [Null(0.9, right), Null(0.4, wrong)])
    assert (arena.null_for(right), arena.null_for(right + 500)) == (0.4, 0.9)


def test_a_search_ends_once_it_is_settled(planted):
    search = Search(planted.spaces, AlignSettings(method="self-learning"))
    search.run_here()
    assert search.judged == 2
    assert search.next_plan() is None


def test_the_order_in_which_trials_end_changes_nothing(unrelated):
    serial, reverse = (Search(unrelated.spaces, HOPELESS) for _ in range(2))
    serial.run_here()
    for plan in list(iter(reverse.next_plan, None))[::-1]:
        assert not reverse.finished
        reverse.record(reverse.arena.run(plan))
    assert reverse.finished
    assert timeless(serial) == timeless(reverse)


def test_a_search_resumes_and_repeats_only_what_was_lost(unrelated, tmp_path):
    whole = Search(unrelated.spaces, HOPELESS, journal=str(tmp_path))
    whole.run_here()
    (tmp_path / "1.json").write_text('[{"number": 1, "meth')
    (tmp_path / "3.json").unlink()
    resumed = Search(unrelated.spaces, HOPELESS, journal=str(tmp_path))
    plans = list(iter(resumed.next_plan, None))
    assert [plan.number for plan in plans] == [1, 3]
    for plan in plans:
        resumed.record(resumed.arena.run(plan))
    assert timeless(resumed) == timeless(whole)


def test_auto_mixes_methods_and_spends_more_as_it_goes():
    plans = [plan_trial(AlignSettings(), number) for number in range(24)]
    assert {plan.method for plan in plans} == {"adversarial", "self-learning"}
    assert len({plan.seed for plan in plans}) == 24
    assert plans[16].settings.rounds > plans[8].settings.rounds > plans[0].settings.rounds


def test_the_search_space_comes_from_the_settings():
    search = {
        "adversarial.hidden": {"choice": [8, 16, 32]},
        "adversarial.beta": {"uniform": [0.1, 0.2]},
    }
    values = {"method": "adversarial", "search": search, "adversarial": {"dim": 7}}
    drawn = [plan_trial(AlignSettings.parse(values), number).settings for number in range(6)]
    assert sorted(one.hidden for one in drawn) == [8, 8, 16, 16, 32, 32]
    assert all(0.1 <= one.beta <= 0.2 and one.dim == 7 for one in drawn)
    assert len({one.map_rate for one in drawn}) == 6


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"search": {"adversarial.hiden": {"choice": [1]}}}, "did you mean 'hidden'"),
        ({"search": {"adversarial.dim": {"randint": [-1, 5]}}}, "adversarial.dim.*greater"),
        ({"search": {"adversarial.dim": {"uniform": [4, 8]}}}, "whole number"),
        ({"search": {"adversarial.beta": {"uniform": [0.2, 0.1]}}}, "lowest, highest"),
        ({"search": {"adversarial.beta": {}}}, "give one of"),
        ({"search": {"retrieval": {"choice": ["csls"]}}}, "not under"),
        ({"method": "supervised"}, "needs --dictionary"),
        ({"dictionary": "pairs.txt"}, "uses no dictionary"),
    ],
)
def test_bad_settings_are_refused_before_any_trial(values, message):
    with pytest.raises(InputError, match=message):
        AlignSettings.parse(values)


def test_conneaus_job_is_not_varied_by_the_search_and_runs(planted):
    values = read_job_file(Path(__file__).parents[2] / "jobs/conneau2017.yaml")
    assert values.pop("kind") == "align"
    job = AlignJob.parse(values)
    assert [plan_trial(job, n).settings for n in range(2)] == [job.adversarial] * 2
    short = job.replace(adversarial=job.adversarial.replace(epoch_steps=1, epochs=2))
    (result,) = Arena.prepare(planted.spaces, 1).run(plan_trial(short, 0))
    assert len(result.game_curve) == 2
