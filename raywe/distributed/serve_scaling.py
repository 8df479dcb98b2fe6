"""When a deployment gets another replica. Serve sends this whole module to its controller.

Serve's own rule counts the calls that a replica holds. But a lookup ends before it can be counted,
waiting for `Sentences` is no work, and one call may carry many sentences. So this measures work.
"""

import time
from typing import Any

BUSY = "busy"
TARGET_BUSY = 0.6


class Measured:
    """A replica that tells Serve what share of its `cores` it has kept busy."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._clocks = time.process_time(), time.monotonic()

    async def record_autoscaling_stats(self) -> dict[str, float]:
        (worked, then), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        busy = (self._clocks[0] - worked) / (self._clocks[1] - then) / self._cores
        return {BUSY: min(busy, 1.0)}  # One scan of the vocabulary may take every core.


def replicas_for_load(context: Any) -> tuple[float, dict[str, Any]]:
    """A Serve autoscaling policy. Serve adds the bounds and the delays."""
    if not (readings := (context.aggregated_metrics or {}).get(BUSY)):
        return context.target_num_replicas, {}
    return max(1, sum(readings.values()) / TARGET_BUSY), {}
