"""How many requests a replica holds, and for how long."""

import asyncio
import time
from typing import Any

from raywe.serving.schema import Refusal

TURNS_BETWEEN = 16


class Admission:
    """A task holds one of `most` places from `enter` to `leave`, for at most `seconds`.

    One watcher serves every deadline: a timer for each request would cost more than a lookup.
    """

    def __init__(self, most: int, seconds: float) -> None:
        self._most, self._seconds = most, seconds
        self._deadlines: dict[asyncio.Task, float] = {}
        self._watcher: asyncio.Task | None = None
        self._turn = asyncio.Lock()

    def enter(self) -> asyncio.Task:
        """Give the current task a place, and return that task."""
        if len(self._deadlines) >= self._most:
            raise Refusal(503, "Too many requests are waiting; try again shortly")
        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        task: Any = asyncio.current_task(self._watcher.get_loop())  # Spares a system call.
        self._deadlines[task] = time.monotonic() + self._seconds
        return task

    def leave(self, task: asyncio.Task) -> None:
        """Call it in `finally`. If the task was cancelled only for being late, it raises 503."""
        if self._deadlines.pop(task, None) is None and not task.uncancel():
            raise Refusal(503, f"Not finished within {self._seconds:g} s") from None

    async def wait_for_turn(self) -> None:
        """Start large requests one at a time, with turns of the event loop between them.

        The loop accepts one connection a turn. If a turn worked through every large request, new
        ones would wait in the socket's backlog, where they can be neither counted nor refused.
        """
        async with self._turn:
            for _ in range(TURNS_BETWEEN):
                await asyncio.sleep(0)

    async def _watch(self) -> None:
        while True:
            now = time.monotonic()
            for task in [task for task, deadline in self._deadlines.items() if deadline <= now]:
                del self._deadlines[task]
                task.cancel()
            await asyncio.sleep(min(self._deadlines.values(), default=now + self._seconds) - now)
