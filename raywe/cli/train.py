"""`raywe train`."""

from cyclopts import App

from raywe.cli.job_command import Result, job_command
from raywe.config.seq2seq import Seq2SeqJob

train = App(name="train", help="Train a sentence translator.")


@train.command(name="seq2seq")
@job_command(Seq2SeqJob)
def seq2seq(job: Seq2SeqJob) -> Result:
    """Train a sentence translator on parallel text."""
    from raywe.pipelines.seq2seq import run_seq2seq

    model = run_seq2seq(job)
    summary = model.summary
    text = (
        f"{job.out}: {model.source_lang} to {model.target_lang}, "
        f"{summary['parameters']:,} weights, "
        f"{summary['epochs']:.1f} epochs in {summary['train_seconds']:.0f} s"
    )
    if summary["valid_loss"] is not None:
        text += f"; validation loss {summary['valid_loss']:.3f}"
    if summary["stopped_early"]:
        text += "; stopped early, as it had ceased to fall"
    languages = {"source_lang": model.source_lang, "target_lang": model.target_lang}
    return Result({"out": job.out, "arch": job.arch, **languages, **summary}, text)
