from raywe.cli.job_command import Result, job_command
from raywe.config.plot import PlotJob


@job_command(PlotJob, "model", "words")
def plot(job: PlotJob) -> Result:
    """Draw words by PCA; for an alignment, each joined to its translation.

    For a sentence translator: sentences by PCA, or BLEU by sentence length.
    """
    from raywe.pipelines.plot import run_plot

    drawn = run_plot(job)
    if job.target:
        return Result({"out": job.out, "bleu_by_length": drawn}, "\n".join([job.out, *drawn]))
    unit = "sentences" if job.source else "words"
    return Result({"out": job.out, unit: len(drawn)}, f"{job.out}: {len(drawn):,} {unit}")
