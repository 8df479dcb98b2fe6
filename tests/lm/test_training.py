import errno
import json
import math
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import raywe
from raywe.errors import InputError
from raywe.hardware import resolve_device
from raywe.lm import model as model_module
from raywe.lm import preparation
from raywe.text.batching import Sequences
from raywe.text.sentence_codes import END, UNKNOWN

# Each of two noun phrases: 3 articles, 3 nouns for two of those, and an adjective or none.
LINE_ENTROPY = 2 * (math.log(3) + 2 / 3 * math.log(3) + math.log(2))
PHRASE = r"(le (chat|pont|fleuve)( vert)?|la (maison|banque|rive)( verte)?|l'oiseau( vert)?)"
GRAMMAR = re.compile(rf"{PHRASE} voit {PHRASE}\.", re.IGNORECASE)


def weights(model):
    return torch.cat([parameter.flatten() for parameter in model.network.parameters()])


def line_loss(model, toy):
    return -np.mean(model.score((toy / "test.txt").read_text().splitlines()))


@pytest.mark.parametrize(
    "settings",
    [
        {"arch": "nplm", "hidden": 24, "direct": True, "samples": 4},
        {"layers": 2, "peepholes": True, "precision": "fp32"},
        {"tokenizer": "characters", "dim": 48, "window": 48},
    ],
    ids=str,
)
def test_a_network_alone_nears_the_grammar_s_entropy(toy, toy_job, tmp_path, settings):
    model = raywe.train_lm(out=tmp_path, trigram=False, **toy_job | settings)
    assert LINE_ENTROPY - 0.1 < line_loss(model, toy) < LINE_ENTROPY + 0.8
    assert line_loss(raywe.load(tmp_path), toy) == line_loss(model, toy)
    assert GRAMMAR.fullmatch(model.generate("Le chat voit la ", temperature=0))


def test_each_part_s_next_token_chances_sum_to_one(toy_model, monkeypatch):
    monkeypatch.setitem(model_module._BLOCK_WORDS, "cpu", 7)
    prefix = toy_model.tokens.encode(["La zzz voit"]).ids.tolist()
    options = [UNKNOWN, *range(END, len(toy_model.tokens))]
    scores = toy_model.log_probabilities(Sequences.from_lists([[*prefix, n] for n in options]))
    assert set(scores) == {"model", "network", "trigram"}
    for values in scores.values():
        assert np.exp(values.reshape(len(options), -1)[:, 3]).sum() == pytest.approx(1, abs=1e-5)


def test_a_score_depends_on_neither_the_batch_nor_its_size(toy_model, monkeypatch):
    lines = ["Le chat voit la rive verte.", "", "chat Le", "L'oiseau voit zzz."]
    together = toy_model.score(lines)
    monkeypatch.setattr(model_module, "_TOKENS_AT_ONCE", 3)
    assert [toy_model.score(line) for line in lines] == pytest.approx(together, abs=1e-4)
    assert together[0] > max(together[2:]) and toy_model.score([]) == []


def test_perplexity_counts_line_ends_and_unknown_words(toy_model, tmp_path):
    lines = ["Le chat voit zzz.", "La rive </s>"]
    (tmp_path / "t.txt").write_bytes("\ufeff{}\r\n\r\n{}".format(*lines).encode())
    score = raywe.evaluate("perplexity", toy_model, tmp_path / "t.txt")
    assert (score.details["tokens"], score.details["lines"]) == (13, 2)
    assert score.score == pytest.approx(math.exp(-sum(toy_model.score(lines)) / 13), rel=1e-4)
    assert score.details["unknown_rate"] == pytest.approx(500 / 11) == 100 - score.coverage


