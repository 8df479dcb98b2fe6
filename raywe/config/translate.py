"""Settings of `raywe translate`."""

from pydantic import Field

from raywe.config.base import Encoding, Job, Locations, Settings


class TranslateSettings(Settings):
    """How to translate."""

    top: int = Field(1, ge=1, le=100)
    """Translations for each line, best first, separated by tabs."""
    reverse: bool = False
    """Translate from an alignment's target language into its source language."""


class TranslateJob(TranslateSettings, Job):
    """Translate standard input."""

    models: Locations
    """An alignment, or one or more seq2seq models."""
    encoding: Encoding = "utf-8"
    """The encoding of standard input. The output is UTF-8."""
