"""Ray's real autoscaler, with processes on this machine for nodes, and results in S3."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

import raywe

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.timeout(1200)]

JOBS = Path(__file__).parents[2] / "jobs"
OUT = "s3://results/quickstart"
COMMAND_LISTS = (
    "initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"
)  # fmt: skip
CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.4,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "head_node_id": FAKE_HEAD_NODE_ID,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "cpu": {
            "resources": {"CPU": 1, "object_store_memory": 200_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{name}_commands": [] for name in COMMAND_LISTS},
}


def test_a_job_grows_the_cluster_survives_a_lost_node_and_lets_it_shrink(confined):
    confined(grow_lose_and_shrink)


def running(name):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith(name) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def worker_nodes():
    return len(running("raylet")) - 1


def has_checkpoint():
    manifest = "quickstart/en.vectors/.raywe-work/checkpoint/manifest.json"
    return boto3.client("s3").list_objects_v2(Bucket="results", Prefix=manifest)["KeyCount"]


def grow_lose_and_shrink(cluster):
    config = cluster.folder / "cluster.json"
    config.write_text(json.dumps(CONFIG))
    cluster.start_s3("results")
    cluster.start_head(
        "--num-cpus=0",
        f"--autoscaling-config={config}",
        RAY_FAKE_CLUSTER="1",
        RAY_enable_autoscaler_v2="1",
        AUTOSCALER_UPDATE_INTERVAL_S="1",
        RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
    )
    assert worker_nodes() == 0
    too_much = [
        "raywe",
        "embed",
        JOBS / "quickstart.yaml",
        "--out",
        f"{OUT}-gpu",
        "--device",
        "cuda",
    ]
    with pytest.raises(AssertionError, match="no node of this Ray has a GPU"):
        cluster.submit(*too_much)

    # No --working-dir: these nodes share one copy of it, which the first to leave would remove.
    job = ["raywe", "run", JOBS / "quickstart.yaml", "--out", OUT]
    job += ["--set", "source.generated=30000", "--set", "target.generated=30000"]
    job += ["--set", "embed.epochs=20", "--set", "embed.checkpoint_minutes=1e-3"]
    pool = ThreadPoolExecutor(1)
    submitted = pool.submit(cluster.submit, *job)
    pool.shutdown(wait=False)
    # Not as soon as its workers appear: Train itself replaces one that is lost while it starts.
    cluster.wait_for(lambda: submitted.done() or has_checkpoint(), 300)
    assert not submitted.done(), submitted.result()
    assert worker_nodes() == 2
    node = running("ray::RayTrainW")[0].parent()
    assert node.name() == "raylet"
    for process in [node, *node.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()

    log = submitted.result(timeout=600)
    assert "was lost" in log and "resuming from the checkpoint" in log
    assert re.search(r"POST http://\S+/translate\n.* -> .*chien", log)
    assert raywe.translate(f"{OUT}/alignment", "dog") == "chien"
    cluster.wait_for(lambda: worker_nodes() == 0)
