"""Continuous batching: a text joins a running search at its next step, and leaves as it ends."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

Key = TypeVar("Key", bound=Hashable)

FEWEST_TEXTS = 6
"""In a thread's share of a call. A step reads all the weights, however few texts it serves."""


class Running(Protocol):
    def add(self, texts: Sequence[str], /) -> Iterable[int]:
        """Start `texts`, and give a number for each."""

    def step(self) -> Mapping[int, Any]:
        """The results that this step has finished, by number."""


class _Call:
    """Its event loop is woken once, when the last of its texts is done."""

    def __init__(self, count: int) -> None:
        self.reply = asyncio.get_running_loop().create_future()
        self._count, self._results = count, dict[int, Any]()

    def give(self, position: int, result: Any) -> None:
        self._results[position] = result
        if len(self._results) == self._count:
            self._end(self.reply.set_result, [self._results[n] for n in range(self._count)])

    def fail(self, error: Exception) -> None:
        self._end(self.reply.set_exception, error)

    def _end(self, settle: Callable[[Any], object], outcome: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self.reply.get_loop().call_soon_threadsafe(lambda: self.reply.done() or settle(outcome))


class _Item(NamedTuple):
    call: _Call
    position: int
    text: str


@dataclass
class _Lane:
    """One thread's texts with one key."""

    search: Running | None = None
    waiting: deque[_Item] = field(default_factory=deque)
    running: dict[int, _Item] = field(default_factory=dict)


class Joiner(Generic[Key]):
    """Each of `threads` threads steps searches of its own, one `start(key)` for each key.

    Texts go to the threads that have the fewest, and wait there while a search holds `size`.
    """

    def __init__(self, start: Callable[[Key], Running], size: int, threads: int) -> None:
        self._workers = [_Worker(start, size) for _ in range(threads)]

    async def __call__(self, key: Key, texts: list[str]) -> list[Any]:
        if not texts:
            return []
        call = _Call(len(texts))
        items = [_Item(call, position, text) for position, text in enumerate(texts)]
        ways = min(max(1, len(items) // FEWEST_TEXTS), len(self._workers))
        for way, worker in enumerate(sorted(self._workers, key=_Worker.load)[:ways]):
            worker.give(key, items[way::ways])
        return await call.reply


class _Worker:
    """Its thread ends when it is dropped, and Python's exit waits for the texts under way."""

    def __init__(self, start: Callable[[Any], Running], size: int) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._given = self._taken = self._done = 0  # Each is written by one thread only.
        self._start, self._size = start, size
        self._lanes: dict[Any, _Lane] = {}

    def load(self) -> int:
        return self._given - self._done

    def give(self, key: Any, items: list[_Item]) -> None:
        self._given += len(items)
        self._thread.submit(self._work, key, items)

    def _work(self, key: Any, items: list[_Item]) -> None:
        """Step all lanes until they are done, or until more is given: that call then goes on."""
        self._lanes.setdefault(key, _Lane()).waiting += items
        self._taken += len(items)
        while self._lanes and self._taken == self._given:
            self._lanes = {key: lane for key, lane in self._lanes.items() if self._turn(key, lane)}

    def _turn(self, key: Any, lane: _Lane) -> bool:
        """Take one step, and say whether the lane has more to do."""
        held, joining = len(lane.waiting) + len(lane.running), list[_Item]()
        while lane.waiting and len(lane.running) + len(joining) < self._size:
            if not (item := lane.waiting.popleft()).call.reply.done():  # Else it was abandoned.
                joining.append(item)
        try:
            lane.search = search = self._start(key) if lane.search is None else lane.search
            if joining:
                numbers = search.add([item.text for item in joining])
                lane.running.update(zip(numbers, joining, strict=True))
            for number, result in (search.step() if lane.running else {}).items():
                item = lane.running.pop(number)
                item.call.give(item.position, result)
        except Exception as error:
            for item in (*joining, *lane.running.values()):
                item.call.fail(error)
            lane.search, lane.running = None, {}
        self._done += held - len(lane.waiting) - len(lane.running)
        return bool(lane.waiting or lane.running)
