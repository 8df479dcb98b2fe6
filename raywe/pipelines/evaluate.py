"""Scoring a model against gold data."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from raywe.alignment.alignment import Alignment
from raywe.config.evaluate import EvaluateJob
from raywe.errors import InputError
from raywe.evaluation.analogy import read_questions, score_analogies
from raywe.evaluation.bleu import Translator, score_bleu
from raywe.evaluation.bli import score_bli
from raywe.evaluation.score import Score
from raywe.evaluation.similarity import read_ratings, score_similarity
from raywe.pipelines.load import expect_spaces, load
from raywe.storage.files import absolute, expand
from raywe.text.corpus_files import read_sentences
from raywe.text.dictionary import read_dictionary
from raywe.text.parallel import ParallelText
from raywe.text.tagged import read_tagged
from raywe.vectors.vectors import Vectors

Path = str | os.PathLike[str]


def evaluate(task: str, model: Any, files: Path | Sequence[Path], **settings: Any) -> Score:
    """Score `model`, which is a location or a loaded model, on the gold data in `files`."""
    is_loaded = not isinstance(model, str | os.PathLike)
    values = {"task": task, "model": repr(model) if is_loaded else model, "files": files}
    return run_evaluate(EvaluateJob.parse(values | settings), model if is_loaded else None)


def run_evaluate(job: EvaluateJob, model: Any = None) -> Score:
    """Run `job`. A `model` that is already loaded stands in for `job.model`."""
    if model is None:
        model = _load_model(job)
    if isinstance(model, Alignment):
        model = model.reverse() if job.reverse else model
        model = model.with_retrieval(job.retrieval or model.retrieval)
    elif job.reverse or job.retrieval:
        raise InputError(f"{job.model}: only an alignment takes `reverse` and `retrieval`")
    if job.lm:
        from raywe.pipelines.translate import guided

        if job.task != "bleu":
            raise InputError("only the bleu task takes `lm`")
        model = guided(model, job.lm, job.lm_weight)
    return _TASKS[job.task](job, model)


def _load_model(job: EvaluateJob) -> Any:
    try:
        return load(job.model, job.model_encoding)
    except InputError as error:  # Here, --encoding is that of the gold data.
        raise InputError(str(error).replace(" --encoding", " --model-encoding")) from None


def _analogy(job: EvaluateJob, model: Any) -> Score:
    vectors = _expect(job, getattr(model, "vectors", model), Vectors, "word vectors")
    questions = [one for file in _files(job) for one in read_questions(file, job.encoding)]
    return score_analogies(vectors, questions, job.rule, job.words, ", ".join(job.files))


def _similarity(job: EvaluateJob, model: Any) -> Score:
    first, second = expect_spaces(job.model, model)
    return score_similarity(first, second, {f: read_ratings(f, job.encoding) for f in _files(job)})


def _bli(job: EvaluateJob, model: Any) -> Score:
    alignment = _expect(job, model, Alignment, "an alignment")
    languages = alignment.source_lang, alignment.target_lang
    pairs = [
        pair for file in _files(job) for pair in read_dictionary(file, job.encoding, languages)
    ]
    return score_bli(alignment, pairs, ", ".join(job.files))


def _retrieval(job: EvaluateJob, model: Any) -> Score:
    from raywe.evaluation.retrieval import score_retrieval

    alignment = _expect(job, model, Alignment, "an alignment")
    text = _parallel_text(job, model)
    return score_retrieval(alignment, text.read(job.sentences), job.queries, text.name)


def _bleu(job: EvaluateJob, model: Any) -> Score:
    translator = _expect(job, model, Translator, "a model that translates")
    text = _parallel_text(job, model)
    return score_bleu(translator, text.read(), job.lowercase, job.bleu_tokenizer, text.name)


def _perplexity(job: EvaluateJob, model: Any) -> Score:
    from raywe.evaluation.perplexity import score_perplexity
    from raywe.lm.model import LanguageModel

    lm = _expect(job, model, LanguageModel, "a language model")
    text = read_sentences(_files(job), job.encoding, job.column)
    return score_perplexity(lm, text, ", ".join(job.files))


def _tagging(job: EvaluateJob, model: Any) -> Score:
    from raywe.evaluation.tagging import score_tagging
    from raywe.tagging.tagger import Tagger

    tagger = _expect(job, model, Tagger, "a tagger")
    column = tagger.coding.shape.column
    gold = [one for file in _files(job) for one in read_tagged(file, column, job.encoding)]
    return score_tagging(tagger, gold, ", ".join(job.files))


_TASKS: dict[str, Callable[[EvaluateJob, Any], Score]] = {
    "analogy": _analogy,
    "similarity": _similarity,
    "bli": _bli,
    "retrieval": _retrieval,
    "bleu": _bleu,
    "perplexity": _perplexity,
    "tagging": _tagging,
}


def _expect(job: EvaluateJob, model: Any, kind: Any, needed: str) -> Any:
    if not isinstance(model, kind):
        raise InputError(f"{job.model}: the {job.task} task needs {needed}, not {model!r:.80}")
    return model


def _files(job: EvaluateJob) -> list[str]:
    """The gold files as the user named them, with folders and globs opened out."""
    named = [(location, expand([location])) for location in job.files]
    found = (paths if paths != [absolute(name)] else [name] for name, paths in named)
    return list(dict.fromkeys(path for paths in found for path in paths))


def _parallel_text(job: EvaluateJob, model: Any) -> ParallelText:
    return ParallelText(
        job.files,
        columns=job.columns.split(",") if job.columns else None,
        languages=[getattr(model, name, None) for name in ("source_lang", "target_lang")],
        split=job.split,
        default_split="test",
        encoding=job.encoding,
    )
