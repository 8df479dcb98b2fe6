"""The Ray Serve application. A Serve config file names `raywe.distributed.serve_app:build`."""

import asyncio
import json
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import grpc
import ray
from ray import serve
from ray.experimental import internal_kv
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.requests import Request
from starlette.responses import Response

from raywe.config.serve import ServeJob
from raywe.distributed.serve_scaling import Measured, replicas_for_load
from raywe.errors import InputError
from raywe.serving.bundling import Bundler
from raywe.serving.catalog import Catalog, guided_pairs
from raywe.serving.chores import repeat
from raywe.serving.endpoint import Endpoint
from raywe.serving.memory import tend_memory
from raywe.serving.metrics import Metrics
from raywe.serving.models import CHANGED, Latest, Pair, open_translation_model
from raywe.serving.schema import Refusal
from raywe.serving.translation import Translation

CLUSTER_MAX_REPLICAS = 8
GROW_SECONDS, SHRINK_SECONDS = 10, 120
METRICS_SECONDS = 2
QUIET = {"enable_access_log": False, "log_level": "WARNING"}
"""At INFO, a record is built for each request even with the access log off."""


class Words(Measured):
    """Takes every HTTP request, and answers from the mapped tables itself.

    A call to another deployment would cost several times as much as the lookup.
    """

    def __init__(
        self, job: ServeJob, sentences: DeploymentHandle | None, guided: list[Pair]
    ) -> None:
        context = serve.get_replica_context()
        # gRPC is far cheaper, and a handle keeps the default of the process that made it.
        self._sentences = sentences and sentences.options(_by_reference=False)
        self._metrics = Metrics()
        self._prefix = metrics_prefix(context.app_name)
        self._own_key = self._prefix + context.replica_id.unique_id
        catalog = Latest(job.models, lambda locations: Catalog.open(locations, guided))
        catalog.follow(job.reload_seconds, self._metrics.count_reload)
        # One replica does most with full batches. Each further one needs a group to get work.
        groups = 1 if job.max_replicas == 1 else max(2, job.min_replicas)
        bundler = Bundler(self._decode, groups)
        translation = Translation(job, self._metrics, bundler)
        self._endpoint = Endpoint(catalog, translation, lambda: asyncio.to_thread(self._snapshots))
        self._publishing = threading.Lock()
        repeat(METRICS_SECONDS, self._publish)
        tend_memory()
        super().__init__(cores=1)

    async def __call__(self, request: Request) -> Response:
        return await self._endpoint.answer(request)

    async def _decode(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        if self._sentences is None:
            raise Refusal(503, CHANGED)
        try:
            return await self._sentences.remote(pair, texts, top)
        # Serve turns only gRPC's UNAVAILABLE into an error of its own.
        except (ray.exceptions.RayActorError, RayServeException, grpc.RpcError):
            raise Refusal(503, "The sentence translator is restarting; try again shortly") from None

    # A scrape reaches one replica. So each leaves its counts in Ray's key-value store, where they
    # outlive it and the totals never fall.

    def __del__(self) -> None:
        """Serve calls this when it stops a replica, whose last counts would otherwise be lost."""
        if hasattr(self, "_publishing"):
            self._publish()

    def _publish(self) -> None:
        with self._publishing:
            internal_kv._internal_kv_put(self._own_key, json.dumps(self._metrics.snapshot()))

    def _snapshots(self) -> list[Mapping[str, float]]:
        self._publish()
        keys = internal_kv._internal_kv_list(self._prefix)
        return [json.loads(internal_kv._internal_kv_get(key)) for key in keys]


class Sentences(Measured):
    """Runs the seq2seq models and the language model, in replicas that scale on their own."""

    def __init__(self, job: ServeJob, threads: int) -> None:
        from raywe.serving.decoding import Decoder

        self._decoder = Decoder(job, threads)
        self._decoder.models.follow(job.reload_seconds)
        tend_memory()
        super().__init__(cores=threads)

    async def __call__(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        try:
            return await self._decoder(pair, texts, top)
        except Refusal:
            raise
        except Exception as error:  # Serve logs it, and its message may quote the request.
            raise RuntimeError(type(error).__name__).with_traceback(error.__traceback__) from None


class Placement(NamedTuple):
    """Where replicas run, and on what."""

    actor_options: dict[str, Any]
    max_replicas: int
    """Unless the job has its own."""
    threads: int = 1
    has_gpu: bool = False


def metrics_prefix(application: str) -> str:
    return f"raywe-metrics/{application}/"


def build(args: dict[str, Any]) -> serve.Application:
    """The application for the `args` of a Serve config file, which are those of `raywe serve`."""
    if misplaced := sorted({"host", "port", "address"} & set(args)):
        raise InputError(f"{misplaced[0]} does not go under args; Serve has http_options for that")
    job = ServeJob.parse(args)
    job.check_exposure("0.0.0.0")  # A config file's default; the builder is not told the host.
    return application(job, anywhere(job))


def anywhere(job: ServeJob) -> Placement:
    """On any node of a cluster, which grows for the replicas."""
    has_gpu = job.device == "cuda" or "GPU" in ray.cluster_resources()
    return Placement({"num_cpus": 1}, CLUSTER_MAX_REPLICAS, has_gpu=has_gpu)


def application(job: ServeJob, placement: Placement) -> serve.Application:
    job = job.replace(
        api_key=job.required_key(),  # Replicas do not share this environment.
        max_replicas=job.max_replicas or max(placement.max_replicas, job.min_replicas),
    )
    kinds = {location: open_translation_model(location).manifest.kind for location in job.models}
    sentences = None
    # A language model needs the alignments too.
    if needed := [location for location in job.models if job.lm or kinds[location] == "seq2seq"]:
        on_gpu = placement.has_gpu and job.device != "cpu"
        sentences = serve.deployment(
            Sentences,
            max_ongoing_requests=job.max_pending,
            ray_actor_options=placement.actor_options | {"num_gpus": int(on_gpu)},
            **_scaling(job),
        ).bind(
            job.replace(models=needed, device="cuda" if on_gpu else "cpu"),
            1 if on_gpu else placement.threads,
        )
    return serve.deployment(
        Words,
        # Above `max_pending`, so that it is the endpoint that refuses, in JSON.
        max_ongoing_requests=8192,
        max_queued_requests=2 * max(job.max_pending, 64),  # In a proxy, while no replica is up.
        ray_actor_options=placement.actor_options,
        **_scaling(job),
    ).bind(job, sentences, guided_pairs(job))


def _scaling(job: ServeJob) -> dict[str, Any]:
    options = {
        "logging_config": QUIET,
        "graceful_shutdown_wait_loop_s": 0.2,
        "health_check_period_s": 2,  # Only this check finds a replica that has died.
    }
    if job.max_replicas == job.min_replicas:
        return options | {"num_replicas": job.min_replicas}
    autoscaling = {
        "min_replicas": job.min_replicas,
        "max_replicas": job.max_replicas,
        "policy": {"policy_function": replicas_for_load},
        "upscale_delay_s": GROW_SECONDS,
        "downscale_delay_s": SHRINK_SECONDS,
    }
    return options | {"autoscaling_config": autoscaling}
