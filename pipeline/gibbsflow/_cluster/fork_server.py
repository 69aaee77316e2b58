"""A process that imports what workers need, while their client is still starting. They are forked from it.

A program has only one such server, which keeps the environment that it started with. So only the command line
uses it, and Python callers' workers are spawned. This module is quick to import, and needs no Dask.
"""

import os
import signal
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import forkserver, resource_tracker

from gibbsflow_kernels.caching import provide_cupy_cache

_ENVIRONMENT = {
    # A nanny sets these too, but too late for libraries that have been loaded.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Neither does the server take a file of the working folder for a module, nor does it repeat warnings.
    "PYTHONSAFEPATH": "1",
    "PYTHONWARNINGS": "ignore",
}

_method = "spawn"


def start_method() -> str:
    """How workers start. Forking the client itself would hand them its threads and CUDA state."""
    return _method


def start_fork_server(modules: Sequence[str], for_gpus: bool) -> None:
    """Returns at once. None of the `modules` may start CUDA, as each worker has yet to be given its GPU."""
    global _method
    if for_gpus:
        provide_cupy_cache()
    forkserver.set_forkserver_preload([*modules, *(["dask_cuda"] if for_gpus else [])])
    added = _ENVIRONMENT.keys() - os.environ.keys()
    os.environ.update({name: _ENVIRONMENT[name] for name in added})
    # It cannot start if the temporary folder's path is too long for a socket.
    with ThreadPoolExecutor(1, initializer=shield_children) as pool, suppress(OSError):
        pool.submit(forkserver.ensure_running).result()
        _method = "forkserver"
    for name in added:
        del os.environ[name]


def shield_children() -> None:
    """Keep Ctrl-C and SIGTERM from the processes that this thread starts, and from the thread itself.

    Both signal the whole process group, but the client needs its workers to save a checkpoint. They inherit
    the mask from their first instruction, and still exit if the client dies.
    """
    resource_tracker.ensure_running()  # Starting it later would clear the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
