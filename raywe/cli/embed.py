"""`raywe embed`."""

from raywe.cli.job_command import Result, job_command
from raywe.config.embed import EmbedJob


@job_command(EmbedJob, "corpus")
def embed(job: EmbedJob) -> Result:
    """Train word vectors."""
    from raywe.pipelines.embed import run_embed

    vectors = run_embed(job)
    summary = vectors.summary
    text = f"{job.out}: {len(vectors):,} words x {vectors.dim} in {summary['train_seconds']:.1f} s"
    if summary["losses"]:
        text += "\nloss by epoch: " + " ".join(f"{loss:.3f}" for loss in summary["losses"])
    return Result({"out": job.out, "words": len(vectors), "dim": vectors.dim, **summary}, text)
