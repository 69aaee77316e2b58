"""A cluster on this machine that listens on loopback only and lasts for one block."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any
from weakref import WeakSet

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Security, Worker

from gibbsflow._cluster.dashboard import DashboardOnDemand
from gibbsflow._cluster.fork_server import start_method
from gibbsflow._cluster.gpus import gpu_obstacle, visible_gpus
from gibbsflow._cluster.nanny import LocalNanny
from gibbsflow._cluster.shared import shared_by_threads
from gibbsflow._errors import InputError, RunError
from gibbsflow._settings.machine import Machine
from gibbsflow_kernels.caching import provide_cupy_cache

LOOPBACK = "127.0.0.1"

_WORKERS_PER_CORE, _WORKERS_ANYWHERE = 4, 16
"""The larger of these limits the workers on one machine. Each is a process of about 300 MB."""

_CONFIG = {
    # The profiler takes the GIL a hundred times a second, and can deadlock Python before 3.11.12
    # (python/cpython#106883). A scheduler, a nanny or a worker reads this once, as it is made.
    "distributed.worker.profile.enabled": False,
    # Tasks for named workers are dealt out in advance, and only stealing evens out their ends.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # With this set, every large array is mapped and faulted in afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_one_at_a_time = threading.Lock()
"""Dask's configuration and the dashboard's port are the whole process's, so clusters take turns to start."""
adjustable_clusters: WeakSet[LocalCluster] = WeakSet()
"""Our clusters whose number of workers the user left to us."""


class _ImpatientWorker(Worker):
    """A thread cannot be killed, and Dask would wait 30 seconds for a task whose job has been given up."""

    async def close(self, timeout: float = 3, *args: Any, **options: Any) -> str | None:  # type: ignore[override]
        return await super().close(timeout, *args, **options)


@contextmanager
def local_cluster(machine: Machine) -> Iterator[LocalCluster]:
    """Start workers for this machine's GPUs or, failing that, for its cores."""
    start = _choose_cluster(machine)
    with ExitStack() as stack:
        stack.enter_context(_environment_restored())
        with starting_workers() as pool:
            starting = pool.submit(start, **_shared_options())
            stack.callback(_close, starting)
        try:
            cluster = starting.result()
        except Exception as error:
            raise RunError(f"The local Dask cluster did not start: {error.__cause__ or error}") from error
        cluster.scheduler.http_application.add_application(DashboardOnDemand(cluster.scheduler))
        if machine.workers is None:
            adjustable_clusters.add(cluster)
        yield cluster


@contextmanager
def starting_workers() -> Iterator[ThreadPoolExecutor]:
    """Workers start on a thread, where Ctrl-C cannot cut that short and leave some that nobody stops."""
    config = _CONFIG | {"distributed.worker.multiprocessing-method": start_method()}
    with _one_at_a_time, dask.config.set(config), ThreadPoolExecutor(1) as pool:
        yield pool


def _choose_cluster(machine: Machine) -> Callable[..., LocalCluster]:
    _check_workers(machine.workers or 1)
    obstacle = "not asked for" if machine.device == "cpu" else gpu_obstacle()
    if obstacle and machine.device == "gpu":
        raise InputError(f"--device gpu needs a usable GPU, but {obstacle}. Or use --device cpu.")
    if obstacle and machine.workers is None:
        options = {"n_workers": 1, "threads_per_worker": CPU_COUNT, "worker_class": _ImpatientWorker}
        return partial(LocalCluster, processes=False, **options)

    gpus = [] if obstacle else visible_gpus()
    if gpus:
        provide_cupy_cache()  # The workers inherit it, and are killed before they could remove one.
    workers = machine.workers or len(gpus)
    threads = max(CPU_COUNT // workers, 2 if gpus else 1)
    options = {"n_workers": workers, "threads_per_worker": threads, "worker_class": LocalNanny}
    if workers > len(gpus) or find_spec("dask_cuda") is None:  # dask-cuda will not share a GPU.
        return partial(LocalCluster, gpus=gpus, **options)

    from dask_cuda import LocalCUDACluster

    return partial(LocalCUDACluster, CUDA_VISIBLE_DEVICES=gpus, device_memory_limit=None, **options)


def _check_workers(wanted: int) -> None:
    most = max(_WORKERS_PER_CORE * CPU_COUNT, _WORKERS_ANYWHERE)
    if wanted > most:
        raise InputError(
            f"--workers {wanted} is above the limit of {most} for this machine's {CPU_COUNT} cores. "
            "Drop --workers to use every core, or join a larger cluster with --scheduler."
        )


def _shared_options() -> dict[str, Any]:
    dashboard = {
        "dashboard_address": f"{LOOPBACK}:{_dashboard_port()}",
        "scheduler_kwargs": {"dashboard": False},
    }
    return worker_options() | dashboard


def worker_options() -> dict[str, Any]:
    return {
        "host": LOOPBACK,
        "protocol": "tcp",
        "security": Security(require_encryption=False),  # Dask's TLS settings are for joined clusters.
        "silence_logs": False,  # `dask_silenced` does this without changing the level of any handler.
        # Training state lives outside task results. Dask cannot spill it, and would pause or kill for it.
        "memory_limit": 0,
    }


def _dashboard_port() -> int:
    """Dask's usual port, which tunnels and Prometheus expect, or any free one."""
    try:
        socket.create_server((LOOPBACK, 8787)).close()
    except OSError:
        return 0
    return 8787


def _close(starting: Future[LocalCluster]) -> None:
    if starting.exception() is None:
        starting.result().close()


@shared_by_threads
@contextmanager
def _environment_restored() -> Iterator[None]:
    """Nannies set OMP_NUM_THREADS=1 and the like in this process, which would slow the user's own code."""
    theirs = {"PYTHONHASHSEED", "RAPIDS_NO_INITIALIZE", "__DASK_PARENT_PID"}
    added = {*dask.config.get("distributed.nanny.pre-spawn-environ"), *theirs} - set(os.environ)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
