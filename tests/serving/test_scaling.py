import asyncio
import time

import httpx
import pytest

from raywe.config.serve import ServeJob
from raywe.distributed.serve_scaling import BUSY, Measured
from raywe.pipelines.serve import serving


def test_a_replica_reports_the_busy_share_of_its_cores(monkeypatch):
    worked, passed = iter([5, 8, 8, 99]), iter([10, 12, 14, 16])
    clock = {"process_time": worked.__next__, "monotonic": passed.__next__}
    monkeypatch.setattr("raywe.distributed.serve_scaling.time", type("Clock", (), clock))
    replica = Measured(cores=2)
    shares = [asyncio.run(replica.record_autoscaling_stats())[BUSY] for _ in range(3)]
    assert shares == [0.75, 0, 1]


@pytest.mark.ray
@pytest.mark.slow
def test_lookups_from_one_caller_add_a_replica(models, monkeypatch):
    from ray import serve

    # Low enough for a busy machine, and still above an idle replica.
    monkeypatch.setattr("raywe.distributed.serve_scaling.TARGET_BUSY", 0.04)

    def replicas():
        (application,) = serve.status().applications.values()
        return application.deployments["Words"].replica_states.get("RUNNING")

    fields = {"q": "the cat " * 2000, "source": "en", "target": "fr"}
    with serving(ServeJob(models=models, port=0, max_replicas=2)) as url, httpx.Client() as client:
        assert replicas() == 1
        deadline = time.monotonic() + 120
        while replicas() != 2:
            for _ in range(5):
                assert client.post(f"{url}/translate", json=fields, timeout=60).is_success
                time.sleep(0.04)
            assert time.monotonic() < deadline
