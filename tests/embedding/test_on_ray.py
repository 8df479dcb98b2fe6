"""`raywe embed --workers N` as users run it, with a private Ray in each command."""

import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import raywe
from raywe.config.embed import EmbedSettings
from raywe.embedding.checkpoint import State
from raywe.embedding.export import to_vectors
from raywe.embedding.simulation import simulate
from raywe.embedding.word2vec import Plan

pytestmark = pytest.mark.ray
SETTINGS = {"dim": 24, "sample": 1e-2, "epochs": 150, "workers": 3}


@pytest.fixture(scope="module")
def undisturbed(topic_corpus):
    settings = EmbedSettings(**SETTINGS)
    plan = Plan.make(topic_corpus, settings)
    state, _ = simulate(plan, State.fresh(plan.model.initial_table(settings.seed)))
    return to_vectors(state.table, plan.model, topic_corpus, settings, {}).matrix


@pytest.fixture
def start(topic_text, topic_corpus, tmp_path):
    flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = [sys.executable, "-m", "raywe", "embed", topic_text.parent / "prepared", *flags]
    command += ["--out", tmp_path / "v", "--repeatable", "--checkpoint-minutes=1e-3"]
    started = []

    def heed():  # A shell's background job ignores Ctrl-C, and passes that on.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def run():
        started.append(psutil.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed))
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            process.terminate()


def wait_for_a_new_checkpoint(driver, tmp_path):
    manifest, seen = tmp_path / "v/.raywe-work/checkpoint/manifest.json", set()
    while len(seen) < 2:
        assert driver.poll() is None, driver.stderr.read()
        seen |= {manifest.read_text()} if manifest.exists() else set()
        time.sleep(0.01)
    return driver.children(recursive=True)


def named(processes, name):
    return [p for p in processes if p.is_running() and name in str(p.as_dict(["cmdline"]))]


def assert_all_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=90)
    assert not [p.cmdline() for p in alive if p.status() != psutil.STATUS_ZOMBIE]


def test_a_killed_worker_server_and_driver_change_nothing(start, tmp_path, undisturbed):
    """The result is exact, so no block was skipped or applied twice."""
    driver = start()
    for victim in ("RayTrainWorker", "ParameterServer"):
        processes = wait_for_a_new_checkpoint(driver, tmp_path)
        servers = named(processes, "ray::ParameterServer")
        named(processes, f"ray::{victim}")[-1].kill()
        assert_all_gone(servers)
    processes = wait_for_a_new_checkpoint(driver, tmp_path)
    driver.kill()
    assert_all_gone(processes)
    assert driver.stderr.read().count("a worker or server was lost") == 2

    driver = start()
    log = driver.communicate()[1]
    assert driver.returncode == 0, log
    assert "resuming from the checkpoint" in log
    assert np.array_equal(raywe.load(tmp_path / "v").matrix, undisturbed)


def test_ctrl_c_takes_ray_down_quietly(start, tmp_path):
    driver = start()
    processes = wait_for_a_new_checkpoint(driver, tmp_path)
    driver.send_signal(signal.SIGINT)
    log = driver.communicate()[1]
    assert driver.returncode == 130
    assert log.endswith("error: interrupted\n")
    assert len([line for line in log.splitlines() if not line.startswith("training")]) == 3, log
    assert_all_gone(processes)


def test_overlapped_rounds_on_actors(topic_text, purity, monkeypatch):
    monkeypatch.setattr("raywe.embedding.word2vec.SHARED_BLOCK", (1000, 1400))
    vectors = raywe.embed(topic_text, **SETTINGS | {"epochs": 12, "workers": 2})
    assert purity(vectors) > 0.95
    assert len(vectors.summary["losses"]) == 12
