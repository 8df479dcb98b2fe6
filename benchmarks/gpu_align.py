"""The alignment parts of gpu.py. They need neither Ray nor faiss."""

import time
from pathlib import Path

import numpy as np
import torch
from alignment_data import grow

from raywe.alignment.alignment import Alignment
from raywe.alignment.solve import solve
from raywe.config.align import AlignSettings
from raywe.evaluation.bli import score_bli
from raywe.text.dictionary import read_dictionary
from raywe.training.tuning import compute_type
from raywe.vectors.neighbours import CSLS_NEIGHBOURS, choose_backend, csls_top_k
from raywe.vectors.vectors import Vectors

TRIALS, WORDS, SAMPLE = 32, 200_000, 2000


def adversarial_search(data: Path, device: str = "cuda") -> dict:
    """32 games as one model, each of them refined, and the best made into an alignment."""
    source, target = _read(data)
    test = read_dictionary(data / "en-fr.txt")
    games = {"copies": TRIALS, "finalists": TRIALS}
    settings = AlignSettings.parse({"method": "adversarial", "trials": 1, "adversarial": games})
    start = time.perf_counter()
    alignment, outcomes = solve(source, target, settings, device)
    seconds = time.perf_counter() - start
    return {
        "seconds": round(seconds, 1),
        "trials": len(outcomes),
        "trials_that_agree": sum(t["agreement"] > 0.5 for t in alignment.summary["trials"]),
        "verdict": alignment.verdict,
        "p@1": round(score_bli(alignment, test).score, 1),
        "precision": f"{compute_type('auto', torch.device(device))} products, float32 weights",
        "batch": f"{TRIALS} games x 2 x {settings.adversarial.batch} words",
    }


def exact_csls(data: Path, device: str = "cuda", words: int = WORDS) -> dict:
    """Radii of both sides and every word's best translation, from and to the host's memory."""
    alignment = _aligned(data, device)
    source = grow(alignment.source.matrix, words, 1, device)
    target = grow(alignment.target.matrix, words, 2, device)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        found = csls_top_k(source, target, 1, device=device).rows[:, 0]
        times.append(round(time.perf_counter() - start, 2))

    left, right = torch.tensor(source, device=device), torch.tensor(target, device=device)
    radii = torch.cat(
        [(block @ left.T).topk(CSLS_NEIGHBOURS).values.mean(1) for block in right.split(2000)]
    )
    sample = np.random.default_rng(0).choice(words, SAMPLE, replace=False)
    truth = (2 * left[sample] @ right.T - radii).argmax(1).cpu().numpy()
    return {
        "seconds": sorted(times)[1],
        "runs": times,
        "shape": f"{words} x {words} x {source.shape[1]}",
        "same_as_float32_brute_force": f"{(found[sample] == truth).sum()} of {SAMPLE}",
        "backend": choose_backend(words, words, 1, device),
        "precision": "float16 shortlist, ranked in float32",
        "batch": "2^29 scores",
    }


def _read(data: Path) -> tuple[Vectors, Vectors]:
    source, target = (np.load(data / f"{lang}.npz") for lang in ("en", "fr"))
    return (
        Vectors(source["words"].tolist(), source["matrix"].astype(np.float32)),
        Vectors(target["words"].tolist(), target["matrix"].astype(np.float32)),
    )


def _aligned(data: Path, device: str) -> Alignment:
    """Both languages in one space, by the cheapest method."""
    settings = AlignSettings(method="self-learning", mapping="procrustes", refine=0)
    return solve(*_read(data), settings, device)[0]
