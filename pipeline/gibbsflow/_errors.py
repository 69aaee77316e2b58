"""The two ways a job fails. The command line turns them into exit statuses 2 and 1."""

from collections.abc import Collection
from itertools import islice


class InputError(ValueError):
    """Bad input or usage. The message names the file or setting, the place and the fix."""


class RunError(RuntimeError):
    """A failure while running, such as a full disk or a cluster that lost its workers."""


class Replaced(RunError, InputError):
    """Another run replaced a folder while it was being read.

    A retry mends that, so it is a RunError. It is an InputError too, for programs that catch it as one.
    """


def first_few(items: Collection[object], most: int = 3) -> str:
    """For a message: "a, b, c and 12 more"."""
    listed = ", ".join(map(str, islice(items, most)))
    return f"{listed} and {len(items) - most:,} more" if len(items) > most else listed
