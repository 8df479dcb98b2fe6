"""`Translator`: one or more trained networks with their tokenizers. Plain text in and out."""

import copy
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from raywe.config.seq2seq import Architecture, SearchSettings
from raywe.errors import InputError
from raywe.hardware import resolve_device
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.languages import Languages
from raywe.seq2seq.network import Network
from raywe.seq2seq.packed import PackedTransformer
from raywe.seq2seq.search import BeamSearch, Found, log_probabilities
from raywe.seq2seq.transformer import Transformer
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.text.batching import BatchSize, Sequences
from raywe.text.sentence_codes import PAD, START, UNKNOWN
from raywe.text.sentences import Abilities
from raywe.text.translating import Hypothesis, SentenceTranslator
from raywe.training.tuning import keep_freed_memory
from raywe.training.weights import read_weights, write_weights

KIND = "seq2seq"
MAX_TOKENS = 4096
"""For a sentence that is taken whole, as by `search` and `score`."""

_SENTENCES_AT_ONCE = {"cpu": 64, "cuda": 1024}

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True, eq=False, repr=False)
class Translator(SentenceTranslator):
    """`settings`, wherever a method takes them, are those of `SearchSettings`."""

    networks: Sequence[Network]
    """Several make an ensemble."""
    shapes: Sequence[Architecture]
    languages: Languages
    summary: dict[str, Any] = field(default_factory=dict)
    """Figures from training, such as the validation loss."""

    def __post_init__(self) -> None:
        keep_freed_memory()
        for network in self.networks:
            network.eval()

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
    def device(self) -> torch.device:
        return self.networks[0].source_embedding.weight.device

    @property
    def abilities(self) -> Abilities:
        return self.languages.abilities

    @property
    def can_join(self) -> bool:
        """Whether sentences can be added to a `RunningSearch` that has begun."""
        return all(isinstance(network, PackedTransformer) for network in self._searched)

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

        batches, threads = self._batches([encoded], search), torch.get_num_threads()
        # torch spreads each operation over the threads. Packed networks get sentences each instead.
        if threads == 1 or len(sentences) < 2 or not self.can_join:
            for rows in batches:
                run(rows)
        else:
            ways = min(threads, -(-2 * threads // len(batches)))  # Unless batches are many.
            parts = [rows[n::ways] for rows in batches for n in range(min(ways, len(rows)))]
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, parts))
        return results

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[float, int]]:
        """Each target's log-probability given its source, and its length in tokens."""
        if len(sources) != len(targets):
            raise InputError(f"there are {len(sources)} sources and {len(targets)} targets")
        sides = self._encoded(sources, "source"), self._encoded(targets, "target")
        scores = np.zeros(len(sources))
        for rows in self._batches(sides):
            tensors = (self._tensor(side, rows) for side in sides)
            scores[rows] = log_probabilities(self.networks, *tensors).cpu()
        return list(zip(scores.tolist(), sides[1].lengths.tolist(), strict=True))

    @torch.inference_mode()
    def sentence_vectors(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, values): the plain LSTM's last state, or the mean of the encoder's."""
        vectors: dict[int, Tensor] = {}
        encoded = self._encoded(sentences, "source")
        for rows in self._batches([encoded]):
            source = self._tensor(encoded, rows)
            parts = [network.sentence_vectors(source).cpu() for network in self.networks]
            vectors.update(zip(rows.tolist(), torch.cat(parts, dim=1), strict=True))
        return np.array([vectors[row].numpy() for row in range(len(sentences))])

    def to(self, device: Device) -> "Translator":
        """A copy that computes on `device`."""
        name = resolve_device(device)
        return replace(self, networks=[copy.deepcopy(one).to(name) for one in self.networks])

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
        networks = [
            network if one.device == first.device else copy.deepcopy(network).to(first.device)
            for one in members
            for network in one.networks
        ]
        return cls(networks, [shape for one in members for shape in one.shapes], first.languages)

    def save(self, location: str | os.PathLike[str]) -> None:
        with write_artifact(location, KIND) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter) -> None:
        self.languages.write(writer)
        writer.meta["networks"] = [shape.resolved().model_dump() for shape in self.shapes]
        writer.meta["summary"] = self.summary
        for number, network in enumerate(self.networks):
            write_weights(writer, f"weights-{number}", network)

    @classmethod
    def read(cls, artifact: Artifact, device: Device = "auto") -> "Translator":
        languages = Languages.read(artifact)
        shapes = [Architecture.parse(shape) for shape in artifact.meta["networks"]]
        networks = [build_network(shape, *languages.sizes) for shape in shapes]
        for number, network in enumerate(networks):
            read_weights(artifact, f"weights-{number}", network)
            network.to(resolve_device(device))
        return cls(networks, shapes, languages, artifact.meta["summary"])

    @cached_property
    def _searched(self) -> list[Network | PackedTransformer]:
        on_cpu = self.device.type == "cpu"
        return [
            PackedTransformer(one) if on_cpu and isinstance(one, Transformer) else one
            for one in self.networks
        ]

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
        most = (search and search.batch_size) or _SENTENCES_AT_ONCE[self.device.type]
        budget = 200 * _SENTENCES_AT_ONCE[self.device.type] // max(5, search.beam if search else 0)
        groups = BatchSize(budget).group([side.lengths for side in sides])
        return [rows for group in groups for rows in np.array_split(group, -(-len(group) // most))]

    def _tensor(self, side: Sequences, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(side.padded(rows)).to(self.device)


class RunningSearch:
    """A translator's search, a step at a time. Sentences are numbered as they are added."""

    def __init__(self, translator: Translator, settings: SearchSettings) -> None:
        self._translator, self._languages = translator, translator.languages
        banned = [PAD, START] + [UNKNOWN] * (self._languages.tokens == "pieces")
        self._beams = BeamSearch(
            translator._searched, settings.beam, settings.length_penalty, banned
        )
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
