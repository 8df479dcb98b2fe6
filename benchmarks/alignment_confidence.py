"""How well confidence is calibrated, and the weights that would fit best.

    python benchmarks/alignment_confidence.py DICTIONARIES PART ALIGNMENT...

Each alignment is scored in both directions, wherever DICTIONARIES has a file such as
en-fr.PART.txt. The weights in raywe/alignment/confidence.py come from PART 0-5000.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import raywe
from raywe.alignment.confidence import features
from raywe.text.dictionary import read_dictionary

TOP = 5


def examples(alignment: raywe.Alignment, dictionary: Path) -> tuple[np.ndarray, ...]:
    """Features, stated confidence and truth of the covered words' best candidates."""
    source, target = alignment.source, alignment.target
    found = {(source.find(a), target.find(b)) for a, b in read_dictionary(dictionary)}
    gold = {pair for pair in found if None not in pair}
    rows = np.unique([row for row, _ in gold])
    ranking = alignment.rank_rows(rows, TOP)
    cosines = np.einsum("wd,wtd->wt", source.matrix[rows], target.matrix[ranking.rows])
    truth = [[(a, b) in gold for b in best] for a, best in zip(rows, ranking.rows, strict=True)]
    inputs = features(cosines, ranking.scores, rows, ranking.rows, alignment.reliability)
    return inputs, ranking.confidence, np.array(truth)


def calibration_error(confidence: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between stated and observed, over ten bins of confidence."""
    return np.abs(np.bincount((confidence * 10).astype(int), confidence - truth)).sum() / len(truth)


def fit(inputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    signed = (inputs * np.where(truth, 1.0, -1.0)[..., None]).reshape(-1, inputs.shape[-1])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ weights
        return -log_expit(margins).sum() + weights @ weights / 2, weights - expit(-margins) @ signed

    return minimize(loss, np.zeros(signed.shape[1]), jac=True).x


def main(dictionaries: str, part: str, *folders: str) -> None:
    collected = []
    for folder in folders:
        for alignment in (loaded := raywe.load(folder)), loaded.reverse():
            pair = f"{alignment.source_lang}-{alignment.target_lang}"
            if (path := Path(dictionaries, f"{pair}.{part}.txt")).exists():
                inputs, confidence, truth = examples(alignment, path)
                collected.append((inputs, truth))
                stated, right = confidence[:, 0], truth[:, 0]
                print(
                    f"{folder} {pair}: mean confidence {stated.mean():.2f}, right "
                    f"{right.mean():.2f}, calibration error {calibration_error(stated, right):.3f}"
                )
    weights = fit(*map(np.concatenate, zip(*collected, strict=True)))
    print("weights", weights.round(2).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
