"""`align`: two sets of word vectors into one space."""

import json
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash

from raywe.alignment.alignment import Alignment
from raywe.alignment.search import Search
from raywe.alignment.solve import identical_pairs, solve
from raywe.alignment.spaces import Pairs
from raywe.alignment.trial import Outcome
from raywe.config.align import AlignJob
from raywe.errors import AlignmentFailedError, InputError
from raywe.evaluation.bli import score_bli
from raywe.evaluation.entries import find_entries
from raywe.hardware import resolve_device, usable_cores
from raywe.pipelines.language_codes import codes_of_files
from raywe.pipelines.load import load_vectors
from raywe.pipelines.placement import cluster_in_use, runs_on_ray
from raywe.storage import files
from raywe.storage.artifact import Artifact, check_writable, is_artifact, is_current, recipe_of
from raywe.text.dictionary import read_dictionary
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

REPORT, FAILED_REPORT = "report.html", "report-failed.html"
JOURNAL = ".search"
MIN_WORDS = 12
CORES_FOR_RAY = 4
_ADVICE = {
    "supervised": "check the dictionary's languages and column order, and give it more pairs",
    "other": "use more text, on similar topics in both languages and trained with the same "
    "settings; or try more --trials, --method identical, or --method supervised --dictionary FILE",
}


class FailedAlignment(AlignmentFailedError):
    """Carries the result, for callers that want to look into it."""

    def __init__(self, message: str, alignment: Alignment, out: str | None) -> None:
        super().__init__(message)
        self.alignment, self.out = alignment, out


def align(source: Any, target: Any, out: Any = None, **settings: Any) -> Alignment:
    """Align two `Vectors`, artifacts or vector files. Settings are `AlignSettings`'."""
    sides = {"source": source, "target": target}
    loaded = {name: side for name, side in sides.items() if isinstance(side, Vectors)}
    job = AlignJob.parse(sides | {name: name for name in loaded} | {"out": out, **settings})
    return run_align(job) if job.out and not loaded else _run(job, None, loaded)


def run_align(job: AlignJob, reuse: bool = False) -> Alignment:
    """The job's alignment. Raises `AlignmentFailedError` if the verdict is `failed`."""
    if not job.out:
        raise InputError("out: name a folder for the alignment, as in --out en-fr")
    inputs = filter(None, [job.source, job.target, job.dictionary, job.test_dictionary])
    recipe = recipe_of(job, inputs)
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return _heed_verdict(job, Alignment.read(Artifact(job.out, "alignment")), REPORT)
    return _run(job, recipe, {})


def _run(job: AlignJob, recipe: dict[str, Any] | None, loaded: dict[str, Vectors]) -> Alignment:
    if job.out:
        check_writable(job.out, "alignment")
    languages = _languages(job)
    dictionary, test = (
        read_dictionary(location, job.encoding, languages) if location else []
        for location in (job.dictionary, job.test_dictionary)
    )
    source, target = (_vectors(job, name, loaded.get(name)) for name in ("source", "target"))
    seeds = _as_rows(job.dictionary, dictionary, source, target) if job.dictionary else None
    test_rows = _as_rows(job.test_dictionary, test, source, target) if test else None
    if job.method == "identical":
        seeds = identical_pairs(source, target)
    # Seeded trials are few and short: starting Ray would take longer than they do.
    on_ray = seeds is None and runs_on_ray(job.workers or _workers(job), job.address)
    # A cluster's cards need not be on this machine; `search_on_ray` checks for those.
    device = resolve_device("auto" if on_ray and job.device == "cuda" else job.device)
    journal = f"{job.out}/{JOURNAL}/{_fingerprint(recipe)}" if job.out and recipe else None

    run_search = _search_on_ray if on_ray else Search.run_here
    alignment, outcomes = solve(source, target, job, device, seeds, run_search, journal)
    alignment = replace(alignment, source_lang=languages[0], target_lang=languages[1])
    if test_rows:
        _add_test_scores(alignment, outcomes, test, test_rows)
    report = _store(job.out, alignment, recipe, source, target) if job.out else REPORT
    return _heed_verdict(job, alignment, report)


def _workers(job: AlignJob) -> int:
    """Whether one or several. On a few cores, Ray's start takes longer than it saves."""
    return 2 if cluster_in_use(job.address) or usable_cores() >= CORES_FOR_RAY else 1


