"""Settings for `raywe plot`."""

from pydantic import Field

from raywe.config.base import Encoding, Job, Location

MAX_WORDS = 2000


class PlotJob(Job):
    model: Location
    """Word vectors or an alignment."""
    words: list[str] = Field([], max_length=MAX_WORDS)
    """The words to draw; by default, the most frequent."""
    out: Location
    """The picture: .png, .svg or .pdf."""
    top: int = Field(60, ge=2, le=MAX_WORDS)
    """How many frequent words to draw when none are named."""
    encoding: Encoding = "utf-8"
    """The encoding of a vector file."""
