"""Beam search and forced scoring, for one network or an ensemble."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from raywe.seq2seq.network import Network
from raywe.text.sentence_codes import END, PAD, START
from raywe.training.losses import log_likelihoods
from raywe.training.tuning import project

_BLOCK = 64


class Found(NamedTuple):
    tokens: list[int]
    """Without the end token."""
    score: float
    """The log-probability with the end token, over that length to the power `length_penalty`."""


@torch.inference_mode()
def beam_search(
    networks: Sequence[Network],
    source: Tensor,
    limits: Tensor,
    beam: int,
    length_penalty: float = 1.0,
    banned: Sequence[int] = (PAD, START),
) -> list[list[Found]]:
    """Each sentence's `beam` translations of 1 to `limits` tokens, best first.

    As in Sutskever et al. 2014, a hypothesis that ends takes its place in the beam with it. Every
    rule looks at one sentence only, so its batch has no say in the result.
    """
    device = source.device
    decodings = [network.start(source) for network in networks]
    found: list[list[Found]] = [[] for _ in source]
    numbers = torch.arange(len(source), device=device)
    places = torch.full_like(numbers, beam)  # Still open in each sentence's beam.
    paths = torch.full((len(source), 1, 1), START, device=device)
    scores = torch.zeros(len(source), 1, device=device)
    forbidden = torch.tensor(banned, device=device)
    while True:
        length = paths.shape[2]
        states = [decoding.step(paths[:, :, -1]) for decoding in decodings]
        chances = _log_chances(networks, states).to(device).index_fill_(2, forbidden, -torch.inf)
        if length == 1:
            chances[:, :, END] = -torch.inf
        scores, parents, tokens = _best_extensions(chances, scores, length > limits, beam)
        ranks = torch.arange(scores.shape[1], device=device)
        taken = (ranks < places[:, None]) & scores.isfinite()
        paths = torch.cat([paths.take_along_dim(parents[..., None], 1), tokens[..., None]], dim=2)
        ended, alive = taken & (tokens == END), taken & (tokens != END)
        where = ended.nonzero(as_tuple=True)
        columns = numbers[where[0]], paths[where][:, 1:-1], scores[where] / length**length_penalty
        for number, path, score in zip(*(column.tolist() for column in columns), strict=True):
            found[number].append(Found(path, score))
        if not (width := int(alive.sum(1).max())):
            return [sorted(ranked, key=lambda one: -one.score) for ranked in found]

        places = places - ended.sum(1)
        going = alive.any(1).nonzero()[:, 0]
        scores, slots = scores.masked_fill(~alive, -torch.inf)[going].topk(width)
        paths, parents = paths[going[:, None], slots], parents[going[:, None], slots]
        for decoding in decodings:
            decoding.reorder(going if len(going) < len(numbers) else None, parents)
        numbers, places, limits = numbers[going], places[going], limits[going]


def _log_chances(networks: Sequence[Network], states: list[Tensor]) -> Tensor:
    each = [
        project(s, n.output_weight).log_softmax(2) for n, s in zip(networks, states, strict=True)
    ]
    return _mean_chance(each)


def _mean_chance(logs: list[Tensor]) -> Tensor:
    """An ensemble's log-probabilities: its members' probabilities are averaged."""
    return logs[0] if len(logs) == 1 else torch.stack(logs).logsumexp(0) - math.log(len(logs))


def _best_extensions(
    chances: Tensor, scores: Tensor, must_end: Tensor, beam: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The scores, parents and tokens of each sentence's best `beam` ways to go on."""
    if must_end.any():
        ending = chances[:, :, END].clone()
        chances[must_end] = -torch.inf
        chances[:, :, END] = ending
    best, tokens = _top(chances, min(beam, chances.shape[2]))
    totals = (best + scores[..., None]).flatten(1)
    totals, places = totals.topk(min(beam, totals.shape[1]))
    return totals, places // best.shape[2], tokens.flatten(1).gather(1, places)


def _top(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of the last axis. On a CPU, maxima are ten times faster, so they narrow it first."""
    size = values.shape[2]
    blocks = size // _BLOCK
    if not values.is_cpu or blocks < 4 * count:
        return values.topk(count)
    peaks = values[:, :, : blocks * _BLOCK].unflatten(2, (blocks, _BLOCK)).amax(3)
    starts = peaks.topk(count, sorted=False).indices * _BLOCK
    rest = torch.arange(blocks * _BLOCK, size).expand(*values.shape[:2], -1)
    columns = torch.cat([(starts[..., None] + torch.arange(_BLOCK)).flatten(2), rest], dim=2)
    best, places = values.gather(2, columns).topk(count)
    return best, columns.gather(2, places)


@torch.inference_mode()
def log_probabilities(networks: Sequence[Network], source: Tensor, target: Tensor) -> Tensor:
    """Of each row of `target`, given its row of `source`."""
    each = []
    for network in networks:
        states = network(source, target).flatten(0, 1)
        wanted = target.flatten().to(states.device)
        each.append(log_likelihoods(states, network.output_weight, wanted))
    return _mean_chance(each).view(target.shape).sum(1)
