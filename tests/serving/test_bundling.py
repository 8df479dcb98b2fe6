import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.serving.bundling import Bundler
from raywe.serving.schema import Refusal

PAIR = ("en", "fr")
FAILURES = {"bad": ValueError(), "refused": Refusal(503, "")}


def gather(calls, cancel=(), seconds=0):
    """The outcome of each call, and the bundles that were decoded to the end."""
    bundles = []

    async def decode(pair, texts, top):
        await asyncio.sleep(seconds)
        bundles.append("".join(texts))
        if failures := [FAILURES[text] for text in texts if text in FAILURES]:
            raise failures[0]
        return [[text] * top for text in texts]

    async def main():
        bundler = Bundler(decode, groups=2)
        tasks = [asyncio.create_task(bundler(PAIR, *call)) for call in calls]
        await asyncio.sleep(0)
        for position in cancel:
            tasks[position].cancel()
        outcomes = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 30)
        await asyncio.sleep(2 * seconds)
        assert not any(crowd.open or crowd.present for crowd in bundler._crowds.values())
        return outcomes

    return asyncio.run(main()), bundles


@given(st.lists(st.tuples(st.lists(st.text(max_size=2), max_size=6), st.integers(1, 2))))
def test_each_caller_gets_its_own_results(calls):
    assert gather(calls)[0] == [[[text] * top for text in texts] for texts, top in calls]


def test_a_bundle_waits_for_half_the_crowd_and_a_long_text_goes_alone():
    _, bundles = gather([([text], 1) for text in [*"1234", "x" * 501, *"56789"]])
    assert sorted(bundles) == ["1", "2", "3", "45", "6789", "x" * 501]


def test_a_bundle_is_dropped_when_all_its_callers_have_left():
    calls = [([text], 1) for text in "123456789"]
    outcomes, bundles = gather(calls, cancel=[2, 3, 4, 8], seconds=0.02)
    assert sorted(bundles) == ["1", "2", "6789"] and outcomes[5] == [["6"]]


def test_a_bad_text_fails_only_its_own_caller_and_a_refusal_is_not_tried_again():
    outcomes, _ = gather([([text], 1) for text in [*"123456", "bad", *"89"]])
    assert outcomes == [*([[text]] for text in "123456"), FAILURES["bad"], [["8"]], [["9"]]]
    outcomes, bundles = gather([([text], 1) for text in [*"1234", "refused"]])
    assert outcomes[3:] == [FAILURES["refused"]] * 2 and len(bundles) == 4


def test_callers_wait_only_for_those_who_can_share_their_call(monkeypatch):
    monkeypatch.setattr("raywe.serving.bundling.LINGER_SECONDS", 999)
    _, bundles = gather([([text], top) for top, text in enumerate("123456", 1)])
    assert bundles == [*"123456"]


@pytest.mark.parametrize("groups", [1, 2])
def test_steady_callers_form_equal_groups_and_a_lone_one_waits_only_once(monkeypatch, groups):
    monkeypatch.setattr("raywe.serving.bundling.LINGER_SECONDS", 0.1)
    sizes = []

    async def decode(pair, texts, top):
        sizes.append(len(texts))
        await asyncio.sleep(0.001)
        return [[text] for text in texts]

    async def caller(bundler):
        while len(sizes) < 30:
            await bundler(PAIR, ["a"], 1)

    async def main():
        bundler = Bundler(decode, groups)
        await asyncio.gather(*(caller(bundler) for _ in range(16)))
        await bundler(PAIR, ["a"], 1)
        monkeypatch.setattr("raywe.serving.bundling.LINGER_SECONDS", 999)
        await asyncio.wait_for(bundler(PAIR, ["a"], 1), 30)

    asyncio.run(main())
    assert set(sizes[10:30]) == {16 // groups}
