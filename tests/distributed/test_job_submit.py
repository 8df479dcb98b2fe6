"""The quick start's job file, through `ray job submit` on a local head."""

import re
import subprocess
from pathlib import Path

import pytest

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