def _search_on_ray(search: Search) -> None:
    from raywe.distributed.runtime import ray_cluster
    from raywe.distributed.tune import search_on_ray

    with ray_cluster(search.settings.address):
        search_on_ray(search)


def _vectors(job: AlignJob, name: str, loaded: Vectors | None) -> Vectors:
    location = getattr(job, name)
    vectors = loaded.head(job.limit) if loaded else load_vectors(location, job.encoding, job.limit)
    if len(vectors) < MIN_WORDS or vectors.dim < 2:
        raise InputError(
            f"{location}: has {len(vectors)} words of {vectors.dim} values; aligning needs at "
            f"least {MIN_WORDS} words of 2"
        )
    if not np.isfinite(vectors.matrix.sum(axis=1, dtype=np.float64)).all():
        raise InputError(f"{location}: holds values that are not finite; its training diverged")
    if not np.ptp(vectors.matrix[:1000], axis=0).any():
        raise InputError(f"{location}: its frequent words all have the same vector")
    return vectors


def _languages(job: AlignJob) -> tuple[str, str]:
    """The given codes, or else those that the names of the vectors suggest."""
    if job.source_lang and job.source_lang == job.target_lang:
        raise InputError(f"both languages are called {job.source_lang!r}; give them two codes")
    first, second = codes_of_files(job.source, job.target)
    source, target = job.source_lang or first or "source", job.target_lang or second or "target"
    if source == target:
        return job.source_lang or "source", job.target_lang or "target"
    return source, target


def _as_rows(
    location: str | None, entries: list[tuple[str, str]], source: Vectors, target: Vectors
) -> Pairs:
    left = find_entries(source, (word for word, _ in entries))
    right = find_entries(target, (word for _, word in entries))
    rows = sorted({(left[a], right[b]) for a, b in entries if a in left and b in right})
    if not rows:
        raise InputError(
            f"{location}: none of its {len(entries):,} pairs has both words in the vocabularies; "
            "check the languages and the order of the columns"
        )
    log.info("%s: %s of %s pairs are usable", location, f"{len(rows):,}", f"{len(entries):,}")
    return Pairs(*np.array(rows).T)


def _add_test_scores(
    alignment: Alignment, outcomes: list[Outcome], test: list[tuple[str, str]], rows: Pairs
) -> None:
    score = score_bli(alignment, test)
    alignment.summary["test"] = {"score": score.score, "coverage": score.coverage}
    for trial, outcome in zip(alignment.summary["trials"], outcomes, strict=True):
        seen = rows.where(rows.source < len(outcome.translations))
        hits = np.take(outcome.translations, seen.source) == seen.target
        trial["precision"] = 100 * int(hits.sum()) / max(1, len(np.unique(seen.source)))


def _store(
    out: str, alignment: Alignment, recipe: dict[str, Any] | None, source: Vectors, target: Vectors
) -> str:
    """Save the alignment, unless it failed and would replace a good one. The report's name."""
    from raywe.evaluation.alignment_report import render_report

    keeps_earlier = (
        alignment.verdict == "failed"
        and is_artifact(out)
        and Artifact(out).meta.get("verdict") != "failed"
    )
    if not keeps_earlier:
        alignment.save(out, recipe)
        files.remove(f"{out}/{FAILED_REPORT}")
    name = FAILED_REPORT if keeps_earlier else REPORT
    with files.replace_file(f"{out}/{name}") as file:
        file.write(render_report(alignment, source, target).encode())
    files.remove(f"{out}/{JOURNAL}")
    return name


def _heed_verdict(job: AlignJob, alignment: Alignment, report: str) -> Alignment:
    if alignment.verdict == "aligned":
        return alignment
    message = f"{alignment.summary['reason']}. To do better, "
    message += _ADVICE.get(job.method, _ADVICE["other"])
    if job.out:
        message += f". See {job.out}/{report}"
    if report == FAILED_REPORT:
        message += "; the earlier alignment there is unchanged"
    if alignment.verdict == "failed":
        raise FailedAlignment(f"the alignment failed: {message}", alignment, job.out)
    log.warning("the alignment is doubtful: %s", message)
    return alignment


def _fingerprint(recipe: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(recipe, sort_keys=True).encode())
