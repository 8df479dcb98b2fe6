"""The one training loop for skip-gram, CBOW and fastText, alone or as one of many workers."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from raywe.config.embed import EmbedSettings
from raywe.embedding.checkpoint import Checkpoints, State
from raywe.embedding.cpu_engine import CpuEngine
from raywe.embedding.engine import Engine
from raywe.embedding.merge import words_between_merges
from raywe.embedding.model import Model, build_model
from raywe.embedding.schedule import GROWTH, Schedule
from raywe.embedding.store import LocalStore, ParameterStore
from raywe.errors import InputError
from raywe.progress import progress_bar
from raywe.text.corpus import Corpus

# In words. Between rounds on Ray; between a thread's merges; and for a lone worker.
SHARED_BLOCK = 20_000, 2_000_000
THREAD_PIECE = 10_000, 100_000
BLOCK_FOR_EACH_THREAD = 500_000
GPU_BLOCK = 4_000_000
LEAST_ROUNDS = 160
"""Workers, unlike threads, do not share rare words' rows. With 48 rounds, P@1 fell by 0.7."""


class DivergedError(InputError):
    """The loss has grown beyond that of an untrained model."""


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the workers of one run share."""

    corpus: Corpus
    model: Model
    schedule: Schedule
    device: str
    threads: int
    checkpoints: Checkpoints | None

    @classmethod
    def make(
        cls,
        corpus: Corpus,
        settings: EmbedSettings,
        device: str = "cpu",
        threads: int = 1,
        checkpoints: Checkpoints | None = None,
    ) -> "Plan":
        workers, words = settings.workers, len(corpus) * settings.epochs
        if workers > 1:
            block = int(np.clip(words_between_merges(words, workers, LEAST_ROUNDS), *SHARED_BLOCK))
        else:
            block = GPU_BLOCK if device == "cuda" else BLOCK_FOR_EACH_THREAD * threads
        block = (checkpoints and checkpoints.block()) or block  # The hardware may have changed.
        schedule = Schedule.plan(
            len(corpus), settings.epochs, workers, block, settings.rate, settings.seed
        )
        # Overlapping doubles the changes that a block cannot see, which only a long run can afford.
        affordable = words_between_merges(words, 2 * workers, LEAST_ROUNDS) >= block
        if affordable and workers > 1 and not settings.repeatable:
            schedule = replace(schedule, overlap_from=2 * block * workers / GROWTH / len(corpus))
        model = build_model(corpus.vocab, settings)
        return cls(corpus, model, schedule, device, threads, checkpoints)

    def engine(self) -> Engine:
        if self.device == "cuda":
            from raywe.embedding.gpu_engine import GpuEngine

            return GpuEngine(self.model)
        words = len(self.corpus) * self.schedule.epochs
        replicas = self.schedule.workers * self.threads
        piece = int(np.clip(words_between_merges(words, replicas), *THREAD_PIECE))
        return CpuEngine(self.model, self.threads, piece)

    def tokens_before(self, round: int) -> int:
        """Progress of all workers together, in tokens of text."""
        return int(self.schedule.marks[round] * self.corpus.tokens)

    def epoch_losses(self, ledger: np.ndarray) -> list[float]:
        """The mean loss of an example in each epoch, measured just before the step on it."""
        epochs = self.schedule.marks[:-1].astype(int)
        losses, examples = (np.bincount(epochs, column) for column in ledger.T)
        return (losses / np.maximum(examples, 1)).tolist()


def run_worker(
    plan: Plan,
    engine: Engine,
    store: ParameterStore,
    rank: int,
    first_round: int,
    on_round: Callable[[int], object] = lambda done: None,
) -> None:
    readers = 8 if plan.device == "cuda" else 1 + plan.threads // 8
    saved = time.monotonic()
    # Idle BLAS threads spin, and would take the kernel's cores.
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        blocks = plan.schedule.blocks(plan.corpus, plan.model, rank, first_round, readers)
        for block, following in pairwise(chain(blocks, [None])):
            assert block
            store.pull(block, following)
            loss, examples = engine.train(block)
            if not loss <= 3 * plan.model.initial_loss * max(examples, 1000):
                raise DivergedError(
                    f"training diverged in epoch {int(plan.schedule.marks[block.round]) + 1}: the "
                    f"loss is {loss / max(examples, 1):.3g}, and was {plan.model.initial_loss:.3g} "
                    f"untrained; lower --lr (now {plan.schedule.lr:g})"
                )
            store.push(block, loss, examples)
            if (
                rank == 0
                and plan.checkpoints
                and time.monotonic() - saved > plan.checkpoints.seconds
            ):
                plan.checkpoints.save(plan.schedule.block, store.write)
                saved = time.monotonic()
            on_round(block.round + 1)


def train_locally(plan: Plan, state: State) -> tuple[State, float]:
    """Train as the only worker, in this process. Returns the end state and the seconds taken."""
    engine, first, start = plan.engine(), len(state.ledger), time.perf_counter()
    store = LocalStore(plan.model, engine, state)
    del state  # The engine has its own copy.
    with progress_bar(
        "training", plan.tokens_before(-1), "words", plan.tokens_before(first)
    ) as bar:
        run_worker(
            plan, engine, store, 0, first, lambda done: bar.update(plan.tokens_before(done) - bar.n)
        )
    return store.state(), time.perf_counter() - start
