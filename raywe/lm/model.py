"""`LanguageModel`: a network, mixed with a trigram if it has one. Plain text in and out."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor

from raywe.config.lm import GenerateSettings, LmShape
from raywe.hardware import resolve_device
from raywe.lm.networks import Network, build_network
from raywe.lm.softmax import Sampler, output_rows, with_ones
from raywe.lm.tokens import RESERVED, Tokens, closed
from raywe.lm.trigram import BUCKETS, Trigram, contexts_of, fit_weights
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.text.batching import BatchSize, Sequences
from raywe.text.sentence_codes import END, PAD
from raywe.text.tokenize import Tokenizer
from raywe.training.tuning import keep_freed_memory, project
from raywe.training.weights import read_weights, write_weights
from raywe.vectors.vectors import Vectors

KIND = "lm"

_TOKENS_AT_ONCE = 4096
_BLOCK_WORDS = {"cpu": 512, "cuda": 1 << 15}
"""The softmax is summed over so many words at a time: on a CPU, few enough for the cache."""


@dataclass(frozen=True, eq=False, repr=False)
class LanguageModel:
    """Each line is modelled on its own, and closed by an end token that is predicted too."""

    network: Network
    shape: LmShape
    tokens: Tokens
    trigram: Trigram | None = None
    shares: np.ndarray = field(default_factory=lambda: np.full(BUCKETS, 0.5))
    """The trigram's weight in the mixture, for each of its buckets."""
    summary: dict[str, Any] = field(default_factory=dict)
    """Figures from training, such as the validation perplexity."""

    def __post_init__(self) -> None:
        keep_freed_memory()
        self.network.eval()

    def __repr__(self) -> str:
        parts = self.shape.arch + (" + trigram" if self.trigram else "")
        return f"<LanguageModel: {parts}, {len(self.tokens):,} tokens>"

    @property
    def device(self) -> torch.device:
        return self.network.bias.device

    @cached_property
    def vectors(self) -> Vectors:
        """The embeddings."""
        real, splitter = slice(len(RESERVED), None), self.tokens.splitter
        return Vectors(
            self.tokens.spellings[real],
            self.network.embedding.weight.detach()[real].cpu().numpy(),
            self.tokens.counts[real],
            splitter.phrases or Tokenizer("words" if splitter.rule == "words" else "whitespace"),
        )

    @overload
    def score(self, text: str) -> float: ...
    @overload
    def score(self, text: list[str]) -> list[float]: ...
    def score(self, text: str | list[str]) -> float | list[float]:
        """The natural log-probability of a line, or of each in a list."""
        lines = self.tokens.encode([text] if isinstance(text, str) else text)
        starts = lines.lengths.cumsum() - lines.lengths
        scores = np.add.reduceat(self.log_probabilities(lines)["model"], starts).tolist()
        return scores[0] if isinstance(text, str) else scores

    def generate(self, prompt: str = "", **settings: Any) -> str | list[str]:
        """A sampled line, or with `lines`, a list of them. Settings are `GenerateSettings`'s."""
        from raywe.lm.sampling import sample_lines

        lines = list(sample_lines(self, GenerateSettings.parse({"prompt": prompt, **settings})))
        return lines if "lines" in settings else lines[0]

    def log_probabilities(self, lines: Sequences) -> dict[str, np.ndarray]:
        """Of each token and end, exactly: by the whole `model`, its `network` and its `trigram`."""
        network = self._network_log_probabilities(lines)
        if not self.trigram:
            return {"model": network}
        stream = closed(lines)
        chances, buckets = self.trigram.probabilities(contexts_of(stream), stream[:, None])
        mixed = self._mixture(network[:, None], chances, buckets)
        return {"model": mixed[:, 0], "network": network, "trigram": np.log(chances[:, 0])}

    def mix(self, network: np.ndarray, contexts: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The model's log-probabilities of `ids`, from the network's and the last two tokens."""
        if not self.trigram:
            return network
        return self._mixture(network, *self.trigram.probabilities(contexts, ids))

    def fitted(self, valid: Sequences) -> "LanguageModel":
        """With the mixture that best predicts held-out lines, and its perplexity on them."""
        stream, model = closed(valid), self
        if not len(stream):
            return replace(self, summary=self.summary | {"valid_perplexity": None})
        scores = self._network_log_probabilities(valid)[:, None]
        if self.trigram:
            chances, buckets = self.trigram.probabilities(contexts_of(stream), stream[:, None])
            shares = fit_weights(np.hstack([chances, np.exp(scores)]), buckets)[:, 0]
            model = replace(self, shares=shares)
            scores = model._mixture(scores, chances, buckets)
        perplexity = float(np.exp(-scores.mean()))
        return replace(model, summary=self.summary | {"valid_perplexity": perplexity})

    @cached_property
    def output(self) -> Tensor:
        """Every word's `output_rows`."""
        shortlist = Sampler(self.tokens.frequencies).everything()
        with torch.no_grad():
            return output_rows(self.network, *(self.tensor(values) for values in shortlist))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def save(self, location: str | os.PathLike[str]) -> None:
        with write_artifact(location, KIND) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter) -> None:
        self.tokens.write(writer)
        writer.meta |= {"network": self.shape.model_dump(), "summary": self.summary}
        write_weights(writer, "weights", self.network)
        writer.array("shares", self.shares)
        if self.trigram:
            self.trigram.write(writer)

    @classmethod
    def read(
        cls, artifact: Artifact, device: Literal["auto", "cpu", "cuda"] = "auto"
    ) -> "LanguageModel":
        tokens, shape = Tokens.read(artifact), LmShape.parse(artifact.meta["network"])
        network = build_network(shape, len(tokens))
        read_weights(artifact, "weights", network)
        network.to(resolve_device(device))
        trigram = Trigram.read(artifact, tokens.frequencies)
        return cls(
            network, shape, tokens, trigram, artifact.array("shares"), artifact.meta["summary"]
        )

    def _mixture(self, network: np.ndarray, trigram: np.ndarray, buckets: np.ndarray) -> np.ndarray:
        share = self.shares[buckets, None]
        with np.errstate(divide="ignore"):  # Padding has no chance under either.
            return np.log(share * trigram + (1 - share) * np.exp(network))

    @torch.inference_mode()
    def _network_log_probabilities(self, lines: Sequences) -> np.ndarray:
        starts = lines.lengths.cumsum() - lines.lengths
        scores = np.empty(lines.lengths.sum())
        for rows in BatchSize(_TOKENS_AT_ONCE).group([lines.lengths]):
            targets = self.tensor(padded := lines.padded(rows))
            inputs = torch.cat([torch.full_like(targets[:, :1], END), targets[:, :-1]], dim=1)
            state, parts = self.network.start(len(rows)), []
            for start in range(0, padded.shape[1], _TOKENS_AT_ONCE):  # Twice only for a lone line.
                part = slice(start, start + _TOKENS_AT_ONCE)
                features, state = self.network.advance(inputs[:, part], state)
                real = targets[:, part] != PAD
                parts.append(self._exactly(with_ones(features[real]), targets[:, part][real]))
            places = starts[rows, None] + np.arange(padded.shape[1])
            scores[places[padded != PAD]] = torch.cat(parts).cpu().numpy()
        return scores

    def _exactly(self, states: Tensor, targets: Tensor) -> Tensor:
        blocks = self.output.split(_BLOCK_WORDS[self.device.type])
        sums = torch.stack([project(states, block).logsumexp(1) for block in blocks])
        return (states * self.output[targets]).sum(1) - sums.logsumexp(0)
