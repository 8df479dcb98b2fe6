"""What a translator computes with torch: on a GPU, and with recurrent networks."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from raywe.kernels.beams import Choices
from raywe.kernels.softmax import FLOOR
from raywe.seq2seq.network import Network
from raywe.text.sentence_codes import END
from raywe.training.losses import log_likelihoods
from raywe.training.tuning import project


class TorchSearch:
    """Its sentences all start together. It keeps their hypotheses as (sentences, beam)."""

    def __init__(self, network: Network) -> None:
        self._network, self._device = network, network.source_embedding.weight.device
        self._cells = np.empty(0, np.int64)  # Where each row is in (sentences, beam).
        self.size = len(network.output_weight)

    @torch.inference_mode()
    def add(self, source: np.ndarray, limits: np.ndarray) -> None:
        assert not len(self._cells), "sentences cannot join this network's search"
        self._decoding = self._network.start(torch.from_numpy(source).to(self._device))
        self._shape, self._cells = (len(source), 1), np.arange(len(source))

    @torch.inference_mode()
    def logits(self, tokens: np.ndarray) -> np.ndarray | Tensor:
        weight, states = self._network.output_weight, self._decoding.step(self._grid(tokens))
        live = torch.from_numpy(self._cells).to(weight.device)
        logits = project(states.flatten(0, 1).index_select(0, live), weight)
        return logits.numpy() if logits.is_cpu else logits

    @torch.inference_mode()
    def reorder(self, parents: np.ndarray) -> None:
        if not len(parents):
            self._cells = parents
            return
        before, beam = self._shape
        sentences, columns = np.divmod(self._cells[parents], beam)
        kept, firsts, rows = np.unique(sentences, return_index=True, return_inverse=True)
        ranks = np.arange(len(rows)) - firsts[rows]
        self._shape = len(kept), int(ranks.max()) + 1
        self._cells = rows * self._shape[1] + ranks
        fewer = torch.from_numpy(kept).to(self._device) if len(kept) < before else None
        self._decoding.reorder(fewer, self._grid(columns))

    def _grid(self, values: np.ndarray) -> Tensor:
        grid = np.zeros(self._shape, np.int64)
        grid.flat[self._cells] = values
        return torch.from_numpy(grid).to(self._device)


def likeliest_on_device(logits: list[Tensor], banned: list[int], count: int) -> Choices:
    """Like `kernels.beams.likeliest`, where each row wants the end token."""
    total = functools.reduce(Tensor.add_, (one.softmax(1) for one in logits))
    ending = total.clamp_(min=math.exp(FLOOR))[:, END].clone()
    total[:, banned] = 0
    if count > total.shape[1]:
        total = torch.nn.functional.pad(total, (0, count))
    best, tokens, ends = (part.numpy(force=True) for part in (*total.topk(count), ending))
    return Choices(best / len(logits), tokens, ends / len(logits))


@torch.inference_mode()
def log_probabilities(
    networks: Sequence[Network], sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Like `search.forced`, but in one pass over whole sentences."""
    source, target, each = _sent(sources, networks[0]), _sent(targets, networks[0]), []
    for network in networks:
        states = network(source, target).flatten(0, 1)
        wanted = target.flatten().to(states.device)
        each.append(log_likelihoods(states, network.output_weight, wanted))
    logs = torch.stack(each).logsumexp(0) - math.log(len(each))
    return logs.view(target.shape).sum(1).numpy(force=True)


@torch.inference_mode()
def sentence_vectors(networks: Sequence[Network], sources: np.ndarray) -> np.ndarray:
    source = _sent(sources, networks[0])
    return np.hstack([network.sentence_vectors(source).numpy(force=True) for network in networks])


def _sent(tokens: np.ndarray, network: Network) -> Tensor:
    return torch.from_numpy(tokens).to(network.source_embedding.weight.device)
