"""`--exchange dask`: in every step, the scheduler sums the deltas up a tree and broadcasts the total.

    sample (each worker) -> reduce -> ... -> reduce -> broadcast (each worker) -> sample -> ...

The deltas are ordinary task results, so this is the graph that the dashboard shows.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from gibbsflow._cluster.pinned import PinnedTasks
from gibbsflow._cluster.worker_state import Handle
from gibbsflow._store.state import State
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.monitor import Report
from gibbsflow._training.shard import COUNTING, PENDING, Delta, Shard
from gibbsflow._training.tasks import Trainer, first_delta
from gibbsflow_kernels.layout import SparseCounts

FAN_IN = 4
"""The deltas that one task adds up."""


class Packed(NamedTuple):
    """A delta on the host, as sparse rows."""

    cells: SparseCounts
    statistics: np.ndarray | None


def lay_out_counts(graph: PinnedTasks, trainer: Handle, config: SamplerConfig, state: State) -> list[TaskRef]:
    """The tasks that fill every worker's table."""
    total = _lay_out_sum(graph, graph.add_each(count_topics, trainer, state), config.first_topics)
    return graph.add_each(broadcast, trainer, COUNTING, total, None)


def lay_out(graph: PinnedTasks, trainer: Handle, config: SamplerConfig, iterations: range) -> list[TaskRef]:
    """`loop.iterate` as tasks. Returns each worker's last one, which gives its reports."""
    late: list[TaskRef | None] = []
    for span in config.merging.spans(iterations):
        late = _lay_out_sweeps(graph, trainer, config, span)
        if pairs := config.merging.merges.get(span.stop):
            total = _lay_out_sum(graph, graph.add_each(weigh_pairs, trainer, *late), config.first_topics)
            graph.add_each(merge_topics, trainer, pairs, total)
            late = []
    return graph.add_each(report, trainer, *late)


def _lay_out_sweeps(
    graph: PinnedTasks, trainer: Handle, config: SamplerConfig, iterations: range
) -> list[TaskRef | None]:
    """Returns the total that a lag has kept from the tables, if any."""
    totals: deque[TaskRef | None] = deque([None] * config.lag)  # None: it is in the shards already.
    for step in config.steps_of(iterations):
        deltas = graph.add_each(sample, trainer, step)
        totals.append(_lay_out_sum(graph, deltas, config.first_topics))
        ended = (step + 1) // config.waves if (step + 1) % config.waves == 0 else None
        graph.add_each(broadcast, trainer, step - config.lag, totals.popleft(), ended)
    return list(totals)


def _lay_out_sum(graph: PinnedTasks, deltas: list[TaskRef], topics: int) -> TaskRef:
    """Each sum is made on the worker that has its first term. Ranks on one host are neighbours."""
    terms = list(enumerate(deltas))
    while len(terms) > 1:
        groups = [terms[first : first + FAN_IN] for first in range(0, len(terms), FAN_IN)]
        terms = []
        for group in groups:
            (rank, total), *others = group
            if others:
                total = graph.add(rank, reduce, topics, total, *(term for _, term in others), ordered=False)
            terms.append((rank, total))
    return terms[0][1]


def count_topics(trainer: Trainer, state: State) -> Packed:
    return _pack(trainer.shard, first_delta(trainer, state))


def sample(trainer: Trainer, step: int) -> Packed:
    trainer.monitor.start_clock()
    return _pack(trainer.shard, trainer.shard.sample(step))


def reduce(topics: int, *terms: Packed) -> Packed:
    from gibbsflow_kernels.cpu.sparse_counts import (
        sum_sparse_counts,  # Numba is slow to import, and a client needs none.
    )

    cells = sum_sparse_counts([term.cells for term in terms], topics)
    statistics = [term.statistics for term in terms if term.statistics is not None]
    return Packed(_narrowed(cells), np.sum(statistics, axis=0) if statistics else None)


def broadcast(trainer: Trainer, step: int, total: Packed | None, ended: int | None) -> None:
    """Apply the total of `step`, and measure the iteration that has `ended` with that, if one has."""
    shard = trainer.shard
    delta = shard.delta(step)
    if total is not None:
        shard.add(step, total.cells)
        delta = delta._replace(statistics=total.statistics)
    shard.apply(delta)
    if ended is not None:
        trainer.monitor.record(ended)


def weigh_pairs(trainer: Trainer, late_total: Packed | None = None) -> Packed:
    _keep(trainer.shard, late_total)
    return _pack(trainer.shard, trainer.shard.weigh_pairs())


def merge_topics(trainer: Trainer, pairs: int, total: Packed) -> None:
    gains = np.array(total.statistics)  # A copy, as other tasks read the total too.
    trainer.shard.merge_topics(pairs, gains)


def report(trainer: Trainer, late_total: Packed | None = None) -> list[Report]:
    _keep(trainer.shard, late_total)
    return trainer.monitor.take_reports()


def _keep(shard: Shard, late_total: Packed | None) -> None:
    """A late total stays in the shard, for the next step, a merge or a checkpoint."""
    if late_total is not None:
        shard.add(PENDING, late_total.cells)


def _pack(shard: Shard, delta: Delta) -> Packed:
    return Packed(_narrowed(shard.table.drain(delta.changes)), delta.statistics)


def _narrowed(cells: SparseCounts) -> SparseCounts:
    """Nearly all changes fit in two bytes, and a word has no more cells than there are topics."""
    largest = max(int(cells.counts.max(initial=0)), -int(cells.counts.min(initial=0)))
    counts = cells.counts.astype(np.min_scalar_type(-1 - largest))
    return SparseCounts(cells.lengths.astype(np.uint16), cells.topics, counts)
