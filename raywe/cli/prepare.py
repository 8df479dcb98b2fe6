"""`raywe prepare`."""

from raywe.cli.job_command import Result, job_command
from raywe.config.text import PrepareJob


@job_command(PrepareJob, "text")
def prepare(job: PrepareJob) -> Result:
    """Turn text into tokenised Parquet shards and a vocabulary."""
    from raywe.pipelines.prepare import run_prepare

    corpus = run_prepare(job)
    words, shards = len(corpus.vocab), len(corpus.shards)
    return Result(
        {"out": job.out, "tokens": corpus.tokens, "words": words, "shards": shards},
        f"{job.out}: {corpus.tokens:,} tokens, {words:,} words",
    )
