"""Language codes, as the names of files and columns suggest them."""

import posixpath
import re

from fsspec.utils import infer_compression

_CODE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2,4})?")
_CODE_WITHIN = re.compile(r"(?<![^-_])(?!my)[a-z]{2}(?![^-_])")
"""As in `news_en`. But `my_vectors` is seldom Burmese."""
_VARIANT = re.compile(r"[a-z]{2}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}))?")
"""As in `pt-BR` and `zh_Hans`."""


def codes_of_columns(names: list[str]) -> tuple[str | None, str | None]:
    """The names of a source and a target column, if both are codes."""
    is_pair = len(names) == 2 and all(map(_CODE.fullmatch, names))
    return (names[0], names[1]) if is_pair else (None, None)


def codes_of_files(source: str, target: str) -> tuple[str | None, str | None]:
    """From what tells two names apart, as in `wiki.en.vec`, `train.de.gz` and `fr/vectors`."""
    first, second = _parts(source), _parts(target)
    codes = _last_code(first, second), _last_code(second, first)
    return codes if codes[0] != codes[1] else (None, None)


def _parts(location: str) -> list[str]:
    folder, name = posixpath.split(location.rstrip("/"))
    parts = name.split(".")[: -1 if infer_compression(name) else None]
    return posixpath.basename(folder).split(".") if parts[:1] == ["vectors"] else parts


def _last_code(parts: list[str], others: list[str]) -> str | None:
    for part in reversed([part for part in parts if part not in others]):
        is_ending = len(parts) > 1 and part == parts[-1]  # As in `train.zh-cn`, unlike `ft-en.vec`.
        if (_CODE if is_ending else _VARIANT).fullmatch(part):
            return part
        if within := _CODE_WITHIN.findall(part):
            return within[-1]
    return None
