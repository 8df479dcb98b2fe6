"""What to ask Ray for, so that a job neither waits for ever nor leaves a cluster idle."""

import itertools
import math
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raywe.distributed.growth import STEPS, grow_for, living_nodes, room_for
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
    cards: dict[str, float] = {}
    if device != "cpu" and with_gpus:
        nodes = with_gpus
        cards["GPU"] = _one_in(math.ceil(workers / sum(has["GPU"] for has in nodes)))
    largest = int(max(has["CPU"] // (has["GPU"] if cards else 1) for has in nodes))
    whole = range(min(largest, threads or largest), 0, -1)
    sizes = itertools.chain(whole, map(_one_in, range(1, STEPS + 1)))
    # Ray would wait for ever for cores and cards that exist, but on different nodes.
    cores = next((n for n in sizes if room_for(cards | {"CPU": n}, nodes) >= workers), None)
    if cores is None:
        raise InputError(f"this Ray cluster has no room for {workers:,} workers")
    return Share("cuda" if cards else "cpu", threads or math.ceil(cores), cards | {"CPU": cores})


def _one_in(parts: int) -> float:
    return STEPS // parts / STEPS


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
