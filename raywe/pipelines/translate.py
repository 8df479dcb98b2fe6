"""Translating lines of text with any model that can."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from raywe.alignment.alignment import Alignment
from raywe.alignment.word_by_word import translate_texts
from raywe.config.seq2seq import SearchSettings
from raywe.config.translate import TranslateSettings
from raywe.errors import InputError
from raywe.serving.models import open_translation_model

Engine = Callable[[list[str]], list[list[str]]]
"""Gives each text's translations, best first."""


def translate(models: Any, text: str | Sequence[str], **settings: Any) -> Any:
    """Translate a text, or each of a list. `models` is a model, its location, or a list of those.

    With `top` above 1, each translation becomes a list, best first.
    """
    parsed = TranslateSettings.parse(settings)
    engine = open_engine(models if isinstance(models, list | tuple) else [models], parsed)
    ranked = engine([text] if isinstance(text, str) else list(text))
    results = ranked if parsed.top > 1 else [best for best, *_ in ranked]
    return results[0] if isinstance(text, str) else results


def open_engine(models: Sequence[Any], settings: TranslateSettings) -> Engine:
    opened = [_open(model, settings) for model in models]
    if len(opened) == 1 and isinstance(opened[0], Alignment):
        alignment = opened[0].reverse() if settings.reverse else opened[0]
        return lambda texts: translate_texts(alignment, texts, settings.top)
    if not opened or not all(hasattr(model, "nbest") for model in opened):
        raise InputError("give one alignment, or one or more seq2seq models")
    if settings.reverse:
        raise InputError("reverse needs an alignment; a seq2seq model translates one way")
    from raywe.seq2seq.translator import Translator

    translator = Translator.ensemble(opened)
    search = settings.model_dump(include=set(SearchSettings.model_fields))
    return lambda texts: translator.nbest(texts, settings.top, **search)


def _open(model: Any, settings: TranslateSettings) -> Any:
    if not isinstance(model, str | os.PathLike):
        is_moved = hasattr(model, "nbest") and settings.device != "auto"
        return model.to(settings.device) if is_moved else model
    artifact = open_translation_model(os.fspath(model))
    if artifact.manifest.kind == "alignment":
        return Alignment.read(artifact)
    from raywe.seq2seq.translator import Translator

    return Translator.read(artifact, settings.device)
