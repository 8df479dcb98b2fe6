"""Running an alignment search's trials on Ray Tune."""

import tempfile
from dataclasses import replace
from typing import Any

from ray import tune

from raywe.alignment.search import Search
from raywe.alignment.trial import Arena, Outcome
from raywe.distributed.fitting import last_line
from raywe.distributed.growth import living_nodes
from raywe.distributed.resources import share_out
from raywe.distributed.runtime import with_variables
from raywe.errors import RayweError

TRIALS_PER_GPU = 4
RETRIES = 3
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own would return as if the search were done.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # Trials that are still running at the end are not needed.
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # The search keeps its own journal.
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Trial(tune.Trainable):
    """An actor that runs one plan after another."""

    def setup(self, config: dict[str, Any], arena: Arena) -> None:
        self.arena = arena

    def reset_config(self, config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        outcomes = self.arena.run(self.config["plan"])
        return {"done": True, "outcomes": outcomes}


class _Planner(tune.search.Searcher):
    """Lets Tune ask the search for plans and tell it the outcomes."""

    def __init__(self, search: Search) -> None:
        super().__init__()
        self.search, self.has_gap = search, False

    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        plan = None if self.has_gap else self.search.next_plan()
        return {"plan": plan} if plan else self.FINISHED

    def on_trial_complete(
        self, trial_id: str, result: dict[str, list[Outcome]] | None = None, error: bool = False
    ) -> None:
        if result and not error:
            self.search.record(result["outcomes"])
        else:  # Its retries are used up. Trials are judged in order, so no later one could count.
            self.has_gap = True

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Nothing: the search keeps its own journal."""


class _WhenSettled(tune.Stopper):
    def __init__(self, search: Search) -> None:
        self.search = search

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.search.finished

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.stopper.NoopStopper, ()  # Tune pickles its settings; spare it the vectors.


def search_on_ray(search: Search) -> None:
    """Run `search` to its end, as many trials at once as the cluster has room for."""
    settings = search.settings
    at_once = min(settings.workers or _room(settings.device), settings.trials)
    device, _, resources = share_out(at_once, settings.device, threads=1)
    arena = replace(search.arena, spaces=replace(search.arena.spaces, device=device))
    with (
        tempfile.TemporaryDirectory(prefix="raywe-tune-", ignore_cleanup_errors=True) as folder,
        with_variables(**_TUNE_ENVIRONMENT),
    ):
        analysis = tune.run(
            tune.with_parameters(_Trial, arena=arena),
            name="align",
            search_alg=_Planner(search),
            num_samples=settings.trials,
            max_concurrent_trials=at_once,
            resources_per_trial=tune.PlacementGroupFactory([resources]),
            stop=_WhenSettled(search),
            reuse_actors=True,
            max_failures=RETRIES,
            raise_on_failed_trial=False,
            storage_path=folder,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )
        if not search.finished:
            errors = (trial.get_error() for trial in analysis.trials)
            cause = last_line(next(filter(None, errors), "no reason given"))
            raise RayweError(f"a trial failed {RETRIES + 1} times: {cause}")


def _room(device: str) -> int:
    nodes = living_nodes()
    gpus = 0 if device == "cpu" else sum(has.get("GPU", 0) for has in nodes)
    cores = sum(has.get("CPU", 0) for has in nodes)
    return max(1, int(gpus * TRIALS_PER_GPU or cores))
