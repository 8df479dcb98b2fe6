"""Finding a port. Serve's proxies share theirs, so they would never notice that one is taken."""

import errno
import os
import socket

from raywe.errors import InputError


def free_port(host: str, port: int = 0) -> int:
    """`port` if it is free on `host`, or any free one for 0."""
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
