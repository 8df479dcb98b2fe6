import pytest
import torch

from raywe.config.network import LoopSettings
from raywe.training.loop import Batch, Task, Trainer
from raywe.training.schedule import Position, Schedule

PLAIN = {"optimizer": "sgd", "schedule": "constant", "warmup": 0, "weight_decay": 0, "clip": 1e9}


def fit(train, valid, **settings):
    """Move one number, from 0, towards the values in `train`."""
    model = torch.nn.Embedding.from_pretrained(torch.zeros(1, 1), freeze=False)
    batches, held = ([Batch((torch.tensor(x),), 1, 1) for x in xs] for xs in (train, valid))
    task = Task(
        model, lambda x: (model.weight - x).square().sum() / 2, lambda _: batches, len(train), held
    )
    summary = Trainer(task, LoopSettings(precision="fp32", **PLAIN | settings)).run()
    return model.weight.item(), summary


def test_early_stopping_returns_the_best_weights():
    value, summary = fit([1.0], [0.5], lr=0.5, epochs=64, validations=64, patience=3)
    assert (value, summary["updates"], summary["stopped_early"]) == (0.5, 4, True)


def test_a_linear_schedule_falls_to_zero_before_it_stops_early():
    _, summary = fit(
        [1.0], [0.5], lr=0.5, epochs=64, validations=64, patience=15, schedule="linear"
    )
    rates = [report["lr"] for report in summary["history"]]
    assert rates[15:] == [0.5, 0.375, 0.25, 0.125, 0]


def test_weights_are_averaged_when_that_helps():
    value, summary = fit([1.0, 3.0], [2.0], lr=1, epochs=1, validations=2)
    assert (value, summary["averaged"], summary["valid_loss"]) == (2, 2, 0)


def test_the_gradient_is_clipped():
    assert fit([100.0], [], lr=0.5, epochs=1, clip=5)[0] == pytest.approx(2.5)


def test_updates_equal_those_of_torchs_adamw():
    value, _ = fit([1.0, -3.0], [], optimizer="adamw", lr=0.1, weight_decay=0.2, epochs=4)
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.AdamW([weight], 0.1, (0.9, 0.98), weight_decay=0.2)
    for wanted in [1, -3] * 4:
        weight.grad = weight.detach() - wanted
        optimizer.step()
    assert value == pytest.approx(weight.item())


def test_halving_follows_the_2014_paper():
    schedule = Schedule(LoopSettings(lr=0.7, schedule="halving", epochs=7.5, warmup=0), 100)
    rates = [schedule.rate(Position(examples=n)) for n in (0, 499, 501, 549, 551, 749)]
    assert rates == [0.7, 0.7, 0.35, 0.35, 0.175, 0.7 / 32]


def test_the_rate_reaches_zero_when_the_minutes_are_used_up():
    schedule = Schedule(LoopSettings(lr=1, max_minutes=10), 100, seconds_spent=94)
    rates = [schedule.rate(Position(updates=999, seconds=s)) for s in (100, 250, 375, 500)]
    assert rates == pytest.approx([1, 1, 0.5, 0])
