"""Translating lines of text with any model that can."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from raywe.alignment.alignment import Alignment
from raywe.alignment.word_by_word import translate_texts
from raywe.config.seq2seq import SearchSettings
from raywe.config.translate import TranslateSettings
from raywe.errors import InputError
from raywe.serving.models import open_translation_model
from raywe.storage.artifact import is_artifact
from raywe.text.translating import Hypothesis, SentenceTranslator

if TYPE_CHECKING:
    from raywe.translation.guided import GuidedTranslator

_LM_NEEDS_ALIGNMENT = "lm needs an alignment, among whose translations it chooses"

Engine = Callable[[list[str]], list[list[Any]]]
"""Gives each text's translations, best first: strings, or with `scores`, `Hypothesis` pairs."""


def translate(models: Any, text: str | Sequence[str], **settings: Any) -> Any:
    """Translate a text, or each of a list. `models` is a model, its location, or a list of those.

    With `top` above 1, each translation becomes a list, best first. `lm` may be a loaded model.
    """
    lm = settings.pop("lm", None)
    parsed = TranslateSettings.parse(settings)
    engine = open_engine(models if isinstance(models, list | tuple) else [models], parsed, lm)
    ranked = engine([text] if isinstance(text, str) else list(text))
    results = ranked if parsed.top > 1 else [best for best, *_ in ranked]
    return results[0] if isinstance(text, str) else results


def open_engine(models: Sequence[Any], settings: TranslateSettings, lm: Any = None) -> Engine:
    for model in models[1:]:
        if isinstance(model, str) and not is_artifact(model):
            raise InputError(
                f"{model}: not a model; `raywe translate` reads text from standard input"
            )
    opened, top, lm = [_open(model, settings) for model in models], settings.top, lm or settings.lm
    translator: SentenceTranslator
    if len(opened) == 1 and isinstance(opened[0], Alignment):
        alignment = opened[0].reverse() if settings.reverse else opened[0]
        if not lm and settings.scores:
            raise InputError("scores needs seq2seq or lm; `raywe lexicon` scores single words")
        if not lm:
            return lambda texts: translate_texts(alignment, texts, top)
        translator = guided(alignment, lm, settings.lm_weight, settings.device)
    else:
        translator = _ensemble(opened, settings, lm)
    search = settings.model_dump(include=set(SearchSettings.model_fields))
    if settings.scores:
        return lambda texts: _scored(translator, texts, top, search)
    return lambda texts: translator.nbest(texts, top, **search)


def guided(alignment: Any, lm: Any, weight: float, device: Any = "auto") -> "GuidedTranslator":
    """An alignment with a language model, which may be given by its location."""
    from raywe.pipelines.lm import open_lm
    from raywe.translation.guided import GuidedTranslator

    if not isinstance(alignment, Alignment):
        raise InputError(_LM_NEEDS_ALIGNMENT)
    return GuidedTranslator(alignment, open_lm(lm, device), weight)


def _ensemble(opened: list[Any], settings: TranslateSettings, lm: Any) -> Any:
    if not opened or not all(hasattr(model, "members") for model in opened):
        raise InputError("give one alignment, or one or more seq2seq models")
    if settings.reverse:
        raise InputError("reverse needs an alignment; a seq2seq model translates one way")
    if lm:
        raise InputError(_LM_NEEDS_ALIGNMENT)
    from raywe.seq2seq.translator import Translator

    return Translator.ensemble(opened)


def _scored(
    translator: SentenceTranslator, texts: list[str], top: int, search: dict[str, Any]
) -> list[list[Hypothesis]]:
    """An empty line stays empty."""
    wide = search | {"beam": max(search["beam"], top)}
    found = iter(translator.search([text for text in texts if text.strip()], **wide))
    return [next(found)[:top] if text.strip() else [Hypothesis(text, 0.0)] for text in texts]


def _open(model: Any, settings: TranslateSettings) -> Any:
    if not isinstance(model, str | os.PathLike):
        is_moved = hasattr(model, "members") and settings.device != "auto"
        return model.to(settings.device) if is_moved else model
    artifact = open_translation_model(os.fspath(model))
    if artifact.manifest.kind == "alignment":
        return Alignment.read(artifact)
    from raywe.seq2seq.translator import Translator

    return Translator.read(artifact, settings.device)
