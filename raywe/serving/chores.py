"""Work that a replica repeats in the background for as long as its process lives."""

import atexit
import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)

EXIT_SECONDS = 10
"""An exit waits this long for a chore, which may hang on a store that is down."""


def repeat(seconds: float, chore: Callable[[], object]) -> None:
    """Call `chore` on a thread of its own, with pauses of `seconds`, even after it has failed."""
    is_exiting = threading.Event()

    def work() -> None:
        while not is_exiting.wait(seconds):
            try:
                chore()
            except Exception as error:
                log.warning("a background task failed, and will be tried again: %s", error)

    def stop() -> None:
        """A thread that comes back from native code while Python exits can crash the process."""
        is_exiting.set()
        thread.join(EXIT_SECONDS)

    # Python would wait for any other kind of thread before it calls `stop`.
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    atexit.register(stop)
