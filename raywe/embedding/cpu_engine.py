"""Runs the CPU kernel over a block, on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from raywe.embedding.merge import Curvature
from raywe.embedding.model import Model
from raywe.embedding.schedule import Block
from raywe.kernels import cpu
from raywe.kernels.damping import exchange
from raywe.kernels.rows import CACHE_LINE
from raywe.kernels.simd import LANES

HOT_ROWS = 1024
SMALLEST_PIECE = 2_000


class CpuEngine:
    """Threads share the table, but each has its own copy of the busiest rows.

    Shared, those rows' cache lines would pass from core to core all the time. After each
    `piece` of words a thread merges its copy in, by the rule that the parameter servers use.
    """

    def __init__(self, model: Model, threads: int, piece: int) -> None:
        self.model, self.threads, self.piece = model, threads, piece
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
        words, model = len(block.sentences.ids), self.model
        if self.threads == 1:
            return cpu.train(
                self.table,
                self._view(0),
                model.wiring,
                *block.sentences,
                block.noise,
                block.rates,
                block.seed,
            )
        # Several pieces for each thread, so that none waits long for the last to finish.
        size = min(self.piece, max(SMALLEST_PIECE, words // (4 * self.threads)))
        pieces = -(-words // size)
        cuts = np.linspace(0, words, pieces + 1).astype(np.int64)
        rates = np.linspace(*block.rates, pieces + 1)
        queue = iter(list(enumerate(block.seed.spawn(pieces))))
        hot = self.rows[: self.hot]
        damping = Curvature.measure(self.values()[self.slots[model.probes]]).damping(
            hot >= model.wiring.outputs,
            rates[0] * size * model.exposure[hot],
            min(pieces, self.threads),
        )

        def work(thread: int) -> np.ndarray:
            view, totals = self._view(thread), np.zeros(2)
            shared, own = self.table[: self.hot], self.table[view.copies : view.scratch]
            before = shared.copy()
            own[:] = before
            for i, seed in queue:
                sentences, span = (
                    block.sentences.cut(cuts[i], cuts[i + 1]),
                    (rates[i], rates[i + 1]),
                )
                totals += cpu.train(
                    self.table, view, model.wiring, *sentences, block.noise, span, seed
                )
                exchange(shared, own, before, damping)
            return totals

        loss, examples = sum(self.pool.map(work, range(min(pieces, self.threads))), np.zeros(2))
        return loss, int(examples)

    def _view(self, thread: int) -> cpu.View:
        copies = len(self.rows) + thread * self.private
        return cpu.View(self.slots, self.width, self.hot, copies, copies + self.hot)
