"""The job file of the whole job: two corpora in, a served dictionary out."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from raywe.config.align import AlignSettings
from raywe.config.base import Encoding, Job, Language, Location, Locations, Settings, as_list
from raywe.config.embed import EmbedSettings
from raywe.config.lexicon import LexiconSettings
from raywe.config.lm import LmSettings
from raywe.config.serve import ServeSettings


class Side(Settings):
    """One language, and where its words come from."""

    lang: Language
    corpus: Locations | None = None
    """Its text, or a prepared corpus."""
    vectors: Location | None = None
    """Vectors that exist already."""
    generated: int | None = Field(None, ge=1, le=10_000_000)
    """This many sentences from raywe's own toy grammar, for en and fr."""
    encoding: Encoding | None = None
    """Overrides embed.encoding for this corpus."""
    column: str | None = None
    """Overrides embed.column for this corpus."""

    @model_validator(mode="before")
    @classmethod
    def _prefer_real_text(cls, values: object) -> object:
        """So that --set source.corpus=... turns the quick start into a real job."""
        if isinstance(values, str):
            raise ValueError("is a section; set its corpus or vectors, as in source.corpus=en.txt")
        if isinstance(values, dict) and (values.get("corpus") or values.get("vectors")):
            return values | {"generated": None}
        return values

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        given = [name for name in ("corpus", "vectors", "generated") if getattr(self, name)]
        if len(given) != 1:
            advice = f"; {given[0]}=null clears that one" if given else ""
            raise ValueError(f"give one of corpus, vectors and generated{advice}")
        if self.generated and self.lang not in ("en", "fr"):
            raise ValueError("only en and fr can be generated")
        return self


class EvaluateStage(Settings):
    dictionary: Location | None = None
    """Word pairs to score with. They reach neither training nor selection."""
    encoding: Encoding = "utf-8"


class ServeStage(ServeSettings):
    keep: bool = False
    """Stay up until interrupted. Otherwise the endpoint answers `translate` and stops."""


class DictionaryJob(Job):
    """Every stage in turn. Each section takes the settings of the command of its name."""

    source: Side
    target: Side
    out: Location
    """The folder for every stage's result."""
    embed: EmbedSettings = Field(default_factory=EmbedSettings)
    align: AlignSettings = Field(default_factory=AlignSettings)
    evaluate: EvaluateStage = Field(default_factory=EvaluateStage)
    lexicon: LexiconSettings = Field(default_factory=LexiconSettings)
    lm: LmSettings | None = None
    """Also train a language model on the target corpus, and translate with its help."""
    translate: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    """Texts to translate at the end: over HTTP if there is a `serve` section."""
    serve: ServeStage | None = None
    address: str | None = None
    """A Ray cluster to run on. Otherwise RAY_ADDRESS, or a private Ray on this machine."""

    @model_validator(mode="after")
    def _check_languages(self) -> Self:
        if self.source.lang.casefold() == self.target.lang.casefold():
            raise ValueError("source.lang and target.lang are the same")
        if self.embed.continue_from:
            raise ValueError("embed.continue_from would apply to both languages; use raywe embed")
        if self.embed.address or self.align.address or (self.lm and self.lm.address):
            raise ValueError("give address once, outside the sections")
        if self.lm and self.target.vectors:
            raise ValueError("lm needs target.corpus to learn from")
        if self.lm and self.lm.tokenizer == "characters":
            raise ValueError("lm.tokenizer: translating needs a model of words")
        return self

    @model_validator(mode="before")
    @classmethod
    def _fill_empty_sections(cls, values: object) -> object:
        sections = ("embed", "align", "evaluate", "lexicon")
        if not isinstance(values, dict):
            return values
        return {
            key: {} if key in sections and value is None else value for key, value in values.items()
        }
