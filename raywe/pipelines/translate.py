"""Translating lines of text with any model that can."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from raywe.alignment.alignment import Alignment
from raywe.alignment.word_by_word import translate_texts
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
    if len(models) != 1:
        raise InputError(f"give one alignment, not {len(models)} models")
    (model,) = models
    if isinstance(model, str | os.PathLike):
        model = Alignment.read(open_translation_model(os.fspath(model)))
    alignment = model.reverse() if settings.reverse else model
    return lambda texts: translate_texts(alignment, texts, settings.top)
