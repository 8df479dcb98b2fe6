"""Loading, writing and querying word vectors, beside gensim in one run.

    python benchmarks/queries.py VECTORS QUESTIONS [--words 200000] [--gensim-every 10]

VECTORS is grown to --words rows by mixing its own. gensim answers each question with one pass over
the matrix, so with --gensim-every N it gets every Nth question and its time is scaled up.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

import raywe
from raywe.hardware import usable_cores


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def report(work, ours, theirs):
    print(f"{work:24} raywe {ours:6.2f} s   gensim {theirs:6.2f} s   {theirs / ours:5.1f}x")


def grow(vectors, count):
    """Add rows that each mix three real ones. Four decimals, as in fastText's files."""
    vectors = vectors.head(count)
    rng = np.random.default_rng(0)
    extra = count - len(vectors)
    mixed = sum(vectors.matrix[rng.integers(len(vectors), size=extra)] for _ in range(3)) / 3**0.5
    words = vectors.words + [f"mixed{n}" for n in range(extra)]
    return raywe.Vectors(words, np.concatenate([vectors.matrix, mixed]).round(4))


def compare_files(vectors, folder, write_every):
    vectors.save(text := str(folder / "grown.vec"))
    ours, loaded = timed(raywe.load, text)
    theirs, peer = timed(KeyedVectors.load_word2vec_format, text)
    assert loaded.words == peer.index_to_key and np.array_equal(loaded.matrix, peer.vectors)
    report("load .vec", ours, theirs)

    part = vectors.head(len(vectors) // write_every)
    peer_part = KeyedVectors(part.dim)
    peer_part.add_vectors(part.words, part.matrix)
    ours, _ = timed(part.save, folder / "ours.vec")
    theirs, _ = timed(peer_part.save_word2vec_format, str(folder / "theirs.vec"))
    report(f"write {len(part):,} rows", ours, theirs)

    vectors.save(binary := str(folder / "grown.bin"))
    ours, _ = timed(raywe.load, binary)
    theirs, _ = timed(KeyedVectors.load_word2vec_format, binary, binary=True)
    report("load .bin", ours, theirs)
    return peer


def compare_analogies(vectors, peer, questions, folder, every):
    lines = Path(questions).read_text("utf-8").splitlines()
    kept = [line for n, line in enumerate(lines) if line.startswith(":") or n % every == 0]
    (part := folder / "questions.txt").write_text("\n".join(kept), "utf-8")
    ours, score = timed(raywe.evaluate, "analogy", vectors, questions)
    # What gensim spends on the vocabulary before the first question is not scaled.
    (none := folder / "none.txt").write_text(": unknown words\n?a ?b ?c ?d\n")
    peer.fill_norms()
    fixed, _ = timed(peer.evaluate_word_analogies, str(none))
    theirs, (accuracy, _) = timed(peer.evaluate_word_analogies, str(part))
    same = raywe.evaluate("analogy", vectors, part)
    scale = score.details["covered"] / same.details["covered"]
    report(f"{score.details['covered']:,} analogies", ours, fixed + (theirs - fixed) * scale)
    print(
        f"  on the {same.details['covered']:,} that both answered: "
        f"raywe {same.score:.2f}, gensim {100 * accuracy:.2f}"
    )


def time_one_query(vectors, folder):
    vectors.save(folder / "artifact")
    command = [sys.executable, "-m", "raywe", "similar", folder / "artifact", vectors.words[99]]
    runs = [timed(subprocess.run, command, check=True, capture_output=True)[0] for _ in range(5)]
    print(f"`raywe similar`, from the shell: {statistics.median(runs):.2f} s, the median of 5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors")
    parser.add_argument("questions")
    parser.add_argument("--words", type=int, default=200_000)
    parser.add_argument("--gensim-every", type=int, default=1)
    options = parser.parse_args()
    vectors = grow(raywe.load(options.vectors), options.words)
    print(f"{len(vectors):,} words x {vectors.dim}, {usable_cores()} cores")
    with tempfile.TemporaryDirectory() as name:
        peer = compare_files(vectors, Path(name), options.gensim_every)
        compare_analogies(vectors, peer, options.questions, Path(name), options.gensim_every)
        time_one_query(vectors, Path(name))


if __name__ == "__main__":
    main()
