"""Dynamic batching, cheap enough for a table lookup, which `serve.batch` is not."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


class _Call(NamedTuple):
    key: Hashable
    texts: list[str]
    reply: asyncio.Future


class Batcher(Generic[Key, Result]):
    """Runs one batch at a time. Calls with the same key that wait meanwhile share the next.

    A batch takes further calls until it has `size` texts, after waiting `linger` seconds for them.
    """

    def __init__(
        self, run: Callable[[Key, list[str]], Awaitable[list[Result]]], size: int, linger: float = 0
    ) -> None:
        self._run, self._size, self._linger = run, size, linger
        self._waiting: list[_Call] = []
        self._worker: asyncio.Task | None = None

    async def __call__(self, key: Key, texts: list[str]) -> list[Result]:
        if not texts:
            return []
        call = _Call(key, texts, asyncio.get_running_loop().create_future())
        self._waiting.append(call)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await call.reply

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._linger)
            if batch := self._take():
                await self._answer(batch)

    def _take(self) -> list[_Call]:
        """The oldest call and others like it. Those whose callers have given up are dropped."""
        batch: list[_Call] = []
        waiting, self._waiting, size = self._waiting, [], 0
        for call in waiting:
            if call.reply.done():
                continue
            if not batch or (call.key == batch[0].key and size < self._size):
                batch.append(call)
                size += len(call.texts)
            else:
                self._waiting.append(call)
        return batch

    async def _answer(self, batch: list[_Call]) -> None:
        texts = [text for call in batch for text in call.texts]
        try:
            results = iter(await self._run(batch[0].key, texts))  # type: ignore[arg-type]
        except Exception as error:
            for call in batch:
                if not call.reply.done():
                    call.reply.set_exception(error)
            return
        for call in batch:
            own = list(islice(results, len(call.texts)))
            if not call.reply.done():
                call.reply.set_result(own)
