"""Settings of `raywe rescore`."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Encoding, Job, Location, Locations
from raywe.config.seq2seq import PrecisionSettings


class RescoreJob(PrecisionSettings, Job):
    """Re-rank another system's n-best list."""

    models: Locations
    """One or more seq2seq models; several make an ensemble."""
    source: Location
    """The source sentences, one a line."""
    nbest: Location
    """Moses's format: sentence number from 0 ||| translation ||| features ||| score."""
    out: Location | None = None
    """The file to write. Otherwise standard output."""
    weight: float = Field(0.5, ge=0, le=1)
    """The models' share of the new score. The rest is the list's own score."""
    length_penalty: float = Field(0, ge=0, le=5)
    """The models' log-probability is divided by the length to this power."""
    best: bool = False
    """Give only the best translation, one line for each source line."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute; auto takes a GPU when there is one."""
    encoding: Encoding = "utf-8"
    """The encoding of both files. The output is UTF-8."""
