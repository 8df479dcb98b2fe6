"""How `raywe embed` holds up with more workers, more text and more words.

    python benchmarks/embed_scale.py DATA WORK [PART...]

DATA holds mono/en.parquet and eval/. Only `size` and `flops` measure time.
"""

import argparse
import statistics
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import measure, raywe_command
from threadpoolctl import threadpool_limits

import raywe
from raywe.config.embed import EmbedSettings
from raywe.embedding.checkpoint import State
from raywe.embedding.export import to_vectors
from raywe.embedding.simulation import simulate
from raywe.embedding.word2vec import Plan, train_locally

SETTINGS = {
    "dim": 100,
    "sample": 1e-3,
    "lr": 0.025,
    "epochs": 3,
    "device": "cpu",
    "output_weight": 0,
}


def analogy(data: Path, vectors: raywe.Vectors) -> float:
    return raywe.evaluate("analogy", vectors, data / "eval/questions-words.txt").score


def workers(data: Path, work: Path) -> None:
    """Quality by worker count: real workers on Ray, and 32 simulated in one process."""
    corpus = raywe.prepare(data / "mono/en.parquet", work / "en")
    for count in (1, 8):
        runs = [
            raywe.embed(work / "en", **SETTINGS, workers=count, threads=1, seed=seed)
            for seed in range(1, 7)
        ]
        scores = [analogy(data, vectors) for vectors in runs]
        print(
            f"{count} workers: analogy {statistics.mean(scores):.1f} {np.round(scores, 1)}",
            flush=True,
        )
    for count in (2, 32):
        settings = EmbedSettings(**SETTINGS, workers=count)
        plan = Plan.make(corpus, settings)
        state, moved = simulate(plan, State.fresh(plan.model.initial_table(1)))
        traffic = moved / plan.tokens_before(-1)
        score = analogy(data, to_vectors(state.table, plan.model, corpus, settings, {}))
        print(
            f"{count} simulated: analogy {score:.1f}, {traffic:.0f} bytes a word",
            flush=True,
        )


def size(data: Path, work: Path) -> None:
    """The corpus once and ten times over, with the same vocabulary."""
    for copies in (1, 10):
        texts = [data / "mono/en.parquet"] * copies
        settings = SETTINGS | {"epochs": 1, "min_count": 5 * copies}
        run = measure(raywe_command("embed", *texts, out=work / "size", **settings))
        print(
            f"{run['tokens']:,} tokens: {run['seconds']:.1f} s, {run['peak_gb']:.2f} GB", flush=True
        )


def flops(data: Path, work: Path) -> None:
    """One thread's useful arithmetic, against what a large matrix product gets from the core."""
    corpus, square = (
        raywe.prepare(data / "mono/en.parquet", work / "en"),
        np.ones((2048, 2048), "f4"),
    )
    with threadpool_limits(1):
        peak = 2 * 2048**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    for dim in (100, 300):
        plan = Plan.make(corpus, EmbedSettings(**SETTINGS | {"dim": dim, "epochs": 1}))
        state, seconds = train_locally(plan, State.fresh(plan.model.initial_table(1)))
        # Each pair meets 6 targets in three products: the scores, and the two sides' changes.
        rate = state.ledger[:, 1].sum() * 6 * 3 * 2 * dim / seconds
        speed = f"{corpus.tokens / seconds / 1e6:.1f}M words/s"
        print(f"dim {dim}: {speed}, {rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s", flush=True)


def vocabulary(data: Path, work: Path) -> None:
    """Over two million words, made by numbering each line's words with one of 400 suffixes."""
    lines = pq.read_table(data / "mono/en.parquet")["text"].combine_chunks()
    parts = [pc.replace_substring(lines[k::400], " ", f"{k} ") for k in range(400)]
    pq.write_table(pa.table({"text": pa.concat_arrays(parts)}), work / "wide.parquet")
    settings = SETTINGS | {"epochs": 2, "min_count": 1}
    run = measure(raywe_command("embed", work / "wide.parquet", out=work / "wide", **settings))
    print(
        f"{run['words']:,} words: {run['peak_gb']:.2f} GB, loss {np.round(run['losses'], 3)}",
        flush=True,
    )


def grid(data: Path, work: Path) -> None:
    """Table 2 of Mikolov et al. (2013a). Questions that a smaller corpus cannot cover are wrong."""
    text = pq.read_table(data / "mono/en.parquet", columns=["text"])
    questions, asked = data / "eval/questions-words.txt", None
    for share in (1, 2, 4, 8):
        pq.write_table(text[: len(text) // share], work / "part.parquet")
        tokens = raywe.prepare(work / "part.parquet", work / "part").tokens
        for model, lr in (("cbow", 0.05), ("skipgram", 0.025)):
            row = []
            for dim in (50, 100, 300, 600):
                vectors = raywe.embed(
                    work / "part", **SETTINGS | {"model": model, "lr": lr, "dim": dim}
                )
                score = raywe.evaluate("analogy", vectors, questions)
                asked = asked or score.coverage
                row.append(f"{score.score * score.coverage / asked:5.1f}")
            print(f"{tokens:>11,} {model:9}", *row, flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (workers, size, flops, vocabulary, grid)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or parts:
        parts[name](arguments.data, arguments.work)


if __name__ == "__main__":
    main()
