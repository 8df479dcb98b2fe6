"""Settings for `raywe evaluate`."""

from typing import Literal

from pydantic import Field

from raywe.config.align import Retrieval
from raywe.config.base import Encoding, Job, Location, Locations
from raywe.config.lm import GuideSettings
from raywe.config.similar import AnalogyRule

Task = Literal["analogy", "similarity", "bli", "retrieval", "bleu", "perplexity", "tagging"]


class EvaluateJob(GuideSettings, Job):
    task: Task
    """What to measure."""
    model: Location
    """An artifact, or a vector file."""
    files: Locations
    """The gold data. For retrieval and bleu: two line-aligned files, or one TSV or Parquet file."""
    encoding: Encoding = "utf-8"
    """The encoding of the gold data."""
    model_encoding: Encoding = "utf-8"
    """The encoding of a vector file."""
    reverse: bool = False
    """Use an alignment from its target language to its source."""
    retrieval: Retrieval | None = None
    """bli, retrieval, bleu: rank by this rule, and not the alignment's own."""
    rule: AnalogyRule = "3cosadd"
    """analogy: how the three words are combined."""
    words: int = Field(300_000, ge=4)
    """analogy: use only this many of the most frequent words."""
    columns: str | None = Field(None, pattern=r"^[^,]+,[^,]+$")
    """retrieval, bleu: the source and target columns, by name or number, as in en,fr."""
    column: str | None = None
    """perplexity: the text column of a table. Otherwise text, or the only one."""
    split: str | None = None
    """retrieval, bleu: the rows to use, by Parquet column `split`; test if it has one, or `all`."""
    queries: int = Field(2000, ge=1)
    """retrieval: how many source sentences to look for, evenly spaced."""
    sentences: int = Field(200_000, ge=2)
    """retrieval: search among the first so many pairs."""
    lowercase: bool = False
    """bleu: ignore case."""
    bleu_tokenizer: Literal["13a", "intl", "zh", "char", "none"] = "13a"
    """bleu: how sacreBLEU splits words."""
