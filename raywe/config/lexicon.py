"""Settings of `raywe lexicon`."""

from pydantic import Field

from raywe.config.base import Job, Location, Settings


class LexiconSettings(Settings):
    """What to export: the `lexicon` section of a job file."""

    top: int = Field(1, ge=1, le=1000)
    """Translations for each word."""
    words: int | None = Field(None, ge=1)
    """Only this many of the most frequent source words; by default all."""


class LexiconJob(LexiconSettings, Job):
    """Write an alignment's dictionary."""

    alignment: Location
    """Folder of the alignment."""
    out: Location | None = None
    """File to write: .tsv, .csv, .txt or .parquet. Only a call from Python may leave it out."""
