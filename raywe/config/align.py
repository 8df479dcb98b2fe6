"""Settings of `raywe align`."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Encoding, Job, Language, Location, TrainingSettings

Method = Literal["auto", "adversarial", "self-learning", "identical", "supervised"]
Retrieval = Literal["csls", "nearest", "inverted-softmax"]


class AlignSettings(TrainingSettings):
    """How to align: the `align` section of a job file."""

    method: Method = "auto"
    """auto, adversarial and self-learning use no dictionary and no spelling. identical starts from
    words spelt alike, and supervised from --dictionary."""
    dictionary: Location | None = None
    """Word pairs to learn from, for --method supervised."""
    test_dictionary: Location | None = None
    """Word pairs for the report to score with. They reach neither training nor selection."""
    retrieval: Retrieval = "csls"
    """How translations are ranked."""
    workers: int | None = Field(None, ge=1, le=4096)  # type: ignore[assignment]
    """Trials to run at once; by default one for each core of the cluster. 1 starts no Ray."""


class AlignJob(AlignSettings, Job):
    """Map two sets of word vectors into one space."""

    source: Location
    """Vectors of the source language: an artifact or a vector file."""
    target: Location
    """Vectors of the target language."""
    out: Location | None = None
    """Folder for the alignment and its report."""
    source_lang: Language | None = None
    """Code of the source language; by default taken from the name of its vectors."""
    target_lang: Language | None = None
    """Code of the target language."""
    encoding: Encoding = "utf-8"
    """Encoding of vector files and dictionaries."""
