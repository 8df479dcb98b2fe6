"""`raywe align` over several seeds, beside supervised Procrustes on the same vectors.

    python benchmarks/alignment.py SOURCE TARGET TRAIN_DICTIONARY TEST_DICTIONARY \\
        [--seeds 1 2 3] [--baseline P@1] [any option of `raywe align`]

A run succeeds if it reaches 80% of the baseline. Times are those of the whole command.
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


def run(arguments: argparse.Namespace, options: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as out:
        command = ["align", arguments.source, arguments.target, "--out", out, "--json", *options]
        start, cpu = time.perf_counter(), _cpu_seconds()
        done = subprocess.run([sys.executable, "-m", "raywe", *command], capture_output=True)
        seconds, cpu = time.perf_counter() - start, _cpu_seconds() - cpu
        if done.returncode not in (0, 3):
            sys.exit(done.stderr.decode())
        result = json.loads(done.stdout)
        score = score_bli(raywe.load(out), read_dictionary(arguments.test))
    figures = {
        "p@1": round(score.score, 1),
        "words": score.details["covered"],
        "seconds": round(seconds, 1),
        "verdict": result["verdict"],
        "trials": result["trials"],
    }
    # Ray's workers are no children of this process, so their time would be missing.
    return figures | ({} if b"Ray" in done.stderr else {"cpu seconds": round(cpu, 1)})


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    for name in ("source", "target", "train", "test"):
        parser.add_argument(name)
    parser.add_argument("--seeds", nargs="+", default=[str(seed) for seed in range(1, 11)])
    parser.add_argument("--baseline", type=float, help="supervised Procrustes' P@1, if known")
    arguments, options = parser.parse_known_args()
    if (baseline := arguments.baseline) is None:
        supervised = ["--method", "supervised", "--dictionary", arguments.train]
        result = run(arguments, [*supervised, "--mapping", "procrustes"])
        print("supervised Procrustes", result, flush=True)
        baseline = result["p@1"]
    runs = []
    for seed in arguments.seeds:
        runs.append(run(arguments, [*options, "--seed", seed]))
        print("seed", seed, runs[-1], flush=True)
    successes = sum(result["p@1"] >= 0.8 * baseline for result in runs)
    precision, seconds = (statistics.median(one[key] for one in runs) for key in ("p@1", "seconds"))
    print(f"{successes} of {len(runs)} succeed; median P@1 {precision:.1f} in {seconds:.0f} s")


if __name__ == "__main__":
    main()
