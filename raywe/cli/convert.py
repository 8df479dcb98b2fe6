from raywe.cli.job_command import Result, job_command
from raywe.config.convert import ConvertJob


@job_command(ConvertJob, "model", "out")
def convert(job: ConvertJob) -> Result:
    """Convert word vectors between formats, by the ending of OUT."""
    from raywe.pipelines.convert import run_convert

    vectors = run_convert(job)
    values = {"out": job.out, "words": len(vectors), "dim": vectors.dim}
    return Result(values, f"{job.out}: {len(vectors):,} words x {vectors.dim}")
