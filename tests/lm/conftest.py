"""A toy French, in which the article and the adjective agree with the noun."""

import random

import pytest

import raywe

NOUNS = {"le": ["chat", "pont", "fleuve"], "la": ["maison", "banque", "rive"], "l'": ["oiseau"]}


def noun_phrase(rng):
    article = rng.choice(list(NOUNS))
    adjective = rng.choice(["", " vert" + "e" * (article == "la")])
    return article + " " * (article != "l'") + rng.choice(NOUNS[article]) + adjective


def toy_lines(count, seed):
    rng = random.Random(seed)
    return [f"{noun_phrase(rng)} voit {noun_phrase(rng)}.".capitalize() for _ in range(count)]


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A folder with train.txt and test.txt."""
    folder = tmp_path_factory.mktemp("toy")
    for name, count in ("train", 1500), ("test", 300):
        (folder / f"{name}.txt").write_text("\n".join(toy_lines(count, count)) + "\n")
    return folder


@pytest.fixture(scope="session")
def toy_job(toy):
    small = {"dim": 24, "epochs": 3, "lr": 0.03, "dropout": 0, "validations": 3, "threads": 1}
    return {"text": toy / "train.txt", "window": 16, "device": "cpu", **small}


@pytest.fixture(scope="session")
def toy_model(toy, toy_job):
    """An LSTM with a trigram, which is also stored in the toy folder."""
    return raywe.train_lm(out=toy / "model", **toy_job)
