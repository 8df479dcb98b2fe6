"""fastText's own models: settings, a vocabulary, and one matrix of word and n-gram vectors."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from raywe.errors import InputError
from raywe.storage import files
from raywe.text.subwords import NgramHasher
from raywe.vectors.formats.records import (
    BLOCK_BYTES,
    MAX_WORD_BYTES,
    Records,
    check_finite,
    check_size,
    decode_words,
)
from raywe.vectors.subword_table import SubwordTable
from raywe.vectors.vectors import Vectors

MAGIC = struct.pack("<i", 793712314)
MAX_NGRAM = 64
_SUPERVISED = 3
_END_OF_SENTENCE = "</s>"  # fastText gives it no n-grams.


class _Header(NamedTuple):
    version: int
    dim: int
    model: int
    buckets: int
    min_n: int
    max_n: int
    entries: int
    words: int
    pruned: int


# The skipped bytes hold the magic number, settings for training, and counts of labels and tokens.
_HEADER = struct.Struct("<4x i i 24x i i i i 12x i i 12x q")


class _Stream:
    """Exact reads, with an error that names the part in which the file ends."""

    def __init__(self, location: str, file: BinaryIO) -> None:
        self.location, self._file = location, file
        self._data, self._at = b"", 0

    def take(self, size: int, part: str) -> bytes:
        self._fill(size)
        if self._at + size > len(self._data):
            raise InputError(f"{self.location}: the fastText model ends inside {part}")
        self._at += size
        return self._data[self._at - size : self._at]

    def word(self, part: str) -> bytes:
        self._fill(MAX_WORD_BYTES)
        end = self._data.find(b"\0", self._at, self._at + MAX_WORD_BYTES)
        if end < 0:
            raise InputError(f"{self.location}: the fastText model is cut or damaged in {part}")
        return self.take(end + 1 - self._at, part)[:-1]

    def _fill(self, size: int) -> None:
        if self._at + size > len(self._data):
            self._data = self._data[self._at :] + self._file.read(max(size, BLOCK_BYTES))
            self._at = 0


def read_fasttext(location: str, encoding: str = "utf-8", limit: int | None = None) -> Vectors:
    """A model's word vectors, each the mean of its own row and its n-grams', and its n-grams."""
    with files.open_bytes(location) as file:
        stream = _Stream(location, file)
        header = _read_header(stream)
        raw_words, counts = [], []
        for record in range(1, header.entries + 1):  # Words, then a classifier's labels.
            raw_words.append(stream.word(f"record {record}"))
            counts.append(struct.unpack("<qx", stream.take(9, f"record {record}"))[0])
        matrix = _read_matrix(stream, header)

    places = range(1, header.words + 1)
    words = decode_words(location, raw_words[: header.words], places, "record", encoding)
    own, ngrams = matrix[: header.words], matrix[header.words :]
    subwords = None
    # Classifiers of version 11 have buckets, but never used them for characters.
    unused = header.version == 11 and header.model == _SUPERVISED
    if header.buckets and header.max_n >= max(header.min_n, 1) and not unused:
        # fastText hashes a word's bytes, so other bytes would give it other n-grams' vectors.
        if "".join(words).encode(encoding, "replace") != "".join(words).encode():
            raise InputError(f"{location}: its n-grams are not of UTF-8 text; use its .vec")
        buckets = range(1, header.buckets + 1)
        check_finite(location, ["an n-gram"] * header.buckets, ngrams, buckets, "bucket")
        hasher = NgramHasher(max(header.min_n, 1), header.max_n, header.buckets)
        subwords = SubwordTable(hasher, np.arange(header.buckets), ngrams)

    records = Records(location, "record", header.dim, limit)
    kept: list[int] = []
    for start in range(0, len(words), 1024):
        block = slice(start, start + 1024)
        rows = _with_ngrams(words[block], own[block], subwords) if subwords else own[block]
        kept += [start + row for row in records.add(words[block], rows, places[block])]
        if records.is_full:
            break
    return Vectors(*records.finish(), counts=np.array(counts, np.int64)[kept], subwords=subwords)


def _read_header(stream: _Stream) -> _Header:
    header = _Header(*_HEADER.unpack(stream.take(_HEADER.size, "its header")))
    if header.version not in (11, 12):
        raise InputError(
            f"{stream.location}: is a fastText model of version {header.version}; "
            "raywe reads 11 and 12"
        )
    if header.pruned >= 0:
        raise _quantised(stream.location)
    if not (0 <= header.words <= header.entries and header.buckets >= 0):
        raise InputError(f"{stream.location}: the fastText model's header is damaged")
    if header.max_n > MAX_NGRAM:
        raise InputError(f"{stream.location}: has n-grams over the limit of {MAX_NGRAM} characters")
    check_size(stream.location, 2 * header.words + header.buckets, header.dim)
    return header


def _read_matrix(stream: _Stream, header: _Header) -> np.ndarray:
    quantised, rows, dim = struct.unpack("<?qq", stream.take(17, "its matrix"))
    if quantised:
        raise _quantised(stream.location)
    if (rows, dim) != (header.words + header.buckets, header.dim):
        raise InputError(f"{stream.location}: the fastText model's matrix does not fit its header")
    values, size = bytearray(), 4 * rows * dim
    while len(values) < size:
        values += stream.take(min(BLOCK_BYTES, size - len(values)), "its matrix")
    return np.frombuffer(values, "<f4").reshape(rows, dim)


def _quantised(location: str) -> InputError:
    return InputError(f"{location}: is a quantised fastText model; use its .bin or .vec")


def _with_ngrams(words: list[str], own: np.ndarray, subwords: SubwordTable) -> np.ndarray:
    sizes = np.diff(subwords.hasher(words)[1]) * [word != _END_OF_SENTENCE for word in words]
    weights = sizes.astype(np.float32)[:, None]
    with np.errstate(over="ignore", invalid="ignore"):  # Reported later, as a non-finite value.
        return (own + weights * subwords.compose(words)) / (1 + weights)
