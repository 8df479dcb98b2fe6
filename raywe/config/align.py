"""Settings of `raywe align`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from raywe.config.base import Encoding, Job, Language, Location, Settings, TrainingSettings

Method = Literal["auto", "adversarial", "self-learning", "identical", "supervised"]
MappingKind = Literal["reweighted", "procrustes", "least-squares", "rcsls"]
Retrieval = Literal["csls", "nearest", "inverted-softmax"]
Verdict = Literal["aligned", "doubtful", "failed"]


class SelfLearningSettings(Settings):
    """One self-learning trial."""

    words: int = Field(3000, ge=10, le=20_000)
    """Most frequent words to learn from."""
    dim: int = Field(56, ge=2)
    """Principal directions to start in."""
    rounds: int = Field(200, ge=1)
    """Rounds of matching words and fitting a rotation. Later trials of a search take more."""
    candidates: int = Field(300, ge=2, le=4000)
    """How many random words each word may be matched with in one round."""
    frequency_weight: float = Field(0.5, ge=0, le=1)
    """How far the first rounds favour words of similar frequency rank."""


class AdversarialSettings(Settings):
    """One adversarial trial."""

    copies: int | None = Field(None, ge=1, le=1024)
    """Games with different seeds, played as one batched model; by default 4, or 32 on a GPU."""
    finalists: int = Field(1, ge=1)
    """How many of the best copies are refined."""
    words: int = Field(3000, ge=10)
    """Most frequent words to show the discriminator."""
    dim: int | None = Field(48, ge=2)
    """Principal directions to play in; null for the vectors as they are."""
    start: Literal["signs", "identity"] = "signs"
    """The first mapping: each direction with a random sign, or unchanged."""
    hidden: int = Field(128, ge=1)
    """Width of the discriminator's hidden layers."""
    layers: int = Field(2, ge=1, le=16)
    """Hidden layers."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout on the discriminator's input."""
    smoothing: float = Field(0.1, ge=0, lt=0.5)
    """Label smoothing."""
    input_scale: float | None = Field(0.3, gt=0)
    """Typical size of one input value; null for vectors of unit length."""
    frequency_weight: float = Field(1.0, ge=0)
    """How clearly the discriminator also sees each word's frequency rank."""
    batch: int = Field(128, ge=1)
    """Words of each language in one step."""
    epochs: int = Field(10, ge=1)
    """The criterion is taken after each epoch, and the best mapping kept. Later trials of a
    search take more."""
    epoch_steps: int = Field(250, ge=1)
    """Steps of the mapping in one epoch."""
    criterion_words: int = Field(1500, ge=10)
    """Words over which that criterion is taken."""
    critic_steps: int = Field(1, ge=1)
    """Steps of the discriminator for each step of the mapping."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """The discriminator's optimiser. The mapping always uses SGD."""
    critic_rate: float = Field(4e-3, gt=0)
    """The discriminator's learning rate."""
    map_rate: float = Field(1.2, gt=0)
    """The mapping's learning rate."""
    decay: float = Field(1.0, gt=0, le=1)
    """Factor on both rates after each epoch."""
    shrink: float = Field(1.0, gt=0, le=1)
    """Factor on the mapping's rate whenever the criterion falls."""
    beta: float = Field(0.05, ge=0.001, le=0.5)
    """Strength of the step that keeps the mapping orthogonal."""


