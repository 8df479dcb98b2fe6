import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st

from raywe.alignment.mappings import least_squares, procrustes, reweighted
from raywe.alignment.projection import fit_means, normalize
from raywe.alignment.rcsls import loss_and_gradient, rcsls
from raywe.alignment.solve import identical_pairs, solve
from raywe.alignment.spaces import Pairs, Spaces
from raywe.config.align import AlignSettings
from raywe.errors import InputError
from raywe.kernels.ranking import match_block
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors


def points(count, dim, seed):
    return unit(np.random.default_rng(seed).normal(size=(count, dim)) * np.geomspace(1, 0.3, dim))


def aligned(pair, seeds=None, **settings):
    if seeds and "method" not in settings:
        settings |= {"method": "supervised", "dictionary": "given as rows"}
    return solve(pair.source, pair.target, AlignSettings.parse(settings), seeds=seeds)[0]


def test_procrustes_equals_scipys():
    source, target = points(50, 6, 0), points(50, 6, 1)
    expected = scipy.linalg.orthogonal_procrustes(source, target)[0]
    np.testing.assert_allclose(procrustes(source, target).source, expected, atol=1e-5)


def test_least_squares_recovers_a_map_that_is_no_rotation():
    source, matrix = points(50, 6, 0), points(6, 4, 1)
    np.testing.assert_allclose(least_squares(source, source @ matrix).source, matrix, atol=1e-5)


def test_reweighting_mutes_the_directions_on_which_the_languages_differ():
    shared, random = points(4000, 4, 0), np.random.default_rng(1)
    sides = [unit(np.hstack([shared, 0.5 * random.normal(size=(4000, 4))])) for _ in range(2)]
    plain, weighted = (Spaces(*sides).mapped(fit(*sides)) for fit in (procrustes, reweighted))
    assert (plain.source * plain.target).sum(1).mean() < 0.6
    assert (weighted.source * weighted.target).sum(1).mean() > 0.95


def test_rcsls_gradient_equals_autograd_and_training_lowers_the_loss():
    spaces = Spaces(points(60, 5, 0), points(70, 5, 1))
    pairs = Pairs(np.arange(30), np.arange(30))
    source, target = spaces.paired(pairs)
    matrix = torch.tensor(points(5, 5, 2), requires_grad=True)
    cosines = torch.tensor(spaces.source) @ matrix @ torch.tensor(spaces.target).T
    radii = cosines[:30].topk(10, 1).values.mean() + cosines[:, :30].topk(10, 0).values.mean()
    expected = radii - 2 * cosines.diagonal()[:30].mean()
    expected.backward()
    loss, gradient = loss_and_gradient(matrix.detach().numpy(), source, target, spaces)
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    np.testing.assert_allclose(gradient, matrix.grad, atol=1e-5)

    start = reweighted(source, target)
    shared, learnt = (
        spaces.mapped(start),
        np.linalg.solve(start.source, rcsls(spaces, pairs).source),
    )
    before, after = (
        loss_and_gradient(one, *shared.paired(pairs), shared)[0] for one in (np.eye(5), learnt)
    )
    assert after < before


def test_iterative_normalisation_ends_with_unit_length_and_zero_mean():
    vectors = points(200, 8, 0) + 0.4
    vectors[7] = 0
    result = normalize(vectors, fit_means(vectors, 8))
    assert not result[7].any()
    np.testing.assert_allclose(np.linalg.norm(np.delete(result, 7, 0), axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(result.mean(axis=0), 0, atol=1e-4)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 99))