def test_samples_follow_the_model_s_chances_and_the_temperature(toy_model):
    def share(**settings):
        lines = toy_model.generate("Le chat voit", lines=2000, max_tokens=2, **settings)
        return Counter(lines)["Le chat voit l'oiseau"] / 2000

    scores = toy_model.log_probabilities(toy_model.tokens.encode(["Le chat voit l'oiseau"]))
    assert share() == pytest.approx(np.exp(scores["model"][3:5].sum()), abs=0.04)
    assert share(temperature=100) < 0.02
    first, again, other = (toy_model.generate(lines=5, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_prompt_may_end_in_an_elision(toy_model):
    assert toy_model.generate("Le chat voit l’", temperature=0).startswith("Le chat voit l’oiseau")


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(toy_job, tmp_path, monkeypatch):
    job = toy_job | {"epochs": 1.5, "checkpoint_minutes": 1e-9, "dropout": 0.2, "samples": 4}
    job |= {"batch_tokens": 1024}
    unbroken = raywe.train_lm(**job)

    def interrupt(report, folder):
        if report.progress > 0.5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("raywe.pipelines.network.show_report", interrupt)
        raywe.train_lm(out=tmp_path, **job)
    resumed = raywe.train_lm(out=tmp_path, **job)
    assert 0 < resumed.summary["resumed_at"] < resumed.summary["updates"]
    assert torch.equal(weights(resumed), weights(unbroken))


def test_text_parquet_and_prepared_text_give_one_model(toy, toy_job, tmp_path):
    job = toy_job | {"epochs": 0.1, "tokenizer": "words"}
    lines = (toy / "train.txt").read_text().splitlines()
    pq.write_table(pa.table({"text": lines}), tmp_path / "t.parquet")
    raywe.prepare(toy / "train.txt", tmp_path / "prepared")
    first, *others = (
        raywe.train_lm(**job | {"text": text})
        for text in (toy / "train.txt", tmp_path / "t.parquet", tmp_path / "prepared")
    )
    assert all(torch.equal(weights(first), weights(other)) for other in others)


def test_one_endless_line_is_divided_and_streamed(toy, toy_job, tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "LONGEST_LINE", 100)
    monkeypatch.setattr(preparation, "GROUP_TOKENS", 100)
    (tmp_path / "t.txt").write_text((toy / "train.txt").read_text().replace("\n", " "))
    model = raywe.train_lm(**toy_job | {"text": tmp_path / "t.txt", "epochs": 1})
    assert model.summary["epochs"] == 1 and model.summary["valid_perplexity"] < 3


def test_a_given_vocabulary_may_hold_words_that_the_text_lacks(toy_job, tmp_path):
    (tmp_path / "v.txt").write_text("voit\n\njamais\n<unk>\nchat\nvoit\n")
    model = raywe.train_lm(vocabulary=tmp_path / "v.txt", **toy_job | {"epochs": 0.1})
    assert model.vectors.words == ["voit", "chat", "jamais"]
    assert -50 < model.score("jamais") < model.score("zzz")


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (" \n\n", {}, "no tokens"),
        ("one two three", {}, "lower --min-count"),
        ("a b a b a b", {"direct": True}, "direct needs arch nplm"),
        ("a b a b a b", {"valid": "missing.txt"}, "missing.txt"),
        ("a b a b a b", {"dim": 16_384, "layers": 100}, "GB"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, text, settings, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        raywe.train_lm(tmp_path / "t.txt", tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(resolve_device("auto") == "cuda", reason="a GPU is present")
def test_what_this_machine_lacks_is_found_first(tmp_path, monkeypatch):
    (text := tmp_path / "t.txt").write_text("one two three")  # Preparing would refuse this.
    with pytest.raises(InputError, match="no CUDA card"):
        raywe.train_lm(text, device="cuda")
    needs = []
    monkeypatch.setattr("raywe.pipelines.network.require_memory", lambda n, *_: needs.append(n))
    for device in "auto", "cpu":
        raywe.train_lm(text, min_count=1, dim=4, epochs=1, threads=1, device=device)
    assert needs[0] == needs[1]


def test_work_files_that_nfs_keeps_do_not_fail_the_run(toy_job, tmp_path, monkeypatch):
    def unlink_unless_mapped(path, unlink=os.unlink, **options):
        if str(path).endswith("trigrams.keys.npy"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", unlink_unless_mapped)
    model = raywe.train_lm(out=tmp_path, **toy_job | {"epochs": 0.1})
    assert raywe.load(tmp_path).score("Le chat") == model.score("Le chat")


def test_text_too_short_to_hold_any_out_still_trains(tmp_path):
    (tmp_path / "t.txt").write_text("a b a b a b")
    model = raywe.train_lm(tmp_path / "t.txt", dim=4, epochs=2, threads=1)
    assert model.summary["valid_perplexity"] is None
    assert model.score("a b") > model.score("b a")


def test_embeddings_convert_to_a_vector_file(toy, toy_model, tmp_path):
    raywe.convert(toy / "model", tmp_path / "v.vec")
    row = toy_model.network.embedding.weight[toy_model.tokens.spellings.index("chat")]
    assert raywe.load(tmp_path / "v.vec")["chat"] == pytest.approx(row.tolist(), abs=1e-4)


def test_the_commands_train_score_and_sample(cli, toy, tmp_path):
    flags = "--arch", "nplm", "--valid", toy / "test.txt", "--max-minutes", 0.01, "--threads", 1
    trained = json.loads(
        cli("train", "lm", toy / "train.txt", "--out", tmp_path, *flags, "--json").stdout
    )
    score = json.loads(cli("evaluate", "perplexity", tmp_path, toy / "test.txt", "--json").stdout)
    assert (score["score"], score["coverage"]) == (pytest.approx(trained["valid_perplexity"]), 100)
    lines = cli("generate", tmp_path, "--prompt", "La rive", "--lines", 3).stdout.splitlines()
    assert [line[:7] for line in lines] == ["La rive"] * 3


def test_a_model_of_format_1_still_loads():
    model = raywe.load(Path(__file__).parents[1] / "storage/format1/lm")
    assert model.score("Le pont, l'été.") == pytest.approx(-2.1809, abs=1e-3)


@pytest.mark.ray
@pytest.mark.slow
def test_two_workers_learn_on_ray(private_ray, toy, toy_job):
    model = raywe.train_lm(workers=2, **toy_job)
    assert model.summary["epochs"] == 3
    assert raywe.evaluate("perplexity", model, toy / "test.txt").details["network"] < 2


def test_training_leaves_the_caller_s_random_numbers_alone(toy_job):
    before = torch.get_rng_state()
    raywe.train_lm(**toy_job | {"epochs": 0.1, "trigram": False})
    assert torch.equal(torch.get_rng_state(), before)
