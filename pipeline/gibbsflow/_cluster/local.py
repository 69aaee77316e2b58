"""A cluster on this machine that listens on loopback only and lasts for one block."""

import asyncio
import multiprocessing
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
from distributed import Client, LocalCluster, Scheduler, Security, Worker
from distributed.http.routing import RoutingApplication

from gibbsflow._cluster.fork_server import start_method
from gibbsflow._cluster.gpus import free_memory, gpu_obstacle, visible_gpus
from gibbsflow._cluster.nanny import LocalNanny
from gibbsflow._cluster.shared import shared_by_threads
from gibbsflow._errors import InputError, RunError
from gibbsflow._settings.machine import Machine
from gibbsflow_kernels.caching import provide_cupy_cache

LOOPBACK = "127.0.0.1"

_WORKERS_PER_CORE, _WORKERS_ANYWHERE = 4, 16
"""The larger of these limits the workers on one machine. Each is a process of about 300 MB."""

_CONFIG: dict[str, Any] = {
    # The profiler takes the GIL a hundred times a second, and can deadlock Python before 3.11.12
    # (python/cpython#106883). A scheduler, a nanny or a worker reads this once, as it is made.
    "distributed.worker.profile.enabled": False,
    # Tasks for named workers are assigned in advance, so only work stealing balances them.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # With this set, every large array is mapped and faulted in afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_one_at_a_time = threading.Lock()
"""Dask's configuration and the dashboard's port are the whole process's, so one cluster starts at a time."""
_adjustable_clusters: WeakSet[LocalCluster] = WeakSet()
"""Local clusters that were started without --workers. More processes may join these."""

_THREADS_PER_GIL = 4
"""Up to this many threads that prepare text seldom wait for each other. Sixteen keep only nine cores busy."""
_FEWEST_ADDED = 3
"""Fewer processes would not make up for the time that they take to start."""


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
        with _starting_workers(watch_gpus=machine.device != "cpu" and bool(free_memory())) as pool:
            starting = pool.submit(start, **_shared_options())
            stack.callback(_close, starting)
        try:
            cluster = starting.result()
        except Exception as error:
            raise RunError(f"The local Dask cluster did not start: {error.__cause__ or error}") from error
        cluster.scheduler.http_application.add_application(_DashboardOnDemand(cluster.scheduler))
        if machine.workers is None:
            _adjustable_clusters.add(cluster)
        yield cluster


@contextmanager
def _starting_workers(watch_gpus: bool = False) -> Iterator[ThreadPoolExecutor]:
    """A thread to start workers on. Ctrl-C cannot interrupt it, so no worker is left half started."""
    config = _CONFIG | {"distributed.worker.multiprocessing-method": start_method()}
    if not watch_gpus:  # Dask's monitor raises for a GPU that NVML will not tell of, and no cluster starts.
        config["distributed.diagnostics.nvml"] = False
    with _one_at_a_time, dask.config.set(config), ThreadPoolExecutor(1) as pool:
        yield pool


def _choose_cluster(machine: Machine) -> Callable[..., LocalCluster]:
    _check_workers(machine.workers or 1)
    obstacle = "not asked for" if machine.device == "cpu" else gpu_obstacle()
    if obstacle and machine.device == "gpu":
        raise InputError(
            f"No GPU can be used: {obstacle}.", "To sample on CPU cores, use --device cpu.", setting="device"
        )
    if obstacle and machine.workers is None:
        options = {"n_workers": 1, "threads_per_worker": CPU_COUNT, "worker_class": _ImpatientWorker}
        return partial(LocalCluster, processes=False, **options)

    gpus, free = ([], {}) if obstacle else (visible_gpus(), free_memory())
    if gpus:
        provide_cupy_cache()  # The workers inherit it, and are killed before they could remove one.
    workers = machine.workers or len(gpus)
    if free and workers < len(gpus) and "CUDA_VISIBLE_DEVICES" not in os.environ:
        gpus = sorted(free, key=lambda uuid: -free[uuid])[:workers]
    threads = max(CPU_COUNT // workers, 2 if gpus else 1)
    options = {"n_workers": workers, "threads_per_worker": threads, "worker_class": LocalNanny}
    # dask-cuda will not share a GPU, and needs NVML to tell of each.
    if workers > len(gpus) or not free or find_spec("dask_cuda") is None:
        return partial(LocalCluster, gpus=gpus, **options)

    from dask_cuda import LocalCUDACluster

    return partial(LocalCUDACluster, CUDA_VISIBLE_DEVICES=gpus, device_memory_limit=None, **options)


def workers_for_text(machine: Machine) -> int | None:
    """How many workers keep this machine's cores busy with text, if one for each GPU would not."""
    gpus = 0 if machine.device == "cpu" or gpu_obstacle() else len(visible_gpus())
    for_each = gpus and CPU_COUNT // _THREADS_PER_GIL // gpus
    return for_each * gpus if for_each > 1 else None


def _check_workers(wanted: int) -> None:
    most = max(_WORKERS_PER_CORE * CPU_COUNT, _WORKERS_ANYWHERE)
    if wanted > most:
        raise InputError(
            f"{wanted} is above the limit of {most} for this machine's {CPU_COUNT} cores.",
            "Drop --workers to use every core, or join a larger cluster with --scheduler.",
            setting="workers",
        )


def _shared_options() -> dict[str, Any]:
    dashboard = {
        "dashboard_address": f"{LOOPBACK}:{_dashboard_port()}",
        "scheduler_kwargs": {"dashboard": False},
    }
    return _worker_options() | dashboard


def _worker_options() -> dict[str, Any]:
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


@contextmanager
def on_enough_processes(client: Client) -> Iterator[None]:
    """Run the block's tasks, which prepare text, on enough processes that the GIL leaves no core idle.

    If the cluster is one of ours and has too few, others join it for the block. They need no GPU.
    """
    names = [f"preparing-{number}" for number in range(CPU_COUNT // _THREADS_PER_GIL)]
    # A daemon cannot start processes.
    may_start = client.cluster in _adjustable_clusters and not multiprocessing.current_process().daemon
    if not may_start or len(names) < max(_FEWEST_ADDED, 2 * len(client.nthreads())):
        yield
        return

    async def start() -> None:
        options: dict[str, Any] = _worker_options() | {"nthreads": CPU_COUNT // len(names)}
        nannies.extend(LocalNanny(client.scheduler.address, name=name, **options) for name in names)
        await asyncio.gather(*nannies)

    async def close() -> None:
        await asyncio.gather(*(nanny.close() for nanny in nannies))

    nannies: list[LocalNanny] = []
    try:
        with _starting_workers() as pool:
            starting = pool.submit(client.sync, start)
        if error := starting.exception():
            raise RunError(
                f"The processes that prepare text did not start: {error.__cause__ or error}"
            ) from error
        with dask.annotate(workers=names):
            yield
    finally:
        client.sync(close)


class _DashboardOnDemand(RoutingApplication):
    """A dashboard that loads on the first visit, as Bokeh is slow to import.

    Dask offers a request to each of its applications in turn, including any that this one adds.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler

    def find_handler(self, request: Any, **options: Any) -> Any:
        if not self.applications:
            from distributed.dashboard.scheduler import connect

            from gibbsflow._cluster.monitoring.page import add_page

            connect(self, self._scheduler.http_server, self._scheduler)
            add_page(self._scheduler)
        return super().find_handler(request, **options)

    def stop(self) -> None:
        """The scheduler calls this on its event loop, where Bokeh 3.10 refuses to wait for its sessions."""
        for application in self.applications:
            application.stop(wait=False)
