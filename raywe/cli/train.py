"""`raywe train`."""

from typing import Any

from cyclopts import App

from raywe.cli.job_command import Result, job_command
from raywe.config.lm import LmJob
from raywe.config.seq2seq import Seq2SeqJob
from raywe.config.tagger import TaggerJob

train = App(name="train", help="Train a sentence translator, a language model or a tagger.")


@train.command(name="seq2seq")
@job_command(Seq2SeqJob)
def seq2seq(job: Seq2SeqJob) -> Result:
    """Train a sentence translator on parallel text."""
    from raywe.pipelines.seq2seq import run_seq2seq

    model = run_seq2seq(job)
    languages = {"source_lang": model.source_lang, "target_lang": model.target_lang}
    values = {"out": job.out, "arch": job.arch, **languages, **model.summary}
    return _trained(values, f"{model.source_lang} to {model.target_lang}", "valid_loss")


@train.command(name="lm")
@job_command(LmJob, "text")
def lm(job: LmJob) -> Result:
    """Train a language model on text."""
    from raywe.pipelines.lm import run_lm

    model = run_lm(job)
    values = {"out": job.out, "arch": job.arch, "words": len(model.tokens), **model.summary}
    return _trained(values, f"{job.arch}, a vocabulary of {values['words']:,}", "valid_perplexity")


@train.command(name="tagger")
@job_command(TaggerJob, "data")
def tagger(job: TaggerJob) -> Result:
    """Train a BiLSTM-CRF tagger on CoNLL-U, or on a word and its tag on each line."""
    from raywe.pipelines.tagger import run_tagger

    model = run_tagger(job)
    values = {"out": job.out, "tags": model.tags, **model.summary}
    return _trained(values, f"{len(model.tags):,} tags", "valid_accuracy")


def _trained(values: dict[str, Any], what: str, figure: str) -> Result:
    """`values` holds `out` and the run's summary, of which `figure` is the one to show."""
    text = (
        f"{values['out']}: {what}, {values['parameters']:,} weights, "
        f"{values['epochs']:.1f} epochs in {values['train_seconds']:.0f} s"
    )
    if values[figure] is not None:
        text += f"; {figure.replace('valid_', 'validation ')} {values[figure]:.3f}"
    if values["stopped_early"]:
        text += "; stopped early, as it had ceased to fall"
    return Result(values, text)
