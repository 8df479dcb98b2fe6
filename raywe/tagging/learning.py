"""Encoding tagged sentences, and one worker's part in learning from them."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from raywe.config.tagger import TaggerSettings
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.tagging.features import Features
from raywe.tagging.network import Network
from raywe.tagging.tagger import Coding, Tagger, WordTable, number_words, pad
from raywe.text.batching import BatchSize, Sequences
from raywe.text.tagged import Sentence
from raywe.training.loop import Batch, Task
from raywe.training.pools import PoolStream
from raywe.training.sizing import BatchTokens, TokenBudget
from raywe.training.worker import Worker
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

EPOCHS, FEWEST_UPDATES = 20, 400
BUDGET = TokenBudget(10_000_000, fewest_epochs=2)
"""Without `epochs`, a run has `EPOCHS` and `FEWEST_UPDATES`, as far as this allows."""

_GROUP_SENTENCES, _POOL_GROUPS = 1000, 100
_BATCH_TOKENS = BatchTokens(128, 2048, 4096)
_UPDATES_IN_AN_EPOCH = 40


def write_data(
    train: Sequence[Sentence],
    valid: Sequence[Sentence],
    vectors: Vectors | None,
    settings: TaggerSettings,
    writer: ArtifactWriter,
) -> None:
    """Store what `Plan` trains on. `valid` may have only tags that `train` has."""
    start = time.perf_counter()
    counts = Counter(word for sentence in train for word in sentence.words)
    tags = {tag: n for n, tag in enumerate(sorted({tag for one in train for tag in one.tags}))}
    coding = Coding(settings, Features.choose(counts, settings.spelling), list(tags), vectors)
    coding.write(writer)
    words, numbered = number_words(sentence.words for sentence in [*train, *valid])
    for name, values in coding.table(words)._asdict().items():
        writer.array(f"words.{name}", values)
    gold = [[tags[tag] for tag in sentence.tags] for sentence in [*train, *valid]]
    table = pa.table({"words": numbered, "tags": gold})
    with writer.open("train.parquet") as file:
        pq.write_table(table[: len(train)], file, row_group_size=_GROUP_SENTENCES)
    writer.table("valid", table[len(train) :])
    writer.meta.update(sentences=len(train), words=counts.total())
    writer.meta["seconds"] = time.perf_counter() - start


@dataclass(frozen=True)
class Batcher:
    """Sentences of like length, in which rare features are sometimes hidden.

    Hiding teaches the rows for unknown features, on the words that are most like unseen ones.
    """

    table: WordTable
    size: BatchSize
    hiding: np.ndarray
    """Each feature's chance."""

    def __call__(
        self, pool: pa.Table, rng: np.random.Generator, part: slice = slice(None)
    ) -> Iterator[Batch]:
        words, tags = (Sequences.from_arrow(pool[name]) for name in ("words", "tags"))
        lengths = np.diff(words.offsets)
        for rows in self.size.group([lengths], rng)[part]:
            shape = self.size.shape(int(lengths[rows[0]]))
            shape = shape if self.size.few_shapes else (len(rows), shape[1])
            features, vectors, real = self.table.inputs(*pad(words, rows, shape))
            hidden = torch.from_numpy(rng.random(features.shape) < self.hiding[features.numpy()])
            features = torch.where(hidden, torch.arange(features.shape[2]), features)
            gold = torch.from_numpy(pad(tags, rows, shape)[0])
            yield Batch((features, vectors, real, gold), len(rows), int(lengths[rows].sum()))


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, small enough to send to it."""

    settings: TaggerSettings
    data: str
    """Where `write_data` has put the sentences."""

    def __call__(self, worker: Worker) -> Tagger:
        data, settings = Artifact(self.data), self.settings
        coding, words = Coding.read(data), data.meta["words"]
        if not settings.epochs:
            each_update = self._batch_tokens(worker, words) * worker.team.size * settings.accumulate
            enough = max(EPOCHS, FEWEST_UPDATES * min(1, each_update / words))
            settings = settings.replace(epochs=BUDGET.epochs(enough, words))
        torch.default_generator.manual_seed(settings.seed)
        network = coding.network().to(worker.device)
        task = self.task(network, coding, worker)
        summary = worker.train(task, settings)
        accuracy = _accuracy(network.cpu().eval(), task.valid)
        summary |= {"sentences": task.examples, "valid_accuracy": accuracy}
        return Tagger(network, coding, summary)

    def task(self, network: Network, coding: Coding, worker: Worker) -> Task:
        data, settings = Artifact(self.data), self.settings
        table = WordTable(*(data.array(f"words.{name}") for name in WordTable._fields))
        tokens = self._batch_tokens(worker, data.meta["words"])
        size = BatchSize(tokens, few_shapes=worker.device.type == "cuda")
        hiding = settings.word_dropout / (settings.word_dropout + coding.features.counts.clip(1))
        address, batcher = data.address("train.parquet"), Batcher(table, size, hiding)
        batches = worker.share_of(PoolStream(address, batcher, _POOL_GROUPS, settings.seed))
        plain = Batcher(table, BatchSize(2 * tokens), np.zeros_like(hiding))
        valid = list(plain(data.table("valid"), np.random.default_rng(0)))
        return Task(
            network, network.loss, batches, data.meta["sentences"], valid, data.meta["seconds"]
        )

    def _batch_tokens(self, worker: Worker, words: int) -> int:
        wanted = words // (_UPDATES_IN_AN_EPOCH * worker.team.size)
        return self.settings.batch_tokens or _BATCH_TOKENS.nearest(wanted, worker.device)


@torch.inference_mode()
def _accuracy(network: Network, batches: Sequence[Batch]) -> float | None:
    right = 0
    for features, vectors, real, tags in (batch.tensors for batch in batches):
        right += int(((network.best(features, vectors, real) == tags) & real).sum())
    return 100 * right / sum(batch.tokens for batch in batches) if batches else None
