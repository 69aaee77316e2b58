"""Asking a cluster's workers what they have. They may differ from the client in every way."""

import asyncio
import platform
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import dask
import psutil
from dask.utils import parse_timedelta
from distributed import Client
from distributed.system import MEMORY_LIMIT
from upath import UPath

from gibbsflow._cluster.gpus import OpenGpu, has_nvidia_hardware, open_gpu
from gibbsflow._cluster.versions import check_python
from gibbsflow._errors import InputError, RunError
from gibbsflow._logs import logger
from gibbsflow._outages import raise_if_outage
from gibbsflow._settings.machine import Machine
from gibbsflow._version import __version__

WAIT_KEY = "gibbsflow.worker-wait"
"""Dask configuration: how long a cluster may have no workers."""
_GPU_SECONDS = 120
"""A GPU that takes longer to open has hung, and its worker is left out."""
_INSTALL = f"Install gibbsflow {__version__} on the scheduler and on every worker."


@dataclass(frozen=True)
class WorkerInfo:
    address: str
    host: str
    threads: int
    memory: int
    """Free bytes on the device that samples. Workers on one GPU get a share each."""
    host_memory: int
    """Bytes that the host's workers may use between them, if all have this worker's memory limit."""
    hardware: str
    gpu_uuid: str = ""
    multiprocessors: float = 1
    """Its GPU's, as a measure of speed. Workers on one GPU get a share each."""


@dataclass(frozen=True)
class WorkerPool:
    device: Literal["cpu", "gpu"]
    workers: list[WorkerInfo]

    def first(self, count: int | None) -> "WorkerPool":
        """The first `count` workers, or all of them for None."""
        return WorkerPool(self.device, self.workers[:count])


class _Answer(NamedTuple):
    host: str
    threads: int
    host_memory: int
    below_limit: int
    """Bytes that this worker may add before Dask pauses it."""
    processor: str
    gpu: OpenGpu | str
    """The GPU, or why none can be used."""
    has_nvidia_hardware: bool


def survey(client: Client, machine: Machine, paths: Sequence[UPath]) -> WorkerPool:
    """The workers that can sample on the chosen device, best GPU first. Each can see all of `paths`."""
    check_workers(client)
    check_paths(client, paths)
    answers: dict[str, _Answer] = _ask(client, _describe, machine.device != "cpu")
    neighbours = Counter(each.host for each in answers.values())
    answers = {
        address: each._replace(host_memory=min(each.host_memory, each.below_limit * neighbours[each.host]))
        for address, each in sorted(answers.items(), key=lambda item: (item[1].host, item[0]))
    }
    if workers := _gpu_workers(answers):
        if machine.device == "auto":
            kinds = ", ".join(dict.fromkeys(worker.hardware for worker in workers))
            logger.info("Running on the GPU: %s.", kinds, extra={"fields": {"device": "gpu"}})
        if len(workers) < len(answers):
            logger.info("Leaving out %d workers that have no usable GPU.", len(answers) - len(workers))
        return WorkerPool("gpu", workers)

    address, first = next(iter(answers.items()))
    if machine.device == "gpu":
        raise InputError(
            f"No worker has a usable GPU: on {first.host} ({address}), {first.gpu}.",
            "To sample on CPU cores, use --device cpu.",
            setting="device",
        )
    if machine.device == "auto":
        why = next((f", because {each.gpu}" for each in answers.values() if each.has_nvidia_hardware), "")
        logger.info("Running on CPU cores%s.", why, extra={"fields": {"device": "cpu"}})
    workers = [
        WorkerInfo(address, each.host, each.threads, each.host_memory, each.host_memory, each.processor)
        for address, each in answers.items()
    ]
    return WorkerPool("cpu", workers)


def check_scheduler(client: Client) -> None:
    """Refuse a scheduler that lacks this release of gibbsflow: it imports what the task graphs name."""
    try:
        version = client.run_on_scheduler(resolve_name, "gibbsflow:__version__")
    except ImportError as error:
        raise InputError(f"The scheduler has no gibbsflow ({error}).", _INSTALL) from None
    if version != __version__:
        raise InputError(f"The scheduler has gibbsflow {version}.", _INSTALL)


