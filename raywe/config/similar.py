"""Settings for `raywe similar`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raywe.config.base import Encoding, Job, Location

AnalogyRule = Literal["3cosadd", "3cosmul"]


class SimilarJob(Job):
    model: Location
    """An artifact or a vector file. With an alignment, the answers are in its target language."""
    words: list[str] = Field(min_length=1)
    """The answers lie near all of these."""
    negative: list[str] = Field([])
    """A word that the answers lie away from. May be repeated."""
    analogy: bool = False
    """Read three words as: the first is to the second as the third is to what?"""
    top: int = Field(10, ge=1)
    """How many answers to give."""
    rule: AnalogyRule = "3cosadd"
    """How several words are combined."""
    encoding: Encoding = "utf-8"
    """The encoding of a vector file."""

    @model_validator(mode="after")
    def _analogy_has_three_words(self) -> Self:
        if self.analogy and (len(self.words) != 3 or self.negative):
            raise ValueError("an analogy takes just three words, as in: man king woman")
        return self
