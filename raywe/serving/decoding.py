"""Sentence translation for many requests at once. Only its own replicas import this, and torch."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from raywe.config.serve import ServeJob
from raywe.seq2seq.translator import Translator
from raywe.serving.batching import Batcher
from raywe.serving.models import Latest, Pair, open_translation_model, pair_of
from raywe.text.sentences import SENTENCES_PER_CALL, translate_by_sentence

BATCH_SENTENCES = 64
LINGER_SECONDS = 0.01
"""Callers whose replies left together come back together. Without a wait, the first goes alone."""


class Decoder:
    """The job's seq2seq models, which decode one batch at a time on `threads` threads."""

    def __init__(self, job: ServeJob, threads: int) -> None:
        self._job = job
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        self._batcher = Batcher(self._search, job.batch_size or BATCH_SENTENCES, LINGER_SECONDS)
        self.models = Latest(job.models, self._load)

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        model, beam = self.models.current[pair], max(self._job.beam, top)
        ranked = await translate_by_sentence(
            lambda sentences: self._batcher((model, beam), sentences),
            texts,
            replace(model.languages.abilities, per_call=SENTENCES_PER_CALL),
        )
        return [translations[:top] for translations in ranked]

    async def _search(self, key: tuple[Translator, int], sentences: list[str]) -> list[list[str]]:
        model, beam = key
        settings = self._job.model_dump(include={"length_penalty", "batch_size"})
        found = self._thread.submit(model.search, sentences, beam=beam, **settings)
        return [[one.text for one in ranked] for ranked in await asyncio.wrap_future(found)]

    def _load(self, locations: Sequence[str]) -> dict[Pair, Translator]:
        members: dict[Pair, list[Translator]] = {}
        for artifact in map(open_translation_model, locations):
            model = Translator.read(artifact, self._job.device)
            members.setdefault(pair_of(artifact), []).append(model)
        return {pair: Translator.ensemble(models) for pair, models in members.items()}
