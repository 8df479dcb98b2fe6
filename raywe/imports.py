"""Sparing a short run the imports that libraries make only to see what is installed."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


class _Absence:
    """A finder that denies one package to the thread that made it."""

    def __init__(self, package: str) -> None:
        self._denied = package, threading.get_ident()

    def find_spec(self, name: str, *_: object) -> None:
        if (name, threading.get_ident()) == self._denied:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def _as_if_absent(package: str) -> Iterator[None]:
    """In this block, importing `package` fails unless it has been imported before."""
    finder = _Absence(package)
    sys.meta_path = [finder, *sys.meta_path]  # A new list: other threads may be reading the old.
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]


def import_arrow_without_pandas() -> None:
    """Arrow's first array imports pandas, to tell a list from a Series.

    Afterwards Arrow takes no object for one of pandas, so this is not for a user's own process.
    """
    if "pyarrow" not in sys.modules:
        with _as_if_absent("pandas"):
            import_module("pyarrow").array([0])


def import_numba_without_blas() -> None:
    """Numba imports scipy.linalg as it starts, only to choose a loop for `np.correlate`.

    Compiled code, a user's too, still finds BLAS when it needs it: raywe depends on scipy.
    """
    import_module("numba")
    with _as_if_absent("scipy.linalg"):
        vars(import_module("numba.np.arraymath"))["_HAVE_BLAS"] = True
