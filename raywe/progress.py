"""Progress bars for long stages, on standard error."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger(__name__)


class _LoggedBar(tqdm):
    """For a job's log, where a line cannot be redrawn."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            log.info("%s", self)


def progress_bar(label: str, total: float | None, unit: str, done: float = 0) -> tqdm:
    """A bar with rate and time left: live on a terminal, an occasional line in a job's log."""
    terminal = sys.stderr.isatty()
    return (tqdm if terminal else _LoggedBar)(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total is None or total > 9999,
        mininterval=0.2 if terminal else 10,
        miniters=1,
        maxinterval=60,
        delay=1,
        leave=False,
        smoothing=0.1,
    )
