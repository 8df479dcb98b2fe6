"""Settings written as YAML, and `a.b=c` overrides of them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, ScalarNode, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from raywe.errors import InputError


def ready_jobs() -> dict[str, Path]:
    """raywe's own job files, by name. A wheel has them in the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "jobs" if (package / "jobs").is_dir() else package.parent / "jobs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_job_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a YAML 1.2 file, where `no` is Norwegian and `1e-4` a number.

    A name such as `quickstart`, if no file has it, means that one of the `ready_jobs`.
    """
    file = Path(path) if os.path.isfile(path) else ready_jobs().get(str(path), Path(path))
    try:
        values = _parse(file.read_bytes(), str(path))
    except FileNotFoundError:
        raise InputError(
            f"{path}: no such file; raywe's own jobs need only their name: "
            + ", ".join(ready_jobs())
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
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


class _Constructor(SafeConstructor):
    """Leaves names such as 2024-05-01, 2024_05 and 007 as they were typed.

    A setting that takes a number still reads one from such a text.
    """

    def construct_whole_number(self, node: ScalarNode) -> int | str:
        is_name = re.fullmatch(r"0[0-9]+|[0-9]+(_[0-9]+)+", node.value)
        return node.value if is_name else self.construct_yaml_int(node)


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_whole_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def _parse(content: str | bytes, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(content)
    except (ValueError, TypeError, RecursionError) as error:  # Such as `{{name}}` or `!!int x`.
        raise InputError(f"{origin}: not valid YAML: {error}") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{origin}{line}: not valid YAML: {cause}") from None
