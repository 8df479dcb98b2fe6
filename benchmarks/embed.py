"""`raywe embed` beside gensim and fastText: whole commands, equal settings, 2 threads.

    python benchmarks/embed.py DATA WORK [CASE...]

DATA holds mono/{en,fr}.parquet, dict/ and eval/. Both sides read the same tokenised text file,
which is kept in WORK. Each trains English and French, so that a dictionary can be scored too.
Times are English. raywe runs with several seeds, to show the noise in the scores.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import pyarrow.parquet as pq
from measure import measure, raywe_command

import raywe
from raywe.text.tokenize import Tokenizer

COMMON = {"model": "skipgram", "loss": "ns", "subwords": False, "dim": 100, "window": 5}
COMMON |= {"negative": 5, "sample": 1e-3, "lr": 0.025, "min_count": 5, "threads": 2, "seed": 1}
CASES = {
    "skipgram": {"epochs": 5},
    "dim300": {"dim": 300, "epochs": 5},
    "dim300-short": {"dim": 300, "epochs": 2},
    "cbow": {"model": "cbow", "lr": 0.05, "epochs": 3},
    "hs": {"loss": "hs", "epochs": 1},
    "subwords": {"subwords": True, "sample": 1e-4, "lr": 0.05, "epochs": 1},
}
PEERS = Path(__file__).with_name("embed_peers.py")


def tokenised(data: Path, work: Path, lang: str) -> Path:
    path, tokenizer = work / f"{lang}.txt", Tokenizer()
    if not path.exists():
        rows = pq.read_table(data / f"mono/{lang}.parquet")["text"].to_pylist()
        path.write_text("".join(" ".join(tokenizer(row)) + "\n" for row in rows), "utf-8")
    return path


def run(trainer: str, text: Path, settings: dict) -> tuple[dict, raywe.Vectors]:
    if trainer == "raywe":
        out = text.with_suffix(".raywe")
        command = raywe_command("embed", text, out=out, device="cpu", output_weight=0, **settings)
    else:
        out = text.with_suffix(f".{trainer}.bin")
        command = [sys.executable, PEERS, trainer, text, out, json.dumps(settings)]
    figures = measure(command)
    figures["seconds"] -= figures.get("extra_seconds", 0)
    return figures, raywe.load(out)


def other_words(data: Path, work: Path) -> Path:
    """The whole dictionary less its training and test words: more of them, so less noise."""
    path = work / "other-words.txt"
    if not path.exists():
        whole, train, test = (
            (data / f"dict/en-fr.{part}txt").read_text("utf-8").splitlines()
            for part in ("", "0-5000.", "5000-6500.")
        )
        used = {line.split()[0] for line in train + test}
        path.write_text("".join(f"{x}\n" for x in whole if x.split()[0] not in used), "utf-8")
    return path


def scores(data: Path, work: Path, english: raywe.Vectors, french: raywe.Vectors) -> dict:
    seeds = data / "dict/en-fr.0-5000.txt"
    mapped = raywe.align(
        english, french, method="supervised", dictionary=seeds, mapping="procrustes"
    )
    return {
        "analogy": raywe.evaluate("analogy", english, data / "eval/questions-words.txt").score,
        "SimLex": raywe.evaluate("similarity", english, data / "eval/simlex999.txt").score,
        "WS-353": raywe.evaluate("similarity", english, data / "eval/wordsim353.tsv").score,
        "P@1": raywe.evaluate("bli", mapped, data / "dict/en-fr.5000-6500.txt").score,
        "other P@1": raywe.evaluate("bli", mapped, other_words(data, work)).score,
    }


def trial(name: str, data: Path, work: Path, settings: dict, seeds: int) -> dict:
    trainer = name.split()[0]
    _, french = run(trainer, tokenised(data, work, "fr"), settings)
    runs = []
    for seed in range(1, seeds + 1):
        figures, english = run(trainer, tokenised(data, work, "en"), settings | {"seed": seed})
        runs.append((figures, scores(data, work, english, french)))
    times = {
        key: statistics.median(r[key] for r, _ in runs) for key in ("train_seconds", "seconds")
    }
    quality = "  ".join(
        f"{key} " + "/".join(f"{s[key]:.1f}" for _, s in runs) for key in runs[0][1]
    )
    training, whole = times.values()
    print(f"  {name:14} training {training:6.1f} s  whole {whole:6.1f} s  {quality}", flush=True)
    return times


def at_gensims_mean_rate(settings: dict) -> dict:
    """With `corpus_file`, each thread lowers its rate as if it had the whole epoch to itself.

    So gensim's mean rate is above that of a straight fall, by much in a run of few epochs.
    """
    excess = (1 - 1 / settings["threads"]) / settings["epochs"]
    return settings | {"lr": settings["lr"] * (1 + excess)}


def compare(case: str, data: Path, work: Path, seeds: int) -> None:
    settings = COMMON | CASES[case]
    print(case, CASES[case], flush=True)
    ours = {"raywe": trial("raywe", data, work, settings, seeds)}
    if case == "skipgram":
        on_ray = settings | {"workers": 2, "threads": 1}
        ours["raywe on Ray"] = trial("raywe on Ray", data, work, on_ray, max(1, seeds - 1))
    if case in ("dim300-short", "hs"):
        trial("raywe matched", data, work, at_gensims_mean_rate(settings), max(1, seeds - 1))
    names = ["gensim", "fasttext"] if case == "subwords" else ["gensim"]
    peers = [trial(name, data, work, settings, 1) for name in names]
    for name, times in ours.items():
        training, whole = (min(peer[key] for peer in peers) / times[key] for key in times)
        print(f"  {name}: training {training:.1f}x, whole command {whole:.1f}x", flush=True)


def compare_phrases(data: Path, work: Path) -> None:
    """Learning one pass of phrases and writing the corpus with them joined."""
    text = tokenised(data, work, "en")
    ours = measure(raywe_command("prepare", text, out=work / "phrases", phrases=1))["seconds"]
    theirs = measure(
        [sys.executable, PEERS, "phrases", text, work / "phrases.txt", json.dumps(COMMON)]
    )["seconds"]
    print(f"phrases: raywe {ours:.1f} s, gensim {theirs:.1f} s, {theirs / ours:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}, phrases; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for case in arguments.cases or [*CASES, "phrases"]:
        if case == "phrases":
            compare_phrases(arguments.data, arguments.work)
        else:
            compare(case, arguments.data, arguments.work, arguments.seeds)


if __name__ == "__main__":
    main()
