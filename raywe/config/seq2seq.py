"""Settings for training a sentence translator."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from raywe.config.base import Encoding, Language, Location, Settings, as_list
from raywe.config.network import LoopSettings, NetworkJob

Device = Annotated[str, Field(pattern=r"^(cpu|cuda:\d+)$")]

_DIM_AND_LAYERS = {"transformer": (192, 3), "attention": (256, 2), "lstm": (384, 2)}


class Architecture(Settings):
    """The network's shape."""

    arch: Literal["transformer", "attention", "lstm"] = "transformer"
    """A Transformer, an LSTM with attention, or the plain LSTM of Sutskever et al. 2014."""
    dim: int | None = Field(None, ge=2, le=16_384)
    """The width. Otherwise 192 for transformer, 256 for attention and 384 for lstm."""
    layers: int | None = Field(None, ge=1, le=100)
    """Layers in the encoder, and in the decoder. Otherwise 3 for transformer, else 2."""
    heads: int = Field(4, ge=1)
    """Attention heads."""
    feed_forward: int | None = Field(None, ge=1, le=65_536)
    """transformer: the width of the feed-forward blocks. Otherwise twice dim."""
    reverse_source: bool = True
    """lstm: read the source backwards."""

    @property
    def width(self) -> int:
        return self.dim or _DIM_AND_LAYERS[self.arch][0]

    @property
    def depth(self) -> int:
        return self.layers or _DIM_AND_LAYERS[self.arch][1]

    @property
    def inner_width(self) -> int:
        return self.feed_forward or 2 * self.width

    def resolved(self) -> "Architecture":
        """Only the shape, with every size spelt out, as a stored model needs it."""
        sizes = {"dim": self.width, "layers": self.depth, "feed_forward": self.inner_width}
        return Architecture.parse(self.model_dump(include=set(Architecture.model_fields)) | sizes)

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.arch != "lstm" and (self.width % self.heads or self.width % 2):
            raise ValueError(f"dim {self.width} must be even and a multiple of heads {self.heads}")
        return self


class Seq2SeqSettings(LoopSettings, Architecture):
    """How a sentence translator is trained."""

    tokens: Literal["pieces", "words"] = "pieces"
    """SentencePiece pieces that both languages share, or each language's whole words."""
    vocab_size: int | None = Field(None, ge=5, le=2_000_000)
    """The most pieces (otherwise 6,000), or the most source words (otherwise 30,000)."""
    target_vocab_size: int | None = Field(None, ge=5, le=2_000_000)
    """words: the most target words. Otherwise as many as for the source."""
    max_length: int = Field(200, ge=2, le=4096)
    """Pairs with more tokens than this on a side are left out of training."""
    batch_tokens: int | None = Field(None, ge=1)
    """Tokens a side in a batch, with padding. Otherwise up to 2,048 on a CPU, 4,096 on a GPU."""
    batch_sentences: int | None = Field(None, ge=1)
    """Pairs in a batch, instead of batch_tokens."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of each target's probability that is spread over all tokens."""
    consistency: float = Field(0, ge=0)
    """R-Drop: run each pair twice, and add this times their divergence. Twice the work."""
    layer_devices: Annotated[list[Device], BeforeValidator(as_list)] = Field([])
    """lstm: spread the layers over these devices, as in cuda:0; the last has the softmax."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.layer_devices and (self.arch != "lstm" or self.workers > 1):
            raise ValueError("layer_devices needs arch lstm and one worker")
        if self.batch_tokens and self.batch_sentences:
            raise ValueError("give batch_tokens or batch_sentences, not both")
        if self.target_vocab_size and self.tokens != "words":
            raise ValueError("target_vocab_size needs tokens: words; pieces are shared")
        return self


class Seq2SeqJob(Seq2SeqSettings, NetworkJob):
    """A sentence translator from parallel text."""

    PLACEMENT = NetworkJob.PLACEMENT | {"layer_devices"}

    source: Location
    """Source sentences, one a line. Without target: a TSV or Parquet file with both sides."""
    target: Location | None = None
    """Their translations, line by line."""
    valid_source: Location | None = None
    """Validation text, like source. Otherwise a Parquet file's valid split, or held-out pairs."""
    valid_target: Location | None = None
    """Its translations."""
    source_lang: Language | None = None
    """The source language's code. Otherwise from the name of the column or the file."""
    target_lang: Language | None = None
    """The target language's code, likewise."""
    columns: str | None = Field(None, pattern=r"^[^,]+,[^,]+$")
    """In one file, the source and target columns, by name or number, as in en,fr."""
    split: str | None = None
    """The rows to train on, by Parquet column `split`; train if it has one, or `all`."""
    encoding: Encoding = "utf-8"
    """The encoding of the text."""
    source_vectors: Location | None = None
    """words: start the source embeddings from these vectors, or an alignment's source side."""
    target_vectors: Location | None = None
    """words: likewise for the target."""

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if self.valid_target and not self.valid_source:
            raise ValueError("valid_target needs valid_source")
        if (self.source_vectors or self.target_vectors) and self.tokens != "words":
            raise ValueError("source_vectors and target_vectors need tokens: words")
        return self


class PrecisionSettings(Settings):
    """How exactly a trained translator computes."""

    precision: Literal["auto", "int8", "int16", "fp32"] = "auto"
    """seq2seq, for Transformers on a CPU with VNNI: auto is int16; small ones search in int8."""


class SearchSettings(PrecisionSettings):
    """How a sentence translator looks for translations."""

    beam: int = Field(5, ge=1, le=200)
    """seq2seq, lm: partial translations kept at each step; 1 is greedy."""
    length_penalty: float = Field(1, ge=0, le=5)
    """seq2seq: a score is the log-probability over the length to this power."""
    batch_size: int | None = Field(None, ge=1, le=100_000)
    """seq2seq, lm: sentences decoded together. Otherwise up to 64 on a CPU, 1,024 on a GPU."""
