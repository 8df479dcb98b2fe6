"""From two sets of vectors to an `Alignment`, by any method."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from raywe.alignment.alignment import Alignment
from raywe.alignment.held_out import HeldOut
from raywe.alignment.projection import Projection, fit_means, normalize
from raywe.alignment.refine import fit, polish
from raywe.alignment.retrieval import build_retriever
from raywe.alignment.search import Search
from raywe.alignment.spaces import Pairs, Spaces
from raywe.alignment.trial import CRITERION_WORDS, Outcome, agreement
from raywe.alignment.verdict import Judgement, best_of, judge_held_out, judge_trials
from raywe.config.align import AlignSettings
from raywe.errors import InputError
from raywe.progress import progress_bar
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

MEAN_WORDS = 20_000
"""Centring looks at this many words: a long tail of barely trained vectors would skew it."""
WORKING_WORDS = 200_000
REFINE_ROUNDS = 5
HELD_OUT_NOISE = 0.05
MIN_IDENTICAL = 5


@dataclass
class Finding:
    """A dictionary to fit the final maps to, and the evidence for it."""

    pairs: Pairs
    judgement: Judgement
    outcomes: list[Outcome] = field(default_factory=list)
    rounds: int = REFINE_ROUNDS
    """Of the final refinement, unless the settings say otherwise."""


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
    if settings.refine is not None:
        finding.rounds = settings.refine
    log.info("fitting the final maps and ranking translations")
    maps = polish(
        spaces, finding.pairs, settings.mapping, finding.rounds, settings.refine_words, known
    )
    criterion = spaces.head(CRITERION_WORDS).mapped(maps).criterion()
    source, target = map(Projection.apply, map(Projection, means, maps), (source, target))
    alignment = Alignment(
        source,
        target,
        verdict=finding.judgement.verdict,
        criterion=criterion,
        reliability=finding.judgement.reliability,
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
    check = HeldOut.split(spaces, known, settings.seed)
    hits = check.hits(fit(spaces, check.rest, "reweighted"))
    finding = Finding(known, judge_held_out(hits, len(check.words), len(check.candidates)))
    if settings.refine == 0 or (settings.refine is None and settings.mapping != "reweighted"):
        finding.rounds = 0
    elif not finding.judgement.settled and (grown := search()).judgement.verdict == "aligned":
        return grown
    elif settings.refine is None:
        # Between corpora on different topics, induced pairs are mostly wrong and do harm.
        refined = polish(spaces, check.rest, "reweighted", 2, CRITERION_WORDS, known=check.rest)
        helps = finding.judgement.settled and check.hits(refined) >= (1 - HELD_OUT_NOISE) * hits
        finding.rounds = REFINE_ROUNDS if helps else 0
    return finding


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
        "refine": finding.rounds,
        "reason": finding.judgement.reason,
        "null": best and best.null,
        "trials": trials,
    }
