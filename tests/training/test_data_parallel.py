import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = str(Path(__file__).with_name("ranks.py"))
batch_of, trainer_for = (runpy.run_path(SCRIPT)[name] for name in ("batch_of", "trainer_for"))

NEEDS_CARD = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no card")]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=NEEDS_CARD)])
def two_ranks(request, tmp_path_factory):
    """What each of two processes saved. On a GPU, they share the card."""
    folder = tmp_path_factory.mktemp("ranks")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, SCRIPT, folder, rank, "2", request.param], env=os.environ | loopback
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in "01"]


def gradient_of(batches):
    trainer = trainer_for([], "cpu", clip=1e9)
    trainer.step(batches)
    return trainer.weights.gradients[0]


def test_two_workers_compute_the_gradient_of_one(two_ranks):
    for gradient, _ in two_ranks:
        torch.testing.assert_close(gradient, gradient_of([batch_of(slice(None))]))


def test_uneven_shards_end_with_the_weights_of_one_worker(two_ranks):
    rows = [[0, 1, 2, 9, 10, 11], [3, 4, 5], [6, 7, 8]]
    alone = trainer_for([batch_of(some) for some in rows], "cpu")
    assert alone.run()["updates"] == 9
    assert torch.equal(two_ranks[0][1], two_ranks[1][1])
    torch.testing.assert_close(two_ranks[0][1], alone.weights.masters[0])


def test_accumulating_equals_one_large_batch():
    parts = [batch_of(slice(5)), batch_of(slice(5, 6)), batch_of(slice(6, 12))]
    torch.testing.assert_close(gradient_of(parts), gradient_of([batch_of(slice(None))]))
