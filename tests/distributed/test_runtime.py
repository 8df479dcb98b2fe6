"""What raywe assumes of Ray."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path
from unittest import mock

import psutil
import pytest
import ray
import ray.train
from ray._private.node import Node
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raywe.distributed import RAY_DEFAULTS, fitting, runtime, tune
from raywe.errors import InputError, RayweError
from raywe.pipelines.placement import runs_on_ray


def test_names_that_ray_would_ignore_are_those_of_the_pinned_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"ray[data,train,tune,serve]=={ray.__version__}" in project["dependencies"]
    modules = "data/context", "train/v2/_internal/constants", "train/v2/api/data_parallel_trainer"
    modules += "tune/tune", "tune/constants", "_common/usage/usage_constants"
    source = "".join(Path(ray.__file__).parent.joinpath(f"{m}.py").read_text() for m in modules)
    names = [*RAY_DEFAULTS, *tune._TUNE_ENVIRONMENT, "self._register_sigint_handler(controller)"]
    names += ["raise_original_map_exception", "target_min_block_size", "target_max_block_size"]
    assert [name for name in names if name not in source] == []


@pytest.mark.parametrize("address", ["http://127.0.0.1:8265", "ray://127.0.0.1:10001"])
def test_an_address_from_outside_the_cluster_is_explained(address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", address)
    monkeypatch.setattr(ray, "init", mock.Mock())
    with pytest.raises(InputError, match="ray job submit"), runtime.ray_cluster():
        pass


def test_the_address_local_means_the_private_ray(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(ray, "init", mock.Mock())
    monkeypatch.setattr(runtime, "_private_ray", private := mock.MagicMock())
    with runtime.ray_cluster():
        assert private.called and not ray.init.called
    assert not runs_on_ray(1, None)


def test_only_the_first_connection_to_a_cluster_reports_metrics(monkeypatch):
    reports = []
    monkeypatch.setattr(runtime, "_has_reported", False)
    monkeypatch.setattr(ray, "init", lambda **_: reports.append(Node.metrics_agent_port != -1))
    for _ in range(3):
        with runtime.ray_cluster("127.0.0.1:1"):
            pass
    assert reports == [True, False, False]


def test_a_program_keeps_its_own_variables_and_signal_handler(monkeypatch):
    def init(**_):
        os.environ["PYTHONBREAKPOINT"] = "ray.util.rpdb._driver_set_trace"
        signal.signal(signal.SIGTERM, print)

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(runtime, "_raylet_pid", mock.Mock())
    monkeypatch.setattr(runtime, "swept_if_killed", mock.MagicMock())
    variables, handler = dict(os.environ), signal.getsignal(signal.SIGTERM)
    with runtime.ray_cluster("local"):
        monkeypatch.setenv("SET_MEANWHILE", "1")
    assert dict(os.environ) == variables | {"SET_MEANWHILE": "1"}
    assert signal.getsignal(signal.SIGTERM) is handler


def test_train_itself_restarts_no_worker(tmp_path):
    fitting.fit(trainer := mock.Mock(), print, 2, {"CPU": 1}, str(tmp_path))
    limits = trainer.call_args.kwargs["run_config"].failure_config
    assert (limits.max_failures, limits.max_preemption_failures) == (0, 0)


def test_only_losses_without_progress_end_a_run():
    lost = ray.train.WorkerGroupError("the node is gone", {})
    attempt = mock.Mock(side_effect=[lost] * 9 + ["done"])
    assert fitting.persevere(attempt, lambda: attempt.call_count // 2, "a worker") == "done"
    attempt = mock.Mock(side_effect=lost)
    with pytest.raises(RayweError, match=r"failed 4 times.*the node is gone"):
        fitting.persevere(attempt, lambda: 7, "a worker")
    assert attempt.call_count == 4


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.ray
@pytest.mark.slow
def test_a_killed_driver_leaves_neither_processes_nor_files():
    def is_alive(process):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    script = (
        "import ray, subprocess, time\n"
        "from raywe.distributed.runtime import ray_cluster\n"
        "with ray_cluster():\n"
        "    ray.get(ray.remote(lambda: subprocess.Popen(['sleep', '99']).pid).remote())\n"
        "    time.sleep(5)\n"
        "    print(ray._private.worker.global_worker.node.get_temp_dir_path(), flush=True)\n"
        "    input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", script], **pipes) as driver:
        folder = driver.stdout.readline().strip()
        family = driver.children(recursive=True)
        assert os.path.isdir(folder)
        driver.kill()
    assert wait_until(lambda: not any(map(is_alive, family)), 30)  # Ray's agent alone takes 60.
    assert not os.path.exists(folder)


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_no_session_leaves_a_metrics_thread_to_crash_the_exit():
    script = (
        "import pathlib, time\n"
        "from raywe.distributed.runtime import ray_cluster\n"
        "for _ in range(3):\n"
        "    with ray_cluster():\n"
        "        time.sleep(4)\n"  # The thread starts when Ray's metrics agent is ready.
        "    names = [one.read_text() for one in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "    print(names.count(pathlib.Path('/proc/self/comm').read_text()))"  # It has no name.
    )
    first, _, last = subprocess.check_output([sys.executable, "-c", script]).split()
    assert last == first


@pytest.mark.ray
@pytest.mark.slow
def test_workers_start_from_a_python_with_a_space_in_its_path(tmp_path):
    (prefix := tmp_path / "my python").symlink_to(sys.prefix)
    script = (
        "import ray, sys\n"
        "from raywe.distributed.runtime import ray_cluster\n"
        "with ray_cluster():\n"  # Only a worker with a runtime_env starts through a shell.
        "    task = ray.remote(runtime_env={'env_vars': {'A': '1'}})(lambda: sys.executable)\n"
        "    print(ray.get(task.remote(), timeout=50))"
    )
    python = str(prefix / Path(sys.executable).relative_to(sys.prefix))
    assert subprocess.check_output([python, "-c", script], text=True).strip() == python


@pytest.mark.ray
@pytest.mark.slow
def test_ctrl_c_frees_the_workers_of_a_program_that_lives_on(tmp_path, request):
    # A shell's background job starts with SIGINT ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def work():
        (tmp_path / "started").touch()
        time.sleep(300)

    def interrupt():
        wait_until((tmp_path / "started").exists, 300)
        _thread.interrupt_main()

    with runtime.ray_cluster():
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt) as _kept_as_by_a_notebook:
            fitting.fit(DataParallelTrainer, work, 1, {"CPU": 1}, str(tmp_path))
        cores = ray.cluster_resources()["CPU"]
        assert wait_until(lambda: ray.available_resources().get("CPU") == cores, 30)
