import random

import pytest
import torch

from raywe.config.seq2seq import Architecture
from raywe.pipelines.seq2seq import train_seq2seq
from raywe.seq2seq.architectures import build_network

WORDS = {
    "cat": "Katze",
    "dog": "Hund",
    "sees": "sieht",
    "red": "rot",
    "old": "alt",
    "runs": "läuft",
}
QUICK = {"dim": 48, "layers": 1, "threads": 1, "validations": 2, "device": "cpu", "dropout": 0}


def toy_pairs(count, seed):
    """The translation has each word's counterpart, in reverse order."""
    rng = random.Random(seed)
    sentences = [rng.choices(list(WORDS), k=rng.randint(1, 4)) for _ in range(count)]
    return [(" ".join(s), " ".join(WORDS[word] for word in s[::-1])) for s in sentences]


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A folder with train, valid and test files in `en` and `de`."""
    folder = tmp_path_factory.mktemp("toy")
    for seed, (name, count) in enumerate({"train": 600, "valid": 40, "test": 60}.items()):
        for side, lines in zip(
            ("en", "de"), zip(*toy_pairs(count, seed), strict=True), strict=True
        ):
            (folder / f"{name}.{side}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def toy_job(toy):
    """Settings for a quick run on the toy task."""
    names = {"source": "train.en", "target": "train.de"}
    names |= {"valid_source": "valid.en", "valid_target": "valid.de"}
    return {key: str(toy / name) for key, name in names.items()} | QUICK | {"batch_tokens": 256}


@pytest.fixture(scope="session")
def toy_test(toy):
    return [(toy / f"test.{side}").read_text("utf-8").splitlines() for side in ("en", "de")]


@pytest.fixture(scope="session")
def trained(toy_job, tmp_path_factory):
    """The folder of a Transformer that has learnt the toy task."""
    out = tmp_path_factory.mktemp("model")
    train_seq2seq(out=out, **toy_job | {"epochs": 50, "lr": 0.006, "layers": 2})
    return out


@pytest.fixture(params=["transformer", "attention", "lstm", "lstm-forward"])
def shape(request):
    arch, _, forward = request.param.partition("-")
    return Architecture(arch=arch, dim=16, layers=2, heads=2, reverse_source=not forward)


@pytest.fixture
def random_network():
    """Builds a network whose weights are large enough for every input to matter."""

    def build(shape, size, seed=0):
        torch.manual_seed(seed)
        network = build_network(shape, size, size, True).eval()
        for parameter in network.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        return network

    return build
