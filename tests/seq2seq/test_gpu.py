import functools

import pytest
import torch

from raywe.config.seq2seq import Seq2SeqSettings
from raywe.pipelines.seq2seq import train_seq2seq
from raywe.seq2seq.architectures import build_network
from raywe.seq2seq.learning import translation_loss
from raywe.seq2seq.translator import Translator
from raywe.storage.artifact import Artifact
from raywe.training.loop import Batch, Task, Trainer

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no card")]
each_arch = pytest.mark.parametrize("arch", ["transformer", "attention", "lstm"])


def trainer_on(device, devices=(), **values):
    settings = Seq2SeqSettings(dim=64, layers=2, epochs=1, dropout_epochs=0, **values)
    torch.manual_seed(0)
    network = build_network(settings, 64, 64, True).to(device)
    if devices:
        network.spread(devices)
    loss = functools.partial(translation_loss, network, settings)
    return Trainer(Task(network, loss, lambda epoch: (), 10**6), settings), network


def batch(seed, width=8):
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(4, 64, (2, 16, width), generator=generator)
    tokens *= torch.arange(width) <= torch.randint(width, (2, 16, 1), generator=generator)
    return Batch(tuple(tokens), 16, int((tokens[1] != 0).sum()))


def distance(ours, reference):
    return float((ours.cpu() - reference).norm() / reference.norm())


@each_arch
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 0.1)])
def test_replayed_steps_have_the_gradients_of_the_cpu(arch, precision, tolerance):
    values = {"arch": arch, "dropout": 0, "optimizer": "sgd", "lr": 0.1, "warmup": 0}
    card, _ = trainer_on("cuda", precision=precision, **values)
    host, _ = trainer_on("cpu", precision="fp32", **values)
    for step in range(8):  # Each of two shapes is run, recorded, and replayed twice.
        batches = [batch(2 * step + part, 8 + 4 * (step % 2)) for part in range(2)]
        card.step(batches)
        host.step(batches)
        assert distance(card.weights.gradients[0], host.weights.gradients[0]) < tolerance


@each_arch
def test_a_step_never_waits_for_the_card_and_draws_new_dropout(arch):
    trainer, _ = trainer_on("cuda", arch=arch, consistency=1, lr=1e-9)
    trainer.step([batch(0)])
    gradients = []
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(4):  # A new shape, so that the plain run is checked too.
            trainer.step([batch(0, 12)])
            gradients.append(trainer.weights.gradients[0].clone())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert distance(gradients[3], gradients[2].cpu()) > 0.1


def test_bfloat16_steps_use_cudnn_and_fused_kernels():
    trainer, network = trainer_on("cuda", arch="attention")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        trainer.step([batch(0)])
    used = {event.key for event in profile.key_averages()}
    assert network.output_weight.dtype == torch.bfloat16
    assert {"aten::_cudnn_rnn", "aten::_efficient_attention_forward", "aten::_fused_adamw_"} <= used


def test_layers_on_separate_devices_learn_as_on_one():
    values = {"arch": "lstm", "dropout": 0, "precision": "fp32", "optimizer": "sgd", "warmup": 0}
    spread, network = trainer_on("cpu", ["cpu", "cuda:0"], lr=0.5, **values)
    host, reference = trainer_on("cpu", lr=0.5, **values)
    for step in range(3):
        spread.step([batch(step)])
        host.step([batch(step)])
    assert {parameter.device.type for parameter in network.parameters()} == {"cpu", "cuda"}
    for ours, theirs in zip(network.parameters(), reference.parameters(), strict=True):
        assert distance(ours.data, theirs.data) < 1e-3


@each_arch
def test_a_model_trained_on_the_card_translates_alike_everywhere(arch, toy_job, toy_test, tmp_path):
    job = toy_job | {"arch": arch, "device": "cuda", "epochs": 50, "lr": 0.01}
    model = train_seq2seq(out=tmp_path, **job)
    translations = model.translate(toy_test[0])
    assert model.device.type == "cuda"
    assert sum(map(str.__eq__, translations, toy_test[1])) >= 50
    assert model.translate(toy_test[0], batch_size=7) == translations
    on_cpu = Translator.read(Artifact(tmp_path), "cpu")
    assert on_cpu.translate(toy_test[0], precision="fp32") == translations


@pytest.mark.ray
@pytest.mark.parametrize("workers", [1, 2], ids=["nccl", "gloo"])
def test_ray_train_workers_on_a_card(toy_job, toy_test, monkeypatch, workers):
    monkeypatch.setattr("raywe.pipelines.network.runs_on_ray", lambda *_: True)
    job = toy_job | {"epochs": 60, "lr": 0.006, "layers": 2, "workers": workers, "device": "cuda"}
    model = train_seq2seq(**job | {"batch_tokens": 256 // workers})
    assert sum(map(str.__eq__, model.translate(toy_test[0]), toy_test[1])) >= 40
