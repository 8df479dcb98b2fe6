"""Where work runs, decided without importing Ray."""

import os
import sys


def cluster_in_use(address: str | None) -> bool:
    """Whether there is a Ray to run on: named by the user, a Ray job's, or already started."""
    ray = sys.modules.get("ray")
    return bool(address or os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized()))


def runs_on_ray(workers: int, address: str | None) -> bool:
    """One worker stays in this process, unless the user has brought a cluster."""
    if workers > 1 or not cluster_in_use(address):
        return workers > 1
    from raywe.distributed.runtime import is_private

    return not is_private()
