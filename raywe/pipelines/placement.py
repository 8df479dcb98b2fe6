"""Where work runs, decided without importing Ray."""

import os
import sys


def cluster_in_use(address: str | None) -> bool:
    """Whether there is a Ray to run on: named by the user, a Ray job's, or already started."""
    ray = sys.modules.get("ray")
    named = address or os.environ.get("RAY_ADDRESS") or "local"
    return named != "local" or bool(ray and ray.is_initialized())


def runs_elsewhere(address: str | None) -> bool:
    """Whether the user has brought a cluster, whose nodes may differ from this machine."""
    if not cluster_in_use(address):
        return False
    from raywe.distributed.runtime import is_private

    return not is_private()


def runs_on_ray(workers: int, address: str | None) -> bool:
    """One worker stays in this process, unless the user has brought a cluster."""
    return workers > 1 or runs_elsewhere(address)
