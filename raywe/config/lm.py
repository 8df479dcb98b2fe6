"""Settings for training a language model, sampling from it, and translating with its help."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raywe.config.base import Encoding, Job, Location, Locations, Settings
from raywe.config.network import LoopSettings, NetworkJob

Rule = Literal["text", "words", "whitespace", "characters"]

MOST_WORDS = 2_000_000
"""Three ids must fit one 64-bit key."""


class LmShape(Settings):
    """The network's shape."""

    arch: Literal["lstm", "nplm"] = "lstm"
    """A stacked LSTM, or the feed-forward network of Bengio et al. 2003."""
    dim: int | None = Field(None, ge=2, le=16_384)
    """The width of the embeddings, and of the LSTM. Otherwise 256 for lstm and 96 for nplm."""
    layers: int = Field(1, ge=1, le=100)
    """lstm: layers in the stack."""
    peepholes: bool = False
    """lstm: let the gates see the cell, as in Graves 2013. Slower."""
    order: int = Field(5, ge=2, le=100)
    """nplm: the words in a window, the predicted one included."""
    hidden: int = Field(192, ge=1, le=16_384)
    """nplm: units in the tanh layer."""
    direct: bool = False
    """nplm: also connect the embeddings straight to the output."""

    @property
    def width(self) -> int:
        return self.dim or (256 if self.arch == "lstm" else 96)

    def resolved(self) -> "LmShape":
        """Only the shape, with every size spelt out, as a stored model needs it."""
        values = self.model_dump(include=set(LmShape.model_fields))
        return LmShape.parse(values | {"dim": self.width})

    @model_validator(mode="after")
    def _check_arch(self) -> Self:
        owners = {"lstm": ("layers", "peepholes"), "nplm": ("order", "hidden", "direct")}
        for arch, names in owners.items():
            for name in names:
                if arch != self.arch and getattr(self, name) != LmShape.model_fields[name].default:
                    raise ValueError(f"{name} needs arch {arch}")
        return self


class LmSettings(LoopSettings, LmShape):
    """How a language model is trained."""

    tokenizer: Rule = "text"
    """text: words as typed, and punctuation. words, whitespace: as for embed. Or characters."""
    min_count: int = Field(3, ge=1)
    """Tokens seen less often become <unk>."""
    max_words: int = Field(30_000, ge=2, le=MOST_WORDS)
    """Keep only this many of the most frequent tokens."""
    trigram: bool = True
    """Mix the network with an interpolated trigram, by weights fitted to the validation text."""
    samples: int = Field(1024, ge=0)
    """Words drawn for a batch's softmax, besides its own; 0 takes all. Scores are always exact."""
    batch_tokens: int | None = Field(None, ge=1, le=1 << 20)
    """Tokens in a batch. Otherwise up to 2,048 on a CPU and 8,192 on a GPU."""
    window: int = Field(48, ge=1, le=4096)
    """lstm: the tokens that a gradient passes back through."""
    epochs: float | None = Field(None, gt=0)
    """Passes over the text. With neither limit: 40 of a small text, or 20 million tokens."""
    lr: float = Field(6e-3, gt=0)
    """The highest learning rate."""
    warmup: int = Field(100, ge=0)
    """Updates over which the rate rises at first; at most a tenth of the run."""
    weight_decay: float = Field(0.15, ge=0)
    """Shrinks every weight by this times the learning rate at each update."""
    dropout: float = Field(0.4, ge=0, lt=1)
    """The share of values that are dropped, once it has risen."""
    dropout_epochs: int = Field(4, ge=0)
    """Dropout rises from zero over this many passes: it only helps once the data repeats."""
    validations: int = Field(15, ge=1, le=100_000)
    """How often to validate, evenly spread over the run."""
    patience: int = Field(3, ge=0)
    """Wind down after this many validations without a new best; 0 never stops early."""
    average: int = Field(3, ge=1, le=100)
    """Average up to this many of the best validated weights, as far as that lowers the loss."""


class LmJob(LmSettings, NetworkJob):
    """A language model from text."""

    text: Locations
    """Text, Parquet, JSON Lines, CSV or TSV, a sentence or paragraph a line; or prepared text."""
    valid: Location | None = None
    """Validation text. Otherwise some lines are held out."""
    vocabulary: Location | None = None
    """A file of tokens, one a line, to use instead of those that min_count and max_words choose."""
    encoding: Encoding = "utf-8"
    """The encoding of text files."""
    column: str | None = None
    """The text column of Parquet, JSON Lines, CSV or TSV files. Otherwise text, or the only one."""


class GenerateSettings(Settings):
    """How to sample."""

    prompt: str = Field("", max_length=100_000)
    """The text that each line begins with."""
    lines: int = Field(1, ge=1, le=100_000)
    """How many lines to sample."""
    max_tokens: int = Field(200, ge=1, le=100_000)
    """A line is cut off after this many new tokens."""
    temperature: float = Field(1, ge=0, le=100)
    """Below 1 favours likely tokens; 0 always takes the likeliest."""
    seed: int = Field(1, ge=0, lt=2**31)
    """Seed for the draws."""


class GenerateJob(GenerateSettings, Job):
    """Sample text from a language model."""

    model: Location
    """A language model."""


class GuideSettings(Settings):
    """A language model's part in translating with an alignment."""

    lm: Location | None = None
    """With an alignment: a model of the target language, to choose words and their order."""
    lm_weight: float = Field(0.1, gt=0, le=100)
    """What the language model's log-probability counts for, beside the dictionary's scores."""
