"""Stochastic self-learning from similarity profiles, after Artetxe et al. (2018).

Their method scores all pairs and then drops nine tenths at random. Here the words are dealt into
random groups first and matched within those, so the dropped scores are never computed.
"""

import numpy as np

from raywe.alignment.mappings import rotation, scatter_powers
from raywe.alignment.spaces import Matches, Pairs, Spaces, rank_features
from raywe.config.align import SelfLearningSettings
from raywe.kernels.ranking import match_block
from raywe.vectors.neighbours import unit

PROFILE_LENGTH = 256
PROFILE_FREQUENCY_WEIGHT = 8
"""Profiles alone match few words rightly, so the start leans on frequency more than rounds do."""
RADIUS_RATE = 0.3
MIN_GROUPS = 6
WIDE_WORDS, WIDE_DIM, WIDE_ROUNDS = 4000, 96, 60


def self_learn(
    spaces: Spaces, settings: SelfLearningSettings, random: np.random.Generator
) -> Pairs:
    """A first dictionary, from the shapes of the two spaces alone."""
    narrow = spaces.head(min(settings.words, spaces.words)).principal(settings.dim)
    weight = settings.frequency_weight
    source, target = (
        unit(_with_ranks(_profiles(side), weight * PROFILE_FREQUENCY_WEIGHT))
        for side in narrow.sides
    )
    left, right = narrow.paired(Spaces(source, target, spaces.device).matches().union())
    turn = rotation(left.T @ right)
    pairs = learn(narrow, turn, settings.rounds, settings.candidates, weight, random)
    return widen(spaces, pairs, settings.candidates, random)


def widen(spaces: Spaces, pairs: Pairs, candidates: int, random: np.random.Generator) -> Pairs:
    """Go on in more directions and with no help from frequency, which mends half-right starts."""
    axes = spaces.head(WIDE_WORDS).axes(WIDE_DIM)
    left, right = Spaces(*spaces.paired(pairs)).mapped(axes).sides
    wide = spaces.head(WIDE_WORDS).mapped(axes)
    return learn(wide, rotation(left.T @ right), WIDE_ROUNDS, candidates, 0.0, random)


def learn(
    spaces: Spaces,
    turn: np.ndarray,
    rounds: int,
    candidates: int,
    frequency_weight: float,
    random: np.random.Generator,
) -> Pairs:
    """Match words at random under the rotation `turn` and fit it anew; then the mutual pairs."""
    groups = max(-(-max(len(spaces.source), len(spaces.target)) // candidates), MIN_GROUPS)
    source, target = (_with_ranks(s, frequency_weight) for s in spaces.sides)
    radii = np.zeros(len(source), np.float32), np.zeros(len(target), np.float32)
    for _ in range(rounds):
        source[:, : spaces.dim] = spaces.source @ turn
        forward, backward = _match_in_groups(
            source, target, min(groups, spaces.words), radii, random
        )
        turn = rotation(
            spaces.source.T @ spaces.target[forward] + spaces.source[backward].T @ spaces.target
        )
    return Spaces(spaces.source @ turn, spaces.target, spaces.device).matches().mutual()


def _match_in_groups(
    source: np.ndarray,
    target: np.ndarray,
    groups: int,
    radii: tuple[np.ndarray, np.ndarray],
    random: np.random.Generator,
) -> Matches:
    """CSLS matches within random groups. `radii` track each word's top cosine over the rounds."""
    matches = Matches(np.empty(len(source), np.int64), np.empty(len(target), np.int64))
    deals = (np.array_split(random.permutation(len(side)), groups) for side in (source, target))
    for rows, columns in zip(*deals, strict=True):
        forward, backward, row_top, column_top = match_block(
            source[rows] @ target[columns].T, radii[0][rows] / 2, radii[1][columns] / 2
        )
        matches.forward[rows], matches.backward[columns] = columns[forward], rows[backward]
        radii[0][rows] += RADIUS_RATE * (row_top - radii[0][rows])
        radii[1][columns] += RADIUS_RATE * (column_top - radii[1][columns])
    return matches


def _profiles(vectors: np.ndarray) -> np.ndarray:
    """Quantiles of each word's similarities to its own language, which no rotation changes."""
    softened = vectors @ scatter_powers(vectors, -1)[0]
    step = max(1, len(vectors) // PROFILE_LENGTH)
    blocks = np.array_split(softened, -(-len(vectors) // 512))
    rows = unit(np.vstack([np.sort(block @ vectors.T)[:, ::step].copy() for block in blocks]))
    return unit(rows - rows.mean(axis=0))


def _with_ranks(vectors: np.ndarray, weight: float) -> np.ndarray:
    return np.hstack([vectors, weight**0.5 * rank_features(len(vectors))])
