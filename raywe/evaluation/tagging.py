"""Tagging: the share of words with the right tag or, for tags that mark spans, the spans' F1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from raywe.errors import InputError
from raywe.evaluation.score import Score, percent
from raywe.tagging.tagger import Tagger
from raywe.text.tagged import OUTSIDE, SPAN_TAG, Sentence, marks_spans

_STARTS, _ENDS = "BSU", "ESLU"


def score_tagging(tagger: Tagger, sentences: Sequence[Sentence], name: str) -> Score:
    """Every word counts. `coverage` is the share of them that the training data had."""
    gold = [sentence.tags for sentence in sentences]
    tags = {tag for sequence in gold for tag in sequence}
    if tags.isdisjoint(tagger.tags):
        raise InputError(
            f"{name}: has tags such as {gold[0][0][:30]!r}, and none of the tagger's, such as "
            f"{tagger.tags[0]!r}"
        )
    found = tagger.predict([sentence.words for sentence in sentences])
    counts = Counter(
        (tagger.knows(word), wanted == tag)
        for sentence, guesses in zip(sentences, found, strict=True)
        for word, wanted, tag in zip(sentence.words, sentence.tags, guesses, strict=True)
    )
    total, unknown = counts.total(), counts[False, True] + counts[False, False]
    if unknown == total:
        raise InputError(f"{name}: coverage is zero: the tagger has seen none of its words")
    accuracy = percent(counts[True, True] + counts[False, True], total)
    coverage = percent(total - unknown, total)
    details: dict[str, Any] = {"metric": "accuracy", "accuracy": accuracy, "total": total}
    details["unknown_accuracy"] = percent(counts[False, True], unknown) if unknown else None
    text = f"accuracy {accuracy:.2f} over {total:,} words; coverage {coverage:.1f}%"
    if unknown:
        text += f", and accuracy {details['unknown_accuracy']:.1f} on the unknown words"
    if strange := sorted(tags - set(tagger.tags)):
        text += f"\nthe tagger never gives {', '.join(strange[:10])}{' ...' * (len(strange) > 10)}"
    if not marks_spans(tags | set(tagger.tags)):
        return Score("tagging", accuracy, coverage, text, details)
    figures = span_figures(gold, found)
    if not figures["spans"]:
        raise InputError(f"{name}: marks no spans, so there is no F1")
    text = (
        f"span F1 {figures['f1']:.2f} (precision {figures['precision']:.2f}, recall "
        f"{figures['recall']:.2f}) over {figures['spans']:,} spans; {text}"
    )
    return Score("tagging", figures["f1"], coverage, text, details | {"metric": "f1"} | figures)


def spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Each span's start, end and type. An I that continues no span starts one, as in IOB1."""
    start, current = 0, None
    for place, tag in enumerate([*tags, OUTSIDE]):
        match = SPAN_TAG.fullmatch(tag)
        mark, kind = (match[1], match[2] or "") if match else (OUTSIDE, None)
        if kind != current or mark in _STARTS or (place and tags[place - 1][0] in _ENDS):
            if current is not None:
                yield start, place, current
            start, current = place, kind


def span_figures(gold: Sequence[Sequence[str]], found: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Precision, recall and F1, over all spans and for each type. Both ends must be right."""
    wanted, given = (
        {(n, *span) for n, tags in enumerate(side) for span in spans(tags)}
        for side in (gold, found)
    )
    counts = [Counter(span[-1] for span in side) for side in (wanted & given, wanted, given)]
    types = {kind: _f1(*(one[kind] for one in counts)) for kind in sorted(counts[1] + counts[2])}
    return _f1(*(one.total() for one in counts)) | {"types": types}


def _f1(hits: int, wanted: int, given: int) -> dict[str, Any]:
    return {
        "f1": percent(2 * hits, wanted + given or 1),
        "precision": percent(hits, given or 1),
        "recall": percent(hits, wanted or 1),
        "spans": wanted,
    }
