"""Dynamic batching, in which each free thread takes its share of the texts that wait."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


class _Item(NamedTuple):
    key: Any
    text: str
    reply: asyncio.Future


class Batcher(Generic[Key, Result]):
    """Runs `run(key, texts)` on `threads` threads, for up to `size` texts with one key.

    No thread waits for a batch to fill: one fills while every thread is busy.
    """

    def __init__(
        self,
        run: Callable[[Key, list[str]], list[Result]],
        size: int,
        threads: int = 1,
        prepare_thread: Callable[[], object] | None = None,
    ) -> None:
        self._run, self._size, self._free = run, size, threads
        self._pool = ThreadPoolExecutor(threads, initializer=prepare_thread)
        self._waiting: list[_Item] = []

    async def __call__(self, key: Key, texts: list[str]) -> list[Result]:
        if not texts:
            return []
        loop = asyncio.get_running_loop()
        items = [_Item(key, text, loop.create_future()) for text in texts]
        self._waiting += items
        loop.call_soon(self._start)  # After the other calls of this turn.
        return await asyncio.gather(*(item.reply for item in items))

    def _start(self) -> None:
        loop = asyncio.get_running_loop()
        while self._free and (batch := self._take()):
            self._free -= 1
            texts = [item.text for item in batch]
            work = loop.run_in_executor(self._pool, self._run, batch[0].key, texts)
            work.add_done_callback(partial(self._finish, batch))

    def _take(self) -> list[_Item]:
        """A free thread's share of the oldest text's like. Abandoned texts are dropped."""
        waiting = [item for item in self._waiting if not item.reply.done()]
        size = min(self._size, -(-len(waiting) // self._free))
        batch: list[_Item] = []
        self._waiting = []
        for item in waiting:
            fits = len(batch) < size and item.key == waiting[0].key
            (batch if fits else self._waiting).append(item)
        return batch

    def _finish(self, batch: list[_Item], work: asyncio.Future) -> None:
        self._free += 1
        self._start()
        error = work.exception()
        for position, item in enumerate(batch):
            if item.reply.done():
                continue
            if error:
                item.reply.set_exception(error)
            else:
                item.reply.set_result(work.result()[position])
