"""`raywe align`."""

from functools import wraps
from typing import TYPE_CHECKING, Any

from raywe.cli.job_command import Result, job_command, show
from raywe.config.align import AlignJob
from raywe.errors import AlignmentFailedError

if TYPE_CHECKING:
    from raywe.alignment.alignment import Alignment


@job_command(AlignJob, "source", "target")
def _align(job: AlignJob) -> Result:
    """Map two sets of word vectors into one space."""
    from raywe.pipelines.align import run_align

    return _describe(run_align(job), job.out)


@wraps(_align)
def align(*arguments: Any, **flags: Any) -> None:
    try:
        _align(*arguments, **flags)
    except AlignmentFailedError as failure:
        from raywe.pipelines.align import FailedAlignment

        # A script gets its object, and the exit status too.
        if flags.get("json") and isinstance(failure, FailedAlignment):
            show(_describe(failure.alignment, failure.out), as_json=True)
        raise


def _describe(alignment: "Alignment", out: str | None) -> Result:
    summary = alignment.summary
    values = {
        "out": out,
        "verdict": alignment.verdict,
        "criterion": alignment.criterion,
        "source_lang": alignment.source_lang,
        "target_lang": alignment.target_lang,
        **summary,
        "trials": len({trial["number"] for trial in summary["trials"]}),
    }
    lines = [
        f"{out}: {alignment.source_lang} to {alignment.target_lang} {alignment.verdict}, "
        f"criterion {alignment.criterion:.3f}",
        summary["reason"],
    ]
    if test := summary.get("test"):
        lines.append(f"P@1 {test['score']:.1f} on the test dictionary")
    return Result(values, "\n".join([*lines, f"report: {out}/report.html"]))
