"""Runs the Triton kernel over a block. The table stays on the device between blocks."""

from typing import Any

import numpy as np
import torch

from raywe.embedding.model import Model
from raywe.embedding.schedule import Block
from raywe.kernels import gpu

PROGRAMS = 128
"""Tiles in flight. More are faster, but each sees the others' updates only when they finish."""
TILES_FOR_EACH_PROGRAM = 64
"""At least: so a short block, as at the start of training, runs with few programs."""
CURVATURE = 0.3
"""Assumed for every row in `_damping`. A tenth of this diverges; three times costs quality."""
WARPS = 8


class GpuEngine:
    """Subsampling, windows and negatives are all drawn on the device."""

    def __init__(self, model: Model, device: str = "cuda") -> None:
        self.model, self.device = model, torch.device(device)
        self.width = -(-model.dim // gpu.COLUMNS) * gpu.COLUMNS
        self.keep = self._upload((model.wiring.keep / (2**32 - 1)).astype(np.float32))
        self.slots = torch.zeros(model.rows, dtype=torch.int32, device=device)
        self.generator = torch.Generator(device)

    def load(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.slots[self._upload(rows)] = torch.arange(
            len(rows), dtype=torch.int32, device=self.device
        )
        self.exposure = self._upload(self.model.exposure[rows])
        self.paces = self._upload(self.model.wiring.paces[rows])
        self.table = torch.nn.functional.pad(self._upload(values), (0, self.width - self.model.dim))

    def values(self) -> np.ndarray:
        return self.table[:, : self.model.dim].cpu().numpy()

    def train(self, block: Block) -> tuple[float, int]:
        wiring = self.model.wiring
        drawing: dict[str, Any] = {"device": self.device, "generator": self.generator}
        self.generator.manual_seed(int(block.seed.generate_state(1)[0]))
        ids, offsets = map(self._upload, block.sentences)
        (kept,) = torch.nonzero(torch.rand(len(ids), **drawing) < self.keep[ids], as_tuple=True)
        if not len(kept):
            return 0.0, 0
        words, tiles = ids[kept], -(-len(kept) // (gpu.TILE - 2 * wiring.window))
        noise = self.slots[wiring.outputs + self._upload(block.noise)]
        programs = min(PROGRAMS, max(1, tiles // TILES_FOR_EACH_PROGRAM))
        totals = torch.empty(programs, 2, dtype=torch.float64, device=self.device)
        gpu.train_tiles[(programs,)](
            self.table,
            self._damping(block.rates[0] * len(ids) * programs / tiles),
            self.slots[words],
            self.slots[wiring.outputs + words],
            torch.searchsorted(offsets, kept, right=True, out_int32=True),
            torch.randint(1, wiring.window + 1, words.shape, dtype=torch.int32, **drawing),
            noise[torch.randint(len(noise), (tiles, gpu.NEGATIVES), **drawing)],
            totals,
            len(words),
            *map(float, block.rates),
            wiring.negative / gpu.NEGATIVES,
            WINDOW=wiring.window,
            WIDTH=self.width,
            CBOW=wiring.cbow,
            TILE=gpu.TILE,
            NEGATIVES=gpu.NEGATIVES,
            COLUMNS=gpu.COLUMNS,
            num_warps=WARPS,
            num_stages=1,
            enable_fp_fusion=True,
        )
        loss, examples = totals.sum(dim=0).tolist()
        return loss, int(examples)

    def _damping(self, dose_in_flight: float) -> torch.Tensor:
        """The rule of `merge`, for many small replicas and one curvature in every direction.

        So few words are in flight that it slows only the most frequent rows, which can spare it.
        Each row's pace is multiplied in.
        """
        a = (self.exposure * (CURVATURE * dose_in_flight)).clamp(min=1e-6)
        return self.paces * -torch.expm1(-a) / a

    def _upload(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, device=self.device)
