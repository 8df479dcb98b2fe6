"""From two sets of vectors to an `Alignment`, by any method."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from raywe.alignment.alignment import Alignment
from raywe.alignment.mappings import reweighted
from raywe.alignment.projection import Projection, fit_means, normalize
from raywe.alignment.refine import polish
from raywe.alignment.retrieval import build_retriever
from raywe.alignment.search import Search
from raywe.alignment.spaces import Pairs, Spaces
from raywe.alignment.trial import CRITERION_WORDS, Outcome, agreement
from raywe.alignment.verdict import Judgement, best_of, judge_held_out, judge_trials
from raywe.config.align import AlignSettings
from raywe.errors import InputError
from raywe.progress import progress_bar
from raywe.vectors.neighbours import csls_top_k, radii
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

MEAN_WORDS = 20_000
"""Centring looks at this many words: a long tail of barely trained vectors would skew it."""
WORKING_WORDS = 200_000
HELD_OUT_SHARE, MAX_HELD_OUT = 0.2, 1000
MIN_IDENTICAL = 5


@dataclass
class Finding:
    """A dictionary to fit the final maps to, and the evidence for it."""

    pairs: Pairs
    judgement: Judgement
    outcomes: list[Outcome] = field(default_factory=list)


def solve(
    source: Vectors,
    target: Vectors,
    settings: AlignSettings,
    device: str = "cpu",
    seeds: Pairs | None = None,
    run_search: Callable[[Search], None] = Search.run_here,
    journal: str | None = None,
) -> tuple[Alignment, list[Outcome]]:
    """The alignment, whatever its verdict, and the trials behind it."""
    means = [fit_means(side.matrix[:MEAN_WORDS], settings.normalize) for side in (source, target)]
    words = max(WORKING_WORDS, settings.refine_words, *(rows.max() + 1 for rows in seeds or ()))
    left, right = map(normalize, (source.matrix[:words], target.matrix[:words]), means)
    spaces = Spaces(left, right, device)

    def search() -> Finding:
        return _search(Search(spaces, settings, seeds, journal), run_search)

    known = seeds if settings.method == "supervised" else None
    finding = _supervise(spaces, known, settings, search) if known else search()
    maps = polish(spaces, finding.pairs, settings, known)
    criterion = spaces.head(CRITERION_WORDS).mapped(maps).criterion()
    source, target = map(Projection.apply, map(Projection, means, maps), (source, target))
    alignment = Alignment(
        source,
        target,
        verdict=finding.judgement.verdict,
        criterion=criterion,
        retrieval=settings.retrieval,
        summary=_summary(finding, settings),
        stored=build_retriever(source.matrix, target.matrix, settings.retrieval, device),
    )
    return alignment, finding.outcomes


def identical_pairs(source: Vectors, target: Vectors) -> Pairs:
    """The rows of frequent words that both languages spell alike."""
    rows = {word: row for row, word in enumerate(target.words[:WORKING_WORDS])}
    pairs = [(i, rows[word]) for i, word in enumerate(source.words[:WORKING_WORDS]) if word in rows]
    if len(pairs) < MIN_IDENTICAL:
        raise InputError(
            f"the vocabularies spell only {len(pairs)} words alike, too few for --method "
            "identical; auto needs none"
        )
    return Pairs(*np.array(pairs).T)


def _search(search: Search, run: Callable[[Search], None]) -> Finding:
    if not search.finished:
        with progress_bar("aligning", search.settings.trials, "trials") as bar:
            bar.update(search.judged)
            search.on_trial = bar.update
            run(search)
    outcomes = search.outcomes
    return Finding(best_of(outcomes).pairs, judge_trials(outcomes), outcomes)


def _supervise(
    spaces: Spaces, known: Pairs, settings: AlignSettings, search: Callable[[], Finding]
) -> Finding:
    """The dictionary itself, or what trials grow from it if it is too small to stand alone."""
    judgement = _check_held_out(spaces, known, np.random.default_rng(settings.seed))
    if not judgement.settled and settings.refine_rounds:
        grown = search()
        if grown.judgement.verdict == "aligned":
            return grown
    return Finding(known, judgement)


def _check_held_out(spaces: Spaces, known: Pairs, random: np.random.Generator) -> Judgement:
    words = np.unique(known.source)
    count = min(int(HELD_OUT_SHARE * len(words)), MAX_HELD_OUT)
    held = random.choice(words, count, replace=False)
    is_held = np.isin(known.source, held)
    shared = spaces.mapped(reweighted(*spaces.paired(known.where(~is_held))))
    # The held-out words' translations compete with the frequent words.
    frequent = np.arange(min(CRITERION_WORDS, len(shared.target)))
    candidates = np.union1d(frequent, known.target[is_held])
    keys = shared.target[candidates]
    key_radii = radii(keys, shared.source[:CRITERION_WORDS], device=spaces.device)
    guesses = csls_top_k(shared.source[held], keys, 1, key_radii, device=spaces.device).rows[:, 0]
    gold = set(zip(*known.where(is_held), strict=True))
    hits = len(gold.intersection(zip(held, candidates[guesses], strict=True)))
    return judge_held_out(hits, count, len(candidates))


def _summary(finding: Finding, settings: AlignSettings) -> dict[str, object]:
    best = best_of(finding.outcomes) if finding.outcomes else None
    trials = [
        outcome.model_dump(exclude={"dictionary", "translations"})
        | {
            "chosen": outcome is best,
            "agreement": agreement((best or outcome).translations, outcome.translations),
        }
        for outcome in finding.outcomes
    ]
    return {
        "method": settings.method,
        "mapping": settings.mapping,
        "reason": finding.judgement.reason,
        "null": best and best.null,
        "trials": trials,
    }
