"""Having the autoscaler start nodes before a job is sized to the cluster.

Ray does not tell a job which node types exist. But it says when a request is beyond them.
"""

import logging
import time
from typing import Any

import ray
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.placement_group import placement_group, remove_placement_group

from raywe.errors import RayweError

log = logging.getLogger(__name__)

STEPS = 10_000
"""Ray counts resources in so many steps to the unit."""
GROW_SECONDS = 1800
"""A cloud node may take minutes to boot, pull an image and install torch."""
REFUSAL_SECONDS = 12
"""A refusal must outlast two of the autoscaler's rounds: the last stage may still hold CPUs."""

_refused: set[tuple[str, str]] = set()  # So that each stage of a job need not wait to hear it.


def living_nodes() -> list[dict[str, float]]:
    """The resources of each node that is up."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def room_for(bundle: dict[str, float], nodes: list[dict[str, float]]) -> int:
    """How many times `bundle` fits, each time within one of `nodes`."""
    return sum(
        min(round(STEPS * has.get(name, 0)) // round(STEPS * need) for name, need in bundle.items())
        for has in nodes
    )


def grow_for(workers: int, device: str, threads: int | None) -> None:
    """Bring up a node, or `threads` cores, for each worker, as far as the cluster allows."""
    # The autoscaler gives each of its nodes an instance id. Version 1 reports no limits.
    nodes = _status().cluster_resource_state.node_states
    if not (any(node.instance_id for node in nodes) and is_autoscaler_v2()):
        return
    # GPU nodes are dear, so `auto` asks for more only where there already is one.
    on_gpu = device == "cuda" or (device == "auto" and any("GPU" in has for has in living_nodes()))
    least = {"CPU": 1.0, "GPU": 1.0} if on_gpu else {"CPU": 1.0}
    if not _obtain(least, 1):
        return
    if on_gpu or threads == 1:
        _obtain(least, workers)
        return
    cores = max(has.get("CPU", 0) for has in living_nodes())
    if not _obtain({"CPU": min(cores, threads or cores)}, workers):
        _obtain(least, workers)


def _obtain(bundle: dict[str, float], count: int) -> bool:
    """Whether the cluster has, or has grown to have, room for `count` times `bundle`."""
    if room_for(bundle, living_nodes()) >= count:
        return True
    wanted = f"{count} x " + " and ".join(f"{need:g} {name}" for name, need in bundle.items())
    request = ray.get_runtime_context().get_job_id(), wanted
    if request in _refused:
        return False
    log.info("asking the autoscaler for %s", wanted)
    group = placement_group([bundle] * count)
    started = last_feasible = time.monotonic()
    try:
        while room_for(bundle, living_nodes()) < count:
            refused = _status().autoscaling_state.infeasible_gang_resource_requests
            if not any(gang.details.startswith(group.id.hex()) for gang in refused):
                last_feasible = time.monotonic()
            elif time.monotonic() > last_feasible + REFUSAL_SECONDS:
                _refused.add(request)
                return False
            if time.monotonic() > started + GROW_SECONDS:
                raise RayweError(
                    f"the autoscaler has not found {wanted} in {GROW_SECONDS // 60} minutes; "
                    "`ray status` shows why"
                )
            time.sleep(0.5)
        return True
    finally:
        remove_placement_group(group)


def _status() -> Any:
    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status(60))
