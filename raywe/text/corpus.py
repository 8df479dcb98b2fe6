"""A prepared corpus: Parquet shards of int32 id lists, with their vocabulary and tokenizer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raywe.storage import files
from raywe.storage.artifact import Artifact
from raywe.text.tokenize import Tokenizer
from raywe.text.vocab import Vocab
from raywe.threads import map_ahead


class Sentences(NamedTuple):
    ids: np.ndarray
    """int32, all sentences in a row."""
    offsets: np.ndarray
    """int64: where each sentence starts, and where the last ends."""

    def cut(self, start: int, stop: int) -> "Sentences":
        """The words from `start` to `stop`. A sentence that crosses either end is cut there."""
        first, last = np.searchsorted(self.offsets, [start + 1, stop])
        offsets = np.concatenate([[start], self.offsets[first:last], [stop]]) - start
        return Sentences(self.ids[start:stop], offsets)

    @classmethod
    def join(cls, parts: list["Sentences"]) -> "Sentences":
        starts = np.cumsum([0] + [len(part.ids) for part in parts])
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        ids = np.concatenate([np.empty(0, np.int32), *(part.ids for part in parts)])
        return cls(ids, np.concatenate([*offsets, starts[-1:]]))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Read as one long run of words, so that workers can take equal parts of any sharding."""

    vocab: Vocab
    tokenizer: Tokenizer
    shards: list[str]
    starts: np.ndarray
    """The position of each shard's first word, and the corpus's length."""
    tokens: int
    """Tokens in the text, those of dropped words included."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __repr__(self) -> str:
        return f"<Corpus: {self.tokens:,} tokens, {len(self.vocab):,} words>"

    def __iter__(self) -> Iterator[Sentences]:
        return map_ahead(read_shard, self.shards, 1)

    @classmethod
    def read(cls, artifact: Artifact) -> "Corpus":
        table, shards = artifact.table("vocab"), artifact.meta["shards"]
        for name in shards:
            if files.is_local(artifact.location):  # Remote shards are checked page by page.
                artifact.verify(name)
        return cls(
            vocab=Vocab(table["word"].combine_chunks(), table["count"].to_numpy()),
            tokenizer=Tokenizer.from_json(artifact.meta["tokenizer"]),
            shards=[artifact.address(name) for name in shards],
            starts=np.cumsum([0, *shards.values()]),
            tokens=artifact.meta["tokens"],
        )

    def stream(
        self, ranges: Iterable[tuple[int, int]], readers: int = 1, seed: int | None = None
    ) -> Iterator[Sentences]:
        """The words in each range, with `readers` threads decoding the coming shards.

        With a `seed`, the sentences of each shard are in a random order that it fixes.
        """

        def read(shard: int) -> Sentences:
            random = None if seed is None else np.random.default_rng([seed, shard])
            return read_shard(self.shards[shard], random)

        ranges = list(ranges)
        needed = (shard for shard, _ in groupby(chain.from_iterable(map(self._shards_of, ranges))))
        coming = map_ahead(read, needed, readers)
        current = None
        for start, stop in ranges:
            parts = []
            for shard in self._shards_of((start, stop)):
                if shard != current:
                    current, sentences = shard, next(coming)
                base, end = self.starts[shard : shard + 2]
                parts.append(sentences.cut(max(start, base) - base, min(stop, end) - base))
            yield parts[0] if len(parts) == 1 else Sentences.join(parts)

    def _shards_of(self, words: tuple[int, int]) -> range:
        first, last = np.searchsorted(self.starts, [words[0] + 1, words[1]])
        return range(first - 1, last) if words[0] < words[1] else range(0)


def write_shard(location: str, sentences: pa.ListArray) -> None:
    fs, path = files.locate(location)
    # Left uncompressed and without nulls: each epoch reads the shard again.
    kind = pa.list_(pa.field("element", pa.int32(), nullable=False))
    schema = pa.schema([pa.field("ids", kind, nullable=False)])
    table = pa.Table.from_arrays([sentences.cast(kind)], schema=schema)
    with fs.open(path, "wb") as file:
        pq.write_table(
            table,
            file,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )


def read_shard(location: str, shuffle: np.random.Generator | None = None) -> Sentences:
    with files.open_bytes(location) as file:
        parquet = pq.ParquetFile(pa.BufferReader(file.read()), page_checksum_verification=True)
        sentences = parquet.read(use_threads=False)["ids"].combine_chunks()
    if shuffle:
        sentences = sentences.take(shuffle.permutation(len(sentences)))
    return Sentences(sentences.values.to_numpy(), sentences.offsets.to_numpy().astype(np.int64))
