"""Runs the CPU kernel over a block, on several threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from raywe.embedding.merge import curvatures_from, merge_into
from raywe.embedding.model import Model
from raywe.embedding.schedule import Block
from raywe.kernels import cpu
from raywe.kernels.rows import CACHE_LINE
from raywe.kernels.simd import LANES

HOT_ROWS = 2048
WORDS_BETWEEN_MERGES = 100_000


class CpuEngine:
    """Threads share the table, but each has its own copy of the busiest rows.

    Shared, those rows' cache lines would pass from core to core all the time. The copies are
    merged by the rule that the parameter servers use.
    """

    def __init__(self, model: Model, threads: int) -> None:
        self.model, self.threads = model, threads
        self.width = -(-model.dim // LANES) * LANES
        self.pool = ThreadPoolExecutor(threads)
        self.slots = np.zeros(model.rows, np.int32)

    def load(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.rows = rows
        self.slots[rows] = np.arange(len(rows))
        self.hot = min(HOT_ROWS, len(rows)) if self.threads > 1 else 0
        # The spare rows keep one thread's scratch space off the next one's cache lines.
        self.private = self.hot + cpu.scratch_rows(self.model.wiring.window) + CACHE_LINE
        size = (len(rows) + self.threads * self.private) * self.width
        memory = np.zeros(size + CACHE_LINE, np.float32)
        aligned = memory[-memory.ctypes.data // memory.itemsize % CACHE_LINE :][:size]
        self.table = aligned.reshape(-1, self.width)
        self.table[: len(rows), : self.model.dim] = values

    def values(self) -> np.ndarray:
        return self.table[: len(self.rows), : self.model.dim]

    def train(self, block: Block) -> tuple[float, int]:
        words = len(block.sentences.ids)
        turns = -(-words // (self.threads * WORDS_BETWEEN_MERGES))
        cuts = np.linspace(0, words, turns * self.threads + 1).astype(np.int64)
        rates = np.linspace(*block.rates, turns + 1)
        totals = np.zeros(2)
        for turn in range(turns):
            work = partial(
                self._train_thread,
                block,
                cuts[turn * self.threads :],
                (rates[turn], rates[turn + 1]),
            )
            seeds = block.seed.spawn(self.threads)
            totals += np.sum(list(self.pool.map(work, range(self.threads), seeds)), axis=0)
            if self.hot:
                self._merge(rates[turn : turn + 2].mean() * words / (turns * self.threads))
        return totals[0], int(totals[1])

    def _train_thread(
        self,
        block: Block,
        cuts: np.ndarray,
        rates: tuple[float, float],
        thread: int,
        seed: np.random.SeedSequence,
    ) -> tuple[float, int]:
        copies = len(self.rows) + thread * self.private
        self.table[copies : copies + self.hot] = self.table[: self.hot]
        view = cpu.View(self.slots, self.width, self.hot, copies, copies + self.hot)
        sentences = block.sentences.cut(cuts[thread], cuts[thread + 1])
        return cpu.train(self.table, view, self.model.wiring, *sentences, block.noise, rates, seed)

    def _merge(self, dose: float) -> None:
        copies = self.table[len(self.rows) :].reshape(self.threads, self.private, -1)[:, : self.hot]
        probes = self.slots[self.model.probes]
        curvatures = curvatures_from(self.table[probes + len(self.rows) * (probes < self.hot)])

        def merge(part: slice) -> None:
            rows, summed = self.rows[part], (copies[:, part] - self.table[part]).sum(axis=0)
            is_output, exposure = (
                rows >= self.model.wiring.outputs,
                np.float32(dose) * self.model.traffic[rows],
            )
            merge_into(
                self.table[part],
                np.arange(len(rows)),
                summed,
                is_output,
                exposure,
                curvatures,
                self.threads,
            )

        edges = np.linspace(0, self.hot, self.threads + 1).astype(int)
        list(self.pool.map(merge, map(slice, edges[:-1], edges[1:])))
