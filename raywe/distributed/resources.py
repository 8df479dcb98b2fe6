"""What to ask Ray for, so that a job neither waits for ever nor leaves a cluster idle."""

import math
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raywe.distributed.growth import grow_for, living_nodes
from raywe.distributed.runtime import is_private
from raywe.errors import InputError
from raywe.storage import files


class Share(NamedTuple):
    """One worker's part of the cluster."""

    device: str
    threads: int
    resources: dict[str, float]


def share_out(workers: int, device: str, threads: int | None = None) -> Share:
    """Divide the cluster among `workers`. With more workers than cores, they share cores."""
    grow_for(workers, device, threads)
    nodes = [has for has in living_nodes() if has.get("CPU")]
    with_gpus = [has for has in nodes if has.get("GPU")]
    if device == "cuda" and not with_gpus:
        raise InputError("device is cuda, but no node of this Ray has a GPU; use auto or cpu")
    if not nodes:
        raise InputError("no node of this Ray cluster has a CPU to run on")
    resources: dict[str, float] = {}
    if device != "cpu" and with_gpus:
        nodes = with_gpus
        resources["GPU"] = _fraction(sum(has["GPU"] for has in nodes), workers)

    def fit(cores: int) -> float:
        return sum(has["CPU"] // cores for has in nodes)

    largest = int(max(has["CPU"] // (has["GPU"] if resources else 1) for has in nodes))
    sizes = range(min(largest, threads or largest), 0, -1)
    cores = next((size for size in sizes if fit(size) >= workers), 1)
    resources["CPU"] = cores * _fraction(max(1, fit(cores)), workers)
    return Share("cuda" if "GPU" in resources else "cpu", threads or cores, resources)


def _fraction(units: float, workers: int) -> float:
    return math.floor(1e4 / math.ceil(workers / units)) / 1e4  # Ray counts in steps of 1e-4.


def require_shared(folder: str, inputs: Sequence[str] = ()) -> None:
    """Raise at once unless the cluster's workers see `folder` and `inputs` as this process does."""
    if is_private():
        return
    marker = files.absolute(f"{folder}/.shared-{uuid.uuid4().hex}")
    with files.replace_file(marker):
        pass
    check = ray.remote(_first_missing)
    paths = [marker, *inputs[:1], *inputs[-1:]]
    placements = [
        {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], True)}
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    try:
        # With no worker node yet, asking for a CPU has the autoscaler start one.
        found = ray.get([check.options(**where).remote(paths) for where in placements or [{}]])
    finally:
        fs, path = files.locate(marker)
        fs.rm(path)
    if missing := next(filter(None, found), None):
        raise InputError(
            f"{folder if missing == marker else missing}: the cluster's workers cannot see this; "
            "put inputs and --out on storage that all nodes share, such as s3:// or a mounted disk"
        )


def _first_missing(locations: list[str]) -> str | None:
    for location in locations:
        fs, path = files.locate(location)
        if not fs.exists(path):
            return location
    return None
