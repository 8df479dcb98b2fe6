"""Finding a port. Serve's proxies share theirs, so they would never notice that one is taken."""

import errno
import os
import random
import socket
from contextlib import suppress

from raywe.errors import InputError

_QUIET_PORTS = range(20_000, 30_000)
"""A port of the system's choosing may go to one of Ray's connections before Serve has bound it."""


def free_port(host: str, port: int = 0) -> int:
    """`port` if it is free on `host`, or any free one for 0."""
    if not port:
        for candidate in random.SystemRandom().sample(_QUIET_PORTS, 50):
            with suppress(InputError):
                return free_port(host, candidate)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as probe:
            if os.name == "posix":  # Connections of a server that has just stopped do not count.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            return probe.getsockname()[1]
    except (OSError, TypeError) as error:  # A host name that cannot be encoded is a TypeError.
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(f"port {port} on {host} is in use; choose another --port") from None
        cause = getattr(error, "strerror", error)
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from None
