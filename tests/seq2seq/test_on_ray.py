import os
import signal

import psutil
import pytest

from raywe.errors import InputError
from raywe.pipelines import seq2seq as pipeline
from raywe.seq2seq import pairs

pytestmark = pytest.mark.ray


def test_two_workers_learn_from_streamed_pools_though_one_is_killed(
    private_ray, toy_job, toy_test, tmp_path, monkeypatch, caplog
):
    killed, listening = [], set()

    def kill_a_worker(report, folder):
        if not killed and (tmp_path / ".raywe-work" / "checkpoint" / "manifest.json").exists():
            family = psutil.Process().children(recursive=True)
            workers = [p for p in family if p.is_running() and "RayTrainWorker" in _title(p)]
            sockets = [one for worker in workers for one in worker.net_connections()]
            listening.update(one.laddr.ip for one in sockets if one.status == "LISTEN")
            killed.append(workers[-1].pid)
            os.kill(killed[0], signal.SIGKILL)

    monkeypatch.setattr("raywe.pipelines.network.show_report", kill_a_worker)
    monkeypatch.setattr(pairs, "GROUP_PAIRS", 11)  # More groups than one pool holds.
    job = {"workers": 2, "epochs": 5, "lr": 0.01, "arch": "attention", "batch_tokens": 32}
    job |= {"validations": 10, "checkpoint_minutes": 0.005}
    model = pipeline.train_seq2seq(out=tmp_path, **toy_job | job)
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert model.summary["resumed_at"] > 0
    assert model.summary["epochs"] == 5
    assert "a worker was lost" in caplog.text
    assert sum(map(str.__eq__, model.translate(toy_test[0]), toy_test[1])) >= 45


@pytest.mark.slow
@pytest.mark.timeout(150)
def test_an_error_of_one_worker_ends_the_run(private_ray, toy_job, monkeypatch):
    def plan(job, data, make_plan=pipeline._plan):
        planned = make_plan(job, data)

        def train(worker):
            if worker.team.rank == 1:
                raise InputError("this node cannot read the data")
            return planned(worker)

        return train

    monkeypatch.setattr(pipeline, "_plan", plan)
    with pytest.raises(InputError, match="this node cannot read"):
        pipeline.train_seq2seq(workers=2, **toy_job)


def _title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""
