"""`raywe serve`."""

from raywe.cli.job_command import job_command
from raywe.config.serve import ServeJob


@job_command(ServeJob, "models")
def serve(job: ServeJob) -> None:
    """Answer translation requests over HTTP, with LibreTranslate's API, until stopped."""
    from raywe.pipelines.serve import run_serve

    run_serve(job)
