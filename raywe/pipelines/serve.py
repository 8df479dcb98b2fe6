"""Serving models over HTTP."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from raywe.config.serve import ServeJob, ServeSettings
from raywe.pipelines.placement import cluster_in_use
from raywe.serving.catalog import Catalog, guided_pairs
from raywe.serving.ports import free_port
from raywe.storage import files

log = logging.getLogger(__name__)


def serve(models: Any, **settings: Any) -> None:
    """Serve a model, or a list of them, until SIGINT or SIGTERM."""
    run_serve(ServeJob.parse({"models": models, **settings}))


def run_serve(job: ServeJob) -> None:
    with serving(job) as url:
        log.info("serving at %s", url)
        wait_until_stopped()


@contextmanager
def serving(job: ServeJob) -> Iterator[str]:
    """Yield the base URL once the endpoint answers, and take the endpoint down afterwards."""
    if not cluster_in_use(job.address):  # There, Serve may already hold the port for us.
        check_serve_settings(job)
    Catalog.open(job.models, guided_pairs(job))  # A bad model is reported before Ray starts.
    models = [files.absolute(location) for location in job.models]
    job = job.replace(models=models, lm=job.lm and files.absolute(job.lm))

    from raywe.distributed.runtime import ray_cluster
    from raywe.distributed.serve import deployed

    with ray_cluster(job.address), deployed(job) as url:
        yield url


def check_serve_settings(settings: ServeSettings) -> None:
    """Raise if the endpoint could not listen where `settings` say. Call it before long work."""
    settings.check_exposure(settings.host)
    free_port(settings.host, settings.port)


def wait_until_stopped() -> None:
    """Return on SIGINT or SIGTERM. Call it from the main thread."""
    # Set for SIGINT too: a shell starts background jobs with that one ignored.
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, signal.default_int_handler) for number in stops]
    try:
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(0.2)  # Short, since the signal may land on one of Ray's threads.
    finally:
        for number, handler in zip(stops, earlier, strict=True):
            signal.signal(number, handler or signal.SIG_DFL)
