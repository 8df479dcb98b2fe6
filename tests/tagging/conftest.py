import random

import pytest

import raywe

NAMES, PLACES = ["Ada", "Bo", "Cyril", "Zoë"], ["York", "Delhi", "Mexico"]
STEMS = ["walk", "talk", "jump", "paint", "cook", "plant", "climb", "wash", "kick", "pull"]


def toy_sentence(rng, stems):
    """`her` needs the word after it, a bare stem the word before it, and a verb its ending."""
    words = [(rng.choice(NAMES), "PROPN"), (rng.choice(stems) + "ed", "VERB")]
    words += rng.choice(
        [
            [("her", "PRON")],
            [("her", "DET"), (rng.choice(stems), "NOUN")],
            [("to", "PART"), (rng.choice(stems), "VERB")],
        ]
    )
    if rng.random() < 0.2:
        words[1:1] = [("did", "AUX"), ("n't", "PART")]
    return [*words, (".", "PUNCT")]


def write_conllu(path, sentences):
    path.write_text(
        "".join(
            "".join(f"{n}\t{w}\t_\t{t}\t{t[0]}\t_\t0\tdep\t_\t_\n" for n, (w, t) in enumerate(s, 1))
            + "\n"
            for s in sentences
        )
    )


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """train.conllu; test.conllu, whose stems are all new; and names.bio."""
    folder, rng = tmp_path_factory.mktemp("tagging"), random.Random(0)
    write_conllu(folder / "train.conllu", [toy_sentence(rng, STEMS) for _ in range(200)])
    write_conllu(folder / "test.conllu", [toy_sentence(rng, ["fish", "moan"]) for _ in range(50)])
    (folder / "names.bio").write_text(
        "".join(
            f"{rng.choice(NAMES)} B-PER\nsaw O\nNew B-LOC\n{rng.choice(PLACES)} I-LOC\n\n"
            for _ in range(100)
        )
    )
    return folder


@pytest.fixture(scope="session")
def brief():
    return {"dim": 24, "epochs": 6, "dropout": 0.1, "lr": 0.03, "threads": 1}


@pytest.fixture(scope="session")
def stored(toy, brief):
    raywe.train_tagger(toy / "train.conllu", toy / "model", **brief)
    return toy / "model"
