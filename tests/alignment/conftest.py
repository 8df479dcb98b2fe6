from typing import NamedTuple

import numpy as np
import pytest

from raywe.alignment.spaces import Pairs, Spaces
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors


class Planted(NamedTuple):
    """Two noisy, rotated views of one clustered space. `s7` translates as `t7`."""

    source: Vectors
    target: Vectors
    pairs: Pairs

    @property
    def spaces(self):
        return Spaces(*(unit(side.matrix - side.matrix.mean(0)) for side in self[:2]))

    def precision(self, alignment):
        found = alignment.candidates(self.source.words)
        hits = [a[1:] == b[0].word[1:] for a, b in zip(self.source.words, found, strict=True)]
        return np.mean(hits)

    def save(self, folder):
        self.source.save(folder / "en")
        self.target.save(folder / "fr")
        lines = [f"s{n} t{n}\n" for n in range(len(self.source))]
        (folder / "train.txt").write_text("".join(lines[::2]))
        (folder / "test.txt").write_text("".join(lines[1::2]))
        return folder / "en", folder / "fr"


def _plant(words=600, dims=(20, 20), noise=0.1, seed=0, rank_drift=0.3):
    random = np.random.default_rng(seed)
    dim = min(dims)
    centres = random.standard_exponential((25, dim)) - 1
    meaning = centres[random.zipf(1.3, words) % 25] + 0.7 * random.normal(size=(words, dim))
    meaning = unit(meaning * np.geomspace(1, 0.3, dim))
    source, target = (
        meaning @ np.linalg.qr(random.normal(size=(size, size)))[0][:dim]
        + noise * unit(random.normal(size=(words, size)))
        for size in dims
    )
    order = np.argsort(np.log1p(np.arange(words)) + rank_drift * random.normal(size=words))
    return Planted(
        Vectors([f"s{n}" for n in range(words)], source.astype(np.float32)),
        Vectors([f"t{n}" for n in order], target[order].astype(np.float32)),
        Pairs(np.arange(words), np.argsort(order)),
    )


@pytest.fixture(scope="session")
def plant():
    return _plant


@pytest.fixture(scope="session")
def planted():
    return _plant()


@pytest.fixture(scope="session")
def unrelated(planted):
    noise = np.random.default_rng(5).normal(size=planted.target.matrix.shape).astype(np.float32)
    return planted._replace(target=Vectors(planted.target.words, noise))
