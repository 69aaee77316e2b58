"""Folders for results that need last only as long as this process."""

import atexit
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock
from upath import UPath

from gibbsflow._locations import locate

_PREFIX, _IN_USE = "gibbsflow-temporary-", "in-use.lock"


def temporary_folder() -> UPath:
    """A new, empty folder. It is deleted when this process exits, or else by the next one that wants one."""
    parent, _ = _own_parent()
    return locate(tempfile.mkdtemp(prefix="run-", dir=parent))


@cache
def _own_parent() -> tuple[Path, BaseFileLock]:
    """The cache keeps the lock, which the system releases however the process ends."""
    _remove_abandoned()
    parent = Path(tempfile.mkdtemp(prefix=_PREFIX))
    atexit.register(shutil.rmtree, parent, ignore_errors=True)
    lock = FileLock(parent / _IN_USE, thread_local=False)
    lock.acquire()
    return parent, lock


def _remove_abandoned() -> None:
    """Jupyter often kills a kernel before its exit handlers have run."""
    # A parent gets its first run only once it is locked, so one that is just being made is not found here.
    for parent in {run.parent for run in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/run-*")}:
        if parent.is_symlink():
            continue
        with suppress(OSError), FileLock(parent / _IN_USE, blocking=False):  # A `Timeout` is an OSError.
            shutil.rmtree(parent, ignore_errors=True)
