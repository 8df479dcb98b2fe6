"""Where the table lives between blocks: in this process, or in shards that many workers share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from raywe.embedding.checkpoint import State
from raywe.embedding.engine import Engine
from raywe.embedding.merge import Curvature
from raywe.embedding.model import Model
from raywe.embedding.schedule import Block
from raywe.kernels.damping import add_rows, commit
from raywe.storage.artifact import ArtifactWriter


class ParameterStore(Protocol):
    def pull(self, block: Block, following: Block | None) -> None:
        """Give the worker's engine the rows that `block` touches."""

    def push(self, block: Block, loss: float, examples: int) -> None:
        """Hand in what the engine has learnt. The round ends when every worker has done so."""

    def write(self, writer: ArtifactWriter) -> None:
        """Write the state as the last round left it."""


class LocalStore:
    """For a single worker: its engine keeps the whole table, and nothing is copied or merged."""

    def __init__(self, model: Model, engine: Engine, state: State) -> None:
        self.model, self.engine, self.ledger = model, engine, state.ledger.tolist()
        engine.load(model.busiest_first, state.table[model.busiest_first])

    def pull(self, block: Block, following: Block | None) -> None:
        """The engine has every row already."""

    def push(self, block: Block, loss: float, examples: int) -> None:
        self.ledger.append([loss, examples])

    def write(self, writer: ArtifactWriter) -> None:
        self.state().write_shard(writer, 0)

    def state(self) -> State:
        table = np.empty((self.model.rows, self.model.dim), np.float32)
        table[self.model.busiest_first] = self.engine.values()
        return State(table, np.array(self.ledger))


class Update(NamedTuple):
    """What one worker sends one shard in one round."""

    round: int
    rank: int
    rows: np.ndarray
    """Numbered within the shard."""
    deltas: np.ndarray
    dose: float
    """The block's words times its mean rate."""
    overlapped: bool
    curvature: Curvature | None
    """From worker 0, which measures it on its trained rows, so that shards need not talk."""
    loss: float
    examples: int


class Shard:
    """Every nth row of the table. Ranges would put all the busy rows on one shard."""

    def __init__(
        self, state: State, exposure: np.ndarray, is_output: np.ndarray, workers: int
    ) -> None:
        self.state = State(np.array(state.table), state.ledger)
        self.exposure, self.is_output, self.workers = exposure, is_output, workers
        self.updates: dict[int, Update] = {}
        self.summed = np.zeros_like(self.state.table)

    @staticmethod
    def arguments(model: Model, state: State, workers: int, k: int, n: int) -> tuple[Any, ...]:
        """What to construct shard `k` of `n` with."""
        is_output = np.arange(k, model.rows, n) >= model.wiring.outputs
        return State(state.table[k::n], state.ledger), model.exposure[k::n], is_output, workers

    @property
    def rounds_done(self) -> int:
        return len(self.state.ledger)

    def pull(self, rows: np.ndarray) -> np.ndarray:
        return self.state.table.take(rows, axis=0)

    def push(self, update: Update) -> None:
        """Hold the update, and merge the round once it is complete."""
        if update.round != self.rounds_done:
            raise RuntimeError(
                f"an update for round {update.round} came in round {self.rounds_done}"
            )
        self.updates[update.rank] = update
        if len(self.updates) == self.workers:
            # In order of rank, so that rounding does not depend on who came first.
            self._merge([self.updates.pop(rank) for rank in range(self.workers)])

    def _merge(self, updates: list[Update]) -> None:
        touched = np.zeros(len(self.exposure), bool)
        for update in updates:
            touched[update.rows] = True
            add_rows(self.summed, update.rows, update.deltas)
        (rows,), first = np.nonzero(touched), updates[0]
        assert first.curvature
        # Overlapped blocks missed the last round's changes too: twice as many are unseen.
        replicas = self.workers * (1 + first.overlapped)
        damping = first.curvature.damping(
            self.is_output[rows], first.dose * self.exposure[rows], replicas
        )
        commit(self.state.table, self.summed, rows, damping)
        entry = np.sum([(update.loss, update.examples) for update in updates], axis=0)
        self.state.ledger = np.vstack([self.state.ledger, entry])


class Transport(Protocol):
    """Reaches all shards at once. Each list has an item for each shard."""

    shards: int

    def request(self, round: int, rows: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
        """Ask for rows once the rounds before `round` are merged. Call the result to wait."""

    def push(self, updates: list[Update]) -> None:
        """Need not wait."""

    def write(self, round: int, writer: ArtifactWriter) -> None:
        """Waits until the rounds before `round` are merged."""


class _Request(NamedTuple):
    rows: np.ndarray
    places: list[np.ndarray]
    """For each shard, where its rows stand in `rows`."""
    within: list[np.ndarray]
    """For each shard, its own numbers for them."""
    wait: Callable[[], list[np.ndarray]]


class ShardedStore:
    """One worker's way to the shards. Only the rows that a block touches travel."""

    def __init__(self, model: Model, engine: Engine, transport: Transport, rank: int) -> None:
        self.model, self.engine, self.transport, self.rank = model, engine, transport, rank
        self.early: _Request | None = None

    def pull(self, block: Block, following: Block | None) -> None:
        self.current = self.early or self._request(block, block.round)
        self.pulled = self.current.wait()
        self.early = (
            self._request(following, block.round) if following and following.overlapped else None
        )
        values = np.empty((len(self.current.rows), self.model.dim), np.float32)
        for places, pulled in zip(self.current.places, self.pulled, strict=True):
            values[places] = pulled
        self.engine.load(self.current.rows, values)

    def push(self, block: Block, loss: float, examples: int) -> None:
        (rows, places, within, _), values, curvature = self.current, self.engine.values(), None
        if self.rank == 0:
            slots = np.empty(self.model.rows, np.int32)
            slots[rows] = np.arange(len(rows))
            curvature = Curvature.measure(values[slots[self.model.probes]])
        dose, updates = len(block.sentences.ids) * sum(block.rates) / 2, []
        for shard, pulled in enumerate(self.pulled):
            deltas = values[places[shard]]
            deltas -= pulled
            about = dose, block.overlapped, curvature, loss, examples
            updates.append(Update(block.round, self.rank, within[shard], deltas, *about))
        self.transport.push(updates)
        self.next_round = block.round + 1

    def write(self, writer: ArtifactWriter) -> None:
        self.transport.write(self.next_round, writer)

    def _request(self, block: Block, round: int) -> _Request:
        rows = self.model.rows_for(block.sentences.ids, block.noise)
        numbers, owners = np.divmod(rows, self.transport.shards)
        places = [np.flatnonzero(owners == k) for k in range(self.transport.shards)]
        within = [numbers[own] for own in places]
        return _Request(rows, places, within, self.transport.request(round, within))
