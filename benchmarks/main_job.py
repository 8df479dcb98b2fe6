"""The whole job on real text: its time, its memory, and its dictionary beside a supervised one.

    python benchmarks/main_job.py DATA WORK

DATA holds mono/{en,fr}.parquet and dict/. WORK must be new, or finished stages would be reused.
"""

import sys
from pathlib import Path

from measure import measure, raywe_command

import raywe

JOB = Path(__file__).parent.parent / "jobs/dictionary.yaml"
USABLE_WORDS = 1074
"""Test words that occur 5 times, as does a translation. The denominator, whatever we cover."""


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True)
    test = data / "dict/en-fr.5000-6500.txt"
    overrides = {
        "source.corpus": data / "mono/en.parquet",
        "target.corpus": data / "mono/fr.parquet",
        "evaluate.dictionary": test,
        "translate": "the committee has adopted the report",
        "serve.port": 0,
    }
    flags = [f"--set={name}={value}" for name, value in overrides.items()]
    run = measure(raywe_command("run", JOB, *flags, out=work, workers=2, method="adversarial"))
    print(f"{run['seconds']:.0f} s, {run['peak_gb']:.1f} GB, {run['verdict']}", run["translations"])
    report("adversarial", run["evaluation"])

    supervised = {"method": "supervised", "dictionary": data / "dict/en-fr.0-5000.txt"}
    for mapping in ("procrustes", "reweighted"):
        alignment = raywe.align(
            work / "en.vectors", work / "fr.vectors", mapping=mapping, **supervised
        )
        report(f"supervised {mapping}", raywe.evaluate("bli", alignment, test).to_json())


def report(name: str, score: dict) -> None:
    precision = "  ".join(f"P@{k} {100 * n / USABLE_WORDS:.1f}" for k, n in score["hits"].items())
    print(f"{name:22} {precision}  ({score['covered']} words covered)")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
