"""Word vectors, bilingual dictionaries without parallel data, and translators, on Ray."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `import raywe` brings in neither torch, Numba nor Ray.
_MODULES = {
    "run": "pipelines.run",
    "prepare": "pipelines.prepare",
    "embed": "pipelines.embed",
    "align": "pipelines.align",
    "lexicon": "pipelines.lexicon",
    "train_seq2seq": "pipelines.seq2seq",
    "train_lm": "pipelines.lm",
    "generate": "pipelines.lm",
    "train_tagger": "pipelines.tagger",
    "tag": "pipelines.tag",
    "rescore": "pipelines.rescore",
    "evaluate": "pipelines.evaluate",
    "translate": "pipelines.translate",
    "serve": "pipelines.serve",
    "convert": "pipelines.convert",
    "plot": "pipelines.plot",
    "similar": "pipelines.similar",
    "info": "pipelines.info",
    "load": "pipelines.load",
    "Vectors": "vectors.vectors",
    "Alignment": "alignment.alignment",
    "Translator": "seq2seq.translator",
    "LanguageModel": "lm.model",
    "GuidedTranslator": "translation.guided",
    "Tagger": "tagging.tagger",
    "RayweError": "errors",
    "InputError": "errors",
    "AlignmentFailedError": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'raywe' has no attribute {name!r}")
    return getattr(import_module(f"raywe.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
