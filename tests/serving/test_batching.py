import asyncio

from hypothesis import given
from hypothesis import strategies as st

from raywe.serving.batching import Batcher


def gather(calls, size, threads=1, cancel=()):
    """The outcome of each call, and the batches that ran."""
    batches = []

    def run(key, texts):
        batches.append(texts)
        if key == "bad":
            raise ValueError(key)
        return [key + text for text in texts]

    async def main():
        batcher = Batcher(run, size, threads)
        tasks = [asyncio.create_task(batcher(*call)) for call in calls]
        await asyncio.sleep(0)
        for position in cancel:
            tasks[position].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(main()), batches


_CALLS = st.lists(st.tuples(st.sampled_from("ab"), st.lists(st.text(max_size=2))))


@given(_CALLS, st.integers(1, 9), st.integers(1, 3))
def test_each_caller_gets_its_own_results(calls, size, threads):
    expected = [[key + text for text in texts] for key, texts in calls]
    assert gather(calls, size, threads)[0] == expected


def test_waiting_calls_share_a_batch_and_abandoned_ones_are_dropped():
    _, batches = gather([("a", [text]) for text in "12345"], size=3, cancel=[1])
    assert batches == [["1", "3", "4"], ["5"]]


def test_free_threads_share_the_work():
    _, batches = gather([("a", list("12345"))], size=9, threads=2)
    assert sorted(batches) == [["1", "2", "3"], ["4", "5"]]


def test_a_failure_reaches_only_its_own_batch():
    (failed, done), _ = gather([("bad", ["1"]), ("a", ["2"])], size=9)
    assert isinstance(failed, ValueError) and done == ["a2"]
