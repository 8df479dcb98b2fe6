"""Counts of what a replica has answered, and their sum over replicas in Prometheus's format."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_FAMILIES = {
    "raywe_requests_total": ("counter", "Requests answered, by route and status."),
    "raywe_request_seconds": (
        "histogram",
        "Time from a request's arrival at a replica to its reply.",
    ),
    "raywe_characters_total": ("counter", "Characters translated, by language pair."),
    "raywe_model_reloads_total": ("counter", "New model versions that replicas met, by outcome."),
}
_REQUESTS = 'raywe_requests_total{{route="{}",status="{}"}}'
_CHARACTERS = 'raywe_characters_total{{source="{}",target="{}"}}'
_RELOADS = 'raywe_model_reloads_total{{outcome="{}"}}'


class Metrics:
    """Only counters, so that several replicas' snapshots add up. No label holds user text."""

    def __init__(self) -> None:
        # By a name's template and labels, which only a snapshot puts together.
        self._counts: defaultdict[tuple, int] = defaultdict(int)
        # By route and status: the count in each bucket, then in +Inf, then the sum.
        self._latencies: defaultdict[tuple[str, int], list[float]] = defaultdict(
            lambda: [0] * (len(LATENCY_BUCKETS) + 2)
        )

    def count_request(self, route: str, status: int, seconds: float) -> None:
        latencies = self._latencies[route, status]
        latencies[bisect_left(LATENCY_BUCKETS, seconds)] += 1
        latencies[-1] += seconds

    def count_characters(self, pair: tuple[str, str], characters: int) -> None:
        self._counts[_CHARACTERS, pair[0], pair[1]] += characters

    def count_reload(self, outcome: str) -> None:
        self._counts[_RELOADS, outcome] += 1

    def snapshot(self) -> dict[str, float]:
        """Each sample's name, with its labels, and its value."""
        samples: defaultdict[str, float] = defaultdict(int)
        for (name, *labels), count in self._counts.copy().items():
            samples[name.format(*labels)] = count
        for (route, status), (*counts, seconds) in self._latencies.copy().items():
            for bound, so_far in zip((*LATENCY_BUCKETS, "+Inf"), accumulate(counts), strict=True):
                samples[f'raywe_request_seconds_bucket{{route="{route}",le="{bound}"}}'] += so_far
            samples[f'raywe_request_seconds_count{{route="{route}"}}'] += sum(counts)
            samples[f'raywe_request_seconds_sum{{route="{route}"}}'] += seconds
            samples[_REQUESTS.format(route, status)] = sum(counts)
        return samples


def render(snapshots: Iterable[Mapping[str, float]]) -> str:
    """The sum of `snapshots`, as a Prometheus scrape."""
    totals: Counter[str] = Counter()
    for snapshot in snapshots:
        totals.update(snapshot)
    lines = []
    for family, (kind, meaning) in _FAMILIES.items():
        lines += [f"# HELP {family} {meaning}", f"# TYPE {family} {kind}"]
        lines += [f"{name} {value}" for name, value in totals.items() if name.startswith(family)]
    return "\n".join(lines) + "\n"
