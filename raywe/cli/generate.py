"""`raywe generate`."""

from raywe.cli.job_command import Result, job_command
from raywe.config.lm import GenerateJob


@job_command(GenerateJob, "model")
def generate(job: GenerateJob) -> Result:
    """Sample text from a language model."""
    from raywe.lm.sampling import sample_lines
    from raywe.pipelines.lm import open_lm

    lines = list(sample_lines(open_lm(job.model), job))
    return Result({"lines": lines}, "\n".join(lines))
