"""Adversarial alignment (Conneau et al. 2017): a mapping learns to fool a discriminator.

Whether one game succeeds depends on its seed, so many are played at once as one batched model.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raywe.alignment.critics import Critics
from raywe.alignment.spaces import Pairs, Spaces, rank_features
from raywe.config.align import AdversarialSettings
from raywe.training.tuning import compute_type
from raywe.vectors.neighbours import unit

DEFAULT_COPIES = {"cpu": 4, "cuda": 32}
MAX_MAP_STEP = 0.5
"""Longer steps are cut to this length; beyond it, orthogonalising can diverge."""
MASK_POOL = 1 << 12
GRAPH_WARM_UP = 3


class Start(NamedTuple):
    """What one copy found."""

    pairs: Pairs
    curve: list[float]
    """The criterion after each epoch, in the space of the game."""


class Games:
    """The state of all copies. `step` touches only tensors, so that a CUDA graph can replay it."""

    def __init__(self, spaces: Spaces, settings: AdversarialSettings) -> None:
        self.settings, self.dim, device = settings, spaces.dim, spaces.device
        self.copies = settings.copies or DEFAULT_COPIES[device]
        dtype = compute_type("auto", torch.device(device))  # Mappings and weights stay float32.
        self.source, self.target = (
            torch.tensor(_inputs(side, settings), dtype=dtype, device=device)
            for side in spaces.sides
        )
        width = self.source.shape[1]
        diagonal = torch.ones(self.copies, width, device=device)
        if settings.start == "signs":
            diagonal[:, : self.dim].bernoulli_(0.5).mul_(2).sub_(1)
        self.whole_maps = torch.diag_embed(diagonal)  # Rank features pass through unchanged.
        self.maps = self.whole_maps[:, : self.dim, : self.dim]
        sizes = [width, *[settings.hidden] * settings.layers, 1]
        self.critics = Critics(self.copies, sizes, device, dtype)
        truth = torch.tensor([1 - settings.smoothing, settings.smoothing], device=device)
        self.labels = truth.repeat_interleave(settings.batch)[:, None].to(dtype)
        # Picking rows from a pool of dropout masks costs a fraction of drawing new ones.
        keep = 1 - settings.dropout
        self.masks = (torch.rand(MASK_POOL, width, device=device) < keep).to(dtype) / keep
        self.critic_rate = torch.tensor(settings.critic_rate, device=device)
        self.map_rates = torch.full((self.copies, 1, 1), settings.map_rate, device=device)

    def step(self) -> None:
        """Train the discriminators, and then the mappings to be taken for the target."""
        settings, batch = self.settings, self.settings.batch
        maps = self.whole_maps.to(self.source.dtype)
        for _ in range(settings.critic_steps):
            mapped = self._draw(self.source, batch) @ maps
            both = torch.cat([mapped, self._draw(self.target, batch)], 1)
            self.critics.learn(both.mul_(self._draw(self.masks, 2 * batch)), self.labels)
            self.critics.step(settings.optimizer, self.critic_rate)
        words = self._draw(self.source, batch)
        gradient = words.mT @ self.critics.input_gradient(words @ maps, self.labels[batch:])
        change = self.map_rates * gradient[:, : self.dim, : self.dim]
        moved = self.maps - change.nan_to_num_(0, 0, 0).renorm_(2, 0, MAX_MAP_STEP)
        beta = settings.beta
        self.maps.copy_(torch.baddbmm(moved, moved @ moved.mT, moved, beta=1 + beta, alpha=-beta))

    def _draw(self, table: Tensor, count: int) -> Tensor:
        rows = torch.randint(len(table), (self.copies * count,), device=table.device)
        return table.index_select(0, rows).view(self.copies, count, -1)


def play(spaces: Spaces, settings: AdversarialSettings, seed: int) -> list[Start]:
    """Play all copies, and give the first dictionaries of the finalists, best first."""
    arena = spaces.head(max(settings.words, settings.criterion_words))
    if settings.dim or spaces.source.shape[1] != spaces.target.shape[1]:
        arena = arena.principal(settings.dim or spaces.dim)
    judged = arena.head(settings.criterion_words)
    cards = [torch.cuda.current_device()] if spaces.device == "cuda" else []
    with torch.random.fork_rng(cards), ExitStack() as stack:
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)  # Adam's state decays into denormals, which are slow.
        stack.callback(torch.set_flush_denormal, False)
        maps, curves = _train(Games(arena.head(settings.words), settings), judged)
    finalists = np.argsort(-curves.max(axis=0), kind="stable")[: settings.finalists]
    return [
        Start(_turned(judged, maps[copy]).matches().mutual(), curves[:, copy].tolist())
        for copy in finalists
    ]


def _train(games: Games, judged: Spaces) -> tuple[np.ndarray, np.ndarray]:
    """Each copy's best mapping, and the criteria as (epochs, copies). Good games decay later."""
    settings = games.settings
    step = _graphed(games.step) if judged.device == "cuda" else games.step
    best = games.maps.cpu().numpy().copy()
    curves = np.full((settings.epochs + 1, games.copies), -np.inf)
    for epoch in range(1, settings.epochs + 1):
        for _ in range(settings.epoch_steps):
            step()
        maps = games.maps.cpu().numpy()
        curves[epoch] = [_turned(judged, turn).criterion() for turn in maps]
        improved = curves[epoch] > curves[:epoch].max(axis=0)
        best[improved] = maps[improved]
        factors = settings.decay * np.where(curves[epoch] < curves[epoch - 1], settings.shrink, 1)
        games.map_rates *= torch.tensor(factors).to(games.map_rates)[:, None, None]
        games.critic_rate *= settings.decay
    return best, curves[1:]


def _graphed(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as one launch. Its dozens of tiny kernels would leave the card waiting for Python."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(GRAPH_WARM_UP):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def _turned(spaces: Spaces, turn: np.ndarray) -> Spaces:
    return Spaces(unit(spaces.source @ turn), spaces.target, spaces.device)


def _inputs(vectors: np.ndarray, settings: AdversarialSettings) -> np.ndarray:
    """What the discriminator sees of each word."""
    root = vectors.shape[1] ** 0.5
    inputs = vectors * root
    if settings.frequency_weight:
        ranks = rank_features(len(vectors))
        ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
        inputs = np.hstack([inputs, settings.frequency_weight * ranks])
    return inputs * (settings.input_scale or 1 / root)
