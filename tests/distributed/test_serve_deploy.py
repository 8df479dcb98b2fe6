"""deploy/serve.yaml, unchanged, on a `ray start` cluster with its model in S3."""

import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

import raywe

pytestmark = [pytest.mark.ray, pytest.mark.slow]

CONFIG = Path(__file__).parents[2] / "deploy" / "serve.yaml"
MODEL = "s3://my-bucket/en-fr/alignment"
URL = "http://127.0.0.1:8000"


def test_serve_deploy_and_two_kinds_of_update(confined):
    confined(deploy_and_update)


def save(cat, location):
    sides = (["cat", "dog"], [cat, "chien"])
    vectors = [raywe.Vectors(words, np.eye(2, dtype=np.float32)) for words in sides]
    raywe.Alignment(*vectors, "en", "fr").save(location)


def ask(client, key="k"):
    fields = {"q": "cat", "source": "en", "target": "fr", "api_key": key}
    response = client.post(f"{URL}/translate", json=fields, timeout=60)
    return response.json()["translatedText"] if response.is_success else response.status_code


def is_up():
    with suppress(httpx.TransportError):
        return httpx.get(f"{URL}/health", timeout=60).is_success


def deploy_and_update(cluster):
    cluster.start_s3("my-bucket")
    save("chat", MODEL)
    save("matou", f"{MODEL}-2")
    cluster.start_head("--num-cpus=4", RAYWE_API_KEY="k")
    cluster.run("serve", "deploy", CONFIG)
    cluster.wait_for(is_up)
    answers, done = [], threading.Event()

    def keep_asking():
        with httpx.Client() as client:
            for _ in range(5000):
                answers.append(ask(client))
                if done.wait(0.1):
                    return

    def all_say(word):
        cluster.wait_for(lambda: asking.done() or answers[-20:] == [word] * 20)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            all_say("chat")
            save("minou", MODEL)  # In place: the replicas load it.
            all_say("minou")
            changed = cluster.folder / "serve.yaml"  # Elsewhere: Serve replaces the replicas.
            changed.write_text(CONFIG.read_text().replace(MODEL, f"{MODEL}-2"))
            cluster.run("serve", "deploy", changed)
            all_say("matou")
        finally:
            done.set()
        asking.result()
    assert set(answers) == {"chat", "minou", "matou"}, Counter(answers)
    assert ask(httpx, "wrong") == 403

    time.sleep(3)  # Until every replica has published its counts.
    scrape = httpx.get(f"{URL}/metrics", params={"api_key": "k"}).text
    counted = f'raywe_requests_total{{route="/translate",status="200"}} {len(answers)}\n'
    assert counted in scrape, (counted, scrape)

    second = ["raywe", "serve", MODEL, "--address", "auto", "--port", "0", "--api-key", "k"]
    refused = subprocess.run(second, capture_output=True, text=True)
    assert refused.returncode == 2 and "already answers" in refused.stderr, refused.stderr
    assert ask(httpx) == "matou"
