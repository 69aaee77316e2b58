"""Worker processes that join a local cluster for one stage, whose threads would wait for the GIL."""

import asyncio
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client

from gibbsflow._cluster.local import adjustable_clusters, starting_workers, worker_options
from gibbsflow._cluster.nanny import LocalNanny
from gibbsflow._errors import RunError

_THREADS_PER_GIL = 4
"""So many threads that prepare text seldom wait for each other. Sixteen keep only nine cores busy."""
_FEWEST_ADDED = 3
"""Fewer processes would not make up for the time that they take to start."""


@contextmanager
def on_enough_processes(client: Client) -> Iterator[None]:
    """Run the block's tasks, which prepare text, on so many processes that the GIL leaves no core idle.

    If the cluster is one of ours and has too few, others join it for the block. They need no GPU.
    """
    names = [f"preparing-{number}" for number in range(CPU_COUNT // _THREADS_PER_GIL)]
    # A daemon cannot start processes.
    may_start = client.cluster in adjustable_clusters and not multiprocessing.current_process().daemon
    if not may_start or len(names) < max(_FEWEST_ADDED, 2 * len(client.nthreads())):
        yield
        return

    async def start() -> None:
        options: dict[str, Any] = worker_options() | {"nthreads": CPU_COUNT // len(names)}
        nannies.extend(LocalNanny(client.scheduler.address, name=name, **options) for name in names)
        await asyncio.gather(*nannies)

    async def close() -> None:
        await asyncio.gather(*(nanny.close() for nanny in nannies))

    nannies: list[LocalNanny] = []
    try:
        with starting_workers() as pool:
            starting = pool.submit(client.sync, start)
        if error := starting.exception():
            raise RunError(
                f"The processes that prepare text did not start: {error.__cause__ or error}"
            ) from error
        with dask.annotate(workers=names):
            yield
    finally:
        client.sync(close)
