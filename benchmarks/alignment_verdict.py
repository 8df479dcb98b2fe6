"""Whether the verdict is honest, on pairs that range from easy to hopeless.

    python benchmarks/alignment_verdict.py DATA WORK [FIRST [STOP]]

DATA holds mono/, dict/, parallel/multi30k/ and pretrained/. Vectors are kept in WORK. Each run is
compared with supervised Procrustes. Small corpora lack the words of the test dictionaries, so both
are scored on every other word of the training dictionary, and the baseline learns from the rest.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import raywe
from raywe.evaluation.bli import score_bli
from raywe.pipelines.align import FailedAlignment
from raywe.text.dictionary import read_dictionary

DIM, WORDS = 100, 20_000
# A side is LANGUAGE:KIND, and a number as its kind is the millions of words of text.
RUNS = [
    *((f"en:{size}", f"fr:{size}") for size in (10, 5, 2.5, 1.5, 1, 0.5, 0.2)),
    *((f"fr:{size}", f"de:{size}") for size in (16, 10, 5, 1)),
    *((f"de:{size}", f"en:{size}") for size in (16, 10, 5, 2.5)),
    ("fr:16", "en:2.5"),
    ("en:16", "fr:1"),
    ("fr:5", "en:10"),
    ("en:cbow", "fr:16"),
    ("en:cbow", "fr:cbow"),
    ("en:lsa", "fr:lsa"),
    ("en:glove", "en:16"),
    ("en:captions", "de:captions"),
    ("en:captions", "fr:2.5"),
    ("en:16", "ko:3"),
    ("en:2.5", "ko:3"),
    ("en:noise", "fr:noise"),
    ("en:2.5", "fr:noise"),
    ("en:shuffled", "fr:2.5"),
    ("en:shuffled", "fr:shuffled"),
]


def text(data: Path, lang: str, millions: float, shuffled: bool) -> str:
    """The corpus's first words; shuffled, they keep their frequencies and nothing else."""
    rows = pq.read_table(data / f"mono/{lang}.parquet")["text"].to_pylist()
    ends = np.cumsum([row.count(" ") + 1 for row in rows])
    rows = rows[: np.searchsorted(ends, millions * 1e6)]
    if shuffled:
        words = np.random.default_rng(0).permutation(np.array(" ".join(rows).split(), object))
        rows = map(" ".join, np.array_split(words, len(rows)))
    return "\n".join(rows)


def vectors(data: Path, work: Path, side: str) -> raywe.Vectors:
    (lang, kind), out = side.split(":"), work / side.replace(":", "-")
    if kind == "glove":
        return raywe.load(data / "pretrained/en.glove-6b.50d.vec.gz")
    if kind == "noise":
        words = vectors(data, work, f"{lang}:2.5").words
        random = np.random.default_rng(list(lang.encode()))
        return raywe.Vectors(words, random.standard_normal((len(words), DIM), np.float32))
    if out.exists():
        return raywe.load(out)
    if kind == "captions":
        return raywe.embed(data / f"parallel/multi30k/train.{lang}.gz", out, dim=DIM)
    millions = {"cbow": 10, "lsa": 10, "shuffled": 2.5}.get(kind) or float(kind)
    (work / "text.txt").write_text(text(data, lang, millions, kind == "shuffled"), "utf-8")
    model = kind if kind in ("cbow", "lsa") else "skipgram"
    return raywe.embed(work / "text.txt", out, dim=DIM, model=model)


def dictionary(data: Path, source: str, target: str) -> list[tuple[str, str]]:
    """MUSE's training pairs. Two languages that have none are joined through English."""
    if (path := data / f"dict/{source}-{target}.0-5000.txt").exists():
        return read_dictionary(path)
    if source == target:
        return [(word, word) for word, _ in dictionary(data, "en", "fr")]
    onward = defaultdict(list)
    for english, word in dictionary(data, "en", target):
        onward[english].append(word)
    return [
        (word, to) for word, english in dictionary(data, source, "en") for to in onward[english]
    ]


def aligned(*sides: raywe.Vectors, **settings: object) -> raywe.Alignment:
    try:
        return raywe.align(*sides, workers=1, limit=WORDS, **settings)
    except FailedAlignment as error:
        return error.alignment


def main(data: Path, work: Path, chosen: slice) -> None:
    work.mkdir(parents=True, exist_ok=True)
    verdicts, wrong = Counter(), 0
    for seed, names in list(enumerate(RUNS, 1))[chosen]:
        sides = [vectors(data, work, name) for name in names]
        pairs = dictionary(data, *(name[:2] for name in names))
        tested = set(list(dict(pairs))[::2])
        test, seeds = [pair for pair in pairs if pair[0] in tested], work / "seeds.tsv"
        seeds.write_text("".join(f"{a}\t{b}\n" for a, b in pairs if a not in tested), "utf-8")
        supervised = aligned(*sides, method="supervised", dictionary=seeds, mapping="procrustes")
        found = aligned(*sides, seed=seed)
        named = replace(found, source_lang=names[0][:2], target_lang=names[1][:2])
        named.save(work / f"alignment-{seed}")  # For alignment_confidence.py.
        ours, baseline = (score_bli(one, test).score for one in (found, supervised))
        if any(name.endswith(("noise", "shuffled")) or name.startswith("ko") for name in names):
            honest = found.verdict == "failed"
        else:
            honest = ours >= baseline / 5 if found.verdict == "aligned" else True
            honest &= ours <= baseline * 4 / 5 or found.verdict != "failed"
        verdicts[found.verdict] += 1
        wrong += not honest
        print(
            f"{' to '.join(names):28} {found.verdict:9} P@1 {ours:4.1f}, supervised {baseline:4.1f}"
            f"{'' if honest else '  WRONG'}  ({found.summary['reason']})",
            flush=True,
        )
    print(f"{dict(verdicts)}; {wrong} wrong")


if __name__ == "__main__":
    bounds = [*map(int, sys.argv[3:]), None, None]
    main(Path(sys.argv[1]), Path(sys.argv[2]), slice(*bounds[:2]))
