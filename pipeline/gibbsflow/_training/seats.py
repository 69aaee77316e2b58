"""A run's state on a worker. It lives outside task results, so Dask never copies, spills or recomputes it."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Worker, get_worker
from distributed.protocol import to_serialize
from distributed.utils import sync

from gibbsflow._inference.scorer import Scorer
from gibbsflow._training.documents import Documents
from gibbsflow._training.shard import Delta, Shard
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import Cells


class Lost(RuntimeError):
    """A worker has gone, or has not the state that a task expects. Only a checkpoint can mend that."""


class Place(NamedTuple):
    run: str
    rank: int


class Seat:
    """Filled in by the tasks of a run, in this order."""

    device: Device
    documents: Documents
    shard: Shard
    cuts: np.ndarray
    scorer: Scorer

    def __init__(self, client: str) -> None:
        self.client = client
        self.outbox: dict[tuple[int, int], Delta] = {}
        """By step and band, until the worker that sums the band collects it."""
        self._changed, self._open, self._users, self._sampling = threading.Condition(), True, 0, False

    @contextmanager
    def turn(self, step: int) -> Iterator[None]:
        """Wait until `step` is the next one. A step that was taken already is a replay, and is refused."""
        with self._changed:
            self._changed.wait_for(lambda: not self._open or (self.shard.step >= step and not self._sampling))
            if not self._open or self.shard.step != step:
                raise Lost(f"step {step} was asked of a worker that is at step {self.shard.step}")
            self._sampling = True
        yield  # After a failure, nobody gets a turn.
        with self._changed:
            self._sampling = False
            self._changed.notify_all()


_seats: dict[Place, Seat] = {}


def open_seat(place: Place, client: str) -> None:
    if place in _seats:
        raise Lost("a worker was asked to load its documents twice")
    _seats[place] = Seat(client)
    get_worker().handlers["gibbsflow_band"] = _hand_over


@contextmanager
def seated(place: Place) -> Iterator[Seat]:
    seat = _seats.get(place)
    if seat is None:
        raise Lost(f"a task for rank {place.rank} reached a worker that does not hold it")
    with seat._changed:
        seat._users += 1
    try:
        yield seat
    finally:
        with seat._changed:
            seat._users -= 1
            seat._changed.notify_all()


async def close_seats(run: str | None, clients: Sequence[str] | None = None) -> None:
    """Free a run's state, or that of clients which have gone, and wait until no task is using it."""

    def close(seat: Seat) -> None:
        with seat._changed:
            seat._open = False
            seat._changed.notify_all()
            seat._changed.wait_for(lambda: not seat._users)

    for place, seat in list(_seats.items()):
        ended = place.run == run or (clients is not None and seat.client not in clients)
        if ended and place in _seats:  # Another call may have closed it meanwhile.
            del _seats[place]
            await asyncio.to_thread(close, seat)


def close_abandoned_seats(client: Client) -> None:
    """Free what the runs of killed clients still hold."""
    client.run(close_seats, None, client.run_on_scheduler(_clients), on_error="ignore")


def _clients(dask_scheduler: Any) -> list[str]:
    return list(dask_scheduler.clients)


def _hand_over(run: str, rank: int, step: int, band: int) -> Any:
    seat = _seats.get(Place(run, rank))
    delta = seat and seat.outbox.pop((step, band), None)
    if not delta or delta.cells is None:
        return None
    return {"first": delta.first, "arrays": [to_serialize(array) for array in (*delta.cells, delta.evidence)]}


def collect(run: str, step: int, band: int, sources: dict[int, str]) -> list[Delta]:
    """One band of a step's deltas, straight from the workers of these ranks, over Dask's own connections."""

    async def ask(worker: Worker, rank: int) -> Delta:
        if (seat := _seats.get(Place(run, rank))) and (step, band) in seat.outbox:
            return seat.outbox.pop((step, band))
        reply = await worker.rpc(sources[rank]).gibbsflow_band(run=run, rank=rank, step=step, band=band)
        if reply is None:
            raise Lost(f"rank {rank} has no delta for step {step}")
        *cells, evidence = reply["arrays"]
        return Delta(reply["first"], Cells(*cells), evidence)

    async def ask_all(worker: Worker) -> list[Delta]:
        # Dask tries a dead address for 30 s, which would keep this thread from the next attempt.
        answers = asyncio.gather(*(ask(worker, rank) for rank in sources))
        while not (await asyncio.wait([answers], timeout=0.5))[0]:
            if not any(place.run == run for place in list(_seats)):
                answers.cancel()
                await asyncio.gather(answers, return_exceptions=True)
                raise Lost("the attempt was given up")
        return answers.result()

    worker = get_worker()
    try:
        return sync(worker.loop, ask_all, worker)
    except OSError as error:
        raise Lost(f"a worker did not answer ({error})") from None
