"""Job files, through `ray job submit` on a local head."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from raywe.storage.artifact import Artifact

pytestmark = [pytest.mark.ray, pytest.mark.slow]

JOBS = Path(__file__).parents[2] / "jobs"
SMALL = ["--set", "source.generated=30000", "--set", "target.generated=30000"]


def test_the_quick_start_runs_as_a_ray_job(confined):
    confined(submit_quick_start)


def submit_quick_start(cluster):
    cluster.start_head("--num-cpus=2")
    out = cluster.folder / "out"
    job = ["raywe", "run", "quickstart.yaml", "--out", out, *SMALL]
    log = cluster.submit(*job, options=["--working-dir", JOBS])
    assert "private Ray" not in log
    assert re.search(r"POST http://\S+/translate\n.* -> .*chien", log), log
    done = subprocess.run(
        ["raywe", "translate", out / "alignment"], input=b"dog", capture_output=True
    )
    assert done.stdout == b"chien\n"
    assert "applications: {}" in cluster.run("serve", "status")


def test_each_networks_job_runs_as_a_ray_job(confined):
    confined(submit_networks)


def submit_networks(cluster):
    cluster.start_head("--num-cpus=2")
    rng, folder = random.Random(1), cluster.folder
    sentences = [rng.choices(["cat", "dog", "sees", "old"], k=4) for _ in range(300)]
    texts = {
        "train.en": [" ".join(words) for words in sentences],
        "train.de": [" ".join(words).upper() for words in sentences],
        "train.bio": ["".join(f"{w} B-{w.upper()}\n" for w in words) for words in sentences],
    }
    for name, lines in texts.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    for kind, inputs in {
        "seq2seq": {"source": "train.en", "target": "train.de"},
        "lm": {"text": "train.en"},
        "tagger": {"data": "train.bio"},
    }.items():
        changes = [f"{field}={folder / name}" for field, name in inputs.items()]
        changes += ["dim=16", "epochs=1", "threads=1"]
        job = ["raywe", "run", f"{kind}.yaml", "--out", folder / kind]
        log = cluster.submit(
            *job, *(f"--set={one}" for one in changes), options=["--working-dir", JOBS]
        )
        assert "private Ray" not in log
        assert Artifact(str(folder / kind)).manifest.kind == kind
