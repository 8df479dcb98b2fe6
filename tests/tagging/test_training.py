import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import raywe
from raywe import InputError, Vectors
from raywe.tagging.learning import Batcher
from raywe.text.batching import BatchSize

ROOT = Path(__file__).parents[2]


def accuracy(tagger, toy):
    return raywe.evaluate("tagging", tagger, toy / "test.conllu").score


@pytest.mark.parametrize("change", [{}, {"crf": False}, {"layers": 2, "precision": "fp32"}])
def test_context_and_spelling_tag_unseen_words(toy, brief, change):
    tagger = raywe.train_tagger(toy / "train.conllu", valid=toy / "test.conllu", **brief | change)
    assert accuracy(tagger, toy) == tagger.summary["valid_accuracy"] == 100


@pytest.mark.parametrize(("direction", "blind_to"), [("forward", 2), ("backward", 0)])
def test_one_direction_sees_only_one_side(toy, brief, direction, blind_to):
    settings = brief | {"direction": direction, "epochs": 1}
    tagger = raywe.train_tagger(toy / "train.conllu", **settings)
    table = tagger.coding.table(["her", "to"])
    words = np.zeros((3, 3), int)
    words[1, blind_to] = words[2, 2 - blind_to] = 1
    plain, blind, seeing = tagger.network(*table.inputs(words, words < 2))[:, 1]
    assert torch.allclose(plain, blind, atol=1e-6) and not torch.allclose(plain, seeing, atol=1e-3)


def test_padding_changes_no_loss(stored):
    """A GPU's batches are wider than their longest sentence, and filled up with empty rows."""
    tagger = raywe.load(stored)
    table, never = tagger.coding.table(["Bo", "her", "."]), np.zeros(len(tagger.coding.features))
    pool = pa.table({"words": [[0, 1, 1, 1, 2], [1], [2, 0]], "tags": [[0] * 5, [1], [2, 3]]})
    losses = []
    for size in BatchSize(1), BatchSize(99), BatchSize(99, few_shapes=True):
        batches = Batcher(table, size, never)(pool, np.random.default_rng(0))
        losses.append(sum(tagger.network.loss(*batch.tensors).item() for batch in batches))
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-5)


def test_vectors_serve_words_that_training_never_saw(tmp_path, brief):
    rng = np.random.default_rng(0)
    words = sorted({"".join(rng.choice(list("abcdefgh"), 6)) for _ in range(300)})
    kinds = rng.integers(2, size=len(words))
    matrix = rng.normal(size=(len(words), 8)) + 3 * (2 * kinds[:, None] - 1)
    Vectors(words, matrix.astype(np.float32)).save(tmp_path / "v.vec")
    lines = [f"the DET\n{word} K{kind}\n\n" for word, kind in zip(words, kinds, strict=True)]
    (tmp_path / "train").write_text("".join(lines[::2]))
    (tmp_path / "test").write_text("".join(lines[1::2]))
    raywe.train_tagger(tmp_path / "train", tmp_path / "out", vectors=tmp_path / "v.vec", **brief)
    (tmp_path / "v.vec").unlink()
    assert raywe.evaluate("tagging", tmp_path / "out", tmp_path / "test").score == 100


def test_a_resumed_run_equals_an_unbroken_one(toy, stored, brief, tmp_path, monkeypatch):
    def interrupt(report, folder):
        if report.progress > 0.25:
            raise KeyboardInterrupt

    job = brief | {"checkpoint_minutes": 1e-9}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("raywe.pipelines.network.show_report", interrupt)
        raywe.train_tagger(toy / "train.conllu", tmp_path, **job)
    resumed = raywe.train_tagger(toy / "train.conllu", tmp_path, **job | {"checkpoint_minutes": 1})
    assert 0 < resumed.summary["resumed_at"] < resumed.summary["updates"]
    pairs = zip(resumed.network.parameters(), raywe.load(stored).network.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)


def test_the_job_file_runs_once(toy, brief, tmp_path):
    job = {"data": toy / "train.conllu", "out": tmp_path, "column": "xpos"} | brief
    manifests = []
    for _ in range(2):
        tagger = raywe.run(ROOT / "jobs/tagger.yaml", **job)
        manifests.append(json.loads((tmp_path / "manifest.json").read_text()))
    assert manifests[0] == manifests[1] == raywe.info(tmp_path)
    assert tagger.tags == list("ADNPV") and accuracy(tagger, toy) == 100


@pytest.mark.parametrize(
    ("content", "role", "message"),
    [
        ("a O\nb O\n", "data", "needs 2 to 2,000 different tags, and this has 1"),
        ("a X\nb Y\n", "valid", "every sentence has a tag that .* lacks"),
        ("chien 1 2\nchat 3 4\n", "vectors", "has no vector for any word"),
    ],
)
def test_useless_input_is_refused_and_leaves_nothing(toy, tmp_path, content, role, message):
    (tmp_path / "in.txt").write_text(content)
    job = {"data": toy / "train.conllu", role: tmp_path / "in.txt"}
    with pytest.raises(InputError, match=message):
        raywe.train_tagger(out=tmp_path / "out", **job)
    assert not (tmp_path / "out").exists()


def test_training_does_not_import_torch_s_compiler(toy):
    probe = (
        "import sys, raywe; raywe.train_tagger('train.conllu', dim=4, epochs=1, threads=1)\n"
        "print('torch._dynamo' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", probe], cwd=toy, capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr


def test_a_tagger_of_format_1_still_loads():
    tagger = raywe.load(ROOT / "tests/storage/format1/tagger")
    assert tagger.tag("le pont tombe") == [("le", "DET"), ("pont", "NOUN"), ("tombe", "VERB")]


@pytest.mark.ray
@pytest.mark.slow
def test_two_workers(private_ray, toy, brief, tmp_path):
    tagger = raywe.train_tagger(toy / "train.conllu", tmp_path, workers=2, **brief | {"epochs": 12})
    assert (tagger.summary["epochs"], accuracy(tagger, toy)) == (12, 100)


@pytest.mark.slow
def test_the_english_web_treebank(shared):
    folder = shared / "data/tagging"
    tagger = raywe.train_tagger(folder / "en_ewt-ud-dev.conllu")
    assert raywe.evaluate("tagging", tagger, folder / "en_ewt-ud-test.conllu").score > 90