class Distribution(Settings):
    """The values that a search may give one setting. Ranges include both ends."""

    choice: list[Any] | None = Field(None, min_length=1)
    randint: tuple[int, int] | None = None
    uniform: tuple[float, float] | None = None
    loguniform: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(value is not None for value in dict(self).values()) != 1:
            raise ValueError("give one of choice, randint, uniform and loguniform")
        if self.choice is None and self.extremes[0] > self.extremes[1]:
            raise ValueError("give a range as [lowest, highest]")
        if self.loguniform and self.loguniform[0] <= 0:
            raise ValueError("loguniform needs a range above 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        """Values whose validity implies that of every draw."""
        return list(self.choice or self.randint or self.uniform or self.loguniform or ())


_SEARCHED_SECTIONS: dict[str, type[Settings]] = {
    "adversarial": AdversarialSettings,
    "self_learning": SelfLearningSettings,
}
_DEFAULT_SEARCH: dict[str, dict[str, Any]] = {
    "self_learning.words": {"randint": (2000, 4000)},
    "self_learning.dim": {"randint": (40, 72)},
    # Without the weight, vectors that are not in order of frequency align too.
    "self_learning.frequency_weight": {"choice": [0.5, 1.0, 0.3, 0.0]},
    "adversarial.words": {"randint": (2000, 4000)},
    "adversarial.dim": {"randint": (36, 56)},
    "adversarial.dropout": {"uniform": (0.1, 0.25)},
    "adversarial.critic_rate": {"loguniform": (3e-3, 6e-3)},
    "adversarial.map_rate": {"loguniform": (1.0, 2.0)},
}


class AlignSettings(TrainingSettings):
    """How to align: the `align` section of a job file."""

    method: Method = "auto"
    """auto, adversarial and self-learning use no dictionary and no spelling. identical starts from
    words spelt alike, and supervised from --dictionary."""
    dictionary: Location | None = None
    """Word pairs to learn from, for --method supervised."""
    encoding: Encoding = "utf-8"
    """Encoding of vector files and dictionaries."""
    test_dictionary: Location | None = None
    """Word pairs for the report to score with. They reach neither training nor selection."""
    mapping: MappingKind = "reweighted"
    """The final map: whitened and re-weighted, orthogonal, least squares, or trained for CSLS."""
    refine: int | None = Field(None, ge=0, le=1000)
    """Rounds of inducing a dictionary and fitting the final map to it. By default 5; a supervised
    run takes them only with the reweighted map, and only if they help on held-out words."""
    refine_words: int = Field(20_000, ge=10)
    """Most frequent words that the last of those rounds pairs up."""
    limit: int | None = Field(None, ge=10)
    """Keep only this many of the most frequent words of each language; by default all."""
    normalize: int = Field(1, ge=0, le=100)
    """Rounds of iterative normalisation: scaling to unit length, then centring."""
    retrieval: Retrieval = "csls"
    """How translations are ranked."""
    trials: int = Field(24, ge=1, le=100_000)
    """The most trials to run. A search ends sooner once independent trials agree."""
    workers: int | None = Field(None, ge=1, le=4096)  # type: ignore[assignment]
    """Trials to run at once; by default one for each core of the cluster. 1 starts no Ray, nor
    does the default on a lone machine of under 4 cores."""
    adversarial: AdversarialSettings = Field(default_factory=AdversarialSettings)
    """Settings of adversarial trials."""
    self_learning: SelfLearningSettings = Field(default_factory=SelfLearningSettings)
    """Settings of self-learning trials."""
    search: dict[str, Distribution] = Field(default={})
    """What trials draw at random, as in `adversarial.dim: {randint: [32, 64]}`. It adds to the
    built-in ranges, which leave out any setting that was changed from its default."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.method == "supervised" and not self.dictionary:
            raise ValueError("--method supervised needs --dictionary")
        if self.method != "supervised" and self.dictionary:
            raise ValueError(
                f"--method {self.method} uses no dictionary; add --method supervised to learn "
                "from it, or give it as --test-dictionary to score with it"
            )
        for name, distribution in self.search.items():
            section, _, key = name.partition(".")
            if section not in _SEARCHED_SECTIONS:
                raise ValueError(f"search: {name} is not under adversarial. or self_learning.")
            fraction = distribution.uniform or distribution.loguniform
            if fraction and type(getattr(getattr(self, section), key, None)) is int:
                raise ValueError(f"search: {name} is a whole number; use randint or choice")
            for value in distribution.extremes:
                try:
                    getattr(self, section).replace(**{key: value})
                except ValueError as error:
                    raise ValueError(f"search: {name}: {error}") from None
        return self

    def search_space(self, section: str) -> Mapping[str, Distribution]:
        """The distribution of each searched setting of a section."""
        given, default = getattr(self, section), _SEARCHED_SECTIONS[section]()
        built_in = {
            key: Distribution(**values)
            for key, values in _within(section, _DEFAULT_SEARCH).items()
            if getattr(given, key) == getattr(default, key)
        }
        return built_in | _within(section, self.search)


def _within(section: str, dotted: Mapping[str, Any]) -> dict[str, Any]:
    prefix = f"{section}."
    return {name.removeprefix(prefix): dotted[name] for name in dotted if name.startswith(prefix)}


class AlignJob(AlignSettings, Job):
    """Map two sets of word vectors into one space."""

    PLACEMENT = Job.PLACEMENT | {"workers"}

    source: Location
    """Vectors of the source language: an artifact or a vector file."""
    target: Location
    """Vectors of the target language."""
    out: Location | None = None
    """Folder for the alignment and its report. Only a call from Python may leave it out."""
    source_lang: Language | None = None
    """Code of the source language; by default taken from the name of its vectors."""
    target_lang: Language | None = None
    """Code of the target language."""
