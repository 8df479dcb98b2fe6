"""Settings for `raywe plot`."""

from pydantic import Field

from raywe.config.base import Encoding, Job, Location

MAX_WORDS = 2000


class PlotJob(Job):
    model: Location
    """Word vectors, an alignment, or a sentence translator."""
    words: list[str] = Field([], max_length=MAX_WORDS)
    """The words to draw; by default, the most frequent. For a translator, sentences."""
    out: Location
    """The picture: .png, .svg or .pdf."""
    top: int = Field(60, ge=2, le=MAX_WORDS)
    """How many frequent words to draw when none are named."""
    source: Location | None = None
    """seq2seq: a file of sentences, one a line, whose first `top` are drawn."""
    target: Location | None = None
    """seq2seq: their translations. With these, BLEU is drawn by the source's length."""
    encoding: Encoding = "utf-8"
    """The encoding of a vector file, or of source and target."""
