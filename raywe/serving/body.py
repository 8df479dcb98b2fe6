"""Reading a request's fields from JSON or a form, without ever holding more than the limit."""

from collections.abc import AsyncGenerator, Iterable
from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.types import Message, Receive

from raywe.serving.schema import Refusal

MAX_FORM_FIELDS = 10_000
_TEXT_FIELDS = ("q", "words")


async def read_fields(request: Request, max_bytes: int) -> tuple[dict[str, Any], int]:
    """The fields in the body, over those in the query string, and the bytes that they took."""
    # Starlette's own views of the headers and the body cost more than a lookup does.
    headers, query = dict(request.scope["headers"]), request.scope["query_string"]
    declared = headers.get(b"content-length", b"")
    if declared.isdigit() and int(declared) > max_bytes:
        raise _too_large(max_bytes)
    message = await request.receive()
    body = message.get("body")
    if body is None or message.get("more_body") or len(body) > max_bytes:
        body = await _read_on(message, request.receive, max_bytes)
    try:
        # `curl -d` labels JSON as a form. No form begins with a brace, which would be escaped.
        if body[:1] == b"{" or _media_type(headers) == b"application/json":
            # Unlike the standard parser, this one refuses lone surrogates and deep nesting.
            fields = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
        elif _media_type(headers) == b"multipart/form-data":
            fields = await _parse_multipart(request, body)
        else:
            fields = _parse_form(body)
        if not isinstance(fields, dict):
            raise ValueError("expected a JSON object")
        if None in fields.values() or "" in fields.values():
            fields = {name: value for name, value in fields.items() if _is_given(name, value)}
        if query:
            fields = _parse_form(query) | fields
    except UnicodeError:
        raise Refusal(400, "Invalid request: the text is not UTF-8") from None
    except (ValueError, MultiPartException) as error:
        raise Refusal(400, f"Invalid request: {error}") from None
    return fields, len(body) + len(query)


async def _read_on(message: Message, receive: Receive, max_bytes: int) -> bytes:
    """The body that begins with `message`."""
    body = bytearray()
    while message["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > max_bytes:
            raise _too_large(max_bytes)
        if not message.get("more_body"):
            return bytes(body)
        message = await receive()
    raise Refusal(400, "Invalid request: the body was cut short")


def _too_large(max_bytes: int) -> Refusal:
    return Refusal(413, f"The request body exceeds the limit of {max_bytes} bytes")


def _media_type(headers: dict[bytes, bytes]) -> bytes:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower()


def _is_given(name: str, value: Any) -> bool:
    """An empty option is no option, but an empty text is a text."""
    return value is not None and (value != "" or name in _TEXT_FIELDS)


def _parse_form(data: bytes) -> dict[str, Any]:
    return _collect(
        parse_qsl(
            data.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    )


async def _parse_multipart(request: Request, body: bytes) -> dict[str, Any]:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(
        request.headers, stream(), max_files=0, max_fields=MAX_FORM_FIELDS, max_part_size=len(body)
    )
    return _collect((await parser.parse()).multi_items())


def _collect(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A form's fields. One that is repeated makes a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        if _is_given(name, value):
            lists.setdefault(name, []).append(value)
    return {
        name: values if len(values) > 1 or name == "words" else values[0]
        for name, values in lists.items()
    }
