"""Drawing word vectors, or an alignment's words with their translations."""

import logging
import os
from typing import Any

from raywe.config.plot import PlotJob
from raywe.errors import InputError
from raywe.evaluation.plots import Group, draw_words
from raywe.pipelines.load import expect_spaces, load
from raywe.storage import files

log = logging.getLogger(__name__)

_FORMATS = (".png", ".svg", ".pdf")


def plot(model: str | os.PathLike[str], out: str | os.PathLike[str], **settings: Any) -> list[str]:
    """Draw `model` into the picture `out`, and return the words that were drawn."""
    return run_plot(PlotJob.parse({"model": model, "out": out, **settings}))


def run_plot(job: PlotJob) -> list[str]:
    ending = files.suffix(job.out)
    if ending not in _FORMATS:
        raise InputError(f"{job.out}: a picture's name ends in one of {', '.join(_FORMATS)}")
    files.refuse_overwriting_inputs(job.out, [job.model])
    model = load(job.model, job.encoding)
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
