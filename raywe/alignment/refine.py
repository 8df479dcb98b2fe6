"""Refinement: induce a dictionary under the present maps, fit new maps to it, and repeat."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from raywe.alignment.mappings import least_squares, procrustes, reweighted
from raywe.alignment.rcsls import rcsls
from raywe.alignment.spaces import Maps, Matches, Pairs, Spaces
from raywe.config.align import MappingKind

FIRST_WORDS = 4000
_FITS = {"reweighted": reweighted, "least-squares": least_squares}


class Refined(NamedTuple):
    matches: Matches
    curve: list[float]
    """The criterion in each round."""


def refine(spaces: Spaces, pairs: Pairs, sizes: Iterable[int]) -> Refined:
    """Procrustes on mutual CSLS neighbours, a round for each vocabulary size."""
    curve = []
    for words in sizes:
        shared = spaces.head(words).mapped(procrustes(*spaces.paired(pairs)))
        matches = shared.matches()
        pairs = matches.mutual()
        curve.append(shared.criterion(matches))
    return Refined(matches, curve)


def fit(spaces: Spaces, pairs: Pairs, kind: MappingKind) -> Maps:
    """The maps of one kind that fit `pairs`."""
    if kind == "rcsls":
        return rcsls(spaces, pairs)
    return _FITS.get(kind, procrustes)(*spaces.paired(pairs))


def polish(
    spaces: Spaces,
    pairs: Pairs,
    kind: MappingKind,
    rounds: int,
    words: int,
    known: Pairs | None = None,
) -> Maps:
    """The final maps, refined over a vocabulary that grows to `words`. `known` pairs stay."""
    weighted = kind in ("reweighted", "rcsls")  # RCSLS is too slow to repeat.
    for size in np.geomspace(words, min(FIRST_WORDS, words), rounds)[::-1]:
        # Rounds that are left partly whitened drift towards their own mistakes.
        maps = reweighted(*spaces.paired(pairs), colour=1) if weighted else fit(spaces, pairs, kind)
        matches = spaces.head(round(size)).mapped(maps).matches()
        # Re-weighting learns which directions to trust from the doubtful pairs too.
        pairs = matches.union() if weighted else matches.mutual()
        pairs = pairs.join(known) if known else pairs
    return fit(spaces, pairs, kind)
