"""Launching chunks side by side, and streaming parked ones through the GPU meanwhile."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle

import cupy as cp

from gibbsflow_kernels.gpu.memory import block_of, laid_out
from gibbsflow_kernels.layout import STREAMS, Chunk, Parked

Launch = Callable[[int, Chunk], None]
"""Launches the chunk of this number on the current stream. It gets the chunk as it lies on the device."""


class Streams:
    """These and the default stream wait for each other, which orders sampling against the rest."""

    def __init__(self) -> None:
        self._sampling = cycle([cp.cuda.Stream() for _ in range(STREAMS)])
        self._copying = [cp.cuda.Stream() for _ in range(STREAMS)]
        self._room = 0

    def launch_each(self, chunks: Sequence[Chunk], launch: Launch) -> None:
        """The resident chunks go first. Those that were parked together are streamed together."""
        blocks: dict[int, dict[int, Parked]] = defaultdict(dict)
        for number, chunk in enumerate(chunks):
            if isinstance(chunk, Parked):
                blocks[id(block_of(chunk))][number] = chunk
            else:
                with next(self._sampling):
                    launch(number, chunk)
        if not blocks:
            return
        largest = max(len(block_of(chunk)) for parked in blocks.values() for chunk in parked.values())
        if largest > self._room:  # With some to spare, the pool can give every wave the same memory.
            self._room = largest + largest // 16
        lanes = [(stream, cp.cuda.alloc(self._room)) for stream in self._copying]
        for parked, (stream, room) in zip(blocks.values(), cycle(lanes)):
            self._stream(parked, launch, stream, room)

    def _stream(
        self, parked: dict[int, Parked], launch: Launch, copying: cp.cuda.Stream, room: cp.cuda.MemoryPointer
    ) -> None:
        """Copy one block into the `room`, sample its chunks side by side, and copy their topics back."""
        block = block_of(next(iter(parked.values())))
        room.copy_from_host_async(block.ctypes.data, len(block), copying)
        arrived = copying.record()
        # The largest comes last, as it takes the whole GPU until it ends.
        for number, chunk in sorted(parked.items(), key=lambda item: len(item[1].words)):
            with next(self._sampling) as sampling:
                sampling.wait_event(arrived)
                launch(number, laid_out(chunk, room))
                copying.wait_event(sampling.record())
        topics = min(chunk.topics.ctypes.data for chunk in parked.values())
        place = topics - block.ctypes.data
        (room + place).copy_to_host_async(topics, len(block) - place, copying)
