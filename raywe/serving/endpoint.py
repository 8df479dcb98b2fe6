"""Routes, the API key and admission. A table of routes costs a request far less than FastAPI."""

import asyncio
import hmac
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import pydantic_core
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from raywe.serving import metrics, pages
from raywe.serving.body import declared_size, read_fields
from raywe.serving.catalog import Catalog
from raywe.serving.models import Latest
from raywe.serving.schema import Refusal
from raywe.serving.translation import Translation

log = logging.getLogger(__name__)

SMALL_BYTES = 512
TURNS_BETWEEN = 16

Snapshots = Callable[[], Awaitable[list[Mapping[str, float]]]]


class Endpoint:
    """Answers one replica's HTTP requests. `snapshots` gives the metrics of every replica."""

    def __init__(
        self, catalog: Latest[Catalog], translation: Translation, snapshots: Snapshots
    ) -> None:
        self._catalog, self._snapshots = catalog, snapshots
        self._settings, self._metrics = translation.settings, translation.metrics
        self._key = self._settings.required_key()
        self._pending = 0
        self._turn = asyncio.Lock()
        self._queries: dict[str, Callable[[Catalog, dict[str, Any]], Awaitable[Any]]] = {
            "/translate": translation.translate,
            "/words": translation.words,
            "/detect": translation.detect,
        }
        self._views: dict[str, Callable[[], Response]] = {
            "/": pages.try_it,
            "/docs": pages.reference,
            "/openapi.json": lambda: _json(pages.openapi()),
            "/health": lambda: _json({"status": "ok"}),
            "/languages": lambda: _json(catalog.current.languages),
            "/frontend/settings": self._frontend_settings,
        }

    async def answer(self, request: Request) -> Response:
        started = time.perf_counter()
        route = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        route = "/" + route.strip("/")
        if not (route in self._queries or route in self._views or route == "/metrics"):
            route = "other"
        try:
            response = await self._dispatch(route, request)
        except Refusal as refusal:
            response = _error(refusal.status, refusal.message)
        except ClientDisconnect:
            response = _error(400, "Invalid request: the body was cut short")
        except Exception as error:
            # Without the message, which may quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s on %s\n%s", type(error).__name__, route, frames)
            response = _error(500, "Internal error")
        self._metrics.count_request(route, response.status_code, time.perf_counter() - started)
        return response

    async def _dispatch(self, route: str, request: Request) -> Response:
        if route == "other":
            raise Refusal(404, "No such route; see /docs")
        if route in self._queries:
            if request.method != "POST":
                return _error(405, f"{route} takes POST", allow="POST")
            return await self._admit(route, request)
        # LibreTranslate's older clients POST to /languages.
        if request.method not in ("GET", "HEAD") and route != "/languages":
            return _error(405, f"{route} takes GET", allow="GET, HEAD")
        if route == "/metrics":
            self._check_key(request, request.query_params)
            return Response(
                metrics.render(await self._snapshots()), 200, None, metrics.CONTENT_TYPE
            )
        return self._views[route]()

    async def _admit(self, route: str, request: Request) -> Response:
        if self._pending >= self._settings.max_pending:
            raise Refusal(503, "Too many requests are waiting; try again shortly")
        self._pending += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                fields = await read_fields(request, self._settings.max_bytes)
                self._check_key(request, fields)
                if not 0 < declared_size(request) <= SMALL_BYTES:
                    await self._wait_for_turn()
                return _json(await self._queries[route](self._catalog.current, fields))
        except TimeoutError:
            raise Refusal(503, f"Not finished within {self._settings.timeout:g} s") from None
        finally:
            self._pending -= 1

    async def _wait_for_turn(self) -> None:
        """Start large requests one at a time, with turns of the event loop between them.

        The loop accepts one connection a turn. If a turn worked through every large request, new
        ones would wait in the socket's backlog, where `max_pending` cannot count or refuse them.
        """
        async with self._turn:
            for _ in range(TURNS_BETWEEN):
                await asyncio.sleep(0)

    def _check_key(self, request: Request, fields: Mapping[str, Any]) -> None:
        if self._key is None:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = fields.get("api_key") or (token if scheme.lower() == "bearer" else "")
        if not hmac.compare_digest(str(given).encode(), self._key.encode()):
            raise Refusal(403, "Invalid API key" if given else "This server needs an api_key")

    def _frontend_settings(self) -> Response:
        catalog = self._catalog.current
        named = {language["code"]: language["name"] for language in catalog.languages}
        source, target = [*catalog.sentence_models, *catalog.forward][0]
        return _json(
            {
                "keyRequired": self._key is not None,
                "apiKeys": self._key is not None,
                "charLimit": self._settings.max_chars,
                "frontendTimeout": 200,
                "suggestions": False,
                "filesTranslation": False,
                "supportedFilesFormat": [],
                "language": {
                    "source": {"code": source, "name": named[source]},
                    "target": {"code": target, "name": named[target]},
                },
            }
        )


def _json(content: Any, status: int = 200) -> Response:
    response = Response(pydantic_core.to_json(content), status, None, "application/json")
    response.raw_headers.append((b"x-content-type-options", b"nosniff"))
    return response


def _error(status: int, message: str, **headers: str) -> Response:
    response = _json({"error": message}, status)
    response.headers.update(headers | ({"retry-after": "1"} if status == 503 else {}))
    return response
