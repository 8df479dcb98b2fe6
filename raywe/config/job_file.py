"""Settings written as YAML, and `a.b=c` overrides of them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from raywe.errors import InputError


def read_job_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a YAML 1.2 file, where `no` is Norwegian and `1e-4` a number."""
    values = _parse(Path(path).read_bytes(), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected settings as 'name: value' lines")
    return values


def apply_overrides(values: dict[str, Any], overrides: Iterable[str]) -> None:
    """Apply each `a.b=c` to `values`, reading `c` as YAML."""
    for override in overrides:
        name, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"cannot set {override!r}: expected name=value, as in embed.dim=100")
        # YAML would take a glob's leading * for an alias.
        set_nested(values, name, text if text.startswith("*") else _parse(text, override))


def set_nested(values: dict[str, Any], dotted_name: str, value: Any) -> None:
    """Set `values["a"]["b"]` for the name `a.b`, adding sections as needed."""
    *sections, key = dotted_name.split(".")
    for section in sections:
        if values.get(section) is None:
            values[section] = {}
        values = values[section]
        if not isinstance(values, dict):
            raise InputError(f"cannot set {dotted_name}: {section} is not a section")
    values[key] = value


def _parse(content: str | bytes, origin: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(content)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{origin}{line}: not valid YAML: {cause}") from None