def check_workers(client: Client) -> None:
    """Wait for a first worker, then refuse any that lacks this release of gibbsflow."""
    # Only a function of the standard library can be sent to a process that may not have ours.
    for place, version in _ask(client, resolve_name, "gibbsflow:__version__", failures=True).items():
        if version != __version__:
            has = f"no gibbsflow ({version})" if isinstance(version, Exception) else f"gibbsflow {version}"
            raise InputError(f"Worker {place} has {has}.", _INSTALL)
    for place, missing in _ask(client, _missing_packages).items():
        if missing:
            raise InputError(f"Worker {place} lacks {', '.join(missing)}.", _INSTALL)


def check_paths(client: Client, paths: Sequence[UPath]) -> None:
    """Refuse workers that cannot see what the client sees. For a path not yet made, that is its parent."""
    visible = [next((each for each in (path, *path.parents) if each.exists()), path) for path in paths]
    for address, unseen in _ask(client, _first_unseen, visible).items():
        if unseen:
            raise InputError(
                f"Worker {address} cannot see {unseen}.",
                "Use a folder that every worker mounts at the same path, "
                "or a URL such as s3://bucket/folder for which the workers have credentials.",
            )


def _ask(client: Client, question: Callable[..., Any], *args: Any, failures: bool = False) -> dict[str, Any]:
    """Each living worker's answer, by address. If there is no worker, wait for one."""
    seconds = parse_timedelta(dask.config.get(WAIT_KEY, "5 minutes"))
    deadline, waiting = time.monotonic() + seconds, False
    while True:
        check_python(client)  # A worker may have joined since the last question.
        replies = client.run(question, *args, on_error="return")
        answers = {address: reply for address, reply in replies.items() if not isinstance(reply, OSError)}
        for address, answer in answers.items():
            if isinstance(answer, RunError):
                raise answer
            if isinstance(answer, Exception) and not failures:
                raise InputError(
                    f"Worker {address} cannot run gibbsflow: {answer}.", "Install it there again."
                )
        if answers:
            return answers
        if time.monotonic() > deadline:
            raise RunError(
                f"The cluster at {client.scheduler.address} has had no workers for {seconds:g} s. "
                "Start some, or wait longer with DASK_GIBBSFLOW__WORKER_WAIT=30m."
            )
        if not waiting:
            logger.info("The cluster has no workers. Waiting up to %g s for one.", seconds)
        waiting = True
        time.sleep(0.1)


def _gpu_workers(answers: dict[str, _Answer]) -> list[WorkerInfo]:
    gpus = {address: (each, each.gpu) for address, each in answers.items() if isinstance(each.gpu, OpenGpu)}
    sharing = Counter(gpu.uuid for _, gpu in gpus.values())
    workers = [
        WorkerInfo(
            address,
            each.host,
            each.threads,
            gpu.free // sharing[gpu.uuid],
            each.host_memory,
            gpu.name,
            gpu.uuid,
            gpu.multiprocessors / sharing[gpu.uuid],
        )
        for address, (each, gpu) in gpus.items()
    ]
    return sorted(workers, key=lambda worker: (-worker.multiprocessors, -worker.memory))


# The rest runs on workers, on their event loops, so slow steps go to a thread.


def _missing_packages() -> list[str]:
    """Importing this module has already needed the other dependencies."""
    return [package for package in ("numba", "numpy", "pyarrow", "scipy") if find_spec(package) is None]


async def _first_unseen(paths: list[UPath]) -> str | None:
    for path in paths:
        try:
            if not await asyncio.to_thread(path.exists):
                return str(path)
        except Exception as error:
            raise_if_outage(error, path)
            return f"{path} ({error})"
    return None


async def _describe(want_gpu: bool, dask_worker: Any) -> _Answer:
    gpu: OpenGpu | str = "none was asked for"
    if want_gpu:
        try:
            gpu = await asyncio.wait_for(asyncio.to_thread(open_gpu), _GPU_SECONDS)
        except TimeoutError:
            gpu = f"its GPU did not answer within {_GPU_SECONDS} s"
    rules, limit = dask_worker.memory_manager, MEMORY_LIMIT
    if rules.memory_limit:  # Training state cannot be spilled, so a worker that paused would stay paused.
        limit = int(rules.memory_limit * (rules.memory_pause_fraction or 1))
    free = min(psutil.virtual_memory().available, MEMORY_LIMIT)
    room = max(0, limit - psutil.Process().memory_info().rss)
    host, threads = socket.gethostname(), dask_worker.state.nthreads
    return _Answer(host, threads, free, room, processor_name(), gpu, want_gpu and has_nvidia_hardware())


def processor_name() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line for line in lines if line.startswith("model name")).split(":", 1)[1].strip()
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()
