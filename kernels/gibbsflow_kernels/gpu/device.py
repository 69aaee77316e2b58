"""Launches the CUDA kernels with CuPy, on the process's current GPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import cupy as cp
import cupyx
import numpy as np

from gibbsflow_kernels.gpu.launch import kernel, launch, struct
from gibbsflow_kernels.gpu.shape import launch_shape, most_topics
from gibbsflow_kernels.layout import (
    COMMON,
    MOST_OWN_ALPHAS,
    WIDTHS,
    Array,
    Changes,
    Chunk,
    Counts,
    Link,
    Parked,
    Rows,
    offsets,
)

_THREADS = 256
_PINNED = 1 << 26  # bytes: anything larger is not worth keeping in the pool
_STREAMS = 4  # chunks in flight: one copying in, one sampling, one copying out, and one of long documents
_ONE_OF_EACH_FILE = {
    "counts.cu": "add_cells",
    "lists.cu": "list_cells",
    "links.cu": "alphas",
    "rows.cu": "build_rows",
    "documents.cu": "score",
}


class Gpu:
    def __init__(self) -> None:
        attributes = cp.cuda.Device().attributes
        self._processors = attributes["MultiProcessorCount"]
        self._shared_memory = attributes["MaxSharedMemoryPerBlockOptin"]
        self.most_topics = most_topics(self._shared_memory)
        # These streams and the default one wait for each other, which orders sampling against the rest.
        self._streams = [cp.cuda.Stream() for _ in range(_STREAMS)]

    def _launch(self, file: str, name: str, items: int, lanes: int, *arguments: Any, shared: int = 0) -> None:
        """Give `lanes` threads to each of `items`, as far as the GPU holds them at once."""
        blocks = min(-(-items * lanes // _THREADS), self._processors * 16)
        launch(kernel(file, name), blocks, _THREADS, items, *arguments, shared=shared)

    def _over_words(
        self, name: str, cells: Counts, changes: Changes, *arguments: Any, shared: int = 0
    ) -> None:
        tables = changes.regions, changes.slots, np.int32(changes.size)
        self._launch("counts.cu", name, len(changes.regions), 32, cells, *tables, *arguments, shared=shared)

    def _over_documents(
        self, file: str, name: str, count: int, threads: int, link: Link, features: Array, *arguments: Any
    ) -> None:
        """A block takes one document at a time, with room for its counts and for its own alpha."""
        blocks, room = _make_room(link, features, min(count, self._processors * 4096 // threads), 1)
        launch(kernel(file, name), blocks, threads, count, *arguments, room, shared=4 * len(link.alpha))

    def warm_up(self, size: int, kind: int = COMMON) -> None:
        def compile_one(file: str, name: str) -> None:
            with device:
                kernel(file, name)

        device = cp.cuda.Device()
        shapes = (
            launch_shape(size, int(width), True, self._shared_memory, kind != COMMON) for width in WIDTHS
        )
        kernels = {*_ONE_OF_EACH_FILE.items(), *(("sample.cu", shape.name) for shape in shapes)}
        with ThreadPoolExecutor(len(kernels)) as pool:
            list(pool.map(compile_one, *zip(*kernels, strict=True)))

    def put(self, array: np.ndarray) -> Array:
        return cp.asarray(np.ascontiguousarray(array))

    def join(self, pieces: Sequence[np.ndarray]) -> Array:
        starts = offsets(np.array([len(piece) for piece in pieces]))
        whole = cp.empty(starts[-1], pieces[0].dtype)
        for piece, start in zip(pieces, starts, strict=False):
            whole[start : start + len(piece)].set(piece)
        return whole

    def get(self, array: Array) -> np.ndarray:
        # Pinned memory is pooled, so it takes no page faults, and a copy to it is several times as fast.
        return array.get(out=cupyx.empty_pinned(array.shape, array.dtype) if array.nbytes < _PINNED else None)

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
        *places, size = _places(chunk)
        memory = cp.cuda.alloc(size)
        memory.copy_from_host_async(chunk.starts.ctypes.data, size, cp.cuda.get_current_stream())
        copies = [
            cp.ndarray(array.shape, array.dtype, memory + place)
            for array, place in zip(chunk[:-1], places, strict=True)
        ]
        return Chunk._make([*copies, chunk.width])

    def wait(self) -> None:
        cp.cuda.Stream.null.synchronize()

    def memory_used(self) -> int:
        return cp.get_default_memory_pool().total_bytes()

    def copy_runs(
        self, lengths: np.ndarray, source: Array, sources: np.ndarray, target: Array, targets: np.ndarray
    ) -> None:
        runs = self.put(lengths), source, self.put(sources), target, self.put(targets)
        self._launch("documents.cu", "copy_runs", len(lengths), 32, *runs, np.int32(source.itemsize // 2))

    def randomise(self, chunk: Chunk, size: int, key: np.uint64) -> None:
        self._launch("documents.cu", "randomise", len(chunk.numbers), 32, chunk, np.int32(size), key)

    def draw_from_alpha(self, chunk: Chunk, link: Link, key: np.uint64) -> None:
        arguments = chunk, link, np.int32(len(link.alpha)), key
        self._over_documents(
            "links.cu", "draw_from_alpha", len(chunk.numbers), 64, link, chunk.features, *arguments
        )

    def alphas(self, features: Array, link: Link) -> Array:
        out = cp.empty((len(features), len(link.alpha)), np.float32)
        arguments = features, link, np.int32(len(link.alpha)), out
        self._over_documents("links.cu", "alphas", len(features), 32, link, features, *arguments)
        return out

    def add_regression_sums(self, documents: Array, chunk: Chunk, link: Link, sums: Array) -> None:
        arguments = documents, chunk, link, np.int32(len(link.alpha)), sums
        self._over_documents(
            "links.cu", "regression_sums", len(documents), 128, link, chunk.features, *arguments
        )

    def add_tokens(self, chunk: Chunk, changes: Changes) -> None:
        tables = changes.regions, changes.slots, np.int32(changes.size)
        self._launch("counts.cu", "add_tokens", len(chunk.words), 1, chunk, *tables)

    def add_cells(self, cells: Counts, changes: Changes) -> None:
        self._over_words("add_cells", cells, changes)

    def count_cells(self, changes: Changes) -> np.ndarray:
        lengths = cp.empty(len(changes.regions), np.int32)
        self._over_words("take_cells", Counts(None, lengths, None, None), changes, None, np.int32(0))
        return lengths.get()

    def take_cells(self, changes: Changes, into: Counts) -> Array:
        totals = cp.zeros(changes.size, np.int64)
        gathered = changes.size if changes.size <= 4096 else 0
        self._over_words("take_cells", into, changes, totals, np.int32(gathered), shared=4 * gathered)
        return totals

    def tally(self, counts: Counts, bounds: Array) -> Array:
        tallies = cp.zeros(len(bounds), np.int64)
        arguments = counts, bounds, np.int32(len(bounds)), tallies
        self._launch("counts.cu", "tally", len(counts.lengths), 32, *arguments, shared=4 * len(bounds))
        return tallies

    def tally_topics(self, documents: Array, chunk: Chunk, bounds: Array, tallies: Array) -> None:
        size = len(tallies) - 1
        arguments = documents, chunk, np.int32(size), bounds, len(bounds), tallies
        self._launch("documents.cu", "tally_topics", len(documents), _THREADS, *arguments, shared=4 * size)

    def list_cells(self, changes: Changes, hashed: Array, indexed: Array) -> Array:
        lengths = cp.zeros(2, np.int64)
        tables = changes.regions, changes.slots, np.int32(changes.size)
        lists = hashed, len(hashed), indexed, len(indexed), lengths
        self._launch("lists.cu", "list_cells", len(changes.regions), 32, *tables, *lists)
        return lengths

    def add_listed(self, lists: Array, own: int, changes: Changes) -> None:
        tables = changes.regions, changes.slots, np.int32(changes.size)
        rows = lists, np.int32(len(lists)), np.int32(own)
        self._launch("lists.cu", "add_listed", lists.shape[1], 1, *rows, *tables)

    def build_rows(
        self, counts: Counts, totals: Array, regions: Array, alpha: Array, v_beta: float, rows: Rows
    ) -> None:
        rows.floor.data.memset_async(0, rows.floor.nbytes)
        self._launch("rows.cu", "scale_topics", len(totals), 1, totals, alpha, np.float64(v_beta), rows)
        shape = np.int32(len(totals)), np.int32(rows.heads.shape[1])
        self._launch("rows.cu", "build_rows", len(regions), 32, counts, regions, rows, *shape)

    def sample(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, changes: Changes) -> None:
        self._sweep(chunks, rows, key, [(None, 1, 0, 0)] * len(chunks), changes.slots)

    def fit(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: int, kept: int) -> list[Array]:
        samples = [cp.empty((kept, len(chunk.words)), np.uint16) for chunk in chunks]
        self._sweep(chunks, rows, key, [(into, sweeps, *into.shape) for into in samples], None)
        return samples

    def _sweep(
        self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: list[tuple], changes: Array
    ) -> None:
        size, claimed, packed_rows = len(rows.alias), cp.zeros(len(chunks), np.int32), struct(rows)
        own_alpha = rows.link.kind != COMMON
        for number, chunk in enumerate(chunks):
            shape = launch_shape(size, chunk.width, bool(rows.same_alpha), self._shared_memory, own_alpha)
            documents, at_once = len(chunk.numbers), shape.teams * shape.together
            blocks = min(-(-documents // at_once), self._processors * 2048 // shape.threads)
            with self._streams[number % _STREAMS] as stream:
                resident = self.fetch(chunk)
                blocks, room = _make_room(rows.link, resident.features, blocks, at_once)
                launch(
                    kernel("sample.cu", shape.name),
                    blocks,
                    shape.threads,
                    *(np.int32(documents), resident, packed_rows, np.int32(size), key, sweeps[number]),
                    *(changes, np.int32(shape.together), np.int32(shape.quads), claimed[number:], room),
                    shared=shape.shared,
                )
                if resident is not chunk:
                    resident.topics.get(stream, out=chunk.topics, blocking=False)
                del resident, room  # their memory goes back to this stream's pool

    def count_topics(self, documents: Array, starts: Array, samples: Array, size: int) -> Counts:
        def run(out: Counts, unsorted: Array) -> None:
            source = documents, starts, samples, np.int32(len(samples)), samples.shape[1], np.int32(size)
            self._launch(
                "documents.cu",
                "count_topics",
                len(documents),
                _THREADS,
                *source,
                out,
                unsorted,
                shared=4 * size,
            )

        lengths = cp.empty(len(documents), np.int32)
        run(Counts(None, lengths, None, None), None)
        room = offsets(lengths.get())
        topics, counts = cp.empty(room[-1], np.uint16), cp.empty(room[-1], np.int32)
        found = Counts(self.put(room), lengths, topics, counts)
        run(found, cp.empty_like(topics))
        return found

    def score(
        self,
        documents: Array,
        starts: Array,
        samples: Array,
        scored: Chunk,
        most: int,
        counts: Counts,
        rows: Rows,
        sums: Array,
    ) -> None:
        size = len(rows.alias)
        source = documents, starts, samples, np.int32(len(samples)), samples.shape[1], np.int32(size)
        arguments = *source, scored, most, counts, rows, sums
        self._over_documents(
            "documents.cu", "score", len(documents), _THREADS, rows.link, scored.features, *arguments
        )


def _places(chunk: Chunk) -> list[int]:
    """A parked chunk's arrays lie in one block, so that one copy fetches them. The last place is its end."""
    return list(accumulate((-(-array.nbytes // 64) * 64 for array in chunk[:-1]), initial=0))


def _make_room(link: Link, features: Array, blocks: int, at_once: int) -> tuple[int, tuple]:
    """How many of `blocks` can each hold the alphas of `at_once` documents, and alpha.cuh's Room for them."""
    if link.kind == COMMON:
        return blocks, (None, None, 0)
    each = at_once * len(link.alpha)
    blocks = max(min(blocks, MOST_OWN_ALPHAS // each), 1)
    return blocks, (cp.empty(blocks * each, np.float32), cp.empty(blocks * each, np.int64), features.shape[1])
