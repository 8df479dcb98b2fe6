"""Choosing a vector file's format: by its content for reading, and by its ending for writing."""

import codecs
import logging
import re
from collections import Counter

import numpy as np

from raywe.errors import InputError
from raywe.storage import files
from raywe.vectors.formats import binary, fasttext, parquet, records, text
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

_NOT_VECTORS = {
    re.compile(rb"\x80[\x02-\x05]"): "is a Python pickle, such as gensim's `save` writes, and "
    "raywe loads none; export it with `save_word2vec_format`",
    re.compile(rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh.1AY&SY|PK\x03\x04"): "is compressed; "
    "end its name with .gz, .xz, .zst, .bz2 or .zip, as fits",
    # Its first settings, of which the seventh and eighth are the loss and the model.
    re.compile(rb"(?s)(..\0\0){6}([\1-\3]\0\0\0){2}"): "is a fastText model in the early layout "
    "that has no version; use its .vec",
    re.compile(rb"\x93NUMPY"): "is a NumPy array, which has no words",
    re.compile(rb"version https://git-lfs"): "is a Git LFS pointer; run `git lfs pull`",
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def read_vectors(location: str, encoding: str = "utf-8", limit: int | None = None) -> Vectors:
    """The vectors in a file of any supported format, or its first `limit` words."""
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    with files.open_bytes(location) as file:
        start = file.read(records.BLOCK_BYTES)
    if start.startswith(fasttext.MAGIC):
        return fasttext.read_fasttext(location, encoding, limit)
    if start.startswith(parquet.MAGIC + b"\x15") or files.suffix(location) == ".parquet":
        return parquet.read_parquet(location, limit)
    for pattern, cause in _NOT_VECTORS.items():
        if pattern.match(start):
            raise InputError(f"{location}: {cause}")
    read = binary.read_binary if _is_binary(location, start) else text.read_text
    return Vectors(*read(location, encoding, limit))


def _is_binary(location: str, start: bytes) -> bool:
    """word2vec.c writes either form under any name, so the first rows decide."""
    line, _, rest = start.partition(b"\n")
    header = records.parse_header(line)
    if not header:
        return False
    *rows, _ = rest.split(b"\n", 5)
    is_text = any(text.count_values(row) >= header.dim for row in rows or [rest])
    if files.suffix(location) == ".bin":
        # One float's four bytes can spell a number.
        return not is_text or header.dim == 1 or bool(_CONTROL_BYTE.search(b"".join(rows)))
    return not is_text and bool(_CONTROL_BYTE.search(rest[: 100 + 20 * header.dim]))


def write_vectors(vectors: Vectors, location: str) -> None:
    """Write the format that the ending names, having checked that it can be read back."""
    ending = files.suffix(location)
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(vectors.matrix, np.float32)
    _check_readable(location, vectors.words, matrix)
    if vectors.subwords:
        log.warning("%s: holds whole words only; an artifact would keep the n-grams", location)
    with files.replace_file(location) as file:
        if ending == ".parquet":
            parquet.write_parquet(file, vectors, matrix)
        elif ending == ".bin":
            binary.write_binary(file, vectors.words, matrix)
        else:
            text.write_text(file, vectors.words, matrix, header=ending != ".txt")


def _check_readable(location: str, words: list[str], matrix: np.ndarray) -> None:
    if not words:
        raise InputError(f"{location}: there are no vectors to write")
    records.check_size(location, 0, matrix.shape[1])
    records.check_finite(location, words, matrix, range(1, len(words) + 1), "row")
    if len(set(words)) < len(words):
        raise InputError(f"{location}: the word {Counter(words).most_common(1)[0][0]!r} repeats")
    if files.suffix(location) == ".parquet":
        if not location.lower().endswith(".parquet"):
            raise InputError(f"{location}: Parquet compresses itself; end the name with .parquet")
        return
    records.check_spellable(location, words)
    if files.suffix(location) == ".txt":
        first = words[0].encode()
        signatures = (codecs.BOM_UTF8, parquet.MAGIC + b"\x15", b"PK\x03\x04", b"BZh")
        is_number = text.lacks_words([word.encode() for word in words[:2]])
        if first.startswith(signatures) or is_number or (matrix.shape[1] == 1 and first.isdigit()):
            raise InputError(
                f"{location}: without a header, the first word {words[0]!r} would be misread; "
                "write .vec"
            )
