"""Dask tasks that are pinned to workers, and waiting for them without trusting those workers to live."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from gibbsflow._errors import InputError
from gibbsflow._training.seats import Lost

_LOOK_EVERY = 0.5
"""Seconds. A task that is pinned to a dead worker would wait for ever."""


class Graph:
    """Tasks gather here until `submit` sends them to the scheduler in one message."""

    def __init__(self, client: Client, addresses: Sequence[str]) -> None:
        self.run = uuid.uuid4().hex
        self._client, self._addresses = client, addresses
        self._numbers = itertools.count()
        self._tasks: dict[Any, Task] = {}
        self._pins: dict[Any, list[str]] = {}
        self._futures: WeakValueDictionary[Any, Future] = WeakValueDictionary()

    def add(self, rank: int, work: Callable[..., Any], *arguments: Any, name: str = "") -> TaskRef:
        """An argument that is a `TaskRef` or a `Future` stands for its result."""
        key = f"{name or work.__name__}-{self.run}", next(self._numbers)
        given = [TaskRef(each.key) if isinstance(each, Future) else each for each in arguments]
        self._tasks[key], self._pins[key] = Task(key, work, *given), [self._addresses[rank]]
        return TaskRef(key)

    def submit(self, wanted: Sequence[TaskRef]) -> list[Future]:
        pins = {"workers": partial(dict.get, self._pins), "allow_other_workers": False, "retries": 0}
        layer = MaterializedLayer(self._tasks, annotations=pins)
        self._tasks, self._pins = {}, {}
        graph = HighLevelGraph({self.run: layer}, {self.run: set()})
        futures = self._client.get(graph, [each.key for each in wanted], sync=False)
        self._futures.update({future.key: future for future in futures})
        return futures

    def result(self, future: Future) -> Any:
        try:
            return self._watch(future)
        except KilledWorker as error:
            raise Lost(f"worker {error.last_worker.address} died") from None
        except CancelledError:
            raise Lost("the scheduler dropped the run's tasks") from None
        except InputError as error:
            raise InputError(str(error)) from None
        except Lost:  # A refused replay is only the symptom, if a worker has died.
            self._count_heads()
            raise

    def _watch(self, future: Future) -> Any:
        """Dask's own timeout would cancel a fetch that all of the client's futures share, and break them."""
        fetch = self._client.gather(future, asynchronous=True)
        loop: Any = self._client.loop
        fetching = asyncio.run_coroutine_threadsafe(fetch, loop.asyncio_loop)
        while not wait([fetching], _LOOK_EVERY).done:
            self._count_heads()
            # A task waits for its deltas outside Dask's graph, so another's failure may not reach it.
            for other in list(self._futures.values()):
                if other.status == "error":
                    other.result()
        return fetching.result()

    def cancel(self) -> None:
        if unfinished := [future for future in self._futures.values() if not future.done()]:
            self._client.cancel(unfinished)

    def _count_heads(self) -> None:
        if gone := set(self._addresses) - set(self._client.nthreads()):
            raise Lost(f"worker {min(gone)} has gone") from None

    def compute(self, wanted: Sequence[TaskRef]) -> list[Any]:
        return [self.result(future) for future in self.submit(wanted)]
