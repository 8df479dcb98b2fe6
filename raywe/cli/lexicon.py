"""`raywe lexicon`."""

from raywe.cli.job_command import Result, job_command
from raywe.config.lexicon import LexiconJob


@job_command(LexiconJob, "alignment")
def lexicon(job: LexiconJob) -> Result:
    """Write an alignment's dictionary: source word, translation, score and confidence."""
    from raywe.pipelines.lexicon import run_lexicon

    table = run_lexicon(job)
    words = len(table["source"].unique())
    return Result(
        {"out": job.out, "words": words, "pairs": len(table)},
        f"{job.out}: {len(table):,} translations of {words:,} words",
    )
