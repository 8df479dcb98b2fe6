"""Routes, the API key and admission. A table of routes costs a request far less than FastAPI."""

import asyncio
import hmac
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response

from raywe.serving import metrics, pages
from raywe.serving.admission import Admission
from raywe.serving.body import read_fields
from raywe.serving.catalog import Catalog
from raywe.serving.models import Latest
from raywe.serving.schema import Refusal
from raywe.serving.translation import Translation

log = logging.getLogger(__name__)

SMALL_BYTES = 512
"""A request up to this size is answered as it arrives, since that costs no more than a refusal."""
MAX_SCRAPES = 8
"""They have places of their own, since it is under overload that metrics are wanted."""

_PREFLIGHT = {
    "access-control-allow-headers": "Authorization, Content-Type",
    "access-control-allow-methods": "GET, POST",
    "access-control-max-age": "7200",
}
_DISABLED = {"/translate_file": "files", "/suggest": "suggestions"}
"""LibreTranslate answers 403 where these are switched off."""

Snapshots = Callable[[], Awaitable[list[Mapping[str, float]]]]


class Endpoint:
    """Answers one replica's HTTP requests. `snapshots` gives the metrics of every replica."""

    def __init__(
        self, catalog: Latest[Catalog], translation: Translation, snapshots: Snapshots
    ) -> None:
        self._catalog, self._snapshots = catalog, snapshots
        self._settings, self._metrics = translation.settings, translation.metrics
        self._key = self._settings.required_key()
        # Otherwise loopback is the only guard, and any site that the user visits is on it.
        self._allows_other_sites = self._key is not None or self._settings.public
        self._admission = Admission(self._settings.max_pending, self._settings.timeout)
        self._scrapes = Admission(MAX_SCRAPES, self._settings.timeout)
        self._queries: dict[str, Callable[[Catalog, dict[str, Any]], Awaitable[Any]]] = {
            "/translate": translation.translate,
            "/words": translation.words,
            "/detect": translation.detect,
        }
        self._views: dict[str, Callable[[], Response]] = {
            "/": pages.try_it,
            "/docs": pages.reference,
            "/openapi.json": lambda: _Json(pages.openapi()),
            "/health": lambda: _Json({"status": "ok"}),
            "/languages": lambda: _Json(catalog.current.languages),
            "/frontend/settings": self._frontend_settings,
        }

    async def answer(self, request: Request) -> Response:
        started = time.perf_counter()
        route = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if route not in self._queries:
            route = self._route_of(route)
        try:
            if route in self._queries and request.scope["method"] == "POST":
                response = await self._query(route, request)
            else:
                response = await self._view(route, request)
        except Refusal as refusal:
            response = _error(refusal.status, refusal.message)
        except Exception as error:
            # Without the message, which may quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s on %s\n%s", type(error).__name__, route, frames)
            response = _error(500, "Internal error")
        if self._allows_other_sites:
            response.raw_headers.append((b"access-control-allow-origin", b"*"))
        self._metrics.count_request(route, response.status_code, time.perf_counter() - started)
        return response

    def _route_of(self, path: str) -> str:
        route = "/" + path.strip("/")
        is_known = (
            route in self._queries or route in self._views or route in ("/metrics", *_DISABLED)
        )
        return route if is_known else "other"

    async def _query(self, route: str, request: Request) -> Response:
        task = self._admission.enter()
        try:
            # Requests that came together then pass through this code together, while it is cached.
            await asyncio.sleep(0)
            fields, size = await read_fields(request, self._settings.max_bytes)
            self._check_key(request, fields)
            if size > SMALL_BYTES:
                await self._admission.wait_for_turn()
            return _Json(await self._queries[route](self._catalog.current, fields))
        finally:
            self._admission.leave(task)

    async def _view(self, route: str, request: Request) -> Response:
        if route in _DISABLED:
            raise Refusal(403, f"This server takes no {_DISABLED[route]}")
        if route == "other":
            raise Refusal(404, "No such route; see /docs")
        if request.method == "OPTIONS" and self._allows_other_sites:
            return Response(None, 204, _PREFLIGHT)
        if route in self._queries:
            return _error(405, f"{route} takes POST", allow="POST")
        # LibreTranslate's older clients POST to /languages.
        if request.method not in ("GET", "HEAD") and route != "/languages":
            return _error(405, f"{route} takes GET", allow="GET, HEAD")
        if route == "/metrics":
            self._check_key(request, request.query_params)
            return await self._scrape()
        return self._views[route]()

    async def _scrape(self) -> Response:
        task = self._scrapes.enter()
        try:
            text = metrics.render(await self._snapshots())
        finally:
            self._scrapes.leave(task)
        return Response(text, 200, None, metrics.CONTENT_TYPE)

    def _check_key(self, request: Request, fields: Mapping[str, Any]) -> None:
        if self._key is None:
            return
        given = str(fields.get("api_key", "")).encode()
        if not given:
            header = request.headers.get("authorization", "").encode("latin-1")  # As it was sent.
            scheme, _, token = header.partition(b" ")
            given = token if scheme.lower() == b"bearer" else b""
        if not hmac.compare_digest(given, self._key.encode()):
            raise Refusal(403, "Invalid API key" if given else "This server needs an api_key")

    def _frontend_settings(self) -> Response:
        catalog = self._catalog.current
        named = {language["code"]: language["name"] for language in catalog.languages}
        source, target = [*catalog.sentence_pairs, *catalog.forward][0]
        return _Json(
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


class _Json(Response):
    """Sets just what Starlette reads to send it, which is several times cheaper."""

    background = None

    def __init__(self, content: Any, status: int = 200) -> None:
        self.status_code, self.body = status, orjson.dumps(content)
        self.raw_headers = [
            (b"content-length", b"%d" % len(self.body)),
            (b"content-type", b"application/json"),
            (b"x-content-type-options", b"nosniff"),
        ]


def _error(status: int, message: str, **headers: str) -> Response:
    response = _Json({"error": message}, status)
    response.headers.update(headers | ({"retry-after": "1"} if status == 503 else {}))
    return response
