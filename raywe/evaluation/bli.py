"""Bilingual lexicon induction: how often a word's best candidates hold a gold translation."""

from collections.abc import Sequence

from raywe.alignment.alignment import Alignment
from raywe.errors import InputError
from raywe.evaluation.entries import find_entries
from raywe.evaluation.score import Score, percent

CUTOFFS = (1, 5, 10)


def score_bli(alignment: Alignment, pairs: Sequence[tuple[str, str]], name: str = "pairs") -> Score:
    """Precision over the distinct source words that are covered.

    A word is covered if it and one of its translations are in their vocabularies. Any of its
    translations is a hit. `all_words` has every source word as its denominator; there, a word
    outside the vocabulary can still hit through its character n-grams.
    """
    source_rows = find_entries(alignment.source, (source for source, _ in pairs))
    target_rows = find_entries(alignment.target, (target for _, target in pairs))
    gold: dict[str, set[str]] = {}
    for source, target in pairs:
        if target in target_rows:
            gold.setdefault(source, set()).add(alignment.target.words[target_rows[target]])
    words = len({source for source, _ in pairs})
    covered = [word for word in gold if word in source_rows]
    if not covered:
        raise InputError(
            f"{name}: coverage is zero: none of its {words:,} source words is in the "
            f"{alignment.source_lang} vocabulary with a translation in the {alignment.target_lang} "
            "one; check the languages and the order of the columns"
        )

    spelt = [alignment.source.words[source_rows[w]] if w in source_rows else w for w in gold]
    ranks = {
        word: next((n for n, one in enumerate(found, 1) if one.word in gold[word]), None)
        for word, found in zip(gold, alignment.candidates(spelt, CUTOFFS[-1]), strict=True)
    }
    hits, all_hits = _hits([ranks[word] for word in covered]), _hits(list(ranks.values()))
    precision = {f"p@{k}": percent(hits[k], len(covered)) for k in hits}
    overall = {f"p@{k}": percent(all_hits[k], words) for k in all_hits}
    coverage = percent(len(covered), words)
    text = (
        f"P@1 {precision['p@1']:.1f}, P@5 {precision['p@5']:.1f}, P@10 {precision['p@10']:.1f} "
        f"({hits['1']:,} right of {len(covered):,} covered words); coverage {coverage:.1f}% of "
        f"{words:,} words; P@1 {overall['p@1']:.1f} with missing words counted wrong"
    )
    details = precision | {
        "hits": hits,
        "covered": len(covered),
        "total": words,
        "score_all": overall["p@1"],
        "all_words": overall | {"hits": all_hits},
        "retrieval": alignment.retrieval,
    }
    return Score("bli", precision["p@1"], coverage, text, details)


def _hits(ranks: list[int | None]) -> dict[str, int]:
    return {str(k): sum(rank is not None and rank <= k for rank in ranks) for k in CUTOFFS}
