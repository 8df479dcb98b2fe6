"""Sending short requests on together: a call between replicas costs half a beam search."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field

from raywe.serving.models import Pair
from raywe.serving.schema import Refusal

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


@dataclass
class _Crowd:
    """The callers that can share a call."""

    present: int = 0
    most: int = 0
    """That were here at once, since a bundle last waited in vain."""
    open: _Bundle | None = None

    def close(self, bundle: _Bundle) -> None:
        if bundle is self.open:
            bundle.is_ready.set()
            self.open = None


class Bundler:
    """A `Decode` that shares calls to `decode`.

    A bundle leaves when it holds its part of its crowd, so steady callers form equal `groups`.
    """

    def __init__(self, decode: Decode, groups: int) -> None:
        self._decode, self._groups = decode, groups
        self._crowds: defaultdict[tuple[Pair, int], _Crowd] = defaultdict(_Crowd)

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        if len(texts) > SHORT_TEXTS or sum(map(len, texts)) > SHORT_CHARS:
            return await self._decode(pair, texts, top)
        crowd = self._crowds[pair, top]
        if not (bundle := crowd.open):
            bundle = crowd.open = _Bundle()
            # In its first caller's context, Serve would cancel it for all when that one hangs up.
            bundle.reply = asyncio.create_task(self._send(bundle, pair, top), context=Context())
        own = slice(len(bundle.texts), len(bundle.texts) + len(texts))
        bundle.texts += texts
        bundle.callers += 1
        crowd.present += 1
        crowd.most = max(crowd.most, crowd.present)
        wanted = 1 if crowd.most <= FEW_CALLERS else crowd.most // self._groups
        if bundle.callers >= wanted or len(bundle.texts) >= FULL_TEXTS:
            crowd.close(bundle)
        try:
            return (await asyncio.shield(bundle.reply))[own]
        except Exception as error:
            if isinstance(error, Refusal) or bundle.texts == texts:
                raise
            return await self._decode(pair, texts, top)  # Another caller's text may be to blame.
        finally:
            crowd.present -= 1
            bundle.callers -= 1
            if not bundle.callers:  # Otherwise abandoned calls would queue without bound.
                crowd.close(bundle)
                bundle.reply.cancel()

    async def _send(self, bundle: _Bundle, pair: Pair, top: int) -> list[list[str]]:
        try:
            async with asyncio.timeout(LINGER_SECONDS):
                await bundle.is_ready.wait()
        except TimeoutError:
            crowd = self._crowds[pair, top]
            crowd.most = crowd.present
            crowd.close(bundle)
        return await self._decode(pair, bundle.texts, top)
