"""How well GPUs joined by NCCL would scale, simulated with one. scaling.py measures real ones.

    python benchmarks/exchange.py [--case RANKS COPIES SAMPLED]... [-o exchange.json]

Each of RANKS has so many COPIES of wiki(1). The GPU runs the product's loop as rank 0, and all of that is
timed: sampling, listing, adding the others' cells, the table, launches and waits. In every step, with the
clock stopped, it also samples the other ranks' shares, so the deltas and the table are those of the whole
corpus. If only SAMPLED of the shares fit on the GPU, the rest send nothing.

A collective is a real NCCL call among one rank. What the others would have sent is then filled in, with the
clock stopped. Its time on the wire is worked out from its bytes, and added in full, as if none of it
overlapped with sampling.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import cupy as cp
import numpy as np

from common import Record, benchmark_priors, yardstick
from gibbsflow._settings.training import Training
from gibbsflow._store.cells import as_matrix
from gibbsflow._training.config import WAVES, SamplerConfig
from gibbsflow._training.documents import Documents, Piece, in_slabs
from gibbsflow._training.loop import Total, alone, iterate
from gibbsflow._training.monitor import Monitor
from gibbsflow._training.nccl_exchange import CollectiveExchange
from gibbsflow._training.shard import Delta, Shard
from gibbsflow_kernels.backends import open_device
from gibbsflow_kernels.gpu.communicator import Nccl, unique_id
from gibbsflow_kernels.layout import Array, Chunk, sweep_key

# Bytes a second in one direction, at 80% of the published peak. docs/performance.md has the sources.
NVLINK, INFINIBAND = 0.8 * 450e9, 0.8 * 400e9
GPUS_IN_A_NODE = 8
SETTLED_SWEEPS = 10


def make_shard(passages: Any, copies: int, ranks: int, sweeps: int) -> Shard:
    """Rank 0's shard, with room in its table for every rank's tokens."""
    training = Training.take(benchmark_priors(1024) | {"iterations": sweeps})
    lengths, words = np.diff(passages.starts), passages.words
    whole = copies * ranks
    config = SamplerConfig.of(training, whole * len(lengths), whole * len(words), passages.vocabulary_size)
    once = Piece.of(config, 0, lengths, words)
    pieces = [(once._replace(first=copy * len(lengths)), len(words)) for copy in range(copies)]
    documents = Documents(config, open_device("gpu", 1), in_slabs(pieces, 1 << 27), float("inf"))
    priors = config.prior.first_priors(training)
    documents.randomise(priors.link(documents.device))
    return Shard(config, documents, ranks * documents.word_counts, priors)


class OtherRanks:
    """Stands in for the communicator, and samples the shares behind it. They share rank 0's table."""

    rank = 0

    def __init__(self, shard: Shard, ranks: int, sampled: int) -> None:
        self.ranks, self.wire_bytes, self.delta_cells, self.all_reduced = ranks, 0.0, 0, False
        self.stopped_seconds = 0.0
        self._shard, self._device, self._nccl = shard, shard.device, Nccl(unique_id(), 0, 1, 60)
        self._shares = [self._copy_share(rank) for rank in range(1, sampled)]
        self._changes = shard.table.new_changes()
        self._sum = cp.zeros(self._changes.indexed, np.int32)
        self._lengths = cp.zeros((ranks, 2), np.int64)
        rooms = len(self._changes.slots) - self._changes.indexed, self._changes.indexed // (2 * ranks)
        self._lists = [cp.zeros((ranks, room), np.int64) for room in rooms]
        self._to_gather: deque[Array] = deque()
        # As the product's trial does, these take the cost of NCCL's first calls before training.
        self._nccl.all_gather(self._lengths[0])
        self._nccl.all_reduce(self._sum)
        self._nccl.fence()()

    def _copy_share(self, rank: int) -> list[list[Chunk]]:
        """Rank 0's words, under other documents' numbers and so with other topics."""
        config, waves = self._shard.config, []
        shift = rank * config.documents // self.ranks
        for wave in range(WAVES):
            own = self._shard.documents.chunks(wave)
            waves.append([c._replace(topics=cp.empty_like(c.topics), numbers=c.numbers + shift) for c in own])
            for chunk in waves[-1]:
                self._device.randomise(chunk, config.topics, sweep_key(config.seed, 0))
        return waves

    def counted(self, delta: Delta) -> Delta:
        for chunk in (chunk for share in self._shares for wave in share for chunk in wave):
            self._device.add_tokens(chunk, delta.changes)
        return delta

    def sample(self, step: int) -> None:
        shard, changes = self._shard, self._changes
        key = sweep_key(shard.config.seed, step // WAVES + 1)
        for array in (self._sum, *self._lists):
            array.fill(0)
        for rank, share in enumerate(self._shares, 1):
            self._device.sample(share[step % WAVES], shard.table.rows, key, changes)
            self._lengths[rank] = self._device.list_cells(changes, *(lists[rank] for lists in self._lists))
            self._sum += changes.slots[: changes.indexed]
            changes.slots.fill(0)
        lengths = self._lengths.get()
        self.delta_cells, self.all_reduced = int(lengths[1].sum()), False
        filled = [lists for lists, longest in zip(self._lists, lengths.max(axis=0), strict=True) if longest]
        self._to_gather = deque([self._lengths, *filled])

    def all_gather(self, array: Array) -> Array:
        self._nccl.all_gather(array[:2])
        self.wire_bytes += (self.ranks - 1) * array.nbytes
        with self.clock_stopped():
            rows = self._to_gather.popleft()[:, : len(array)].copy()
            rows[0] = array
        return rows

    def all_reduce(self, array: Array) -> None:
        self._nccl.all_reduce(array)
        self.wire_bytes += 2 * (self.ranks - 1) / self.ranks * array.nbytes
        self.all_reduced = True
        with self.clock_stopped():
            array += self._sum

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        self._device.wait()  # Rank 0's own work is all on the clock.
        started = time.perf_counter()
        yield
        self._device.wait()
        self.stopped_seconds += time.perf_counter() - started

    def fence(self) -> Any:
        return self._nccl.fence()


def train(shard: Shard, others: OtherRanks | None) -> tuple[np.ndarray, np.ndarray]:
    """For each sweep, its seconds on this GPU and its bytes on the wire."""
    steps, marks = iter(range(shard.config.iterations * WAVES)), []

    def among_others(delta: Delta) -> Total:
        with others.clock_stopped():
            others.sample(next(steps))
        return exchange(delta)

    def record(iteration: int) -> None:
        if iteration:
            monitor.record(iteration)
        now = time.perf_counter()
        marks.append((now - others.stopped_seconds, others.wire_bytes) if others else (now, 0))

    exchange = CollectiveExchange(shard.device, others) if others else alone
    monitor = Monitor(shard, score_all=False, with_words=False)
    shard.device.warm_up(shard.config.topics)
    shard.apply(others.counted(shard.count()) if others else shard.count())
    shard.device.wait()
    monitor.start_clock()
    record(0)
    iterate(shard, among_others if others else alone, range(shard.config.iterations), record)
    return tuple(np.diff(marks, axis=0).T)


def quality(shard: Shard, test: Any) -> dict[str, Any]:
    cells, priors = shard.finish().sparse_counts(), shard.priors
    counts = as_matrix(cells, shard.config.topics).toarray()
    assert counts.min() == 0, "the stand-in has lost changes"
    perplexity = yardstick().held_out_perplexity(test, counts, priors.alpha[0], priors.beta)
    return {
        "tokens": int(counts.sum(dtype=np.int64)),
        "table_cells": len(cells.topics),
        "perplexity": perplexity,
    }


def step_ms(sweeps: np.ndarray) -> float:
    return float(1e3 * sweeps[-SETTLED_SWEEPS:].mean() / WAVES)


@click.command(help=__doc__)
@click.option(
    "--case", "cases", type=(int, int, int), multiple=True, default=[(8, 5, 8), (8, 50, 8), (64, 50, 32)]
)
@click.option("--sweeps", default=50, show_default=True)
@click.option("-o", "--output", default="exchange.json", show_default=True)
def main(cases: tuple[tuple[int, int, int], ...], sweeps: int, output: str) -> None:
    record, (passages, test) = Record(output), yardstick().wiki(1)
    lone: dict[int, np.ndarray] = {}
    for ranks, copies, sampled in cases:
        if copies not in lone:
            shard = make_shard(passages, copies, 1, sweeps)
            lone[copies], _ = train(shard, None)
            record.add("alone", copies=copies, step_ms=step_ms(lone[copies]), **quality(shard, test))
            del shard
        shard = make_shard(passages, copies, ranks, sweeps)
        others = OtherRanks(shard, ranks, sampled)
        on_gpu, wire_bytes = train(shard, others)
        on_wire = wire_bytes / (NVLINK if ranks <= GPUS_IN_A_NODE else INFINIBAND)
        record.add(
            "simulated",
            ranks=ranks,
            copies=copies,
            sampled=sampled,
            delta_cells=others.delta_cells,
            all_reduced=others.all_reduced,
            gpu_ms=step_ms(on_gpu),
            wire_ms=step_ms(on_wire),
            efficiency=step_ms(lone[copies]) / step_ms(on_gpu + on_wire),
            with_the_wire_hidden=step_ms(lone[copies]) / step_ms(on_gpu),
            at_half_the_bandwidth=step_ms(lone[copies]) / step_ms(on_gpu + 2 * on_wire),
            over_all_sweeps=float(lone[copies].sum() / (on_gpu + on_wire).sum()),
            **quality(shard, test),
        )
        del shard, others
        cp.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
