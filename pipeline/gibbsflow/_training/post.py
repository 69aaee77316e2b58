"""Deltas go straight from worker to worker, over Dask's own connections.

As task results they would wait for the scheduler at every level of the tree, and travel whole to every worker
that sums a band.
"""

import json
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.protocol import to_serialize

from gibbsflow._training.seats import Box, Lost, Place, Seat, find_seat
from gibbsflow._training.shard import Delta
from gibbsflow_kernels.layout import Cells

_ALIGNMENT = 8


def listen() -> None:
    get_worker().handlers["gibbsflow_post"] = _take_in


def _narrowest(values: np.ndarray) -> np.dtype:
    return np.min_scalar_type(min(int(values.min(initial=0)), -1 - int(values.max(initial=0))))


def _wrap(delta: Delta) -> tuple[list[Any], np.ndarray]:
    """The delta in one buffer, in the narrowest types that hold it, and what `_unwrap` needs to read that."""
    assert isinstance(delta.cells, Cells)
    arrays = [*delta.cells, *([] if delta.evidence is None else [delta.evidence])]
    layout, size = [], 0
    for array in arrays:
        kind = array.dtype if array.dtype.kind == "u" else _narrowest(array)
        layout.append((array.shape, kind.str, size))
        size += -(-array.size * kind.itemsize // _ALIGNMENT) * _ALIGNMENT
    buffer = np.empty(size, np.uint8)
    for array, (shape, name, offset) in zip(arrays, layout, strict=True):
        np.ndarray(shape, name, buffer, offset)[...] = array
    return [delta.first, layout], buffer


def _unwrap(label: list[Any], buffer: Any) -> Delta:
    first, layout = label
    lengths, topics, counts, *evidence = (np.ndarray(shape, name, buffer, at) for shape, name, at in layout)
    return Delta(first, Cells(lengths, topics, counts), *(each.astype(np.int64) for each in evidence))


def _take_in(rank: int, label: str, buffer: Any) -> None:
    run, box, layout = json.loads(label)
    if seat := find_seat(Place(run, rank)):  # Otherwise the attempt is over.
        seat.deliver(Box(*box), _unwrap(layout, buffer))


def send(seat: Seat, place: Place, ranks: list[int], box: Box, delta: Delta) -> None:
    """Start putting `delta` in a box of each of these ranks. If that fails, so do this seat's tasks."""

    async def send_to(rank: int) -> None:
        parcel = {"rank": rank, "label": label, "buffer": to_serialize(buffer.data)}
        try:  # Only the reply shows that a connection has not dropped the message.
            await worker.rpc(seat.addresses[rank]).gibbsflow_post(**parcel)
        except OSError as error:
            seat.fail(Lost(f"worker {seat.addresses[rank]} cannot be reached ({error})"))
        except Exception as error:
            seat.fail(error)

    worker: Any = get_worker()
    layout, buffer = _wrap(delta)
    label = json.dumps([place.run, box, layout])  # Dask walks through every list in a message.
    for rank in ranks:
        if rank == place.rank:
            seat.deliver(box, _unwrap(layout, buffer))
        else:
            worker.loop.add_callback(send_to, rank)
