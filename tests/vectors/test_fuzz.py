"""Mutated files give a result or an `InputError`, and nothing else.

RAYWE_FUZZ_RUNS sets the number of mutations of each sample.
"""

import contextlib
import logging
import os
import random

import numpy as np
import pytest
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

import raywe
from raywe import InputError, Vectors
from raywe.evaluation.analogy import read_questions
from raywe.evaluation.similarity import read_ratings
from raywe.text.dictionary import read_dictionary
from raywe.text.parallel import ParallelText

RUNS = int(os.environ.get("RAYWE_FUZZ_RUNS", 200))
PIECES = [bytes([byte]) for byte in b'\0\n\r\t ,;"#:-_.e\xff\x7f'] + [
    b"nan",
    b"9" * 12,
    b"\xef\xbb\xbf",
    b"\xff\xff\xff\x7f",
    "\u00a0".encode(),
]


def mutations(content):
    rng = random.Random(0)
    for _ in range(RUNS):
        data = bytearray(content)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), data[at // 2 :][:9], b""])
            data[at : at + rng.choice([0, 1, len(piece), len(piece), 7, len(data)])] = piece
        yield data


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "raywe")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["v.vec", "v.txt", "v.bin", "v.vec.gz", "v.parquet", "model.ft"])
def test_vector_files(tmp_path, name):
    path = tmp_path / name
    if name == "model.ft":
        model = FastText([["le", "pont", "été"]] * 5, vector_size=2, bucket=4, workers=1)
        save_facebook_model(model, str(path))
    else:
        Vectors(["le", "été", "7"], np.float32([[1, 0.5], [-2, 3e-9], [0, 4]])).save(path)
    for data in mutations(path.read_bytes()):
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            vectors = raywe.load(path)
            assert np.isfinite(vectors.matrix).all()
            assert len(set(vectors.words)) == len(vectors) > 0


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (read_dictionary, "bridge pont\nice cream\tglace\nsummer été 0.5\n"),
        (read_dictionary, 'en;fr\nbank;"rive; banque"\nsummer;été\n'),
        (read_ratings, ',w1,w2,score\n0,cat,dog,7.5\n1,cup,tea,"3,5"\n'),
        (read_questions, ": family\nboy girl king queen\nman woman he she\n"),
        (lambda path: ParallelText([path]).read().source, "en\tfr\nYes.\tOui.\n\nNo.\tNon.\tx\n"),
    ],
)
def test_gold_data(tmp_path, read, content):
    path = tmp_path / "gold.txt"
    for data in mutations(content.encode()):
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            assert read(str(path))
