"""Launching chunks side by side, and streaming parked ones through the GPU meanwhile."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle

import cupy as cp

from gibbsflow_kernels.gpu.memory import laid_out, parcel_of
from gibbsflow_kernels.layout import STREAMS, WARP, Chunk, Parked

_PARCELS_IN_TRANSIT = 4

Launch = Callable[[int, Chunk], None]
"""Launches the chunk of this number on the current stream. It gets the chunk as it lies on the device."""


class Streams:
    """These and the default stream wait for each other, which orders sampling against the rest."""

    def __init__(self) -> None:
        # Long documents have streams of their own, where no other chunk waits behind them.
        self._sampling = [cycle([cp.cuda.Stream() for _ in range(STREAMS // 2)]) for _ in range(2)]
        self._copying = [cp.cuda.Stream() for _ in range(_PARCELS_IN_TRANSIT)]
        self._buffer_bytes = 0

    def launch_each(self, chunks: Sequence[Chunk], launch: Launch) -> None:
        """In the order given, except that a parked chunk brings along the others of its parcel."""
        parcels: dict[int, dict[int, Parked]] = defaultdict(dict)
        for number, chunk in enumerate(chunks):
            if isinstance(chunk, Parked):
                parcels[id(parcel_of(chunk))][number] = chunk
        buffers = cycle(zip(self._copying, self._make_buffers(chunks), strict=False))
        for number, chunk in enumerate(chunks):
            if not isinstance(chunk, Parked):
                with self._stream_for(chunk):
                    launch(number, chunk)
            elif together := parcels.pop(id(parcel_of(chunk)), None):
                self._stream(together, launch, *next(buffers))

    def _stream_for(self, chunk: Chunk) -> cp.cuda.Stream:
        return next(self._sampling[chunk.width > WARP])

    def _make_buffers(self, chunks: Sequence[Chunk]) -> list[cp.cuda.MemoryPointer]:
        """Room on the GPU for each parcel in transit, if any chunk is parked."""
        largest = max((len(parcel_of(chunk)) for chunk in chunks if isinstance(chunk, Parked)), default=0)
        if largest > self._buffer_bytes:  # With some to spare, the pool can give every wave the same memory.
            self._buffer_bytes = largest + largest // 16
        return [cp.cuda.alloc(self._buffer_bytes) for _ in self._copying] if largest else []

    def _stream(
        self,
        chunks: dict[int, Parked],
        launch: Launch,
        copying: cp.cuda.Stream,
        buffer: cp.cuda.MemoryPointer,
    ) -> None:
        """Copy one parcel into the `buffer`, sample its chunks side by side, and copy their topics back."""
        parcel = parcel_of(next(iter(chunks.values())))
        buffer.copy_from_host_async(parcel.ctypes.data, len(parcel), copying)
        arrived = copying.record()
        # The largest comes last, as it takes the whole GPU until it ends.
        for number, chunk in sorted(chunks.items(), key=lambda item: len(item[1].words)):
            with self._stream_for(chunk) as sampling:
                sampling.wait_event(arrived)
                launch(number, laid_out(chunk, buffer))
                copying.wait_event(sampling.record())
        topics = min(chunk.topics.ctypes.data for chunk in chunks.values())
        place = topics - parcel.ctypes.data
        (buffer + place).copy_to_host_async(topics, len(parcel) - place, copying)
