"""The failures that raywe explains in one message, each with its exit status."""


class RayweError(Exception):
    """A run that could not finish, for a reason that the message gives."""

    exit_status = 1


class InputError(RayweError, ValueError):
    """Bad input or settings. The message names the file, the line and the cause."""

    exit_status = 2


class AlignmentFailedError(RayweError):
    """No alignment was found. The message says what to try."""

    exit_status = 3
