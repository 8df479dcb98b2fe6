"""One worker's part in training a language model."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raywe.config.lm import LmSettings
from raywe.lm.model import LanguageModel
from raywe.lm.networks import Network, build_network
from raywe.lm.softmax import Sampler, output_rows, with_ones
from raywe.lm.tokens import Tokens, closed
from raywe.lm.trigram import Trigram
from raywe.storage.artifact import Artifact
from raywe.text.batching import Sequences
from raywe.text.sentence_codes import END, PAD
from raywe.training.loop import Batch, Task
from raywe.training.losses import cross_entropy, log_likelihoods
from raywe.training.pools import PoolStream
from raywe.training.schedule import DEFAULT_EPOCHS
from raywe.training.sizing import BatchTokens, TokenBudget
from raywe.training.tuning import tuned
from raywe.training.worker import Worker

POOL_GROUPS = 100
BUDGET = TokenBudget(20_000_000, fewest_epochs=1)

_BATCH_TOKENS = BatchTokens(256, 2048, 8192)
_UPDATES_IN_AN_EPOCH = 200
_LOOP_VALID_TOKENS = 8192
"""An exact softmax is dear, so the loop follows only this much of the validation text."""


def next_token_loss(
    network: Network, windows: Tensor, targets: Tensor, ids: Tensor, offsets: Tensor
) -> Tensor:
    """The summed negative log-likelihood. `targets` are places in a `Shortlist`."""
    states = with_ones(network(windows)).flatten(0, 1)
    weight = output_rows(network, ids, offsets)
    if network.training:
        return cross_entropy(states, weight, targets.flatten())
    return -log_likelihoods(states, weight, targets.flatten()).sum()


@dataclass(frozen=True)
class Windows:
    """Shuffles lines, joins them and cuts the run into windows, so that nothing needs padding."""

    sampler: Sampler
    tokens: int
    """In a batch."""
    length: int
    history: int

    def __call__(
        self, pool: pa.Table, rng: np.random.Generator, part: slice = slice(None)
    ) -> Iterator[Batch]:
        stream = closed(Sequences.from_arrow(pool["ids"].take(rng.permutation(len(pool)))))
        starts = rng.permutation(np.arange(0, len(stream), self.length))
        before, after = np.full(self.history + 1, END), np.full(self.length, PAD)
        stream = np.concatenate([before, stream, after])
        columns, rows = np.arange(len(before) + self.length), max(1, self.tokens // self.length)
        for first in range(0, len(starts), rows)[part]:
            windows = stream[starts[first : first + rows, None] + columns]
            count = np.count_nonzero(targets := windows[:, len(before) :])
            shortlist, places = self.sampler.draw(rng, targets)
            arrays = map(np.ascontiguousarray, (windows[:, :-1], places, *shortlist))
            yield Batch(tuple(map(torch.from_numpy, arrays)), int(count), int(count))


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, small enough to send to it."""

    settings: LmSettings
    text: str
    """Where `write_text` has put the data."""

    def __call__(self, worker: Worker) -> LanguageModel:
        settings, text = self.settings, Artifact(self.text)
        tokens, total = Tokens.read(text), text.meta["tokens"]
        has_limit = settings.epochs or settings.max_minutes
        if not has_limit and DEFAULT_EPOCHS * total > BUDGET.tokens:
            settings = settings.replace(epochs=BUDGET.epochs(DEFAULT_EPOCHS, total))
        torch.default_generator.manual_seed(settings.seed)
        network = build_network(settings, len(tokens)).to(worker.device)
        summary = worker.train(self.task(network, tokens, worker), settings)
        trigram = Trigram.read(text, tokens.frequencies)
        model = LanguageModel(network, settings.resolved(), tokens, trigram, summary=summary)
        with tuned(worker.threads):
            return model.fitted(Sequences.from_arrow(text.table("valid")["ids"]))

    def task(self, network: Network, tokens: Tokens, worker: Worker) -> Task:
        settings, text = self.settings, Artifact(self.text)
        wanted = text.meta["tokens"] // _UPDATES_IN_AN_EPOCH
        size = settings.batch_tokens or _BATCH_TOKENS.nearest(wanted, worker.device)
        shape = size, settings.window if settings.arch == "lstm" else 1, network.history
        training = Windows(Sampler(tokens.frequencies, settings.samples, size), *shape)
        exact = Windows(Sampler(tokens.frequencies), *shape)
        valid = exact(
            text.table("valid"), np.random.default_rng(0), slice(-(-_LOOP_VALID_TOKENS // size))
        )
        stream = PoolStream(text.address("train.parquet"), training, POOL_GROUPS, settings.seed)
        return Task(
            network,
            functools.partial(next_token_loss, network),
            worker.share_of(stream),
            text.meta["tokens"],
            list(valid),
            text.meta["seconds"],
        )
