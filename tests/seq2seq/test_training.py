import gzip
import json
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import raywe
from raywe.config.seq2seq import Architecture
from raywe.errors import InputError, RayweError
from raywe.pipelines.run import load_job
from raywe.pipelines.seq2seq import train_seq2seq
from raywe.seq2seq.architectures import build_network
from raywe.vectors.vectors import Vectors

JOBS = Path(__file__).parents[2] / "jobs"
BRIEF = {"dim": 8, "layers": 1, "epochs": 1, "validations": 1, "threads": 1, "device": "cpu"}


def right(model, toy_test):
    return sum(map(str.__eq__, model.translate(toy_test[0]), toy_test[1]))


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.networks[0].parameters())


@pytest.mark.parametrize(
    "settings",
    [
        {"arch": "transformer"},
        {"arch": "attention", "precision": "fp32"},
        {"arch": "lstm"},
        {"arch": "attention", "tokens": "words", "consistency": 1, "dropout": 0.1},
    ],
)
def test_each_architecture_learns_to_reverse_and_translate(settings, toy_job, toy_test):
    assert right(train_seq2seq(**toy_job | {"epochs": 30, "lr": 0.01} | settings), toy_test) >= 54


def test_the_2014_job_learns_when_shrunk(toy_job, toy_test, tmp_path):
    smaller = {key: value for key, value in toy_job.items() if key != "batch_tokens"}
    smaller |= {"batch_sentences": 32, "epochs": 45, "out": str(tmp_path)}
    assert right(raywe.run(JOBS / "sutskever2014.yaml", **smaller), toy_test) >= 50


def test_the_2014_job_has_the_papers_size():
    _, job = load_job(JOBS / "sutskever2014.yaml")
    with torch.device("meta"):
        network = build_network(job, job.vocab_size, job.target_vocab_size, False)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6) == 384


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(toy_job, tmp_path, monkeypatch):
    job = toy_job | {"epochs": 3, "validations": 4, "checkpoint_minutes": 1e-9, "accumulate": 2}
    job |= {"dropout": 0.2, "dropout_epochs": 2}
    unbroken = train_seq2seq(**job)

    def interrupt(report, folder):
        if report.progress > 0.45:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("raywe.pipelines.network.show_report", interrupt)
        train_seq2seq(out=tmp_path, **job)
    resumed = train_seq2seq(out=tmp_path, **job)
    assert 0 < resumed.summary["resumed_at"] < resumed.summary["updates"]
    assert torch.equal(weights(resumed), weights(unbroken))
    assert not (tmp_path / ".raywe-work").exists()


def test_divergence_is_an_error_and_leaves_no_model(toy_job, tmp_path):
    with pytest.raises(RayweError, match=r"diverged.*--lr"):
        train_seq2seq(out=tmp_path / "out", **toy_job | {"epochs": 2, "lr": 1e30})
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_the_command_writes_a_model_and_its_curves(cli, toy, tmp_path):
    sides = "--source", toy / "train.en", "--target", toy / "train.de"
    flags = "--dim", 16, "--layers", 1, "--max-minutes", 0.01, "--threads", 1, "--json"
    result = json.loads(cli("train", "seq2seq", *sides, *flags, "--out", tmp_path).stdout)
    assert (result["source_lang"], result["target_lang"], result["pairs"]) == ("en", "de", 600)
    assert result["history"][-1]["progress"] == 1
    curves = sorted((tmp_path / ".curves").glob("events.out.tfevents.*"))
    assert len(curves) == len(result["history"])
    assert b"loss/train" in curves[0].read_bytes()
    assert raywe.load(tmp_path).shapes == [Architecture(dim=16, layers=1, feed_forward=32)]


def test_uneven_files_are_refused_with_both_counts(toy, tmp_path):
    with pytest.raises(InputError, match=r"has 600 lines and .* has 40"):
        train_seq2seq(toy / "train.en", toy / "valid.de", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"vocab_size": 50}, "vocab_size 50 is too small"),
        ({"dim": 30}, "multiple of heads"),
        ({"dim": 16_384, "layers": 100}, "GB"),
        ({"arch": "lstm", "layer_devices": ["cuda:99"]}, "no cuda:99"),
        ({"source_vectors": "x.vec"}, "tokens: words"),
    ],
)
def test_bad_settings_are_named(toy_job, settings, cause):
    with pytest.raises(InputError, match=cause):
        train_seq2seq(**toy_job | settings)


