from raywe.cli.job_command import Result, job_command
from raywe.config.plot import PlotJob


@job_command(PlotJob, "model", "words")
def plot(job: PlotJob) -> Result:
    """Draw words by PCA; for an alignment, each joined to its translation."""
    from raywe.pipelines.plot import run_plot

    words = run_plot(job)
    return Result({"out": job.out, "words": len(words)}, f"{job.out}: {len(words):,} words")
