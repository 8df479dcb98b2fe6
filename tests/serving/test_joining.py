import asyncio
import itertools
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raywe
from raywe.config.serve import ServeJob
from raywe.serving.decoding import Decoder
from raywe.serving.joining import Joiner
from raywe.serving.schema import Refusal


class Counting:
    """A search that takes a step for each character of a text."""

    def __init__(self, key, steps=None, gate=None):
        self.key, self.steps, self.gate = key, [] if steps is None else steps, gate
        self.left, self.numbers = {}, itertools.count()

    def add(self, texts):
        new = {next(self.numbers): (text, len(text)) for text in texts}
        self.left |= new
        return list(new)

    def step(self):
        self.steps.append([text for text, _ in self.left.values()])
        assert self.gate is None or self.gate.acquire(timeout=30)
        if self.key == "bad":
            raise ValueError(self.key)
        done = {n: self.key + text for n, (text, left) in self.left.items() if left <= 1}
        self.left = {n: (text, left - 1) for n, (text, left) in self.left.items() if left > 1}
        return done


async def gather(joiner, calls):
    return await asyncio.gather(*(joiner(*call) for call in calls), return_exceptions=True)


@pytest.mark.parametrize(("size", "threads"), [(1, 1), (3, 2), (9, 3)])
def test_each_caller_gets_its_own_results(size, threads):
    joiner = Joiner(Counting, size, threads)

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from("ab"), st.lists(st.text(max_size=4)))))
    def check(calls):
        expected = [[key + text for text in texts] for key, texts in calls]
        assert asyncio.run(gather(joiner, calls)) == expected

    check()


def test_a_short_text_passes_a_long_one_and_an_abandoned_one_never_starts():
    steps, gate = [], threading.Semaphore(0)

    async def main():
        joiner = Joiner(lambda key: Counting(key, steps, gate), size=2, threads=1)
        long = asyncio.create_task(joiner("", ["long"]))
        while not steps:
            await asyncio.sleep(0.001)
        first, gone, second = (asyncio.create_task(joiner("", [text])) for text in "123")
        await asyncio.sleep(0)
        gone.cancel()
        gate.release(3)
        assert (await first, await second, long.done()) == (["1"], ["3"], False)
        gate.release()
        assert await long == ["long"]

    asyncio.run(main())
    assert steps == [["long"], ["long", "1"], ["long", "3"], ["long"]]


def test_a_failure_reaches_only_its_own_search():
    joiner = Joiner(Counting, size=1, threads=2)
    for _ in range(2):
        failed, done = asyncio.run(gather(joiner, [("bad", [*"123"]), ("a", ["22"])]))
        assert isinstance(failed, ValueError) and done == ["a22"]


def test_the_threads_end_with_their_joiner():
    before, joiner = set(threading.enumerate()), Joiner(Counting, size=1, threads=2)
    asyncio.run(joiner("", [*"x" * 20]))
    threads = set(threading.enumerate()) - before
    del joiner
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False] * 2


@pytest.mark.parametrize("can_join", [True, False])
def test_a_bad_sentence_fails_only_its_own_caller(translator, monkeypatch, can_join):
    decoder = Decoder(ServeJob(models=[translator], device="cpu"), threads=1)
    model, texts = decoder.models.current["de", "fr"], ["der hund", "katze", "ein haus"]
    expected, code = model.nbest(texts, 1), model.languages.target

    def decode(tokens, unknown):
        if unknown:
            raise ValueError
        return type(code).decode(code, tokens)

    monkeypatch.setattr(code, "unknown_words", lambda text: [text] * (text == "katze"))
    monkeypatch.setattr(code, "decode", decode)
    monkeypatch.setattr(type(model), "can_join", can_join)
    first, bad, last = asyncio.run(gather(decoder, [(("de", "fr"), [text], 1) for text in texts]))
    assert isinstance(bad, ValueError) and first + last == expected[::2]


def test_a_transformer_on_a_cpu_is_served_without_torch(translator):
    probe = f"""
import asyncio, sys
from raywe.config.serve import ServeJob
from raywe.serving.decoding import Decoder
asyncio.run(Decoder(ServeJob(models=[{translator!r}], device="cpu"), 1)(("de", "fr"), ["hund"], 1))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", probe], check=True, timeout=300)


def test_a_direction_that_a_reload_has_removed_is_refused(translator):
    decoder = Decoder(ServeJob(models=[translator], device="cpu"), threads=1)
    with pytest.raises(Refusal, match="languages have changed"):
        asyncio.run(decoder(("fr", "de"), ["chat"], 1))


@pytest.mark.parametrize("size", [1, 3])
def test_sentences_that_come_at_any_time_match_offline_decoding(translator, size):
    decoder = Decoder(ServeJob(models=[translator], device="cpu", batch_size=size), threads=2)
    words = ["der", "hund", "sieht", "katze", "ein", "haus.", "Wasser", "12"]
    texts = [" ".join(words[start:stop]) for start, stop in itertools.combinations(range(9), 2)]

    async def ask(position):
        await asyncio.sleep(position / 2000)
        return (await decoder(("de", "fr"), [texts[position]], 7))[0]

    async def main():
        return await asyncio.gather(*map(ask, range(len(texts))))

    assert decoder.models.current["de", "fr"].can_join
    assert asyncio.run(main()) == raywe.load(translator).nbest(texts, 7)
