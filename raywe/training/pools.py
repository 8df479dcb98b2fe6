"""Shuffled batches from a Parquet file of examples, of which only a pool is ever in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raywe.storage import files
from raywe.training.loop import Batch

PoolReader = Callable[[Callable[[list[int]], pa.Table], list[list[int]]], Iterable[pa.Table]]
"""`map`, or something that does the same on a cluster."""
Batcher = Callable[[pa.Table, np.random.Generator, slice], Iterable[Batch]]
"""Shuffles a pool into batches, and gives those that the slice picks."""


def holding_out(
    tables: Iterable[pa.Table], stride: int, held: list[pa.Table]
) -> Iterator[pa.Table]:
    """`tables`, less one row in `stride`, which goes to `held`. A stride of 0 takes none."""
    seen = 0
    for table in tables:
        if stride:
            is_held = np.arange(seen, seen + len(table)) % stride == stride - 1
            seen += len(table)
            held.append(table.filter(is_held))
            table = table.filter(~is_held)
        yield table


@dataclass(frozen=True)
class _GroupReader:
    address: str

    def __call__(self, groups: Sequence[int]) -> pa.Table:
        with files.open_bytes(self.address) as file:
            return pq.ParquetFile(file).read_row_groups(groups, use_threads=False)


@dataclass
class PoolStream:
    """One rank's batches of each epoch, in an order that the seed and the epoch decide."""

    address: str
    to_batches: Batcher
    pool_groups: int
    """A pool is so many row groups, drawn from all over the file."""
    seed: int
    rank: int = 0
    ranks: int = 1
    read_pools: PoolReader = map

    def __call__(self, epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([self.seed, epoch])
        if self._groups <= self.pool_groups:  # The ranks shuffle alike, and take batches in turn.
            yield from self.to_batches(self._whole, rng, slice(self.rank, None, self.ranks))
            return
        own = rng.permutation(self._groups)[self.rank :: self.ranks]
        if len(own):
            pools = [
                part.tolist() for part in np.array_split(own, -(-len(own) // self.pool_groups))
            ]
            rng = np.random.default_rng([self.seed, epoch, self.rank + 1])
            for pool in self.read_pools(_GroupReader(self.address), pools):
                yield from self.to_batches(pool, rng, slice(None))

    @cached_property
    def _groups(self) -> int:
        with files.open_bytes(self.address) as file:
            return pq.ParquetFile(file).num_row_groups

    @cached_property
    def _whole(self) -> pa.Table:
        (table,) = self.read_pools(_GroupReader(self.address), [list(range(self._groups))])
        return table
