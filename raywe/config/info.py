"""Settings for `raywe info`."""

from raywe.config.base import Encoding, Job, Location


class InfoJob(Job):
    model: Location
    """An artifact of any kind, or a vector file."""
    encoding: Encoding = "utf-8"
    """The encoding of a vector file."""
