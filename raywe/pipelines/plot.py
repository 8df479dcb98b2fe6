"""Drawing word vectors, an alignment's word pairs, or what a translator makes of sentences."""

import itertools
import logging
import os
from typing import Any

from raywe.config.plot import PlotJob
from raywe.errors import InputError
from raywe.evaluation.bleu import bleu_by_length
from raywe.evaluation.plots import Group, draw_bleu_by_length, draw_words
from raywe.pipelines.load import expect_spaces, load
from raywe.storage import files
from raywe.text.parallel import ParallelText

log = logging.getLogger(__name__)

_FORMATS = (".png", ".svg", ".pdf")


def plot(model: str | os.PathLike[str], out: str | os.PathLike[str], **settings: Any) -> list[str]:
    """Draw `model` into the picture `out`, and return the labels of what was drawn."""
    return run_plot(PlotJob.parse({"model": model, "out": out, **settings}))


def run_plot(job: PlotJob) -> list[str]:
    ending = files.suffix(job.out)
    if ending not in _FORMATS:
        raise InputError(f"{job.out}: a picture's name ends in one of {', '.join(_FORMATS)}")
    files.refuse_overwriting_inputs(job.out, filter(None, [job.model, job.source, job.target]))
    model = load(job.model, job.encoding)
    if hasattr(model, "sentence_vectors"):
        return (_plot_bleu if job.target else _plot_sentences)(job, model, ending[1:])
    if job.source or job.target:
        raise InputError(f"{job.model}: only a sentence translator takes source and target")
    source, target = expect_spaces(job.model, model)
    asked = list(dict.fromkeys(job.words)) or source.words[: job.top]
    matrix, found = source.lookup(asked)
    words = [word for word, known in zip(asked, found, strict=True) if known]
    if len(words) < 2:
        raise InputError(f"{job.model}: knows {len(words)} of these words; a plot needs two")
    if unknown := [word for word, known in zip(asked, found, strict=True) if not known]:
        log.warning("not in the vocabulary, so not drawn: %s", ", ".join(unknown))

    groups = [Group(getattr(model, "source_lang", ""), words, matrix[found])]
    if source is not target:
        translations = [candidates[0].word for candidates in model.candidates(words, 1)]
        groups.append(Group(model.target_lang, translations, target.lookup(translations)[0]))
    with files.replace_file(job.out) as file:
        draw_words(file, ending[1:], groups)
    return words


def _plot_sentences(job: PlotJob, model: Any, image_format: str) -> list[str]:
    lines = filter(str.strip, files.read_lines(job.source, job.encoding)) if job.source else []
    sentences = list(dict.fromkeys([*job.words, *itertools.islice(lines, job.top)]))
    if len(sentences) < 2:
        raise InputError(f"{job.model}: name two or more sentences to draw, or give --source")
    group = Group(model.source_lang, sentences, model.sentence_vectors(sentences))
    with files.replace_file(job.out) as file:
        draw_words(file, image_format, [group])
    return sentences


def _plot_bleu(job: PlotJob, model: Any, image_format: str) -> list[str]:
    if not (job.source and job.target):
        raise InputError("target needs source")
    text = ParallelText([job.source, job.target], encoding=job.encoding).read()
    bands = bleu_by_length(text, model.translate(text.source))
    with files.replace_file(job.out) as file:
        draw_bleu_by_length(file, image_format, bands)
    return [f"{b.words} words: BLEU {b.bleu:.1f} over {b.sentences:,} sentences" for b in bands]
