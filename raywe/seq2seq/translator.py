"""`Translator`: one or more trained networks with their tokenizers. Plain text in and out."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from raywe.config.seq2seq import Architecture, PrecisionSettings, SearchSettings
from raywe.errors import InputError
from raywe.hardware import resolve_device, usable_cores
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.member import Member
from raywe.seq2seq.search import BeamSearch, Found, Search, forced
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.text.batching import BatchSize, Sequences
from raywe.text.sentence_codes import PAD, START, UNKNOWN
from raywe.text.sentences import Abilities
from raywe.text.translating import Hypothesis, SentenceTranslator
from raywe.training.allocator import keep_freed_memory

if TYPE_CHECKING:
    import torch

    from raywe.seq2seq.network import Network

KIND = "seq2seq"
MAX_TOKENS = 4096
"""For a sentence that is taken whole, as by `search` and `score`."""
INT8_WIDTH = 192
"""The widest network for which a search in int8 has been shown to keep its BLEU."""

_SENTENCES_AT_ONCE = {"cpu": 64, "cuda": 1024}
_PACKED_AT_ONCE = 32
"""In a search by packed networks. With more, their keys, values and logits leave the cache."""

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True, eq=False, repr=False)
class Translator(SentenceTranslator):
    """`settings`, wherever a method takes them, are those of `SearchSettings`."""

    members: Sequence[Member]
    """Several make an ensemble."""
    languages: Languages
    summary: dict[str, Any] = field(default_factory=dict)
    """Figures from training, such as the validation loss."""

    def __post_init__(self) -> None:
        keep_freed_memory()

    def __repr__(self) -> str:
        kinds = " + ".join(shape.arch for shape in self.shapes)
        return f"<Translator: {self.source_lang} to {self.target_lang}, {kinds}>"

    @property
    def source_lang(self) -> str:
        return self.languages.source_lang

    @property
    def target_lang(self) -> str:
        return self.languages.target_lang

    @property
    def shapes(self) -> list[Architecture]:
        return [member.shape for member in self.members]

    @property
    def networks(self) -> list["Network"]:
        return [member.network for member in self.members]

    @property
    def device(self) -> "torch.device":
        return self.networks[0].source_embedding.weight.device

    @property
    def abilities(self) -> Abilities:
        return self.languages.abilities

    @property
    def can_join(self) -> bool:
        """Whether sentences can be added to a `RunningSearch` that has begun."""
        return all(member.is_packed for member in self.members)

    def search(self, sentences: Sequence[str], **settings: Any) -> list[list[Hypothesis]]:
        """A score is the log-probability, over the tokens to the power `length_penalty`."""
        search, encoded = SearchSettings.parse(settings), self._encoded(sentences, "source")
        results: list[list[Hypothesis]] = [[] for _ in sentences]

        def run(rows: np.ndarray) -> None:
            running = RunningSearch(self, search)
            running.add([sentences[row] for row in rows], encoded.padded(rows))
            while running:
                for number, ranked in running.step().items():
                    results[rows[number]] = ranked

        self._share_out(run, self._batches([encoded], search), self._precision(search))
        return results

    def score(
        self, sources: Sequence[str], targets: Sequence[str], precision: str = "auto"
    ) -> list[tuple[float, int]]:
        """Each target's log-probability given its source, and its length in tokens."""
        if len(sources) != len(targets):
            raise InputError(f"there are {len(sources)} sources and {len(targets)} targets")
        if PrecisionSettings.parse({"precision": precision}).precision == "auto":
            precision = "int16"  # Here the scores are the result, and their errors add up.
        sides = self._encoded(sources, "source"), self._encoded(targets, "target")
        scores = np.zeros(len(sources))

        def run(rows: np.ndarray) -> None:
            padded = (side.padded(rows) for side in sides)
            if self.can_join:
                scores[rows] = forced(self._start(precision), *padded)
            else:
                from raywe.seq2seq.torch_search import log_probabilities

                scores[rows] = log_probabilities(self.networks, *padded)

        self._share_out(run, self._batches(sides), precision)
        return list(zip(scores.tolist(), sides[1].lengths.tolist(), strict=True))

    def sentence_vectors(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, values): the plain LSTM's last state, or the mean of the encoder's."""
        from raywe.seq2seq.torch_search import sentence_vectors

        vectors: dict[int, np.ndarray] = {}
        encoded = self._encoded(sentences, "source")
        for rows in self._batches([encoded]):
            found = sentence_vectors(self.networks, encoded.padded(rows))
            vectors.update(zip(rows.tolist(), found, strict=True))
        return np.array([vectors[row] for row in range(len(sentences))])

    def to(self, device: Device) -> "Translator":
        """The same translator, computing on `device`."""
        return replace(self, members=[one.to(resolve_device(device)) for one in self.members])

    @classmethod
    def ensemble(cls, members: Sequence["Translator"]) -> "Translator":
        """One translator that averages the members' probabilities, on the first one's device."""
        first, *others = members
        for number, other in enumerate(others, 2):
            pairs = [f"{one.source_lang} to {one.target_lang}" for one in (first, other)]
            if pairs[0] != pairs[1]:
                raise InputError(f"model 1 translates {pairs[0]}, and model {number} {pairs[1]}")
            ours, theirs = first.languages, other.languages
            if (ours.source.tokens, ours.target.tokens) != (
                theirs.source.tokens,
                theirs.target.tokens,
            ):
                raise InputError(
                    f"model {number} has other tokens than model 1; train an ensemble's members "
                    "on the same text with the same tokens and vocab_size"
                )
        if not others:
            return first
        moved = [member.to(first.members[0].device) for one in members for member in one.members]
        return cls(moved, first.languages)

    def save(self, location: str | os.PathLike[str]) -> None:
        with write_artifact(location, KIND) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter) -> None:
        from raywe.training.weights import write_weights

        self.languages.write(writer)
        writer.meta["networks"] = [shape.resolved().model_dump() for shape in self.shapes]
        writer.meta["summary"] = self.summary
        for number, network in enumerate(self.networks):
            write_weights(writer, f"weights-{number}", network)

    @classmethod
    def read(cls, artifact: Artifact, device: Device = "auto") -> "Translator":
        languages = Languages.read(artifact)
        shapes = [Architecture.parse(shape) for shape in artifact.meta["networks"]]
        members = [
            Member.read(artifact, f"weights-{n}", shape, languages.sizes, resolve_device(device))
            for n, shape in enumerate(shapes)
        ]
        return cls(members, languages, artifact.meta["summary"])

    def _precision(self, search: SearchSettings) -> str:
        if search.precision != "auto":
            return search.precision
        return "int8" if max(shape.width for shape in self.shapes) <= INT8_WIDTH else "int16"

    def _start(self, precision: str) -> list[Search]:
        return [member.start(precision) for member in self.members]

    def _share_out(
        self, run: Callable[[np.ndarray], None], batches: list[np.ndarray], precision: str
    ) -> None:
        """torch spreads each operation over the threads. Packed networks get sentences instead."""
        threads = _threads() if self.can_join else 1
        if threads == 1 or sum(map(len, batches)) < 2:
            for rows in batches:
                run(rows)
            return
        self._start(precision)  # Or each thread would pack the weights.
        ways = min(threads, -(-2 * threads // len(batches)))  # Unless batches are many.
        parts = [rows[n::ways] for rows in batches for n in range(min(ways, len(rows)))]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, parts))

    def _encoded(self, sentences: Sequence[str], side: Literal["source", "target"]) -> Sequences:
        if isinstance(sentences, str):
            raise InputError("expected a list of strings, even for one sentence")
        encoded = Sequences.from_lists(getattr(self.languages, side).encode(sentences))
        if len(long := np.flatnonzero(encoded.lengths > MAX_TOKENS)):
            raise InputError(
                f"the {side} sentence that starts {sentences[long[0]][:40]!r} is longer than "
                f"the limit of {MAX_TOKENS:,} tokens"
            )
        return encoded

    def _batches(
        self, sides: Sequence[Sequences], search: SearchSettings | None = None
    ) -> list[np.ndarray]:
        """Rows of like length. Long sentences and wide beams go in fewer."""
        usual = _SENTENCES_AT_ONCE[self.members[0].device.partition(":")[0]]
        most = usual
        if search:
            most = search.batch_size or (_PACKED_AT_ONCE if self.can_join else usual)
        budget = 200 * usual // max(5, search.beam if search else 0)
        groups = BatchSize(budget).group([side.lengths for side in sides])
        return [rows for group in groups for rows in np.array_split(group, -(-len(group) // most))]


def _threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")  # Ray sets it to a worker's share of the cores.
    return (limit.isdecimal() and int(limit)) or usable_cores()


class RunningSearch:
    """A translator's search, a step at a time. Sentences are numbered as they are added."""

    def __init__(self, translator: Translator, settings: SearchSettings) -> None:
        self._translator, self._languages = translator, translator.languages
        banned = [PAD, START] + [UNKNOWN] * (self._languages.tokens == "pieces")
        searches = translator._start(translator._precision(settings))
        self._beams = BeamSearch(searches, settings.beam, settings.length_penalty, banned)
        self._sentences: dict[int, str] = {}

    def __len__(self) -> int:
        """The sentences under way."""
        return len(self._sentences)

    def add(self, sentences: Sequence[str], source: np.ndarray | None = None) -> range:
        """Start `sentences`, and give their numbers. `source` may hold their padded tokens."""
        if source is None:
            source = self._translator._encoded(sentences, "source").padded(np.r_[: len(sentences)])
        numbers = self._beams.add(source, 3 * (source != PAD).sum(1) + 10)
        self._sentences.update(zip(numbers, sentences, strict=True))
        return numbers

    def step(self) -> dict[int, list[Hypothesis]]:
        """The sentences that this step has finished, as `Translator.search` gives them."""
        finished = self._beams.step().items()
        return {n: self._spelt(self._sentences.pop(n), ranked) for n, ranked in finished}

    def _spelt(self, sentence: str, ranked: list[Found]) -> list[Hypothesis]:
        unknown = self._languages.source.unknown_words(sentence)
        texts: dict[str, Hypothesis] = {}
        for tokens, score in ranked:  # Different pieces can spell the same text.
            text = self._languages.target.decode(tokens, unknown)
            texts.setdefault(text, Hypothesis(text, score))
        return list(texts.values())
