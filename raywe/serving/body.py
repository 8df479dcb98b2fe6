"""Reading a request's fields from JSON or a form, without ever holding more than the limit."""

from collections.abc import AsyncGenerator, Iterable
from typing import Any
from urllib.parse import parse_qsl

import pydantic_core
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from raywe.serving.schema import Refusal

MAX_FORM_FIELDS = 10_000


async def read_fields(request: Request, max_bytes: int) -> dict[str, Any]:
    """The fields in the body, over those in the query string."""
    body = await _read_body(request, max_bytes)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if media_type == "multipart/form-data":
            fields = await _parse_multipart(request, body)
        # `curl -d` labels JSON as a form. No form begins with a brace, which would be escaped.
        elif media_type == "application/json" or body.startswith(b"{"):
            # Unlike the standard parser, this one refuses lone surrogates and deep nesting.
            fields = pydantic_core.from_json(body.removeprefix(b"\xef\xbb\xbf"))
        else:
            fields = _parse_form(body)
        if not isinstance(fields, dict):
            raise ValueError("expected a JSON object")
        if query := request.scope["query_string"]:
            fields = _parse_form(query) | fields
    except UnicodeError:
        raise Refusal(400, "Invalid request: the text is not UTF-8") from None
    except (ValueError, MultiPartException) as error:
        raise Refusal(400, f"Invalid request: {error}") from None
    return {name: value for name, value in fields.items() if value is not None}


def declared_size(request: Request) -> int:
    """The body's Content-Length, or 0 if it comes in chunks."""
    declared = request.headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


async def _read_body(request: Request, max_bytes: int) -> bytes:
    size = declared_size(request)
    body = bytearray()
    if size <= max_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                break
    if max(size, len(body)) > max_bytes:
        raise Refusal(413, f"The request body exceeds the limit of {max_bytes} bytes")
    return bytes(body)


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
    """A form's fields. One that is repeated makes a list, and an empty option is no option."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        if value or name in ("q", "words"):
            lists.setdefault(name, []).append(value)
    return {
        name: values if len(values) > 1 or name == "words" else values[0]
        for name, values in lists.items()
    }
