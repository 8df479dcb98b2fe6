"""The page at /, the OpenAPI description, and /docs. They load nothing from elsewhere."""

import base64
import hashlib
from functools import cache
from html import escape
from importlib import metadata, resources
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter
from starlette.responses import HTMLResponse, Response

from raywe.serving import schema


class Route(NamedTuple):
    path: str
    summary: str
    query: type[BaseModel] | None
    reply: Any


ROUTES = [
    Route("/translate", "Translate text.", schema.TranslateQuery, schema.TranslateReply),
    Route("/words", "Look words up, with scores.", schema.WordsQuery, schema.WordsReply),
    Route("/detect", "Rank the loaded languages.", schema.DetectQuery, list[schema.Detection]),
    Route("/languages", "The languages and their targets.", None, list[schema.LanguageReply]),
    Route("/health", "Answers 200 once the models are loaded.", None, dict[str, str]),
]
ERRORS = {
    "400": "A field is missing, wrong or past a limit.",
    "403": "The API key is missing or wrong.",
    "413": "The body is too large.",
    "503": "The server is overloaded; try again after Retry-After seconds.",
}
_BODY_TYPES = ("application/json", "application/x-www-form-urlencoded", "multipart/form-data")


def try_it() -> Response:
    return _page("raywe", _asset("page.html"), _asset("page.js"))


def reference() -> Response:
    """The OpenAPI description, for reading."""
    body = [
        '<header><h1>raywe API</h1><nav><a href="./">Try it</a> ',
        '<a href="openapi.json">openapi.json</a></nav></header>',
        "<p>Send fields as JSON or as a form. If the server has an API key, add the field ",
        "<code>api_key</code> or the header <code>Authorization: Bearer KEY</code>.</p>",
    ]
    for route in ROUTES:
        body.append(
            f"<h2>{'POST' if route.query else 'GET'} {route.path}</h2><p>{route.summary}</p>"
        )
        for title, model in (("Field", route.query), ("Reply", route.reply)):
            if fields := getattr(model, "model_fields", None):
                rows = {
                    name + ("" if field.is_required() else " (optional)"): field.description or ""
                    for name, field in fields.items()
                }
                body.append(_table(title, rows))
    body.append('<h2>Errors</h2><p><code>{"error": "..."}</code></p>' + _table("Status", ERRORS))
    return _page("raywe API", "".join(body))


@cache
def openapi() -> dict[str, Any]:
    components: dict[str, Any] = {}

    def content(kind: Any, *media_types: str) -> dict[str, Any]:
        shape = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        components.update(shape.pop("$defs", {}))
        return {"content": {name: {"schema": shape} for name in media_types or _BODY_TYPES[:1]}}

    paths = {}
    for route in ROUTES:
        replies = {"200": {"description": "Done.", **content(route.reply)}}
        operation: dict[str, Any] = {"summary": route.summary, "responses": replies}
        if route.query:
            operation["requestBody"] = {"required": True, **content(route.query, *_BODY_TYPES)}
            operation["security"] = [{}, {"key": []}]
            for status, meaning in ERRORS.items():
                replies[status] = {"description": meaning, **content(schema.ErrorReply)}
        paths[route.path] = {"post" if route.query else "get": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "raywe", "version": metadata.version("raywe")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


@cache
def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")


def _table(title: str, rows: dict[str, str]) -> str:
    cells = (f"<tr><td>{escape(name)}<td>{escape(text)}" for name, text in rows.items())
    return f"<table><tr><th>{title}<th>Meaning{''.join(cells)}</table>"


def _page(title: str, body: str, script: str = "") -> Response:
    style = _asset("page.css")
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{style}</style>'
        f"<main>{body}</main><script>{script}</script></html>",
        headers={"content-security-policy": policy, "x-content-type-options": "nosniff"},
    )


def _digest(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
