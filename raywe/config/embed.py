"""Settings for training word vectors."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raywe.config.base import Job, Location, Locations, TrainingSettings
from raywe.config.text import TextSettings


class EmbedSettings(TrainingSettings, TextSettings):
    """How word vectors are trained."""

    model: Literal["skipgram", "cbow", "lsa"] = "skipgram"
    """Predict a word from each neighbour, from their mean, or factorise counts."""
    loss: Literal["ns", "hs"] = "ns"
    """Negative sampling, or hierarchical softmax."""
    subwords: bool = False
    """Add character n-grams, as fastText does, so that unseen words get vectors too."""
    dim: int = Field(200, ge=1, le=4096)
    """Values in a vector."""
    window: int = Field(5, ge=1, le=100)
    """The farthest neighbour that counts."""
    negative: int = Field(5, ge=1, le=1000)
    """Noise words for each real one."""
    sample: float = Field(1e-4, ge=0, le=1)
    """Words more frequent than this share are thinned out; 0 keeps all."""
    lr: float | None = Field(None, gt=0)
    """The first learning rate; it falls to nearly zero. Otherwise 0.015, or up to 0.025 for fewer
    than 10 epochs."""
    epochs: int = Field(10, ge=1, le=10_000)
    """Passes over the corpus."""
    output_weight: float = Field(0, ge=0, le=10)
    """Add this much of each word's output vector to its vector. 0 gives word2vec's own vectors."""
    min_n: int = Field(3, ge=1, le=32)
    """The shortest character n-gram."""
    max_n: int = Field(6, ge=1, le=32)
    """The longest character n-gram."""
    buckets: int = Field(2_000_000, ge=1, lt=2**31)
    """Hash buckets for n-grams. Only those in use take memory."""
    lsa_matrix: Literal["ppmi", "tfidf"] = "ppmi"
    """What LSA factorises: words by neighbours, or words by lines."""
    continue_from: Location | None = None
    """Vectors that raywe trained, to train further. New words are added to theirs."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads for each worker. Otherwise the cores are shared out."""
    servers: int | None = Field(None, ge=1, le=1024)
    """Parameter servers on Ray. Otherwise one for every two workers, and at least two."""
    repeatable: bool = False
    """Give the same vectors for the same seed and workers, by using one CPU thread in each."""
    checkpoint_minutes: float = Field(5, gt=0)
    """Time between checkpoints, from which the same command resumes."""

    @property
    def rate(self) -> float:
        """Many small steps give better vectors than few large ones, but they must add up."""
        return self.lr or min(max(0.15 / self.epochs, 0.015), 0.025)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.min_n > self.max_n:
            raise ValueError("min_n is above max_n")
        if self.model == "lsa" and (self.subwords or self.continue_from):
            raise ValueError("lsa has no subwords and cannot be continued")
        if self.output_weight and (self.loss == "hs" or self.model == "lsa"):
            raise ValueError("output_weight needs negative sampling")
        if self.repeatable and self.device == "cuda":
            raise ValueError("repeatable training runs on the CPU; leave device as auto")
        return self


class EmbedJob(EmbedSettings, Job):
    """Word vectors from raw or prepared text."""

    PLACEMENT = Job.PLACEMENT | {"threads", "servers", "checkpoint_minutes"}

    corpus: Locations
    """Text, Parquet, JSON Lines, CSV or TSV (files, folders, globs, URLs), or a prepared corpus."""
    out: Location
    """The folder to write."""