def test_tsv_and_parquet_give_the_model_of_two_files(toy, tmp_path):
    en, de = ((toy / f"valid.{side}").read_text("utf-8").splitlines() for side in ("en", "de"))
    lines = ["de\ten", *map("\t".join, zip(de, en, strict=True))]
    (tmp_path / "a.tsv").write_text("\r\n".join(lines), "utf-8-sig")
    split = ["train"] * 40 + ["valid", "test"]
    table = pa.table({"en": [*en, "cat", "x"], "de": [*de, "Katze", "y"], "split": split})
    pq.write_table(table, tmp_path / "a.parquet")
    plain = train_seq2seq(toy / "valid.en", toy / "valid.de", **BRIEF)
    from_tsv = train_seq2seq(tmp_path / "a.tsv", columns="en,de", **BRIEF)
    from_parquet = train_seq2seq(tmp_path / "a.parquet", **BRIEF)
    for model in (from_tsv, from_parquet):
        assert (model.source_lang, model.target_lang) == ("en", "de")
        assert torch.equal(weights(model), weights(plain))
    assert from_parquet.summary["valid_loss"] > 0


def test_a_compressed_file_s_ending_is_no_language(toy, tmp_path):
    (tmp_path / "train.en.gz").write_bytes(gzip.compress((toy / "train.en").read_bytes()))
    model = train_seq2seq(tmp_path / "train.en.gz", toy / "train.de", **BRIEF)
    assert (model.source_lang, model.target_lang) == ("en", "de")


def test_a_header_names_the_languages_and_turns_the_validation_pairs(toy_test, tmp_path):
    columns = ["en", *toy_test[0]], ["de", *toy_test[1]]
    for name, sides in ("on.tsv", columns), ("back.tsv", columns[::-1]):
        (tmp_path / name).write_text("".join(f"{a}\t{b}\n" for a, b in zip(*sides, strict=True)))
    on, back = (
        train_seq2seq(tmp_path / "on.tsv", valid_source=tmp_path / name, **BRIEF)
        for name in ("on.tsv", "back.tsv")
    )
    assert on.summary["valid_loss"] == back.summary["valid_loss"]
    assert (on.source_lang, on.target_lang) == ("en", "de")


def test_a_checkpoint_is_not_resumed_with_its_layers_elsewhere(toy_job, tmp_path, monkeypatch):
    def interrupt(report, folder):
        if report.progress > 0.45:
            raise KeyboardInterrupt

    job = toy_job | BRIEF | {"arch": "lstm", "checkpoint_minutes": 1e-9, "out": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("raywe.pipelines.network.show_report", interrupt)
        train_seq2seq(layer_devices=["cpu", "cpu"], **job)
    assert train_seq2seq(**job).summary["resumed_at"] == 0


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["blank_lines.en", "blank_lines.de"], 2),
        (["inner_line_breaks.en", "inner_line_breaks.de"], 3),
        (["bom_crlf_one_side.en", "bom_crlf_one_side.de"], 2),
        (["quotes_extra_column.tsv"], 3),
    ],
)
def test_awkward_files(shared, names, pairs):
    model = train_seq2seq(*(shared / "cases" / "parallel" / name for name in names), **BRIEF)
    assert model.summary["pairs"] == pairs


@pytest.mark.parametrize("width", [6, 20])
def test_embeddings_start_from_vectors_and_stay_aligned(toy_job, tmp_path, width):
    matrix = np.random.default_rng(0).normal(size=(3, width)).astype(np.float32)
    sides = {"source": ["cat", "dog", "red"], "target": ["katze", "hund", "rot"]}
    job = toy_job | BRIEF | {"tokens": "words", "lr": 1e-12}
    for side, words in sides.items():
        Vectors(words, matrix).save(tmp_path / side)
        job[f"{side}_vectors"] = tmp_path / side
    model = train_seq2seq(**job)
    network, languages = model.networks[0], model.languages
    source = network.source_embedding(torch.tensor(languages.source.encode(["cat dog red"])[0]))
    target = network.target_embedding(torch.tensor(languages.target.encode(["Katze Hund rot"])[0]))
    assert torch.cosine_similarity(source, target).tolist() == pytest.approx([1] * 3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.ray)])
def test_the_same_command_resumes_after_the_driver_is_killed(cli, toy_job, tmp_path, workers):
    job = toy_job | {"epochs": 12, "dropout": 0.1, "checkpoint_minutes": 0.002, "workers": workers}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in job.items()]
    command = ["train", "seq2seq", *flags, "--json", "--out"]
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    with psutil.Popen([sys.executable, "-m", "raywe", *command, killed]) as driver:
        while not (killed / ".raywe-work" / "checkpoint" / "manifest.json").exists():
            assert driver.poll() is None
            time.sleep(0.01)
        family = driver.children(recursive=True)
        driver.kill()
    assert not (killed / "manifest.json").exists()
    psutil.wait_procs(family, timeout=10)

    summary = json.loads(cli(*command, killed).stdout)
    assert 0 < summary["resumed_at"] < summary["updates"]
    cli(*command, unbroken)
    assert torch.equal(weights(raywe.load(killed)), weights(raywe.load(unbroken)))
