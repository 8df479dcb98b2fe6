"""`raywe rescore`."""

from raywe.cli.job_command import Result, job_command
from raywe.config.rescore import RescoreJob


@job_command(RescoreJob, "models")
def rescore(job: RescoreJob) -> Result:
    """Re-rank an n-best list with sentence translators."""
    from raywe.pipelines.rescore import lines_of, run_rescore

    ranked = run_rescore(job)
    values = {"out": job.out, "sentences": len(ranked), "translations": sum(map(len, ranked))}
    if job.out:
        return Result(values, f"{job.out}: {values['translations']:,} translations rescored")
    lines = lines_of(ranked, job.best)
    return Result(values | {"lines": lines}, "\n".join(lines))