def test_match_block_equals_numpy_up_to_its_rounding(height, width, seed):
    random = np.random.default_rng(seed)
    cosines = random.uniform(-2, 2, (height, width)).astype(np.float32)
    row_cost, column_cost = (random.uniform(-1, 1, n).astype(np.float32) for n in cosines.shape)
    forward, backward, row_top, column_top = match_block(cosines, row_cost, column_cost)
    rows, columns = cosines - column_cost, cosines - row_cost[:, None]
    np.testing.assert_allclose(rows[range(height), forward], rows.max(1), atol=1e-4)
    np.testing.assert_allclose(columns[backward, range(width)], columns.max(0), atol=1e-4)
    np.testing.assert_allclose(
        np.r_[row_top, column_top], np.r_[cosines.max(1), cosines.max(0)], atol=1e-4
    )


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"dims": (32, 20)},
        {"dims": (20, 32)},
        {"words": 150, "dims": (12, 300)},
        {"words": 290, "dims": (300, 300), "noise": 0},
        {"rank_drift": 100},
        {"dims": (5, 5), "noise": 0.01},
    ],
    ids=str,
)
def test_self_learning_recovers_a_planted_rotation(plant, shape):
    pair = plant(**shape)
    alignment = aligned(pair, method="self-learning")
    assert alignment.verdict == "aligned"
    assert pair.precision(alignment) > 0.95
    assert alignment.source.dim == alignment.target.dim
    np.testing.assert_allclose(np.linalg.norm(alignment.target.matrix, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("dims", [(20, 20), (30, 20), (20, 30)])
@pytest.mark.parametrize("mapping", ["reweighted", "procrustes", "least-squares", "rcsls"])
def test_every_supervised_map_translates_unseen_words(plant, mapping, dims):
    pair = plant(dims=dims)
    alignment = aligned(pair, pair.pairs.where(np.arange(0, 600, 3)), mapping=mapping)
    assert (alignment.verdict, alignment.summary["trials"]) == ("aligned", [])
    assert alignment.summary["refine"] == (5 if mapping == "reweighted" else 0)
    assert pair.precision(alignment) > 0.95


def test_a_tiny_dictionary_is_grown_by_trials(planted):
    alignment = aligned(planted, planted.pairs.where(np.arange(10)))
    assert alignment.verdict == "aligned"
    assert alignment.summary["trials"]
    assert planted.precision(alignment) > 0.95


def test_one_pair_is_too_few_to_judge(planted):
    alignment = aligned(planted, planted.pairs.where(np.arange(1)), mapping="procrustes")
    assert alignment.verdict == "doubtful"


def test_the_smallest_vocabulary_gets_a_verdict(plant):
    pair = plant(words=12, dims=(2, 50), noise=5)
    assert aligned(pair, trials=4, adversarial={"epochs": 1}).verdict != "aligned"


@pytest.mark.parametrize("shape", [(100, 2), (100, 5), (300, 3)], ids=str)
def test_noise_is_not_aligned_even_where_trials_find_its_best_fit(shape):
    random, words = np.random.default_rng(1), [str(n) for n in range(shape[0])]
    sides = [Vectors(words, random.normal(size=shape).astype(np.float32)) for _ in range(2)]
    assert solve(*sides, AlignSettings(method="self-learning", trials=6))[0].verdict == "failed"


def test_a_dictionary_that_fits_nothing_fails(unrelated):
    assert aligned(unrelated, unrelated.pairs, trials=2).verdict == "failed"


def test_identical_words_seed_an_alignment(planted):
    with pytest.raises(InputError, match="only 0 words alike"):
        identical_pairs(planted.source, planted.target)
    words = [f"s{word[1:]}" if word.endswith("7") else word for word in planted.target.words]
    pair = planted._replace(target=Vectors(words, planted.target.matrix))
    alignment = aligned(pair, identical_pairs(*pair[:2]), method="identical")
    assert alignment.verdict == "aligned"
    assert pair.precision(alignment) > 0.95


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_unrelated_spaces_fail_with_no_confidence(unrelated, seed):
    alignment = aligned(unrelated, method="self-learning", trials=4, seed=seed)
    assert alignment.verdict == "failed"
    assert alignment.rank(alignment.source.words)[0].confidence.mean() < 0.1


def test_spelling_does_not_reach_the_search(planted):
    renamed = planted._replace(target=Vectors(planted.source.words, planted.target.matrix))
    first, second = (aligned(pair, method="self-learning") for pair in (planted, renamed))
    np.testing.assert_array_equal(first.source.matrix, second.source.matrix)
