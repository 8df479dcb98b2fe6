"""The Ray Serve application. A Serve config file names `raywe.distributed.serve_app:build`."""

import asyncio
import json
import threading
import time
from collections.abc import Mapping
from typing import Any

from ray import serve
from ray.experimental import internal_kv
from starlette.requests import Request
from starlette.responses import Response

from raywe.config.serve import ServeJob
from raywe.errors import InputError
from raywe.serving.catalog import Catalog
from raywe.serving.endpoint import Endpoint
from raywe.serving.metrics import Metrics
from raywe.serving.models import Latest, Pair, open_translation_model
from raywe.serving.translation import Translation

CLUSTER_MAX_REPLICAS = 8
METRICS_SECONDS = 2


class Words:
    """Takes every HTTP request, and answers from the mapped tables itself.

    A call to another deployment would cost several times as much as the lookup.
    """

    def __init__(self, job: ServeJob) -> None:
        context = serve.get_replica_context()
        self._metrics = Metrics()
        self._prefix = metrics_prefix(context.app_name)
        self._own_key = self._prefix + context.replica_id.unique_id
        catalog = Latest(job.models, Catalog.open)
        catalog.follow(job.reload_seconds, self._metrics.count_reload)
        translation = Translation(job, self._metrics, self._decode)
        self._endpoint = Endpoint(catalog, translation, lambda: asyncio.to_thread(self._snapshots))
        self._publishing = threading.Lock()
        threading.Thread(target=self._keep_publishing, daemon=True).start()

    async def __call__(self, request: Request) -> Response:
        return await self._endpoint.answer(request)

    async def _decode(self, pair: Pair, texts: list[str], top: int) -> list[list[str]]:
        raise NotImplementedError

    # A scrape reaches one replica. So each leaves its counts in Ray's key-value store, where they
    # outlive it and the totals never fall.

    def _keep_publishing(self) -> None:
        while True:
            time.sleep(METRICS_SECONDS)
            self._publish()

    def _publish(self) -> None:
        with self._publishing:
            internal_kv._internal_kv_put(self._own_key, json.dumps(self._metrics.snapshot()))

    def _snapshots(self) -> list[Mapping[str, float]]:
        self._publish()
        keys = internal_kv._internal_kv_list(self._prefix)
        return [json.loads(internal_kv._internal_kv_get(key)) for key in keys]


def metrics_prefix(application: str) -> str:
    return f"raywe-metrics/{application}/"


def build(args: dict[str, Any]) -> serve.Application:
    """The application for the `args` of a Serve config file, which are those of `raywe serve`."""
    if misplaced := sorted({"host", "port", "address"} & set(args)):
        raise InputError(f"{misplaced[0]} does not go under args; Serve has http_options for that")
    job = ServeJob.parse(args)
    job.check_exposure("0.0.0.0")  # A config file's default; the builder is not told the host.
    return application(job, {"num_cpus": 1}, CLUSTER_MAX_REPLICAS)


def application(
    job: ServeJob, actor_options: dict[str, Any], max_replicas: int
) -> serve.Application:
    """`max_replicas` holds unless the job has its own."""
    job = job.replace(api_key=job.required_key())  # Replicas do not share this environment.
    for location in job.models:
        open_translation_model(location)
    most = job.max_replicas or max(max_replicas, job.min_replicas)
    options: dict[str, Any] = {
        "ray_actor_options": actor_options,
        "logging_config": {"enable_access_log": False},
        "graceful_shutdown_wait_loop_s": 0.2,
    }
    if most == job.min_replicas:
        options["num_replicas"] = most
    else:
        options["autoscaling_config"] = {
            "min_replicas": job.min_replicas,
            "max_replicas": most,
            "target_ongoing_requests": 16,
            "upscale_delay_s": 10,
            "downscale_delay_s": 120,
        }
    # Serve's own limits lie above `max_pending`, so that it is the endpoint that refuses, in JSON.
    words = serve.deployment(Words, max_ongoing_requests=8192, max_queued_requests=1024, **options)
    return words.bind(job)
