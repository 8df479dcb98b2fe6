"""Sending short requests on together: a call between replicas costs half a beam search."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field

from raywe.serving.models import Pair

Decode = Callable[[Pair, list[str], int], Awaitable[list[list[str]]]]
"""Up to so many translations of each text, by a sentence model."""

FEW_CALLERS = 3
"""So few do not wait for each other."""
FULL_TEXTS = 16
LINGER_SECONDS = 0.01
SHORT_TEXTS, SHORT_CHARS = 4, 500
"""A longer request goes alone, so that it holds up nobody."""


@dataclass
class _Bundle:
    texts: list[str] = field(default_factory=list)
    callers: int = 0
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)
    reply: asyncio.Task = field(init=False)


class Bundler:
    """A `Decode` that shares calls to `decode`.

    The crowd is the most callers that were here at once, since a bundle last waited in vain. A
    bundle leaves when it holds its part of the crowd, so steady callers settle into equal `groups`.
    """

    def __init__(self, decode: Decode, groups: int = 2) -> None:
        self._decode, self._groups = decode, groups
        self._open: dict[tuple[Pair, int], _Bundle] = {}
        self._present = self._crowd = 0

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        if len(texts) > SHORT_TEXTS or sum(map(len, texts)) > SHORT_CHARS:
            return await self._decode(pair, texts, top)
        bundle = self._open.get((pair, top))
        if not bundle:
            bundle = self._open[pair, top] = _Bundle()
            # In its first caller's context, Serve would cancel it for all when that one hangs up.
            bundle.reply = asyncio.create_task(self._send(bundle, pair, top), context=Context())
        own = slice(len(bundle.texts), len(bundle.texts) + len(texts))
        bundle.texts += texts
        bundle.callers += 1
        self._present += 1
        self._crowd = max(self._crowd, self._present)
        wanted = 1 if self._crowd <= FEW_CALLERS else self._crowd // self._groups
        if bundle.callers >= wanted or len(bundle.texts) >= FULL_TEXTS:
            self._close(bundle, pair, top)
        try:
            return (await asyncio.shield(bundle.reply))[own]
        finally:
            self._present -= 1
            bundle.callers -= 1
            if not bundle.callers:  # Otherwise abandoned calls would queue without bound.
                self._close(bundle, pair, top)
                bundle.reply.cancel()

    def _close(self, bundle: _Bundle, pair: Pair, top: int) -> None:
        if not bundle.is_ready.is_set():
            bundle.is_ready.set()
            del self._open[pair, top]

    async def _send(self, bundle: _Bundle, pair: Pair, top: int) -> list[list[str]]:
        try:
            async with asyncio.timeout(LINGER_SECONDS):
                await bundle.is_ready.wait()
        except TimeoutError:
            self._crowd = self._present
            self._close(bundle, pair, top)
        return await self._decode(pair, bundle.texts, top)
