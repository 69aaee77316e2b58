"""Launches the CUDA kernels with CuPy, on the process's current GPU."""

from collections.abc import Sequence
from typing import Any

import cupy as cp
import numpy as np

from gibbsflow_kernels.gpu.launch import kernel, launch, struct
from gibbsflow_kernels.gpu.memory import Memory, on_threads
from gibbsflow_kernels.gpu.shape import lanes_for_a_token, launch_shape, most_topics
from gibbsflow_kernels.gpu.streams import Streams
from gibbsflow_kernels.layout import (
    COMMON,
    GAIN_UNITS,
    MOST_OWN_ALPHAS,
    WARP,
    WIDTHS,
    Array,
    Changes,
    Chunk,
    Counts,
    Link,
    Mixtures,
    Rows,
    SparseCounts,
    Topics,
    offsets,
)

_THREADS = 256
_MOST_SHARES = 4096  # With more topics, a mixture's shares would crowd other blocks out of shared memory.
_ONE_OF_EACH_FILE = {
    "counts.cu": "add_cells",
    "lists.cu": "list_cells",
    "links.cu": "alphas",
    "merges.cu": "renumber",
    "mixtures.cu": "mixtures",
    "rows.cu": "build_rows",
    "documents.cu": "score",
}


class Gpu(Memory):
    def __init__(self) -> None:
        attributes = cp.cuda.Device().attributes
        self._processors = attributes["MultiProcessorCount"]
        self._shared_memory = attributes["MaxSharedMemoryPerBlockOptin"]
        self.most_topics = most_topics(self._shared_memory)
        self._streams = Streams()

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
        shapes = (
            launch_shape(size, int(width), same_alpha, self._shared_memory, kind != COMMON)
            for width in WIDTHS
            for same_alpha in (True, False)
        )
        kernels = {*_ONE_OF_EACH_FILE.items(), *(("sample.cu", shape.name) for shape in shapes)}
        on_threads(kernel, *zip(*kernels, strict=True))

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
        return self.get(lengths)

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

    def word_gains(self, counts: Counts, totals: Array, beta: float) -> Array:
        words, size = len(counts.lengths), np.int32(len(totals))
        gains = cp.empty((len(totals), len(totals)), np.int64)
        self._launch("merges.cu", "size_gains", gains.size, 1, totals, size, np.float64(words * beta), gains)
        self._launch(
            "merges.cu", "word_gains", words, _THREADS, counts, totals, size, np.float64(beta), gains
        )
        return gains

    def add_document_gains(
        self, documents: Array, chunk: Chunk, totals: Array, alpha: Array, weight: float, gains: Array
    ) -> None:
        size, units = len(totals), np.float64(GAIN_UNITS * weight)
        arguments = documents, chunk, totals, np.int32(size), alpha, units, gains
        self._launch("merges.cu", "document_gains", len(documents), _THREADS, *arguments, shared=6 * size)

    def renumber(self, topics: Array, numbers: Array) -> None:
        self._launch("merges.cu", "renumber", len(topics), 1, topics, numbers)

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
        self._sweep(chunks, rows, key, 1, changes.slots)

    def fit(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: int) -> None:
        self._sweep(chunks, rows, key, sweeps, None)

    def _sweep(
        self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: int, changes: Array
    ) -> None:
        size, claimed, packed_rows = len(rows.alias), cp.zeros(len(chunks), np.int32), struct(rows)
        own_alpha = rows.link.kind != COMMON

        def launch_one(number: int, chunk: Chunk) -> None:
            shape = launch_shape(
                size, chunk.width, bool(rows.same_alpha), self._shared_memory, own_alpha, rows.final_size
            )
            documents, at_once = len(chunk.numbers), shape.teams * shape.together
            blocks = min(-(-documents // at_once), self._processors * 2048 // shape.threads)
            blocks, room = _make_room(rows.link, chunk.features, blocks, at_once)
            launch(
                kernel("sample.cu", shape.name),
                blocks,
                shape.threads,
                *(np.int32(documents), chunk, packed_rows, np.int32(size), key, np.int32(sweeps)),
                *(changes, np.int32(shape.together), np.int32(shape.quads), claimed[number:], room),
                shared=shape.shared,
            )

        self._streams.launch_each(chunks, launch_one)

    def mixtures(
        self,
        chunks: Sequence[Chunk],
        places: Sequence[np.ndarray],
        hidden: Sequence[Chunk] | None,
        topics: Topics,
        out: Mixtures,
    ) -> None:
        size, on_device = len(topics.totals), [self.put(each) for each in places]
        shape = np.int32(size), np.int32(topics.rows.heads.shape[1]), np.int32(lanes_for_a_token(size))
        spills = size > _MOST_SHARES

        def launch_one(number: int, chunk: Chunk) -> None:
            # A warp has up to about 64 tokens, and 512 topics.
            threads = WARP * min(max(chunk.width // 4, -(-size // 512)), 32)
            blocks = min(len(chunk.numbers), self._processors * (2048 // threads))
            blocks, room = _make_room(topics.rows.link, chunk.features, blocks, 1)
            scratch = (
                cp.empty(len(chunk.words), np.float32),
                cp.empty((blocks, size, 2), np.float32),
                cp.empty((blocks, size, 2), np.float32) if spills else None,
            )
            scored = hidden[number] if hidden else chunk._replace(starts=None)
            launch(
                kernel("mixtures.cu", "mixtures"),
                blocks,
                threads,
                *(len(chunk.numbers), chunk, on_device[number], scored, topics, *shape, out, scratch, room),
                shared=(4 if spills else 12) * size + 4,
            )

        self._streams.launch_each(chunks, launch_one)

    def count_topics(self, documents: Array, chunk: Chunk, size: int) -> SparseCounts:
        def run(starts: Array, topics: Array, counts: Array) -> Array:
            out = Counts(starts, cp.zeros(len(documents), np.int32), topics, counts)
            arguments = documents, chunk, np.int32(size), out
            self._launch(
                "documents.cu", "count_topics", len(documents), _THREADS, *arguments, shared=4 * size
            )
            return out.lengths

        lengths = self.get(run(None, None, None))
        starts = offsets(lengths)
        topics, counts = cp.empty(starts[-1], np.uint16), cp.empty(starts[-1], np.int32)
        run(self.put(starts), topics, counts)
        return SparseCounts(lengths, self.get(topics), self.get(counts))

    def score(
        self, documents: Array, chunk: Chunk, most: int, counts: Counts, rows: Rows, sums: Array
    ) -> None:
        arguments = documents, chunk, np.int32(len(rows.alias)), most, counts, rows, sums
        self._over_documents(
            "documents.cu", "score", len(documents), _THREADS, rows.link, chunk.features, *arguments
        )


def _make_room(link: Link, features: Array, blocks: int, at_once: int) -> tuple[int, tuple]:
    """How many of `blocks` can each hold the alphas of `at_once` documents, and alpha.cuh's Room for them."""
    if link.kind == COMMON:
        return blocks, (None, None, 0)
    each = at_once * len(link.alpha)
    blocks = max(min(blocks, MOST_OWN_ALPHAS // each), 1)
    return blocks, (cp.empty(blocks * each, np.float32), cp.empty(blocks * each, np.int64), features.shape[1])
