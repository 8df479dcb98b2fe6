from raywe.cli.job_command import Result, job_command
from raywe.config.similar import SimilarJob


@job_command(SimilarJob, "model", "words")
def similar(job: SimilarJob) -> Result:
    """List the nearest neighbours of some words, or solve an analogy."""
    from raywe.pipelines.similar import run_similar

    neighbours = run_similar(job)
    text = "\n".join(f"{word}\t{score:.4f}" for word, score in neighbours)
    return Result({"neighbours": [neighbour._asdict() for neighbour in neighbours]}, text)
