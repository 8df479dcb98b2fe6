import json
import os

import numpy as np
import pytest

import raywe
from raywe.config.embed import EmbedSettings
from raywe.embedding import simulation
from raywe.embedding.checkpoint import Checkpoints, State
from raywe.embedding.cpu_engine import CpuEngine
from raywe.embedding.export import to_vectors
from raywe.embedding.merge import Curvature
from raywe.embedding.word2vec import Plan, train_locally

SMALL = {"dim": 24, "sample": 1e-2, "device": "cpu"}


@pytest.mark.parametrize(
    "settings",
    [
        {"threads": 1},
        {"threads": 16},
        {"negative": 12, "window": 9},
        {"model": "cbow"},
        {"loss": "hs"},
        {"model": "cbow", "loss": "hs", "subwords": True},
        {"model": "lsa", "dim": 12},
        {"model": "lsa", "dim": 12, "lsa_matrix": "tfidf"},
    ],
    ids=str,
)
def test_each_model_learns_the_topics(topic_text, purity, settings):
    assert purity(raywe.embed(topic_text, **SMALL | settings)) > 0.95


def test_the_command_stores_what_python_returns(cli, topic_text, tmp_path):
    (tmp_path / "settings.yaml").write_text("dim: 99\nsample: 1e-2\nsubwords: true\n")
    flags = "--config", tmp_path / "settings.yaml", "--dim", 24, "--repeatable", "--json"
    result = json.loads(cli("embed", topic_text, "--out", tmp_path / "v", *flags).stdout)
    stored = raywe.load(tmp_path / "v")
    returned = raywe.embed(topic_text, **SMALL, subwords=True, repeatable=True)

    assert (result["tokens"], result["words"], result["dim"]) == (96_000, 183, 24)
    assert result["losses"][0] > result["losses"][-1]
    assert np.array_equal(stored.matrix, returned.matrix)
    assert np.array_equal(stored["c12x"], returned["c12x"])
    assert stored.most_similar("c12x")[0][0].startswith("c")


def fresh(plan):
    return State.fresh(plan.model.initial_table(1))


@pytest.mark.parametrize("settings", [{}, {"loss": "hs", "subwords": True}], ids=str)
def test_one_worker_on_shards_equals_one_in_process(topic_corpus, settings):
    plan = Plan.make(topic_corpus, EmbedSettings(**SMALL | settings, epochs=1))
    local, _ = train_locally(plan, fresh(plan))
    sharded, _ = simulation.simulate(plan, fresh(plan), shards=3)
    np.testing.assert_allclose(sharded.table, local.table, atol=1e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "cbow"}, {"loss": "hs"}, {"subwords": True}], ids=str
)
def test_many_workers_learn(topic_corpus, purity, settings):
    settings = EmbedSettings(**SMALL | settings, workers=16, epochs=20)
    plan = Plan.make(topic_corpus, settings)
    state, _ = simulation.simulate(plan, fresh(plan))
    assert purity(to_vectors(state.table, plan.model, topic_corpus, settings, {})) > 0.95


def test_many_workers_need_the_merge_rule(topic_corpus, monkeypatch):
    damping = Curvature.damping
    monkeypatch.setattr(
        Curvature, "damping", lambda self, rows, dose, _: damping(self, rows, dose, 1)
    )
    plan = Plan.make(topic_corpus, EmbedSettings(**SMALL, workers=16, epochs=20))
    with pytest.raises(raywe.InputError, match="diverged"):
        simulation.simulate(plan, fresh(plan))


def test_a_diverging_run_says_why_and_keeps_the_earlier_vectors(topic_text, tmp_path):
    earlier = raywe.embed(topic_text, tmp_path, **SMALL, epochs=1)
    with pytest.raises(raywe.InputError, match=r"diverged in epoch 1.*lower --lr"):
        raywe.embed(topic_text, tmp_path, **SMALL, lr=5)
    assert np.array_equal(raywe.load(tmp_path).matrix, earlier.matrix)


@pytest.mark.parametrize(("change", "resumes"), [({}, True), ({"window": 3}, False)])
def test_only_the_same_command_resumes(topic_text, tmp_path, monkeypatch, caplog, change, resumes):
    settings, save, saves = SMALL | {"repeatable": True}, Checkpoints.save, iter(range(99))

    def save_and_stop(self, *arguments):
        save(self, *arguments)
        if next(saves) == 10:
            assert self.rounds() == 11
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", save_and_stop)
        raywe.embed(topic_text, tmp_path, **settings, checkpoint_minutes=1e-9)
    with caplog.at_level("INFO", "raywe"):
        again = raywe.embed(os.path.relpath(topic_text), tmp_path, **settings | change)

    assert ("resuming from the checkpoint after round 11" in caplog.text) == resumes
    assert ("other settings or data" in caplog.text) != resumes
    assert np.array_equal(again.matrix, raywe.embed(topic_text, **settings | change).matrix)
    assert not (tmp_path / ".raywe-work").exists()


