"""Arrays on the process's current GPU, and moving them to it and back."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import cupy as cp
import cupyx
import numpy as np

from gibbsflow_kernels.layout import Array, Chunk, Parked, offsets

_PINNED = 1 << 26  # bytes: anything larger is not worth keeping in the pool
_BLOCK = 1 << 21  # values of a large array that pass through pinned memory at a time
_HOST_THREADS = 12


class Memory:
    """The part of `Device` that needs no kernel of ours."""

    def put(self, array: np.ndarray) -> Array:
        return cp.asarray(np.ascontiguousarray(array))

    def join(self, pieces: Sequence[np.ndarray]) -> Array:
        def copy(start: int, block: np.ndarray) -> None:
            whole[start : start + len(block)] = self.put(block)

        blocks = [piece[at : at + _BLOCK] for piece in pieces for at in range(0, len(piece), _BLOCK)]
        starts = offsets(np.array([len(block) for block in blocks]))
        whole = cp.empty(starts[-1], pieces[0].dtype)
        on_threads(copy, starts[:-1], blocks)
        return whole

    def get(self, array: Array) -> np.ndarray:
        """Through pooled, pinned memory. A copy to any other would hold up every thread that calls CUDA."""

        def copy(start: int) -> None:
            whole[start : start + _BLOCK] = self.get(array.ravel()[start : start + _BLOCK])

        if array.nbytes < _PINNED:
            return array.get(out=cupyx.empty_pinned(array.shape, array.dtype))
        whole = np.empty(array.size, array.dtype)
        on_threads(copy, range(0, array.size, _BLOCK))
        return whole.reshape(array.shape)

    def zeros(self, shape: Any, dtype: Any) -> Array:
        return cp.zeros(shape, dtype)

    def park(self, chunk: Chunk) -> Parked:
        # Not from CuPy's pool, which would round each array up to a power of two, and keep it afterwards.
        *places, size = _places(chunk)
        memory = cp.cuda.PinnedMemoryPointer(cp.cuda.PinnedMemory(size), 0)
        pinned = [
            array.get(out=np.frombuffer(memory, array.dtype, array.size, place).reshape(array.shape))
            for array, place in zip(chunk[:-1], places, strict=True)
        ]
        return Parked._make([*pinned, chunk.width])

    def fetch(self, chunk: Chunk) -> Chunk:
        if not isinstance(chunk, Parked):
            return chunk
        size = _places(chunk)[-1]
        memory = cp.cuda.alloc(size)
        memory.copy_from_host_async(chunk.starts.ctypes.data, size, cp.cuda.get_current_stream())
        return _laid_out(chunk, memory)

    def glimpse(self, chunk: Chunk) -> Chunk:
        if not isinstance(chunk, Parked):
            return chunk
        # A kernel can read pinned memory over the bus, at the host's own address.
        pinned = cp.cuda.UnownedMemory(
            chunk.starts.ctypes.data, _places(chunk)[-1], chunk, cp.cuda.Device().id
        )
        return _laid_out(chunk, cp.cuda.MemoryPointer(pinned, 0))

    def wait(self) -> None:
        cp.cuda.Stream.null.synchronize()

    def memory_used(self) -> int:
        return cp.get_default_memory_pool().total_bytes()


def on_threads(work: Callable[..., object], *arguments: Iterable[Any]) -> None:
    """Like `map`, on threads that use the caller's GPU."""
    with ThreadPoolExecutor(_HOST_THREADS, initializer=cp.cuda.Device().use) as pool:
        list(pool.map(work, *arguments))


def _places(chunk: Chunk) -> list[int]:
    """A parked chunk's arrays lie in one block, so that one copy fetches them. The last place is its end."""
    return list(accumulate((-(-array.nbytes // 64) * 64 for array in chunk[:-1]), initial=0))


def _laid_out(chunk: Parked, memory: cp.cuda.MemoryPointer) -> Chunk:
    """A parked chunk's arrays, in a block that the GPU can read."""
    arrays = [
        cp.ndarray(array.shape, array.dtype, memory + place)
        for array, place in zip(chunk[:-1], _places(chunk), strict=False)
    ]
    return Chunk._make([*arrays, chunk.width])
