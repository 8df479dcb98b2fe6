import heapq
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raywe
from raywe.config.embed import EmbedSettings
from raywe.embedding.huffman import huffman_paths
from raywe.embedding.lsa import ppmi, tfidf
from raywe.embedding.merge import SLOPE, Curvature
from raywe.embedding.model import build_model
from raywe.embedding.schedule import Schedule
from raywe.embedding.word2vec import Plan
from raywe.kernels.damping import commit
from raywe.text.vocab import Vocab


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=40))
def test_huffman_codes_are_optimal_and_form_a_distribution(counts):
    counts = np.sort(counts)[::-1].copy()
    paths, signs, offsets = huffman_paths(counts)
    heap, best = sorted(counts.tolist()), 0
    while len(heap) > 1:
        best += (merged := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, merged)
    assert np.diff(offsets) @ counts == best
    scores = np.random.default_rng(0).normal(size=len(counts) - 1)
    turns = 1 / (1 + np.exp(-signs * scores[paths]))
    assert np.multiply.reduceat(turns, offsets[:-1]).sum() == pytest.approx(1)


def test_noise_follows_the_unigram_to_the_three_quarters(topic_corpus):
    model, rng = build_model(topic_corpus.vocab, EmbedSettings()), np.random.default_rng(0)
    drawn = np.bincount(np.concatenate([model.draw_noise(1, rng) for _ in range(300)]))
    wanted = topic_corpus.vocab.counts**0.75
    assert drawn / drawn.sum() == pytest.approx(wanted / wanted.sum(), rel=0.01)


def test_only_busy_rows_of_a_long_run_are_slowed():
    counts = 2_000_000 // np.arange(1, 30_001)
    words = pa.array(map(str, range(len(counts))))
    short, long, longer = (
        build_model(Vocab(words, counts * copies // 1000 + 1), EmbedSettings()).wiring.paces
        for copies in (1, 1000, 100_000)
    )
    assert (short == 1).all()
    for side in long.reshape(2, -1):
        assert side[0] < 0.7 and (np.diff(side) >= 0).all() and (side[3000:] == 1).all()
    assert longer == pytest.approx(long, rel=0.05)  # More text must not bring rates towards 0.


@pytest.mark.parametrize("workers", [1, 3, 64])
def test_workers_see_each_word_once_an_epoch_at_a_falling_rate(topic_corpus, workers):
    model = build_model(topic_corpus.vocab, EmbedSettings())
    schedule = Schedule.plan(len(topic_corpus), 2, workers, 5000, 0.1, 1)
    blocks = [list(schedule.blocks(topic_corpus, model, rank, 0, 1)) for rank in range(workers)]
    seen = np.bincount(np.concatenate([b.sentences.ids for own in blocks for b in own]))
    assert seen.tolist() == (2 * topic_corpus.vocab.counts).tolist()
    assert blocks[0][0].rates[0] == 0.1
    assert 0 < blocks[0][-1].rates[1] < 2e-4
    assert all(a.rates[0] > a.rates[1] == b.rates[0] for a, b in pairwise(blocks[-1]))


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "hs"}, {"subwords": True, "model": "cbow"}], ids=str
)
def test_a_block_changes_only_the_rows_that_it_asks_for(topic_corpus, settings):
    plan = Plan.make(topic_corpus, EmbedSettings(dim=8, sample=0, **settings))
    model, engine = plan.model, plan.engine()
    block = next(plan.schedule.blocks(topic_corpus, model, 0, 0, 1))
    block = block._replace(sentences=block.sentences.cut(0, 40), noise=np.int32([50, 60]))
    model.__dict__["probes"] = np.zeros((2, 1), int)
    before = np.random.default_rng(0).normal(0, 0.1, (model.rows, 8)).astype(np.float32)
    engine.load(np.arange(model.rows), before)
    engine.train(block)
    changed = np.flatnonzero((engine.values() != before).any(axis=1))
    assert {0, *changed} == set(model.rows_for(block.sentences.ids, block.noise))


@pytest.mark.parametrize("replicas", [1, 2, 32])
def test_the_merge_equals_training_in_turn_on_a_quadratic(replicas):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(32, 32))).Q
    spread = np.sqrt([400, 100, 30] + [0.01] * 29)
    partners = np.linalg.qr(rng.normal(size=(512, 32))).Q * np.sqrt(512) * spread @ rotation
    exposure, errors = np.array([1e-4, 0.03, 5]), rng.normal(size=(3, 32))

    def after(blocks):
        left = np.exp(-blocks * SLOPE * np.outer(exposure, spread**2))
        return errors @ rotation.T * left @ rotation

    table, summed = errors.astype(np.float32), (replicas * (after(1) - errors)).astype(np.float32)
    curvature = Curvature.measure(np.stack([np.zeros_like(partners), partners]))
    commit(table, summed, np.arange(3), curvature.damping(np.zeros(3, bool), exposure, replicas))
    assert table == pytest.approx(after(replicas), abs=1e-3)
    assert not summed.any()


def test_lsa_weights_match_enumeration(topic_corpus):
    size = len(topic_corpus.vocab)
    sentences = [ids[a:b] for ids, offsets in topic_corpus for a, b in pairwise(offsets)]
    pairs = np.zeros((size, size))
    for sentence in sentences:
        np.add.at(pairs, (sentence[:-1], sentence[1:]), 1)
        np.add.at(pairs, (sentence[:-2], sentence[2:]), 0.5)
    pairs += pairs.T
    contexts = pairs.sum(0) ** 0.75 / (pairs.sum(0) ** 0.75).sum()
    expected = np.log(np.maximum(pairs / pairs.sum(1, keepdims=True) / contexts, 1))
    np.testing.assert_allclose(ppmi(topic_corpus, 2).toarray(), expected, atol=1e-4)

    terms = np.array([np.bincount(sentence, minlength=size) for sentence in sentences])
    terms = terms * np.log(len(terms) / (terms > 0).sum(0))
    expected = terms / np.linalg.norm(terms, axis=1, keepdims=True)
    np.testing.assert_allclose(tfidf(topic_corpus).toarray(), expected.T, atol=1e-5)


def test_an_epoch_shuffles_the_sentences_and_keeps_each_one(tmp_path):
    lines = [f"w{n} w{n + 1} w{n + 2}" for n in range(500)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    corpus = raywe.prepare(tmp_path / "a.txt", tmp_path / "corpus", min_count=1)
    words = corpus.vocab.words.to_pylist()
    halves = [(0, 600), (600, len(corpus))]
    ids = np.concatenate([block.ids for block in corpus.stream(halves, seed=1)])
    read = [" ".join(words[n] for n in sentence) for sentence in ids.reshape(-1, 3)]
    assert read != lines
    assert sorted(read) == sorted(lines)
