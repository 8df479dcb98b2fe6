"""`rescore`: re-ranking another system's n-best list, as in Sutskever et al. 2014."""

import logging
from typing import Any

from raywe.config.rescore import RescoreJob
from raywe.pipelines.load import load_artifact
from raywe.progress import progress_bar
from raywe.seq2seq.translator import KIND, Translator
from raywe.storage import files
from raywe.text.delimited import name_places
from raywe.text.nbest import Entry, read_nbest

log = logging.getLogger(__name__)

FEATURE = "Seq2Seq0="
_ENTRIES_AT_ONCE = 5000


def rescore(models: Any, source: Any, nbest: Any, out: Any = None, **settings: Any) -> Any:
    """For each source line, its entries with new scores, best first. Written to `out` if given."""
    values = {"models": models, "source": source, "nbest": nbest, "out": out, **settings}
    return run_rescore(RescoreJob.parse(values))


def run_rescore(job: RescoreJob) -> list[list[Entry]]:
    if not job.out:
        return _rank(job)
    files.refuse_overwriting_inputs(job.out, [job.source, job.nbest, *job.models])
    with files.replace_file(job.out) as file:  # First, so that a bad --out costs no work.
        ranked = _rank(job)
        file.writelines(f"{line}\n".encode() for line in lines_of(ranked, job.best))
    return ranked


def _rank(job: RescoreJob) -> list[list[Entry]]:
    sources = list(files.read_lines(job.source, job.encoding))
    entries = read_nbest(job.nbest, len(sources), job.encoding)
    members = [load_artifact(model, KIND, device=job.device) for model in job.models]
    translator = Translator.ensemble(members)

    ranked: list[list[Entry]] = [[] for _ in sources]
    with progress_bar("rescoring", len(entries), "translations") as bar:
        for start in range(0, len(entries), _ENTRIES_AT_ONCE):
            some = entries[start : start + _ENTRIES_AT_ONCE]
            sides = [sources[e.sentence] for e in some], [e.text for e in some]
            scores = translator.score(*sides, precision=job.precision)
            for entry, (log_probability, length) in zip(some, scores, strict=True):
                own = log_probability / length**job.length_penalty
                features = f"{entry.features} {FEATURE} {own:.6f}".lstrip()
                score = job.weight * own + (1 - job.weight) * entry.score
                ranked[entry.sentence].append(entry._replace(features=features, score=score))
            bar.update(len(some))
    for group in ranked:
        group.sort(key=lambda entry: -entry.score)
    if bare := [n + 1 for n, group in enumerate(ranked) if sources[n].strip() and not group]:
        log.warning("%s, %s: has no translation in %s", job.source, name_places(bare), job.nbest)
    return ranked


def lines_of(ranked: list[list[Entry]], best: bool) -> list[str]:
    """The new n-best list, or only each sentence's best translation."""
    if best:
        return [group[0].text if group else "" for group in ranked]
    return [str(entry) for group in ranked for entry in group]
