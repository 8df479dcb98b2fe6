from raywe.cli.job_command import Result, job_command
from raywe.config.evaluate import EvaluateJob


@job_command(EvaluateJob, "task", "model", "files")
def evaluate(job: EvaluateJob) -> Result:
    """Score a model against gold data."""
    from raywe.pipelines.evaluate import run_evaluate

    score = run_evaluate(job)
    return Result(score.to_json(), str(score))
