from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raywe.config.lm import LmShape
from raywe.lm.learning import Windows
from raywe.lm.networks import PeepholeLayer, build_network
from raywe.lm.softmax import Sampler
from raywe.lm.tokens import Splitter, closed
from raywe.lm.trigram import BUCKETS, Trigram, contexts_of, fit_weights
from raywe.text.batching import Sequences
from raywe.text.sentence_codes import END, PAD

SIZE = 12
FREQUENCIES = np.array([0, 1, 0, 5, 4, 4, 3, 3, 2, 1, 1, 1]) / 25


def random_lines(count, seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(4, SIZE - 1, rng.integers(1, 7)).tolist() for _ in range(count)]


def stream_of(lines):
    return closed(Sequences.from_lists(lines))


def split(rule, line):
    draft = Splitter(rule)(pa.array([line]))
    return draft.words.take(draft.ids).to_pylist()


def test_the_trigram_equals_brute_force_counts_and_sums_to_one():
    lines, counts = random_lines(40, 0), Counter()
    for line in lines:
        padded = [END, END, *line, END]
        for u, v, w in zip(padded, padded[1:], padded[2:], strict=False):
            counts.update([(u, v, w), (u, v, None), (v, w), (v, None)])
    trigram = Trigram.count([stream_of(lines[:15]), stream_of(lines[15:])], FREQUENCIES)
    trigram = trigram.fitted(stream_of(random_lines(30, 1)))
    contexts = np.indices((SIZE, SIZE)).reshape(2, -1).T
    found, _ = trigram.probabilities(contexts, np.arange(SIZE)[None])
    for (u, v), row in zip(contexts.tolist(), found, strict=True):
        for w in range(SIZE):
            two = counts[v, w] / counts[v, None] if counts[v, None] else FREQUENCIES[w]
            three = counts[u, v, w] / counts[u, v, None] if counts[u, v, None] else two
            parts = [(FREQUENCIES[w] > 0) / 10, FREQUENCIES[w], two, three]
            assert row[w] == pytest.approx(trigram.weights[counts[u, v, None].bit_length()] @ parts)
    assert found.sum(1) == pytest.approx(1)


def test_a_context_stays_within_its_line():
    expected = [[END, END], [END, 4], [4, 5], [END, END], [END, 6]]
    assert contexts_of(stream_of([[4, 5], [6]])).tolist() == expected


def test_em_finds_each_bucket_s_planted_weights():
    rng, models = np.random.default_rng(0), np.array([[0.9, 0.1], [0.1, 0.9]])
    buckets, shares = np.repeat([0, 1], 20_000), np.array([0.2, 0.7])
    outcomes = rng.random(len(buckets)) < (shares * 0.1 + (1 - shares) * 0.9)[buckets]
    weights = fit_weights(models.T[outcomes.astype(int)], buckets)
    assert weights.shape == (BUCKETS, 2)
    assert weights[:2, 0] == pytest.approx(shares, abs=0.02)


def test_the_peephole_layer_follows_graves_s_equations():
    torch.manual_seed(0)
    layer, inputs = PeepholeLayer(3).requires_grad_(False), torch.randn(4, 1, 3)
    wci, wcf, wco = layer.from_cell.normal_()
    xi, xf, xc, xo = layer.from_input.weight.chunk(4)
    hi, hf, hc, ho = layer.from_output.weight.chunk(4)
    bi, bf, bc, bo = layer.from_input.bias.chunk(4)
    h, c = torch.randn(2, 3)
    outputs, (_, cell) = layer(inputs, (h[None, None], c[None, None]))
    for (x,), (output,) in zip(inputs, outputs, strict=True):
        i = torch.sigmoid(xi @ x + hi @ h + wci * c + bi)
        f = torch.sigmoid(xf @ x + hf @ h + wcf * c + bf)
        c = f * c + i * torch.tanh(xc @ x + hc @ h + bc)
        h = torch.sigmoid(xo @ x + ho @ h + wco * c + bo) * torch.tanh(c)
        torch.testing.assert_close(output, h)
    torch.testing.assert_close(cell[0, 0], c)


@pytest.mark.parametrize(
    "shape",
    [
        {"layers": 2},
        {"layers": 2, "peepholes": True},
        {"arch": "nplm", "direct": True},
        {"arch": "nplm", "order": 2},
    ],
    ids=str,
)
def test_token_by_token_equals_a_training_window(shape):
    network = build_network(LmShape(dim=4, **shape), SIZE).eval()
    tokens = torch.tensor([[END, 4, 5, 6, 7, 8, END, 9], [END, 9, END, 5, 4, 4, 6, 7]])
    state, steps = network.start(2), []
    for column in tokens.split(1, dim=1):
        features, state = network.advance(column, state)
        steps.append(features)
    earlier_line = torch.full((2, network.history), 10)
    torch.testing.assert_close(torch.cat(steps, 1), network(torch.cat([earlier_line, tokens], 1)))


@pytest.mark.parametrize(("length", "history"), [(1, 3), (7, 0)])
def test_an_epoch_s_windows_predict_each_token_once_from_those_before(length, history):
    lines = [list(range(10 * n + 10, 10 * n + 10 + n % 6 + 1)) for n in range(50)]
    frequencies = np.ones(600) / 600
    windows = Windows(Sampler(frequencies, 20, 21), 21, length, history)
    seen = Counter()
    for batch in windows(pa.table({"ids": lines}), np.random.default_rng(0)):
        inputs, places, ids, _ = batch.tensors
        assert len(ids) < 600 and batch.tokens == (places != PAD).sum()
        seen.update(
            zip(inputs[:, history:].flatten().tolist(), ids[places].flatten().tolist(), strict=True)
        )
    expected = [pair for line in lines for pair in zip([END, *line], [*line, END], strict=True)]
    assert Counter({pair: n for pair, n in seen.items() if pair[1] != PAD}) == Counter(expected)


def test_the_sampled_sum_is_that_of_the_whole_softmax_on_average():
    rng = np.random.default_rng(0)
    frequencies = np.append(0, 1 / np.arange(1, 2000))
    frequencies /= frequencies.sum()
    logits, sampler, sums = rng.normal(size=2000), Sampler(frequencies, 100, 200), []
    for _ in range(300):
        (ids, offsets), _ = sampler.draw(rng, rng.choice(2000, 200, p=frequencies))
        sums.append(np.exp(logits[ids] + offsets).sum())
    assert np.mean(sums) == pytest.approx(frequencies @ np.exp(logits), rel=0.01)


def test_an_apostrophe_goes_with_the_shortened_word():
    expected = ["L'￭", "eau", "￭,", "it", "￭'s", "(￭", "qu'￭", "à", "￭-￭", "2", "￭)", "<unk>"]
    assert split("text", "L’eau, it's (qu'à-2) <unk>") == expected


@pytest.mark.parametrize("rule", ["text", "whitespace", "characters"])
@given(st.text("as é한7'.(-_ \t🙂"))
def test_tokens_join_to_their_text_again(rule, line):
    assert Splitter(rule).join(split(rule, line)) == " ".join(line.split())
