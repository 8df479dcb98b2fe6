"""Sentence translation for many requests at once. Only models that need torch import it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from raywe.alignment.alignment import Alignment
from raywe.config.seq2seq import SearchSettings
from raywe.config.serve import ServeJob
from raywe.errors import InputError
from raywe.seq2seq.translator import RunningSearch, Translator
from raywe.serving.batching import Batcher
from raywe.serving.bundling import FULL_TEXTS
from raywe.serving.joining import Joiner
from raywe.serving.models import CHANGED, Latest, Pair, open_translation_model, pair_of
from raywe.serving.schema import Refusal
from raywe.storage.artifact import Artifact
from raywe.text.sentences import translate_by_sentence
from raywe.text.translating import Hypothesis, SentenceTranslator

if TYPE_CHECKING:
    from raywe.translation.guided import GuidedTranslator

BATCH_SENTENCES = 64


class _Kind(NamedTuple):
    """Sentences of one kind may share a search."""

    model: Any
    beam: int
    owner: object = None


class Decoder:
    """The job's sentence translators. Each of `threads` threads decodes sentences of its own.

    Where a model lets sentences join a running search, they do. Otherwise they wait for a batch.
    """

    def __init__(self, job: ServeJob, threads: int) -> None:
        self._job, self._settings = job, job.model_dump(include=set(SearchSettings.model_fields))
        size = job.batch_size or BATCH_SENTENCES * 5 // max(5, job.beam)
        self._joiner: Joiner[_Kind] = Joiner(self._start, size, threads)
        self._batcher: Batcher[_Kind, list[Hypothesis]] = Batcher(
            self._search, size, threads, _keep_torch_to_this_thread
        )
        self.models = Latest(job.artifacts(), lambda _: self._load())

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        if (model := self.models.current.get(pair)) is None:
            raise Refusal(503, CHANGED)
        search = self._joiner if isinstance(model, Translator) and model.can_join else self._batcher
        kind = _Kind(model, max(self._job.beam, top))

        async def decode(sentences: list[str]) -> list[list[str]]:
            try:
                found = await search(kind, sentences)
            except Exception:  # Another caller's sentence may be to blame.
                found = await search(kind._replace(owner=object()), sentences)
            return [[one.text for one in ranked] for ranked in found]

        # So that a full bundle takes one turn, even if some of its texts have two sentences.
        abilities = replace(model.abilities, per_call=2 * FULL_TEXTS)
        return [ranked[:top] for ranked in await translate_by_sentence(decode, texts, abilities)]

    def _start(self, kind: _Kind) -> RunningSearch:
        return RunningSearch(kind.model, SearchSettings(**self._settings | {"beam": kind.beam}))

    def _search(self, kind: _Kind, sentences: list[str]) -> list[list[Hypothesis]]:
        return kind.model.search(sentences, **self._settings | {"beam": kind.beam})

    def _load(self) -> dict[Pair, SentenceTranslator]:
        members: dict[Pair, list[Translator]] = {}
        for artifact in map(open_translation_model, self._job.models):
            if artifact.manifest.kind == "seq2seq":
                model = Translator.read(artifact, self._job.device)
                members.setdefault(pair_of(artifact), []).append(model)
        ensembles = {pair: Translator.ensemble(models) for pair, models in members.items()}
        translators: dict[Pair, SentenceTranslator] = {**guided_translators(self._job), **ensembles}
        for translator in translators.values():
            translator.search(["a"], **self._settings)  # Packs and compiles, before any request.
        return translators


def _keep_torch_to_this_thread() -> None:
    import torch

    torch.set_num_threads(1)


def guided_translators(job: ServeJob) -> dict[Pair, "GuidedTranslator"]:
    """One for each direction of the job's alignments that leads into the language of its `lm`."""
    if not job.lm:
        return {}
    from raywe.lm.model import KIND, LanguageModel
    from raywe.translation.guided import GuidedTranslator, direction_for

    artifacts = map(open_translation_model, job.models)
    forward = [Alignment.read(one) for one in artifacts if one.manifest.kind == "alignment"]
    if not forward:
        raise InputError("lm needs an alignment, among whose translations it chooses")
    lm = LanguageModel.read(Artifact(job.lm, KIND), job.device)
    # As in the catalog, a trained direction outranks the reverse of another alignment.
    fitting = direction_for([*(one.reverse() for one in forward), *forward], lm)
    return {
        (one.source_lang, one.target_lang): GuidedTranslator(one, lm, job.lm_weight)
        for one in fitting
    }
