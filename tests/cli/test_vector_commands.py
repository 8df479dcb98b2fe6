"""`similar`, `convert`, `evaluate`, `plot` and `info`, as a user runs them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import raywe
from raywe import Alignment, InputError, Vectors
from raywe.pipelines.plot import plot
from raywe.vectors.neighbours import unit

MATRIX = unit(np.float32([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [1, 1, -1]]))
ENGLISH = Vectors(["man", "king", "woman", "queen", "$<b>$"], MATRIX)
FRENCH = Vectors(["homme", "roi", "femme", "reine", "autre"], MATRIX)


@pytest.fixture
def folder(tmp_path):
    ENGLISH.save(tmp_path / "en")
    Alignment(ENGLISH, FRENCH, "en", "fr").save(tmp_path / "en-fr")
    return tmp_path


def test_similar(cli, folder):
    assert cli("similar", folder / "en", "Man", "--top", 1).stdout == "king\t0.7071\n"
    done = cli("similar", folder / "en-fr", "man", "king", "woman", "--analogy", "--json")
    assert json.loads(done.stdout)["neighbours"][0]["word"] == "reine"
    assert "'duke' is not in" in cli("similar", folder / "en", "duke", status=2).stderr


def test_convert_and_info(cli, folder):
    cli("convert", folder / "en", folder / "en.bin", "--limit", 3)
    assert raywe.load(folder / "en.bin").words == ENGLISH.words[:3]
    assert "words: 3" in cli("info", folder / "en.bin").stdout
    assert json.loads(cli("info", folder / "en-fr", "--json").stdout)["kind"] == "alignment"
    next(folder.glob("en/data-*/vectors.npy")).write_bytes(b"")
    assert "damaged artifact" in cli("info", folder / "en", status=2).stderr


@pytest.mark.parametrize(
    ("out", "message"),
    [("en", "also an input"), ("en.csv", "raywe writes .vec"), ("en-fr", "of kind 'alignment'")],
)
def test_convert_refuses(folder, out, message):
    with pytest.raises(InputError, match=message):
        raywe.convert(folder / "en", folder / out)


def test_convert_joins_phrases_only_when_asked(tmp_path):
    (tmp_path / "in.vec").write_text("2 2\nnew york 1 2\nrome 3 4\n")
    with pytest.raises(InputError, match="--underscores"):
        raywe.convert(tmp_path / "in.vec", tmp_path / "out.bin")
    raywe.convert(tmp_path / "in.vec", tmp_path / "out.bin", underscores=True)
    assert raywe.load(tmp_path / "out.bin").words == ["new_york", "rome"]


def test_evaluate(cli, folder):
    (folder / "gold.txt").write_text("king roi\nqueen femme\nduke duc\nearl comte\n")
    done = cli("evaluate", "bli", folder / "en-fr", folder / "gold.txt", "--json")
    score = json.loads(done.stdout)
    assert (score["score"], score["coverage"], score["score_all"]) == (50, 50, 25)


def test_a_vector_file_has_its_own_encoding(tmp_path):
    (tmp_path / "v.vec").write_text("thé 1 0\ncafé 1 1\nmer 0 1\n", "latin-1")
    (tmp_path / "gold").write_text("thé café 9\nthé mer 1\n", "utf-8")
    task = "similarity", tmp_path / "v.vec", tmp_path / "gold"
    with pytest.raises(InputError, match=r"line 1: .*--model-encoding"):
        raywe.evaluate(*task)
    assert raywe.evaluate(*task, model_encoding="latin-1").coverage == 100


def test_plot_keeps_words_as_text(cli, folder):
    cli("plot", folder / "en-fr", "--out", folder / "both.svg")
    assert {*ENGLISH.words, *FRENCH.words} <= set(
        ElementTree.parse(folder / "both.svg").getroot().itertext()
    )
    assert plot(folder / "en", folder / "en.png", words=["man", "duke", "king"]) == ["man", "king"]
    assert (folder / "en.png").read_bytes().startswith(b"\x89PNG")


def test_similar_and_info_in_python(folder):
    assert raywe.similar(folder / "en", "Man", top=1) == [("king", pytest.approx(0.5**0.5))]
    assert raywe.similar(ENGLISH, ["king", "woman"], negative="man")[0].word == "queen"
    assert raywe.info(folder / "en")["meta"]["vectors"]["words"] == 5
