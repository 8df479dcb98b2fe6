"""Settings of `raywe translate`."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Encoding, Job, Locations
from raywe.config.lm import GuideSettings
from raywe.config.seq2seq import SearchSettings


class TranslateSettings(GuideSettings, SearchSettings):
    """How to translate."""

    top: int = Field(1, ge=1, le=100)
    """Translations for each line, best first, separated by tabs."""
    scores: bool = False
    """seq2seq, lm: take each line as one sentence, and put its score after each translation."""
    reverse: bool = False
    """Translate from an alignment's target language into its source language."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """seq2seq, lm: where to compute; auto takes a GPU when there is one."""


class TranslateJob(TranslateSettings, Job):
    """Translate standard input."""

    models: Locations
    """An alignment, or one or more seq2seq models."""
    encoding: Encoding = "utf-8"
    """The encoding of standard input. The output is UTF-8."""
