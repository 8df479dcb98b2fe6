"""Vector files."""

from raywe.vectors.formats.text import read_text
from raywe.vectors.vectors import Vectors


def read_vectors(location: str, encoding: str = "utf-8", limit: int | None = None) -> Vectors:
    return Vectors(*read_text(location, encoding, limit))
