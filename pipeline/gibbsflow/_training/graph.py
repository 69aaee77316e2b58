"""Dask tasks that are pinned to workers, and waiting for them without trusting those workers to live."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker, TimeoutError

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
        while True:
            try:
                return future.result(timeout=_LOOK_EVERY)
            except KilledWorker as error:
                raise Lost(f"worker {error.last_worker.address} died") from None
            except CancelledError:
                raise Lost("the scheduler dropped the run's tasks") from None
            except InputError as error:
                raise InputError(str(error)) from None
            except Lost:  # A refused replay is only the symptom, if a worker has died.
                self._count_heads()
                raise
            except TimeoutError:
                self._count_heads()
                # A step waits its turn outside Dask's graph, so an earlier step's failure may not reach it.
                future = next((each for each in self._futures.values() if each.status == "error"), future)

    def _count_heads(self) -> None:
        if gone := set(self._addresses) - set(self._client.nthreads()):
            raise Lost(f"worker {min(gone)} has gone") from None

    def compute(self, wanted: Sequence[TaskRef]) -> list[Any]:
        return [self.result(future) for future in self.submit(wanted)]
