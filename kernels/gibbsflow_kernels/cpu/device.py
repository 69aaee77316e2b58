"""Cuts each operation into tasks for threads. Integer sums are exact, so any cut gives one result."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.cpu import counts as counting
from gibbsflow_kernels.cpu import documents as per_document
from gibbsflow_kernels.cpu import links, merges
from gibbsflow_kernels.cpu.lists import add_listed, list_cells
from gibbsflow_kernels.cpu.mixtures import mixtures
from gibbsflow_kernels.cpu.moves import Moves, add_moves, scatter_tokens
from gibbsflow_kernels.cpu.pool import KernelTasks, ThreadPool
from gibbsflow_kernels.cpu.rows import build_rows, scale_topics
from gibbsflow_kernels.cpu.sample import sample
from gibbsflow_kernels.device import fetched, pack
from gibbsflow_kernels.inference import Completion
from gibbsflow_kernels.layout import (
    COMMON,
    GAIN_UNITS,
    MAX_TOPICS,
    Array,
    Changes,
    Chunk,
    Counts,
    Link,
    Mixtures,
    OffloadedChunk,
    Rows,
    SparseCounts,
    Topics,
    offsets,
)
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import LiveTable

_TASKS = 8  # for each thread, so that those that finish early can take some from the others
_SMALLEST_TASK, _LARGEST_TASK = 1 << 9, 1 << 14  # tokens
_SMALLEST_BUCKET = 128  # words
_BATCH = 32  # tasks for each thread at a time, which bounds the moves' memory and the wait for Ctrl-C
_MIXTURE_SWEEPS = 4  # A mixture takes about as long as so many sweeps.
_MOST_SUMS = 1 << 20  # over all buckets
_NO_MOVES = Moves.with_room(0, 0, 0)


class Cpu:
    most_topics = MAX_TOPICS

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pools: dict[int, ThreadPool] = {}

    def _run(self, *jobs: KernelTasks) -> None:
        """Each process has its own pool: a forked child inherits its parent's, but none of the threads."""
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = ThreadPool(self._threads)
        self._pools[process].run(jobs)

    def _task_size(self, tokens: int, sweeps: int = 1) -> int:
        """How many tokens a task gets, when `tokens` are each swept `sweeps` times."""
        draws = min(max(tokens * sweeps // (self._threads * _TASKS), _SMALLEST_TASK), _LARGEST_TASK)
        return draws // sweeps + 1

    def _over_documents(self, work: Any, lengths: Array, *arguments: Any) -> None:
        starts = offsets(lengths)
        cuts = _cuts(starts, self._task_size(int(starts[-1])))
        self._run(KernelTasks(work, len(cuts) - 1, (cuts, *arguments)))

    def _sum_over_documents(self, work: Any, sums: Array, documents: Array, *arguments: Any) -> None:
        """Each task takes a bucket of the documents, and adds to its own copy of `sums`."""
        buckets = max(min(self._threads, len(documents) // 32, _MOST_SUMS // sums.size), 1)
        by_bucket = np.zeros((buckets, *sums.shape), np.int64)
        self._run(KernelTasks(work, buckets, (documents, *arguments, by_bucket)))
        sums += by_bucket.sum(axis=0)

    def _batches(self, chunks: Sequence[Chunk], sweeps: int = 1) -> Iterator[dict[int, Array]]:
        """The chunks' tasks, a batch at a time. A batch maps the numbers of its chunks to their cuts."""
        size = self._task_size(sum(len(chunk.words) for chunk in chunks), sweeps)
        batch, room = {}, self._threads * _BATCH
        for number, chunk in enumerate(chunks):
            cuts = _cuts(chunk.starts, size)
            while len(cuts) > 1:
                tasks = min(len(cuts) - 1, room)
                batch[number], cuts = cuts[: tasks + 1], cuts[tasks:]
                room -= tasks
                if not room:
                    yield batch
                    batch, room = {}, self._threads * _BATCH
        if batch:
            yield batch

    def _buckets(self, regions: Array) -> int:
        """How many buckets of words to make: a power of two, about two for each thread."""
        wanted = min(2 * self._threads - 1, len(regions) // _SMALLEST_BUCKET + 1)
        return 1 << (wanted - 1).bit_length()

    def _over_words(self, work: Any, regions: Array, *arguments: Any) -> None:
        buckets = self._buckets(regions)
        self._run(KernelTasks(work, buckets, (buckets, *arguments)))

    def _move_tokens(self, work: Any, chunks: Sequence[Chunk], changes: Changes, *arguments: Any) -> None:
        """`work` scatters its documents' moves into buckets by word. Each is then added to `changes`."""
        buckets = self._buckets(changes.regions)
        for batch in self._batches(chunks):
            parts = [(chunks[number], cuts) for number, cuts in batch.items()]
            tokens = sum(chunk.starts[cuts[-1]] - chunk.starts[cuts[0]] for chunk, cuts in parts)
            moves = Moves.with_room(tokens, self._threads * _BATCH, buckets)
            self._run(
                *(KernelTasks(work, len(cuts) - 1, (cuts, chunk, moves, *arguments)) for chunk, cuts in parts)
            )
            self._run(KernelTasks(add_moves, buckets, (moves, changes.regions, changes.slots, changes.size)))

    def warm_up(self, size: int, kind: int = COMMON) -> None:
        one = np.ones(1, np.int64)
        batch, table = Batch(self, one, [np.zeros(1, np.int32)], one, one), LiveTable(self, one, 1)
        [chunk] = batch.chunks
        self.randomise(chunk, 1, np.uint64(0))
        changes = table.new_changes()
        self.add_tokens(chunk, changes)
        table.add(table.drain(changes), changes)
        table.merge(changes)
        table.build(Priors(np.ones(1), 1.0))
        self.tally(table.counts, one)
        self.tally_topics(one - 1, chunk, one, np.zeros((2, 1), np.int64))
        gains = self.word_gains(table.counts, table.totals, 1.0)
        self.add_document_gains(one - 1, chunk, table.totals, np.ones(1), 1.0, gains)
        self.renumber(chunk.topics, np.zeros(1, np.uint16))
        self.sample(batch.chunks, table.rows, np.uint64(0), changes)
        Completion(self, one, np.zeros(1, np.int32), one).score(table)
        self.score(one - 1, chunk, 1, table.counts, table.rows, np.zeros(2, np.int64))

    def put(self, array: np.ndarray) -> Array:
        return np.require(array, requirements=["C", "W"])  # Numba compiles anew for read-only arrays

    def join(self, pieces: Sequence[np.ndarray]) -> Array:
        return np.concatenate(pieces)

    def get(self, array: Array) -> np.ndarray:
        return array

    def zeros(self, shape: Any, dtype: Any) -> Array:
        """It starts on a cache line, so that each of a table's heads takes as few as it can."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.zeros(size + 64, np.uint8)
        return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)

    def offload(self, chunks: Sequence[Chunk]) -> list[OffloadedChunk]:
        """Streaming gains nothing here. It copies as a GPU does, so that it can be tested without one."""
        return [OffloadedChunk._make([*map(np.copy, chunk[:-1]), chunk.width]) for chunk in chunks]

    def fetch(self, chunk: Chunk) -> Chunk:
        if not isinstance(chunk, OffloadedChunk):
            return chunk
        return Chunk._make([*map(np.copy, chunk[:-1]), chunk.width])

    def view(self, chunk: Chunk) -> Chunk:
        return Chunk._make(chunk)

    def wait(self) -> None:
        """Every call here finishes before it returns."""

    def memory_used(self) -> int:
        return 0

    def copy_runs(
        self, lengths: np.ndarray, source: Array, sources: np.ndarray, target: Array, targets: np.ndarray
    ) -> None:
        units, origin, destination = source.itemsize // 2, source.view(np.uint16), target.view(np.uint16)
        per_document.copy_runs(lengths, origin, sources, destination, targets, units)

    def randomise(self, chunk: Chunk, size: int, key: np.uint64) -> None:
        per_document.randomise(chunk, size, key)

    def draw_from_alpha(self, chunk: Chunk, link: Link, key: np.uint64) -> None:
        self._over_documents(links.draw_from_alpha, np.diff(chunk.starts), chunk, link, key)

    def alphas(self, features: Array, link: Link) -> Array:
        out = np.empty((len(features), len(link.alpha)), np.float32)
        self._over_documents(links.alphas, np.full(len(features), len(link.alpha)), features, link, out)
        return out

    def add_regression_sums(self, documents: Array, chunk: Chunk, link: Link, sums: Array) -> None:
        self._sum_over_documents(links.regression_sums, sums, documents, chunk, link)

    def add_tokens(self, chunk: Chunk, changes: Changes) -> None:
        self._move_tokens(scatter_tokens, [chunk], changes)

    def add_cells(self, cells: Counts, changes: Changes) -> None:
        self._over_words(
            counting.add_cells, changes.regions, cells, changes.regions, changes.slots, changes.size
        )

    def count_cells(self, changes: Changes) -> np.ndarray:
        lengths = np.empty(len(changes.regions), np.int32)
        self._over_words(
            counting.count_cells, changes.regions, lengths, changes.regions, changes.slots, changes.size
        )
        return lengths

    def take_cells(self, changes: Changes, into: Counts) -> Array:
        sums = np.empty((self._buckets(changes.regions), changes.size), np.int64)
        self._over_words(
            counting.take_cells, changes.regions, into, changes.regions, changes.slots, changes.size, sums
        )
        return sums.sum(axis=0)

    def tally(self, counts: Counts, bounds: Array) -> Array:
        tallies = np.zeros((self._buckets(counts.lengths), len(bounds)), np.int64)
        self._over_words(counting.tally, counts.lengths, counts, bounds, tallies)
        return tallies.sum(axis=0)

    def tally_topics(self, documents: Array, chunk: Chunk, bounds: Array, tallies: Array) -> None:
        self._sum_over_documents(per_document.tally_topics, tallies, documents, chunk, bounds)

    def word_gains(self, counts: Counts, totals: Array, beta: float) -> Array:
        gains, tasks = np.empty((len(totals), len(totals)), np.int64), self._threads
        self._run(KernelTasks(merges.word_gains, tasks, (tasks, counts, totals, float(beta), gains)))
        return gains

    def add_document_gains(
        self, documents: Array, chunk: Chunk, totals: Array, alpha: Array, weight: float, gains: Array
    ) -> None:
        arguments = self._threads, documents, chunk, totals, alpha, float(GAIN_UNITS * weight), gains
        self._run(KernelTasks(merges.document_gains, self._threads, arguments))

    def renumber(self, topics: Array, numbers: Array) -> None:
        merges.renumber(topics, numbers)

    def list_cells(self, changes: Changes, hashed: Array, indexed: Array) -> Array:
        return list_cells(changes.regions, changes.slots, changes.size, hashed, indexed)

    def add_listed(self, lists: Array, own: int, changes: Changes) -> None:
        add_listed(np.delete(lists, own, axis=0).ravel(), changes.regions, changes.slots, changes.size)

    def build_rows(
        self, counts: Counts, totals: Array, regions: Array, alpha: Array, v_beta: float, rows: Rows
    ) -> None:
        scale_topics(totals, alpha, v_beta, rows)
        self._over_words(build_rows, regions, counts, regions, rows)

    def sample(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, changes: Changes) -> None:
        with fetched(self, chunks) as resident:
            self._move_tokens(sample, resident, changes, rows, key, 1)

    def fit(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: int) -> None:
        def job(number: int, cuts: Array) -> KernelTasks:
            arguments = cuts, chunks[number], _NO_MOVES, rows, key, sweeps
            return KernelTasks(sample, len(cuts) - 1, arguments)

        for batch in self._batches(chunks, sweeps):
            self._run(*(job(number, cuts) for number, cuts in batch.items()))

    def mixtures(
        self,
        chunks: Sequence[Chunk],
        places: Sequence[np.ndarray],
        hidden: Sequence[Chunk] | None,
        topics: Topics,
        out: Mixtures,
    ) -> None:
        def job(number: int, cuts: Array) -> KernelTasks:
            scored = hidden[number] if hidden else chunks[number]._replace(starts=cuts[:0])
            return KernelTasks(
                mixtures, len(cuts) - 1, (cuts, chunks[number], places[number], scored, topics, out)
            )

        for batch in self._batches(chunks, _MIXTURE_SWEEPS):
            self._run(*(job(number, cuts) for number, cuts in batch.items()))

    def count_topics(self, documents: Array, chunk: Chunk, size: int) -> SparseCounts:
        tokens = chunk.starts[documents + 1] - chunk.starts[documents]
        room, lengths = offsets(np.minimum(tokens, size)), np.zeros(len(documents), np.int32)
        out = Counts(room, lengths, np.empty(room[-1], np.uint16), np.empty(room[-1], np.int32))
        self._over_documents(per_document.count_topics, tokens, documents, chunk, size, out)
        return pack(self, out)

    def score(
        self, documents: Array, chunk: Chunk, most: int, counts: Counts, rows: Rows, sums: Array
    ) -> None:
        tokens = chunk.starts[documents + 1] - chunk.starts[documents]
        self._over_documents(per_document.score, tokens, documents, chunk, most, counts, rows, sums)


def _cuts(starts: Array, size: int) -> Array:
    """Task t takes the documents from `cuts[t]` to `cuts[t + 1]`, which have about `size` tokens."""
    cuts = starts.searchsorted(np.arange(0, starts[-1], size)).tolist()
    return np.array(sorted({0, *cuts, len(starts) - 1}), np.int64)
