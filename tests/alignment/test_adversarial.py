from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu

import raywe
from raywe.alignment import adversarial
from raywe.alignment.adversarial import Games, play
from raywe.alignment.critics import Critics
from raywe.alignment.solve import solve
from raywe.config.align import AdversarialSettings, AlignSettings

needs_card = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
DEVICES = ["cpu", pytest.param("cuda", marks=needs_card)]


def autograd_loss(critics, parameters, inputs, labels):
    *hidden, (weight, bias) = critics._split(parameters)
    for inner_weight, inner_bias in hidden:
        inputs = leaky_relu(inputs @ inner_weight + inner_bias, 0.2)
    logits = inputs @ weight + bias
    return len(logits) * binary_cross_entropy_with_logits(logits, labels.expand_as(logits))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sizes", [[5, 7, 1], [5, 7, 6, 1], [3, 1, 1, 1]])
def test_gradients_equal_autograd(sizes, device):
    torch.manual_seed(0)
    critics = Critics(3, sizes, device, torch.float32)
    inputs = torch.randn(3, 8, sizes[0], device=device)
    labels = torch.rand(8, 1, device=device)
    leaves = critics.parameters.clone().requires_grad_(), inputs.clone().requires_grad_()
    expected = torch.autograd.grad(autograd_loss(critics, *leaves, labels), leaves)
    critics.learn(inputs, labels)
    torch.testing.assert_close(critics.gradient, expected[0])
    torch.testing.assert_close(critics.input_gradient(inputs, labels), expected[1])


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_steps_equal_torchs_optimisers(name):
    torch.manual_seed(0)
    critics = Critics(2, [4, 5, 1], "cpu", torch.float32)
    twin = critics.parameters.clone()
    optimiser = (
        torch.optim.Adam([twin], 0.01, (0.5, 0.99))
        if name == "adam"
        else torch.optim.SGD([twin], 0.01)
    )
    for _ in range(5):
        twin.grad = critics.gradient.normal_().clone()
        critics.step(name, torch.tensor(0.01))
        optimiser.step()
    torch.testing.assert_close(critics.parameters, twin)


def test_maps_stay_finite_and_near_orthogonal_at_an_absurd_rate(planted):
    torch.manual_seed(0)
    games = Games(planted.spaces, AdversarialSettings(map_rate=1e6, critic_rate=1, hidden=16))
    for _ in range(100):
        games.step()
    assert torch.linalg.svdvals(games.maps).max() < 3


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_decides_the_games_and_leaves_torchs_own_alone(planted, device):
    settings = AdversarialSettings(epochs=2, epoch_steps=10, copies=3, finalists=3)
    spaces, before = replace(planted.spaces, device=device), torch.get_rng_state()
    first, again, other = ([s.curve for s in play(spaces, settings, seed)] for seed in (1, 1, 2))
    assert first == again != other
    assert [max(curve) for curve in first] == sorted(map(max, first), reverse=True)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("device", DEVICES)
def test_games_recover_a_planted_rotation(planted, device):
    games = {"hidden": 48, "batch": 64, "epochs": 4, "copies": 6, "finalists": 3}
    settings = AlignSettings.parse({"method": "adversarial", "trials": 4, "adversarial": games})
    alignment, _ = solve(planted.source, planted.target, settings, device)
    assert alignment.verdict == "aligned"
    assert planted.precision(alignment) > 0.95


def test_the_game_itself_finds_the_rotation_in_float32(planted, monkeypatch):
    monkeypatch.setattr(adversarial, "compute_type", lambda *_: torch.float32)
    settings = AdversarialSettings(hidden=48, batch=64, epochs=5, copies=8)
    ((pairs, _),) = play(planted.spaces, settings, seed=1)
    assert np.mean(planted.pairs.target[pairs.source] == pairs.target) > 0.8


@pytest.mark.gpu
@pytest.mark.ray
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_tune_trials_share_a_card(planted):
    alignment = raywe.align(planted.source, planted.target, method="adversarial", device="cuda")
    assert planted.precision(alignment) > 0.95
