import asyncio
import time
from itertools import permutations

import httpx
import pytest

import raywe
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


def running(deployment):
    from ray import serve

    (application,) = serve.status().applications.values()
    return application.deployments[deployment].replica_states.get("RUNNING")


@pytest.mark.ray
@pytest.mark.slow
def test_lookups_from_one_caller_add_a_replica(models, monkeypatch):
    # Low enough for a busy machine, and still above an idle replica.
    monkeypatch.setattr("raywe.distributed.serve_scaling.TARGET_BUSY", 0.04)
    fields = {"q": "the cat " * 2000, "source": "en", "target": "fr"}
    with serving(ServeJob(models=models, port=0, max_replicas=2)) as url, httpx.Client() as client:
        assert running("Words") == 1
        deadline = time.monotonic() + 120
        while running("Words") != 2:
            for _ in range(5):
                assert client.post(f"{url}/translate", json=fields, timeout=60).is_success
                time.sleep(0.04)
            assert time.monotonic() < deadline


@pytest.mark.ray
@pytest.mark.slow
def test_sentences_grow_and_shrink_on_their_own(translator, monkeypatch):
    monkeypatch.setattr("raywe.distributed.serve_scaling.TARGET_BUSY", 0.2)
    monkeypatch.setattr("raywe.distributed.serve_app.SHRINK_SECONDS", 1)
    job = ServeJob(models=[translator], port=0, max_replicas=2, beam=50)
    texts = [" ".join(words) for words in permutations(["der", "hund", "sieht", "katze", "ein"])]
    expected = raywe.load(translator).translate(texts, beam=job.beam)
    with serving(job) as url, httpx.Client(timeout=60) as client:

        def ask_until(replicas, count, pause):
            deadline = time.monotonic() + 180
            fields = {"q": texts[:count], "source": "de", "target": "fr"}
            while running("Sentences") != replicas:
                reply = client.post(f"{url}/translate", json=fields).json()
                assert reply == {"translatedText": expected[:count]}
                assert running("Words") == 1 and time.monotonic() < deadline
                time.sleep(pause)

        assert running("Sentences") == 1
        ask_until(2, len(texts), pause=0.05)
        ask_until(1, 1, pause=0.5)
