"""Beam search and forced scoring, for one network or an ensemble.

The beams are kept in NumPy. A GPU sends back only each hypothesis's likeliest next tokens.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from raywe.kernels.ranking import merge_rows
from raywe.kernels.softmax import FLOOR, softmax
from raywe.seq2seq.network import Network
from raywe.seq2seq.packed import PackedTransformer
from raywe.text.sentence_codes import END, PAD, START
from raywe.training.losses import log_likelihoods
from raywe.training.tuning import project


class Found(NamedTuple):
    tokens: list[int]
    """Without the end token."""
    score: float
    """The log-probability with the end token, over that length to the power `length_penalty`."""


class Search(Protocol):
    """One network's part in a search."""

    def logits(self, tokens: np.ndarray) -> Tensor:
        """From the last tokens (sentences, beam), a row for each that is not padding.

        Columns past the vocabulary's end mean nothing.
        """

    def reorder(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        """Keep these `sentences`, and in each continue its `parents`."""


class _TorchSearch:
    def __init__(self, network: Network, source: Tensor) -> None:
        self._decoding, self._weight = network.start(source), network.output_weight
        self._device, self._sentences = source.device, len(source)

    def logits(self, tokens: np.ndarray) -> Tensor:
        live = torch.from_numpy(np.flatnonzero(tokens != PAD)).to(self._weight.device)
        states = self._decoding.step(torch.from_numpy(tokens).to(self._device))
        return project(states.flatten(0, 1).index_select(0, live), self._weight)

    def reorder(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        kept, chosen = (torch.from_numpy(rows).to(self._device) for rows in (sentences, parents))
        self._decoding.reorder(kept if len(kept) < self._sentences else None, chosen)
        self._sentences = len(kept)


@torch.inference_mode()
def beam_search(
    networks: Sequence[Network | PackedTransformer],
    source: Tensor,
    limits: np.ndarray,
    beam: int,
    length_penalty: float = 1.0,
    banned: Sequence[int] = (PAD, START),
) -> list[list[Found]]:
    """Each sentence's `beam` translations of 1 to `limits` tokens, best first.

    As in Sutskever et al. 2014, a hypothesis that ends takes its place in the beam with it. Every
    rule looks at one sentence only, so its batch has no say in the result.
    """
    searches: list[Search] = [
        _TorchSearch(one, source) if isinstance(one, Network) else one.start(source)
        for one in networks
    ]
    found: list[list[Found]] = [[] for _ in limits]
    numbers, places = np.arange(len(limits)), np.full(len(limits), beam)  # Still open in a beam.
    paths, scores = np.full((len(limits), 1, 1), START), np.zeros((len(limits), 1))
    last, size = paths[:, :, 0], len(networks[0].output_weight)
    for length in itertools.count(1):
        logits = [search.logits(last) for search in searches]
        choices = _likeliest(logits, size, [*banned, END] if length == 1 else [*banned], beam)
        scores, parents, tokens = _best_extensions(choices, scores, length > limits[numbers])
        rows = np.arange(len(numbers))[:, None]
        taken = (np.arange(beam) < places[:, None]) & np.isfinite(scores)
        alive = taken & (tokens != END)
        for row, rank in zip(*np.nonzero(taken & ~alive), strict=True):
            score = float(scores[row, rank]) / length**length_penalty
            found[numbers[row]].append(Found(paths[row, parents[row, rank], 1:].tolist(), score))
            places[row] -= 1
        widths = alive.sum(1)
        if not len(going := np.flatnonzero(widths)):
            break

        kept = rows[going], np.argsort(~alive[going], kind="stable")[:, : widths.max()]
        scores = np.where(alive, scores, -np.inf)[kept]
        last, parents = np.where(alive, tokens, PAD)[kept], parents[kept]
        paths = np.concatenate([paths[kept[0], parents], last[..., None]], axis=2)
        numbers, places = numbers[going], places[going]
        for search in searches:
            search.reorder(going, parents)
    return [sorted(ranked, key=lambda one: -one.score) for ranked in found]


class _Choices(NamedTuple):
    """A row for each live hypothesis."""

    chances: np.ndarray
    """(rows, beam): the highest probabilities, and zero where the tokens have run out."""
    tokens: np.ndarray
    ending: np.ndarray
    """(rows,): the probability of the end token."""


def _likeliest(logits: list[Tensor], size: int, banned: list[int], count: int) -> _Choices:
    """By the mean of the networks' probabilities. The logits may be overwritten."""
    if logits[0].is_cpu:
        best, tokens, ending = _likeliest_on_cpu(
            [one.numpy() for one in logits], size, banned, count
        )
    else:
        best, tokens, ending = _likeliest_by_torch(logits, banned, count)
    return _Choices(best / len(logits), tokens, ending / len(logits))


def _likeliest_on_cpu(
    logits: list[np.ndarray], size: int, banned: list[int], count: int
) -> _Choices:
    total, *others = logits
    softmax(total, size)
    for other in others:
        softmax(other, size)
        total[:, :size] += other[:, :size]
    height, width = total.shape
    penalty = np.zeros(width, np.float32)
    penalty[banned] = penalty[size:] = np.inf
    best, tokens = np.zeros((height, count), np.float32), np.zeros((height, count), np.int64)
    merge_rows(total, penalty, np.arange(height), np.arange(width), best, tokens)
    return _Choices(best, tokens, total[:, END])


def _likeliest_by_torch(logits: list[Tensor], banned: list[int], count: int) -> _Choices:
    total = functools.reduce(Tensor.add_, (one.softmax(1) for one in logits))
    ending = total.clamp_(min=math.exp(FLOOR))[:, END].clone()
    total[:, banned] = 0
    if count > total.shape[1]:
        total = torch.nn.functional.pad(total, (0, count))
    best, tokens = total.topk(count)
    return _Choices(*(part.numpy(force=True) for part in (best, tokens, ending)))


def _best_extensions(
    choices: _Choices, scores: np.ndarray, must_end: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, parents and tokens of each sentence's best ways to go on, (sentences, beam)."""
    (chances, tokens, ending), live = choices, np.isfinite(scores)
    beam = chances.shape[1]
    if must_end.any():
        cut = must_end[np.nonzero(live)[0]]
        chances[cut], tokens[cut] = 0, END
        chances[cut, 0] = ending[cut]
    totals, offered = np.full((*live.shape, beam), -np.inf), np.zeros((*live.shape, beam), np.int64)
    with np.errstate(divide="ignore"):
        totals[live], offered[live] = scores[live][:, None] + np.log(chances), tokens
    places = np.argsort(-totals.reshape(len(live), -1), kind="stable")[:, :beam]
    parents, ranks = np.divmod(places, beam)
    chosen = np.arange(len(live))[:, None], parents, ranks
    return totals[chosen], parents, offered[chosen]


@torch.inference_mode()
def log_probabilities(networks: Sequence[Network], source: Tensor, target: Tensor) -> Tensor:
    """Of each row of `target`, given its row of `source`. An ensemble averages probabilities."""
    each = []
    for network in networks:
        states = network(source, target).flatten(0, 1)
        wanted = target.flatten().to(states.device)
        each.append(log_likelihoods(states, network.output_weight, wanted))
    return (torch.stack(each).logsumexp(0) - math.log(len(each))).view(target.shape).sum(1)
