"""BLEU and chrF, by sacreBLEU, for any model that translates a list of sentences."""

import itertools
from collections import Counter
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from raywe.errors import InputError
from raywe.evaluation.score import Score, percent
from raywe.progress import progress_bar
from raywe.text.parallel import Batch
from raywe.vectors.vectors import Vectors

_SENTENCES_AT_ONCE = 1000


@runtime_checkable
class Translator(Protocol):
    def translate(self, text: list[str], /) -> list[str]: ...


def score_bleu(
    model: Translator,
    text: Batch,
    lowercase: bool = False,
    tokenizer: str = "13a",
    name: str = "text",
) -> Score:
    """Corpus BLEU of the model's translations of `text.source` against `text.target`."""
    from sacrebleu.metrics import BLEU, CHRF

    coverage = _coverage(model, text.source)
    if not coverage:
        raise InputError(
            f"{name}: coverage is zero: the model knows no word of the source text; check the "
            "languages and the order of the files or columns"
        )
    translations: list[str] = []
    with progress_bar("translating", len(text.source), "sentences") as bar:
        for start in range(0, len(text.source), _SENTENCES_AT_ONCE):
            translations += model.translate(text.source[start : start + _SENTENCES_AT_ONCE])
            bar.update(len(translations) - start)

    metrics = (
        BLEU(lowercase=lowercase, tokenize=tokenizer, force=tokenizer == "none"),
        CHRF(lowercase=lowercase),
    )
    bleu, chrf = (metric.corpus_score(translations, [text.target]) for metric in metrics)
    signature, chrf_signature = (str(metric.get_signature()) for metric in metrics)
    details = {
        "signature": signature,
        "precisions": bleu.precisions,
        "brevity_penalty": bleu.bp,
        "chrf": chrf.score,
        "chrf_signature": chrf_signature,
        "total": len(translations),
    }
    line = (
        f"BLEU {bleu.score:.2f}, chrF {chrf.score:.2f} over {len(translations):,} sentences; "
        f"coverage {coverage:.1f}% of source tokens; {signature}"
    )
    return Score("bleu", min(bleu.score, 100.0), coverage, line, details)


class Band(NamedTuple):
    """Source sentences of like length."""

    words: str
    """Their lengths, as in `8-9`."""
    sentences: int
    bleu: float


def bleu_by_length(text: Batch, translations: list[str], most: int = 8) -> list[Band]:
    """Corpus BLEU in up to `most` bands that hold about equally many sentences."""
    from sacrebleu import corpus_bleu

    lengths = np.array([len(sentence.split()) for sentence in text.source])
    places = np.searchsorted(np.quantile(lengths, np.arange(1, most) / most), lengths)
    bands = []
    for place in np.unique(places):
        rows = np.flatnonzero(places == place)
        words = "-".join(dict.fromkeys(map(str, (lengths[rows].min(), lengths[rows].max()))))
        bleu = corpus_bleu([translations[n] for n in rows], [[text.target[n] for n in rows]])
        bands.append(Band(words, len(rows), bleu.score))
    return bands


def _coverage(model: Translator, sentences: list[str]) -> float:
    """The share of tokens that have a vector. A model without a word list covers them all."""
    vectors = getattr(model, "source", None)
    if not isinstance(vectors, Vectors):
        return 100.0
    counts = Counter(token for sentence in sentences for token in vectors.tokenizer(sentence))
    known = itertools.compress(counts.values(), vectors.lookup(list(counts))[1])
    return percent(sum(known), counts.total() or 1)
