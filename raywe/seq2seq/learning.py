"""One worker's part in training a translator."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raywe.config.seq2seq import Seq2SeqSettings
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.member import Member
from raywe.seq2seq.network import Network
from raywe.seq2seq.pairs import pair_stream, to_batches
from raywe.seq2seq.recurrent import PlainLstm
from raywe.seq2seq.translator import Translator
from raywe.storage.artifact import Artifact
from raywe.text.batching import BatchSize
from raywe.training.loop import Task
from raywe.training.losses import consistent_cross_entropy, cross_entropy, log_likelihoods
from raywe.training.sizing import BatchTokens
from raywe.training.worker import Worker

_BATCH_TOKENS = BatchTokens(512, 2048, 4096)
_PAIRS_PER_BATCH_TOKEN = 6


class Rows(NamedTuple):
    """Some rows of an embedding table."""

    numbers: np.ndarray
    values: np.ndarray


def translation_loss(
    network: Network, settings: Seq2SeqSettings, source: Tensor, target: Tensor
) -> Tensor:
    """Summed over the target tokens. In validation, the plain negative log-likelihood."""
    weight, smoothing = network.output_weight, settings.label_smoothing
    wanted = target.flatten().to(weight.device)
    if network.training and settings.consistency:
        twice = network(source.repeat(2, 1), target.repeat(2, 1)).reshape(2, len(wanted), -1)
        return consistent_cross_entropy(twice, weight, wanted, smoothing, settings.consistency)
    states = network(source, target).flatten(0, 1)
    if network.training:
        return cross_entropy(states, weight, wanted, smoothing)
    return -log_likelihoods(states, weight, wanted).sum()


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, small enough to send to it."""

    settings: Seq2SeqSettings
    pairs: str
    """Where `write_pairs` has put the data."""
    first_rows: tuple[Rows | None, Rows | None] = (None, None)
    """Source and target embeddings to start from."""

    def __call__(self, worker: Worker) -> Translator:
        settings, pairs, device = self.settings, Artifact(self.pairs), worker.device
        languages = Languages.read(pairs)
        usual = _BATCH_TOKENS.nearest(pairs.meta["pairs"] // _PAIRS_PER_BATCH_TOKEN, device)
        size = BatchSize(
            settings.batch_tokens or usual,
            settings.batch_sentences,
            few_shapes=device.type == "cuda",
        )
        network = self._network(languages, device)
        task = Task(
            network,
            functools.partial(translation_loss, network, settings),
            worker.share_of(pair_stream(pairs, size, settings.seed)),
            pairs.meta["pairs"],
            list(to_batches(pairs.table("valid"), BatchSize(2 * size.tokens))),
            pairs.meta["seconds"],
        )
        summary = worker.train(task, settings) | {
            "pairs": task.examples,
            "batch": f"{size.sequences} pairs" if size.sequences else f"{size.tokens} tokens",
        }
        return Translator(
            [Member(settings.resolved(), languages.sizes, network)], languages, summary
        )

    def _network(self, languages: Languages, device: torch.device) -> Network:
        torch.default_generator.manual_seed(self.settings.seed)
        network = build_network(self.settings, *languages.sizes)
        tables = network.source_embedding.weight.data, network.target_embedding.weight.data
        for table, rows in zip(tables, self.first_rows, strict=True):
            if rows:  # As long as the random rows, for which the rest of the network is scaled.
                length = table.norm(dim=1).mean()
                table[rows.numbers] = torch.from_numpy(rows.values).float() * length
        if self.settings.layer_devices and isinstance(network, PlainLstm):
            network.spread(self.settings.layer_devices)
            return network
        return network.to(device)
