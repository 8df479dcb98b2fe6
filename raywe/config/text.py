"""Settings for reading text and building a vocabulary."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Encoding, Job, Location, Locations, PlacementSettings, Settings


class TextSettings(Settings):
    """How text becomes words."""

    encoding: Encoding = "utf-8"
    """The encoding of text files."""
    column: str | None = None
    """The text column of Parquet, JSON Lines, CSV or TSV files. Otherwise text, or the only one."""
    tokenizer: Literal["words", "whitespace"] = "words"
    """words: lower-cased runs of letters and digits. whitespace: split at spaces, keep case."""
    min_count: int = Field(5, ge=1)
    """Words seen less often are dropped."""
    max_words: int | None = Field(None, ge=2)
    """Keep only this many of the most frequent words."""
    phrases: int = Field(0, ge=0, le=8)
    """Passes that join frequent pairs, such as new_york."""
    phrase_threshold: float = Field(100, gt=0)
    """The score that joins a pair in the last pass. Each earlier pass asks for twice as much."""


class PrepareJob(TextSettings, PlacementSettings, Job):
    """Text to tokenised Parquet shards and a vocabulary."""

    PLACEMENT = Job.PLACEMENT | {"workers"}

    text: Locations
    """Text, Parquet, JSON Lines, CSV or TSV, maybe compressed: files, folders, globs or URLs."""
    out: Location
    """The folder to write."""
