"""Settings of `raywe train tagger` and `raywe tag`."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Encoding, Job, Location, Settings
from raywe.config.network import LoopSettings, NetworkJob


class TaggerShape(Settings):
    """What a stored tagger needs to know about itself."""

    dim: int = Field(128, ge=1, le=8192)
    """The width of a word's embedding, and of each LSTM."""
    layers: int = Field(1, ge=1, le=16)
    """LSTM layers."""
    direction: Literal["both", "forward", "backward"] = "both"
    """Which way the sentence is read."""
    crf: bool = True
    """Score whole sequences of tags. Otherwise each word's tag is chosen alone."""
    spelling: bool = True
    """See a word's prefixes, suffixes and pattern of capitals and digits."""
    column: Literal["upos", "xpos"] = "upos"
    """Which of CoNLL-U's tags to learn."""


class TaggerSettings(TaggerShape, LoopSettings):
    """How a tagger is trained."""

    max_minutes: float | None = Field(None, gt=0)
    """Train for at most this long. The learning rate's schedule is fitted to it."""
    epochs: float | None = Field(None, gt=0)
    """Passes over the data. Otherwise 20; fewer for a large file, and more for a tiny one."""
    lr: float = Field(1e-2, gt=0)
    """The highest learning rate."""
    weight_decay: float = Field(0.2, ge=0)
    """Shrinks every weight by this times the learning rate at each update."""
    dropout: float = Field(0.55, ge=0, lt=1)
    """The share of values that are dropped, once it has risen."""
    dropout_epochs: int = Field(0, ge=0)
    """Dropout rises from zero over this many passes."""
    validations: int = Field(10, ge=1, le=100_000)
    """How often to validate, evenly spread over the run."""
    word_dropout: float = Field(2, ge=0)
    """A word or affix that occurs n times is hidden with a chance of this / (this + n)."""
    batch_tokens: int | None = Field(None, ge=1, le=1_000_000)
    """Words in a batch, with padding. Otherwise by the size of the data."""
    vector_words: int = Field(200_000, ge=1)
    """Keep only this many of the most frequent words of `vectors`."""


class TaggerJob(TaggerSettings, NetworkJob):
    """Train a tagger."""

    data: Location
    """CoNLL-U, or a word and its tag on each line with blank lines between sentences."""
    valid: Location | None = None
    """Tagged sentences on which to choose the best weights."""
    vectors: Location | None = None
    """Word vectors to start from: an artifact or a vector file. The tagger keeps a copy."""
    encoding: Encoding = "utf-8"
    """The encoding of the tagged files."""


class TagSettings(Settings):
    """How text is tagged."""

    format: Literal["auto", "text", "conllu"] = "auto"
    """text: a sentence on each line. auto: CoNLL-U if the input starts as such."""
    tokenizer: Literal["learnt", "whitespace"] = "learnt"
    """Split text into words as the training data does, or only at spaces."""


class TagJob(TagSettings, Job):
    """Tag a file or standard input."""

    model: Location
    """A tagger."""
    file: Location | None = None
    """Text or CoNLL-U. Otherwise standard input."""
    encoding: Encoding = "utf-8"
    """The encoding of the input. The output is UTF-8."""
