"""A run's state on a worker. It lives outside task results, so Dask never copies, spills or recomputes it."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, NamedTuple

from distributed import Client

from gibbsflow._inference.scorer import Scorer
from gibbsflow._training.documents import Documents
from gibbsflow._training.shard import Delta, Shard
from gibbsflow_kernels.device import Device


class Lost(RuntimeError):
    """A worker has gone, or has not the state that a task expects. Only a checkpoint can mend that."""


class Place(NamedTuple):
    run: str
    rank: int


class Box(NamedTuple):
    """Where deltas gather on a worker until a task has all that it waits for."""

    step: int
    stage: str
    band: int = 0


class Seat:
    """Filled in by the tasks of a run, in this order."""

    device: Device
    documents: Documents
    shard: Shard
    bands: int
    scorer: Scorer

    def __init__(self, client: str, addresses: Sequence[str]) -> None:
        self.client, self.addresses = client, addresses
        self._boxes: defaultdict[Box, SimpleQueue[Delta | Exception]] = defaultdict(SimpleQueue)
        self._failure: Exception | None = None
        self._changed, self._users, self._sampling = threading.Condition(), 0, False

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For a change that waiting tasks must hear of."""
        with self._changed:
            yield
            self._changed.notify_all()

    def fail(self, failure: Exception) -> None:
        """Every task that waits here, now or later, raises the first failure."""
        with self.changing():
            self._failure = self._failure or failure
            for box in self._boxes.values():
                box.put(self._failure)

    def deliver(self, box: Box, delta: Delta) -> None:
        with self._changed:
            self._boxes[box].put(delta)

    def receive(self, box: Box, count: int) -> Iterator[Delta]:
        """So many deltas, as they come."""
        with self._changed:
            waiting = self._boxes[box]
        for _ in range(count):
            if isinstance(arrived := self._failure or waiting.get(), Exception):
                raise arrived
            yield arrived
        with self._changed:
            del self._boxes[box]

    @contextmanager
    def turn(self, step: int) -> Iterator[None]:
        """Wait until `step` is next and has all it needs. A step taken before is a replay: refuse it."""
        with self._changed:
            while not self._failure and (self._sampling or self.shard.step < step or self.shard.starved()):
                self._changed.wait()
            if self._failure:
                raise self._failure
            if self.shard.step != step:
                raise Lost(f"step {step} was asked of a worker that is at step {self.shard.step}")
            self._sampling = True
        yield  # After a failure, nobody gets a turn.
        with self.changing():
            self._sampling = False


_seats: dict[Place, Seat] = {}


def open_seat(place: Place, client: str, addresses: Sequence[str]) -> None:
    if place in _seats:
        raise Lost("a worker was asked to load its documents twice")
    _seats[place] = Seat(client, addresses)


def find_seat(place: Place) -> Seat | None:
    return _seats.get(place)


@contextmanager
def seated(place: Place) -> Iterator[Seat]:
    seat = _seats.get(place)
    if seat is None:
        raise Lost(f"a task for rank {place.rank} reached a worker that does not hold it")
    with seat._changed:
        seat._users += 1
    try:
        yield seat
    except Exception as error:
        seat.fail(error)
        raise
    finally:
        with seat.changing():
            seat._users -= 1


async def close_seats(run: str | None, clients: Sequence[str] | None = None) -> None:
    """Free a run's state, or that of clients which have gone, and wait until no task is using it."""

    def close(seat: Seat) -> None:
        seat.fail(Lost("the attempt was given up"))
        with seat._changed:
            seat._changed.wait_for(lambda: not seat._users)

    for place, seat in list(_seats.items()):
        if place.run == run or (clients is not None and seat.client not in clients):
            _seats.pop(place, None)
            await asyncio.to_thread(close, seat)


def close_abandoned_seats(client: Client) -> None:
    """Free what the runs of killed clients still hold."""
    client.run(close_seats, None, client.run_on_scheduler(_clients), on_error="ignore")


def _clients(dask_scheduler: Any) -> list[str]:
    return list(dask_scheduler.clients)
