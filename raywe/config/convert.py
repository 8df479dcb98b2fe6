"""Settings for `raywe convert`."""

from pydantic import Field

from raywe.config.base import Encoding, Job, Location


class ConvertJob(Job):
    model: Location
    """An artifact or a vector file."""
    out: Location
    """Ends in .vec (word2vec text), .txt (GloVe), .bin (word2vec binary) or .parquet. Any other
    name is a folder for an artifact."""
    limit: int | None = Field(None, ge=1)
    """Keep only this many of the first, most frequent words."""
    underscores: bool = False
    """Write _ for each space inside a word; only Parquet and artifacts can hold a space."""
    encoding: Encoding = "utf-8"
    """The encoding of the file that is read. What is written is UTF-8."""
