"""word2vec binary: a header line, then each word, a space and its little-endian float32 values.

word2vec.c ends a record with a newline and gensim does not. Values are taken by their length, so
a byte inside a float is never mistaken for a space or a newline.
"""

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
    words: list[bytes] = []
    values = []
    start = 0
    while True:
        space = data.find(b" ", start, start + MAX_WORD_BYTES)
        if (space < 0 and len(data) - start < MAX_WORD_BYTES) or space + size >= len(data):
            break
        word = data[start:space].removeprefix(b"\n")
        if space < 0 or b"\0" in word or b"\n" in word:
            raise InputError(
                f"{records.location}, record {first + len(words)}: no word starts here; the file "
                f"is damaged, or its vectors are not {records.dim} float32 values"
            )
        words.append(word)
        start = space + 1 + size
        values.append(data[space + 1 : start])
    places = range(first, first + len(words))
    matrix = np.frombuffer(b"".join(values), "<f4").reshape(-1, records.dim)
    records.add(decode_words(records.location, words, places, "record", encoding), matrix, places)
    return data[start:]


def write_binary(file: BinaryIO, words: list[str], matrix: np.ndarray) -> None:
    """Write the layout of word2vec.c, which gensim reads too."""
    file.write(b"%d %d\n" % matrix.shape)
    step = max(1, BLOCK_BYTES // (4 * matrix.shape[1]))
    for start in range(0, len(words), step):
        rows = matrix[start : start + step].astype("<f4", copy=False)
        pairs = zip(words[start : start + step], rows, strict=True)
        file.write(b"".join(b"%b %b\n" % (word.encode(), row.tobytes()) for word, row in pairs))
