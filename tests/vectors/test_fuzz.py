"""Mutated files give a sound result or an `InputError`, and nothing else.

`pytest -m slow` goes on for RAYWE_FUZZ_SECONDS (600) of CPU time for each kind, under a memory cap.
"""

import io
import itertools
import logging
import os
import random
import re
import resource
import time
from collections import Counter

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

import raywe
from raywe import InputError, Vectors
from raywe.evaluation.analogy import read_questions
from raywe.evaluation.similarity import read_ratings
from raywe.storage import files
from raywe.text.conllu import read_conllu
from raywe.text.corpus_files import read_sentences
from raywe.text.dictionary import read_dictionary
from raywe.text.parallel import ParallelText
from raywe.text.tagged import read_tagged

QUICK_RUNS = 1000
MEMORY_CAP = 1 << 30
"""Address space that the parsers may add."""
SLOWEST = 5
"""CPU seconds for one file. These take a millisecond, so more is a hang."""
PIECES = [bytes([byte]) for byte in b'\0\n\r\t ,;|"#:-_.e01\xff\x7f\x0b\x1c'] + [
    *(
        b"nan",
        b"inf",
        b"1e99",
        b"9" * 12,
        b"9" * 5000,
        b"\r\n",
        b"\n\n",
        b"1-2",
        b"sep=;",
        b"[" * 2000,
    ),
    *(b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\0\0\0\x80", b"\0\0\xc0\x7f", b"\0\0\0\0"),
    *(character.encode() for character in "\ufeff\u00a0\u2028\x85²٣İ😀"),
]
CONLLU = """\
# text = Don't go
1-2 Don't _ _ _ _ _ _ _ _
1 Do do AUX VB _ 3 aux _ _
2 n't not PART RB _ 3 advmod _ _
3 go go VERB VB _ 0 root _ SpaceAfter=No
3.1 go go VERB VB _ _ _ 3:conj _

1 été été NOUN NN _ 0 root _ _
"""


def vector_samples(folder):
    vectors = Vectors(["le", "été", "7"], np.float32([[1, 0.5], [-2, 3e-9], [0, 4]]))
    for ending in ("vec", "txt", "bin", "parquet", "vec.gz", "bin.zst", "txt.zip", "vec.xz"):
        vectors.save(folder / f"v.{ending}")
    model = FastText([["le", "pont", "été"]] * 5, vector_size=2, bucket=4, workers=1)
    save_facebook_model(model, str(folder / "fasttext.bin"))
    columns = io.BytesIO()
    pq.write_table(pa.table({"w": ["a", "b"], "x": [0.5, 1], "y": [2.0, 3]}), columns)
    return [(path.name, path.read_bytes()) for path in sorted(folder.iterdir())] + [
        ("v.parquet", columns.getvalue()),
        ("v.tsv", b"word\t0\t1\t2\na\t0.5\t1\t2\nb\t3\t4\t5\n"),
        ("v.vec", b"\xef\xbb\xbf2 2\r\nroute 66\t0,5\t1\r\n\r\nb  1e-3 2 \r\n"),
    ]


def check_vectors(path):
    vectors = raywe.load(path)
    assert np.isfinite(vectors.matrix).all() and vectors.matrix.dtype == np.float32
    assert len(set(vectors.words)) == len(vectors) > 0
    assert np.array_equal(vectors[vectors.words[0]], vectors.matrix[0])


def check_dictionary(path):
    pairs = read_dictionary(path, languages=("en", "fr"))
    assert len(set(pairs)) == len(pairs) > 0
    assert all(entry and entry == entry.strip() for pair in pairs for entry in pair)


def check_tagged(path):
    for words, tags, _ in read_tagged(path):
        assert len(words) == len(tags) > 0 and all(words) and all(tags)
    lines = list(files.read_lines(path))
    blocks = list(read_conllu(lines, path))
    tagged = "".join(block.text_with("upos", ["?"] * len(block.word_rows)) for block in blocks)
    for before, after in zip(lines, tagged.split("\n")[:-1], strict=True):
        old, new = before.split("\t"), after.split("\t")
        assert old[:3] + old[4:] == new[:3] + new[4:]


def check_other(path):
    if "ratings" in path:
        assert read_ratings(path)
    elif "questions" in path:
        assert read_questions(path)
    elif "pairs" in path:
        assert ParallelText([path]).read().source
    else:
        for batch in read_sentences([path], "utf-8", None):
            batch.validate(full=True)


TEXT_SAMPLES = {
    "dictionary": [
        ("d.txt", "bridge pont\nice cream\tglace\nsummer été 0.5\n"),
        ("d.csv", 'en;fr\nbank;"rive; banque"\nsummer;été\n'),
        ("d.csv", "sep=,\r\nMy words,,\r\n,French,English\r\n0,pont,bridge\r\n1,rive,bank\r\n"),
        ("d.tsv", '# note\nbank\trive\tbanque\n"a ""b"""\tc|d\nhill\t"colline\ncôte"\n'),
    ],
    "tagged": [
        ("t.conllu", CONLLU.replace(" ", "\t")),
        ("t.txt", CONLLU.replace(" ", "\t").replace("\n", "\r\n")),
        ("t.bio", "-DOCSTART- -X- O\n\nNew NNP B-LOC\nYork NNP I-LOC\n\n# # O\n"),
        ("t.csv", 'word,tag\nParis,B-LOC\n",",O\n,\nOui,O\n'),
        ("t.tsv", '# id = 1\nSão Paulo\tB-LOC\n""""\tO\n\t\nNo\tO'),
    ],
    "other": [
        ("ratings.csv", ',w1,w2,score\n0,cat,dog,7.5\n1,cup,tea,"3,5"\n'),
        ("questions.txt", ": family\nboy girl king queen\nman woman he she\n"),
        ("pairs.tsv", "en\tfr\nYes.\tOui.\n\nNo.\tNon.\tx\n"),
        ("corpus.jsonl", '{"id": 1, "text": "a \\u00e9"}\n{"text": null}\n'),
        ("corpus.csv", 'id,text\n1,"a,\nb"\n2,c\n'),
    ],
}
CHECKS = {
    "vectors": check_vectors,
    "dictionary": check_dictionary,
    "tagged": check_tagged,
    "other": check_other,
}


def mutate(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        own = data[rng.randrange(len(data) + 1) :][: rng.choice([3, 9, 40])]
        long = own * rng.choice([2] * 20 + [50] * 4 + [20_000])
        piece = rng.choice([*rng.choices(PIECES, k=2), rng.randbytes(1), own, long, b""])
        same = min(len(piece), 40)
        data[at : at + rng.choice([0, 0, 1, 1, same, same, 7, len(data)])] = piece
    return bytes(data)


def fuzz(kind, folder, seed):
    """Yields each mutant's outcome. A mutant with a new outcome is mutated further."""
    rng, seen = random.Random(seed), set()
    samples = [(name, text.encode()) for name, text in TEXT_SAMPLES.get(kind, [])]
    samples = samples or vector_samples(folder)
    offspring = list(samples)
    while True:
        name, content = rng.choice(rng.choice([samples, offspring]))
        path, data = folder / name, mutate(content, rng)
        path.write_bytes(data)  # It stays there if the test fails.
        start = time.process_time()
        try:
            CHECKS[kind](str(path))
            outcome = "read"
        except InputError as error:
            assert str(error).startswith(str(path))
            outcome = re.sub(r"[\d,]+|['\"].*", "", str(error).removeprefix(str(path)))[:45]
        assert time.process_time() - start < SLOWEST, path
        if (key := (name, outcome, data.count(b"\n") // 2)) not in seen and len(data) < 5000:
            seen.add(key)
            offspring.append((name, data))
        yield outcome


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "raywe")


@pytest.fixture
def memory_cap():
    before = resource.getrlimit(resource.RLIMIT_AS)
    pa.array([1]).cast(pa.string())  # Arrow reserves its address space on first use.
    size = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_AS, (size + MEMORY_CAP, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", CHECKS)
def test_briefly(tmp_path, kind):
    outcomes = list(itertools.islice(fuzz(kind, tmp_path, seed=0), QUICK_RUNS))
    assert outcomes.count("read") > QUICK_RUNS / 50 and len(set(outcomes)) > 3


@pytest.mark.slow
@pytest.mark.timeout(0)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", CHECKS)
def test_at_length(tmp_path, memory_cap, kind):
    start, seconds = time.process_time(), float(os.environ.get("RAYWE_FUZZ_SECONDS", 600))
    mutants = fuzz(kind, tmp_path, seed=int(os.environ.get("RAYWE_FUZZ_SEED", 1)))
    outcomes = Counter()
    try:
        while time.process_time() - start < seconds:
            outcomes[next(mutants)] += 1
    finally:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"{outcomes.total():,} files in {time.process_time() - start:.0f} s, "
            f"{outcomes['read']:,} read; peak memory {peak} MB"
        )
    assert outcomes["read"]
