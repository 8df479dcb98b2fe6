"""word2vec binary: a header line, then each word, a space and its little-endian float32 values.

word2vec.c ends a record with a newline and gensim does not. Values are taken by their length, so
a byte inside a float is never mistaken for a space or a newline.
"""

import re
from typing import BinaryIO

import numpy as np

from raywe.errors import InputError
from raywe.storage import files
from raywe.vectors.formats.records import (
    BLOCK_BYTES,
    MAX_WORD_BYTES,
    Records,
    decode_words,
    parse_header,
)


def read_binary(
    location: str, encoding: str = "utf-8", limit: int | None = None
) -> tuple[list[str], np.ndarray]:
    """The words and float32 matrix of a binary file, or its first `limit` words."""
    with files.open_bytes(location) as file:
        line, _, data = file.read(BLOCK_BYTES).partition(b"\n")
        header = parse_header(line)
        if not header:
            raise InputError(f"{location}, line 1: expected a header of rows and dimensions")
        records = Records(location, "record", header.dim, limit)
        records.expect(header.rows)
        while not records.is_full:
            data = _take_records(records, data, encoding)
            if not (more := file.read(BLOCK_BYTES)):
                break
            data += more
    if data.strip(b"\n") and not records.is_full:
        raise InputError(
            f"{location}, record {records.rows_read + 1}: the file ends inside this record"
        )
    return records.finish()


def _take_records(records: Records, data: bytes, encoding: str) -> bytes:
    """Add the whole records at the start of `data`, and return what is left."""
    size, first = 4 * records.dim, records.rows_read + 1
    # Matches follow each other without a gap, as the last group takes all that is no record.
    pattern = rb"(?s)\n?([^ \n\0]{0,%d}+) (.{%d})|(.+)" % (MAX_WORD_BYTES, size)
    found = re.findall(pattern, data)
    rest = found.pop()[2] if found and found[-1][2] else b""
    if len(rest) > MAX_WORD_BYTES + size + 1 or 0 <= rest.find(b" ") < len(rest) - size:
        raise InputError(
            f"{records.location}, record {first + len(found)}: no word starts here; the file "
            f"is damaged, or its vectors are not {records.dim} float32 values"
        )
    matrix = np.frombuffer(b"".join([row[1] for row in found]), "<f4").reshape(-1, records.dim)
    places = range(first, first + len(matrix))
    words = decode_words(records.location, [row[0] for row in found], places, "record", encoding)
    records.add(words, matrix, places)
    return rest


def write_binary(file: BinaryIO, words: list[str], matrix: np.ndarray) -> None:
    """Write the layout of word2vec.c, which gensim reads too."""
    file.write(b"%d %d\n" % matrix.shape)
    size = 4 * matrix.shape[1]
    step = max(1, BLOCK_BYTES // size)
    for start in range(0, len(words), step):
        rows = matrix[start : start + step].astype("<f4", copy=False).view(f"V{size}").ravel()
        parts = [b"", b" ", b"", b"\n"] * len(rows)
        parts[0::4], parts[2::4] = map(str.encode, words[start : start + step]), rows.tolist()
        file.write(b"".join(parts))
