"""Sentence translation for many requests at once. Only its own replicas import this, and torch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from raywe.config.serve import ServeJob
from raywe.seq2seq.translator import Translator
from raywe.serving.batching import Batcher, Deliver
from raywe.serving.models import Latest, Pair, open_translation_model, pair_of
from raywe.text.sentences import SENTENCES_PER_CALL, translate_by_sentence

BATCH_SENTENCES = 64


class Decoder:
    """The job's seq2seq models. Each of `threads` threads decodes a batch of its own."""

    def __init__(self, job: ServeJob, threads: int) -> None:
        self._job = job
        self._batcher: Batcher[tuple[Translator, int], list[str]] = Batcher(
            self._search,
            job.batch_size or BATCH_SENTENCES,
            threads,
            partial(torch.set_num_threads, 1),
        )
        self.models = Latest(job.models, self._load)

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        model, beam = self.models.current[pair], max(self._job.beam, top)
        ranked = await translate_by_sentence(
            lambda sentences: self._batcher((model, beam), sentences),
            texts,
            replace(model.languages.abilities, per_call=SENTENCES_PER_CALL),
        )
        return [translations[:top] for translations in ranked]

    def _search(self, key: tuple[Translator, int], sentences: list[str], deliver: Deliver) -> None:
        model, beam = key
        model.search_each(
            sentences,
            lambda position, ranked: deliver(position, [one.text for one in ranked]),
            beam=beam,
            **self._job.model_dump(include={"length_penalty", "batch_size"}),
        )

    def _load(self, locations: Sequence[str]) -> dict[Pair, Translator]:
        members: dict[Pair, list[Translator]] = {}
        for artifact in map(open_translation_model, locations):
            model = Translator.read(artifact, self._job.device)
            members.setdefault(pair_of(artifact), []).append(model)
        models = {pair: Translator.ensemble(models) for pair, models in members.items()}
        for model in models.values():
            model.search(["a"])  # Packs the weights and compiles, before any request.
        return models
