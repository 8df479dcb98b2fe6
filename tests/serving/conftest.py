"""Tiny alignments whose right answers are known, because each pair of words shares a vector."""

import asyncio
from dataclasses import replace
from functools import partial

import httpx
import numpy as np
import pytest
from starlette.routing import request_response

import raywe
from raywe.alignment.alignment import Alignment
from raywe.config.serve import ServeSettings
from raywe.serving.catalog import Catalog
from raywe.serving.endpoint import Endpoint
from raywe.serving.metrics import Metrics
from raywe.serving.models import Latest
from raywe.serving.translation import Translation
from raywe.text.subwords import NgramHasher
from raywe.text.tokenize import Tokenizer
from raywe.vectors.neighbours import unit
from raywe.vectors.subword_table import SubwordTable
from raywe.vectors.vectors import Vectors

WORDS = {
    "en": "the a cat dog house eats sees water red summer and i com http www 42 b",
    "fr": "le un chat chien maison mange voit eau rouge été et je point toile réseau 43 gras",
    "de": "der ein katze hund haus frisst sieht wasser rot sommer und ich punkt netz welt 44 fett",
}


@pytest.fixture(scope="session")
def planted():
    """Makes an alignment between two of the lists in WORDS, or between the lists given."""

    def make(source="en", target="fr", words=None, tokenizer=None, **fields):
        sides = words or (WORDS[source].split(), WORDS[target].split())
        matrix = unit(np.random.default_rng(1).normal(size=(len(sides[0]), 64)))
        vectors = [
            Vectors(list(side), matrix, tokenizer=tokenizer or Tokenizer()) for side in sides
        ]
        return Alignment(*vectors, source, target, **fields)

    return make


@pytest.fixture(scope="session")
def models(planted, tmp_path_factory):
    """The folders of an en-fr and an en-de alignment."""
    folder = tmp_path_factory.mktemp("models")
    for target in ("fr", "de"):
        planted("en", target).save(folder / target)
    return [str(folder / "fr"), str(folder / "de")]


@pytest.fixture(scope="session")
def subword_model(planted, tmp_path_factory):
    """An en-fr alignment in which each English n-gram has the vector of a word that holds it."""
    alignment, hasher = planted(), NgramHasher(4, 5, 100_000)
    buckets, offsets = hasher(alignment.source.words)
    buckets, first = np.unique(buckets, return_index=True)
    owners = np.searchsorted(offsets, first, side="right") - 1
    table = SubwordTable(hasher, buckets, alignment.source.matrix[owners])
    folder = tmp_path_factory.mktemp("subwords")
    replace(alignment, source=replace(alignment.source, subwords=table)).save(folder)
    return str(folder)


@pytest.fixture(scope="session")
def translator(tmp_path_factory):
    """The folder of a barely trained de-fr seq2seq model."""
    folder = tmp_path_factory.mktemp("seq2seq")
    rows = np.random.default_rng(1).integers(12, size=(400, 4))
    for language in ("de", "fr"):
        sentences = np.array(WORDS[language].split())[rows]
        (folder / language).write_text("".join(" ".join(words) + "\n" for words in sentences))
    settings = {"dim": 32, "layers": 1, "epochs": 3, "validations": 1, "threads": 1}
    languages = {"source_lang": "de", "target_lang": "fr"}
    raywe.train_seq2seq(folder / "de", folder / "fr", folder / "model", **settings, **languages)
    return str(folder / "model")


@pytest.fixture(scope="session")
def french_lm(tmp_path_factory):
    """The folder of a barely trained model of the French words."""
    folder = tmp_path_factory.mktemp("lm")
    (folder / "fr").write_text((WORDS["fr"] + "\n") * 100)
    raywe.train_lm(folder / "fr", folder / "model", dim=16, epochs=1, validations=1, threads=1)
    return str(folder / "model")


class Client:
    """An endpoint in this process, and calls to it."""

    def __init__(self, run, models, decode=None, **settings):
        self._run, self.catalog, metrics = run, Latest(models, Catalog.open), Metrics()

        async def two_replicas():
            await asyncio.sleep(0.01)
            return [metrics.snapshot()] * 2

        translation = Translation(ServeSettings(**settings), metrics, decode)
        app = request_response(Endpoint(self.catalog, translation, two_replicas).answer)
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    def get(self, path, **options):
        return self._run(self.http.get(path, **options))

    def post(self, path, status=200, **options):
        response = self._run(self.http.post(path, **options))
        assert response.status_code == status, response.text
        assert status == 200 or list(response.json()) == ["error"]
        return response.json()

    def translate(self, q, status=200, **fields):
        fields = {"q": q, "source": "en", "target": "fr", **fields}
        return self.post("/translate", status, json=fields)


@pytest.fixture(scope="module")
def run():
    """Runs a coroutine. An endpoint lives on one event loop, which outlasts each call."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner.run


@pytest.fixture(scope="module")
def connect(run):
    """Makes a `Client` from models, a `decode` for their sentences, and settings."""
    return partial(Client, run)


@pytest.fixture(scope="module")
def client(connect, models):
    return connect(models)