@pytest.mark.parametrize("settings", [{}, {"subwords": True}, {"loss": "hs"}], ids=str)
def test_training_continues_with_a_grown_vocabulary(topic_text, tmp_path, purity, settings):
    first = raywe.embed(topic_text, tmp_path / "first", **SMALL | settings)
    lines = [line for line in topic_text.read_text().splitlines()[:3000] if "a" not in line]
    (tmp_path / "new.txt").write_text("\n".join(line.replace("c1 ", "novel ") for line in lines))

    grown = raywe.embed(tmp_path / "new.txt", continue_from=tmp_path / "first", sample=1e-2)

    assert set(grown.words) == {*first.words, "novel"}
    assert grown.most_similar("novel")[0][0].startswith("c")
    assert grown.counts.sum() == first.counts.sum() + 12 * len(lines)
    assert grown.counts.tolist() == sorted(grown.counts, reverse=True)
    assert purity(grown) > 0.95
    with pytest.raises(raywe.InputError, match="made with dim 24, which cannot change"):
        raywe.embed(tmp_path / "new.txt", continue_from=tmp_path / "first", dim=25)


def test_bad_requests_are_refused_before_training(cli, topic_text, topic_corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    out, prepared = tmp_path / "v", topic_text.parent / "prepared"
    for arguments, message in [
        ([tmp_path / "none.txt", "--out", out], "none.txt: no such file"),
        ([topic_text, "--out", tmp_path], "files that raywe did not write"),
        ([topic_text, "--out", out, "--dim", 0], "dim: Input should be greater"),
        ([prepared, "--out", out, "--min-count", 9], "was made with min_count 5"),
        ([prepared, "--out", prepared], "choose another --out"),
    ]:
        assert message in cli("embed", *arguments, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_long_run_overlaps_transfer_and_learns_as_well(topic_corpus, monkeypatch, purity):
    monkeypatch.setattr("raywe.embedding.word2vec.SHARED_BLOCK", (1000, 1400))
    settings, losses = EmbedSettings(**SMALL, workers=4, epochs=20), []
    for repeatable in (False, True):
        plan = Plan.make(topic_corpus, settings.replace(repeatable=repeatable))
        assert (plan.schedule.overlap_from < 1) != repeatable
        state, _ = simulation.simulate(plan, fresh(plan))
        assert purity(to_vectors(state.table, plan.model, topic_corpus, settings, {})) > 0.95
        losses.append(plan.epoch_losses(state.ledger)[-1])
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_resuming_on_other_cores_neither_skips_nor_repeats(topic_text, tmp_path, monkeypatch):
    monkeypatch.setattr("raywe.embedding.word2vec.BLOCK_FOR_EACH_THREAD", 5000)
    train, trained = CpuEngine.train, []

    def train_until_round_40(self, block):
        if (block.round, self.threads) == (40, 1):
            raise KeyboardInterrupt
        trained.append(len(block.sentences.ids))
        return train(self, block)

    monkeypatch.setattr(CpuEngine, "train", train_until_round_40)
    with pytest.raises(KeyboardInterrupt):
        raywe.embed(topic_text, tmp_path, **SMALL, threads=1, checkpoint_minutes=1e-9)
    raywe.embed(topic_text, tmp_path, **SMALL, threads=4)
    assert sum(trained) == EmbedSettings().epochs * 96_000


def test_continuing_inherits_the_model_and_a_prepared_corpus_settings(topic_text, tmp_path):
    raywe.prepare(topic_text, tmp_path / "p", tokenizer="whitespace", phrases=1)
    raywe.embed(tmp_path / "p", tmp_path / "v", **SMALL, model="cbow", window=9, epochs=1)
    raywe.embed(topic_text, tmp_path / "v", continue_from=tmp_path / "v", window=2, epochs=1)
    settings = json.loads((tmp_path / "v/manifest.json").read_text())["recipe"]["settings"]
    assert [settings[key] for key in ("model", "window", "tokenizer")] == ["cbow", 2, "whitespace"]


def test_a_word_list_is_no_corpus(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n" * 99)
    with pytest.raises(raywe.InputError, match="no word had a neighbour"):
        raywe.embed(tmp_path / "a.txt", sample=0)
