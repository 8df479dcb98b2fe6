"""`raywe align` over several seeds, beside supervised Procrustes and VecMap on the same vectors.

    python benchmarks/alignment.py SOURCE TARGET TRAIN_DICTIONARY TEST_DICTIONARY \\
        [--seeds 1 2 3] [--baseline P@1] [--vecmap FOLDER] [any option of `raywe align`]

A run succeeds if it reaches 80% of the baseline. Times are those of the whole command. FOLDER is
a copy of VecMap, which runs once, unsupervised and at its faster setting.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import raywe
from raywe.evaluation.bli import score_bli
from raywe.text.dictionary import read_dictionary
from raywe.vectors.neighbours import unit


def timed(*arguments: str) -> tuple[subprocess.CompletedProcess, dict]:
    start, cpu = time.perf_counter(), _cpu_seconds()
    done = subprocess.run([sys.executable, *arguments], capture_output=True)
    times = {"seconds": round(time.perf_counter() - start, 1)}
    if done.returncode not in (0, 3):
        sys.exit(done.stderr.decode())
    if b"Ray" not in done.stderr:  # Its workers are no children of ours, so their time is missing.
        times["cpu seconds"] = round(_cpu_seconds() - cpu, 1)
    return done, times


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def scored(alignment: raywe.Alignment, test: str) -> dict:
    score = score_bli(alignment, read_dictionary(test))
    return {"p@1": round(score.score, 1), "words": score.details["covered"]}


def run(arguments: argparse.Namespace, options: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as out:
        sides = arguments.source, arguments.target
        done, times = timed("-m", "raywe", "align", *sides, "--out", out, "--json", *options)
        result = json.loads(done.stdout)
        figures = scored(raywe.load(out), arguments.test)
    return figures | times | {key: result[key] for key in ("verdict", "trials")}


def run_vecmap(arguments: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as work:
        paths = [f"{work}/{name}.vec" for name in ("a", "b", "mapped-a", "mapped-b")]
        raywe.convert(arguments.source, paths[0])
        raywe.convert(arguments.target, paths[1])
        script = f"{arguments.vecmap}/map_embeddings.py"
        _, times = timed(script, "--unsupervised", "--vocabulary_cutoff", "4000", *paths)
        mapped = [raywe.Vectors(one.words, unit(one.matrix)) for one in map(raywe.load, paths[2:])]
        return scored(raywe.Alignment(*mapped), arguments.test) | times


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    for name in ("source", "target", "train", "test"):
        parser.add_argument(name)
    parser.add_argument("--seeds", nargs="+", default=[str(seed) for seed in range(1, 11)])
    parser.add_argument("--baseline", type=float, help="supervised Procrustes' P@1, if known")
    parser.add_argument("--vecmap", metavar="FOLDER")
    arguments, options = parser.parse_known_args()
    if (baseline := arguments.baseline) is None:
        supervised = ["--method", "supervised", "--dictionary", arguments.train]
        result = run(arguments, [*supervised, "--mapping", "procrustes"])
        print("supervised Procrustes", result, flush=True)
        baseline = result["p@1"]
    if arguments.vecmap:
        print("VecMap", run_vecmap(arguments), flush=True)
    runs = []
    for seed in arguments.seeds:
        runs.append(run(arguments, [*options, "--seed", seed]))
        print("seed", seed, runs[-1], flush=True)
    successes = sum(result["p@1"] >= 0.8 * baseline for result in runs)
    precision, seconds = (statistics.median(one[key] for one in runs) for key in ("p@1", "seconds"))
    print(f"{successes} of {len(runs)} succeed; median P@1 {precision:.1f} in {seconds:.0f} s")


if __name__ == "__main__":
    main()
