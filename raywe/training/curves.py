"""Showing a run as it goes: a line in the log, and curves for TensorBoard."""

import logging
import math
import tempfile
import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from raywe.storage import files
from raywe.training.checkpoint import Report

log = logging.getLogger(__name__)


def show_report(report: Report, folder: str | None = None) -> None:
    """Log `report`, and add it to the curves in `folder`."""
    speed = report.tokens / max(report.seconds, 1e-9)
    line = (
        f"{report.progress:4.0%}  {report.seconds:5.0f} s  epoch {report.epochs:5.1f}  "
        f"{speed:,.0f} tokens/s  loss {report.train_loss:.3f}"
    )
    values = {"loss/train": report.train_loss, "lr": report.lr, "tokens_per_second": speed}
    if report.valid_loss is not None:
        perplexity = math.exp(min(report.valid_loss, 80))
        line += f"  valid {report.valid_loss:.3f} (perplexity {perplexity:,.2f})"
        values |= {"loss/valid": report.valid_loss, "perplexity": perplexity}
    log.info("%s", line)
    if folder:
        _add_points(folder, report.updates, values)


def _add_points(folder: str, step: int, values: dict[str, float]) -> None:
    """Each report gets a file of its own, because object stores cannot append."""
    with tempfile.TemporaryDirectory(prefix="raywe-") as scratch:
        writer = EventsWriter(f"{scratch}/events")
        for name, value in values.items():
            writer.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
        writer.close()
        with files.replace_file(f"{folder}/events.out.tfevents.{step:012}") as file:
            file.write(next(Path(scratch).iterdir()).read_bytes())
