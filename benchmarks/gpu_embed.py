"""Word vectors on a GPU beside the CPU: speed, and the quality that it costs."""

import statistics
import tempfile
from pathlib import Path

import raywe

SETTINGS = {"dim": 128, "window": 5, "negative": 5, "sample": 1e-3, "epochs": 5, "output_weight": 0}
RATES = {"skipgram": 0.025, "cbow": 0.05}
SEEDS = range(1, 6)


def word_vectors(data: Path) -> dict:
    """Means over the seeds. Words/s counts the corpus's words, over the whole training loop."""
    figures: dict = {"precision": "float32 table, float16 products", "batch": "tiles of 64 words"}
    with tempfile.TemporaryDirectory() as folder:
        figures["tokens"] = raywe.prepare(data / "en.parquet", folder).tokens
        for model, lr in RATES.items():
            for device in ("cuda", "cpu"):
                settings = SETTINGS | {
                    "model": model,
                    "lr": lr,
                    "device": device,
                    "subwords": False,
                }
                raywe.embed(folder, **settings | {"epochs": 1})  # Compiles the kernel.
                runs = [_run(folder, data, settings | {"seed": seed}) for seed in SEEDS]
                figures[f"{model} {device}"] = {
                    name: round(statistics.mean(run[name] for run in runs), 2) for name in runs[0]
                }
    return figures


def _run(corpus: str, data: Path, settings: dict) -> dict:
    vectors = raywe.embed(corpus, **settings)
    words = vectors.summary["tokens"] * settings["epochs"]
    return {
        "million words/s": words / vectors.summary["train_seconds"] / 1e6,
        "analogy": raywe.evaluate("analogy", vectors, data / "questions-words.txt").score,
        "simlex": raywe.evaluate("similarity", vectors, data / "simlex999.txt").score,
    }
