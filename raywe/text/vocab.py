"""Counts merged from many batches, and the vocabulary chosen from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MERGE_ROWS = 1 << 19


@dataclass(frozen=True, eq=False)
class Vocab:
    """Words ordered by count and then spelling, so that ids do not depend on sharding."""

    words: pa.Array
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def choose(
        cls,
        counts: pa.Table,
        min_count: int,
        max_words: int | None = None,
        exempt: pa.Array | None = None,
    ) -> "Vocab":
        """The words counted `min_count` times, and the counted ones among `exempt`."""
        wanted = pc.greater_equal(counts["count"], min_count)
        if exempt is not None:
            wanted = pc.or_(wanted, pc.is_in(counts["key"], exempt))
        frequent = counts.filter(wanted)
        chosen = frequent.sort_by([("count", "descending"), ("key", "ascending")])[:max_words]
        return cls(chosen["key"].combine_chunks(), chosen["count"].to_numpy())


def sum_counts(parts: Iterable[pa.Table]) -> pa.Table | None:
    """Sum tables of `key` and `count` as they arrive, in memory that follows the distinct keys."""
    held: list[pa.Table] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held[1:])) > max(_MERGE_ROWS, 2 * len(held[0])):
            held = [_merge(held)]
    return _merge(held) if held else None


def _merge(parts: list[pa.Table]) -> pa.Table:
    # Grouping by dictionary codes spares the import of Arrow's query engine, and of pandas with it.
    table = pa.concat_tables(parts)
    keys = table["key"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(keys.dictionary), np.int64)
    np.add.at(counts, keys.indices.to_numpy(), table["count"].to_numpy())
    return pa.table({"key": keys.dictionary, "count": counts})
