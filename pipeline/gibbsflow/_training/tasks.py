"""What runs on the workers, named as it reads on the dashboard. `tree.py` has the tasks of Dask's tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from distributed import secede
from upath import UPath

from gibbsflow._inference.scorer import Scorer, rows_of_each
from gibbsflow._store.corpus import Part, read_encoded
from gibbsflow._store.mixtures import write_rows
from gibbsflow._store.state import State, read_pending
from gibbsflow._training.capacity import RankPlan
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.loading import Loaded
from gibbsflow._training.loop import Exchange, alone, iterate
from gibbsflow._training.monitor import Monitor, Report
from gibbsflow._training.nccl_exchange import CollectiveExchange
from gibbsflow._training.results import Finished, Saved, Snapshot
from gibbsflow._training.shard import COUNTING, PENDING, Delta, Shard
from gibbsflow_kernels.collective import Communicator
from gibbsflow_kernels.priors import Priors


class Trainer(NamedTuple):
    """All that one worker holds while it trains."""

    rank_plan: RankPlan
    shard: Shard
    monitor: Monitor
    exchange: Exchange
    """For the loop. Dask's tree sums the deltas between tasks, and has no use for it."""


def count_words(loaded: Loaded) -> np.ndarray:
    return loaded.documents.word_counts


def count_assumed(loaded: Loaded) -> int:
    return loaded.documents.assumed


def sum_words(*counts: np.ndarray) -> np.ndarray:
    return np.sum(counts, axis=0)


def begin(
    rank_plan: RankPlan,
    config: SamplerConfig,
    loaded: Loaded,
    word_counts: np.ndarray,
    priors: Priors,
    score_all: bool,
    communicator: Communicator | None,
) -> Trainer:
    shard = Shard(config, loaded.documents, word_counts, priors, loaded.frozen, is_first=rank_plan.rank == 0)
    monitor = Monitor(shard, score_all, with_words=rank_plan.rank == 0)
    exchange = CollectiveExchange(shard.device, communicator) if communicator else alone
    return Trainer(rank_plan, shard, monitor, exchange)


def first_delta(trainer: Trainer, state: State) -> Delta:
    """A rank's part of the table as it stood in `state`. Any pending total goes back to waiting."""
    shard, seeds = trainer.shard, trainer.shard.config.seeds
    corrections = [] if seeds is None else [seeds]
    pending = read_pending(state, shard.config.words)
    if pending is not None:
        shard.add(PENDING, pending)
        corrections.append(pending.negated())  # The tokens have made these moves, and the table has not.
    if trainer.rank_plan.rank == 0:  # The total must have them once.
        for cells in corrections:
            shard.add(COUNTING, cells)
    return shard.count()


def count_topics(trainer: Trainer, state: State) -> None:
    _give_up_thread(trainer)
    total = trainer.exchange(first_delta(trainer, state))
    trainer.shard.apply(total())


def sample(trainer: Trainer, iterations: range) -> list[Report]:
    _give_up_thread(trainer)
    trainer.monitor.start_clock()
    iterate(trainer.shard, trainer.exchange, iterations, trainer.monitor.record)
    return trainer.monitor.take_reports()


def _give_up_thread(trainer: Trainer) -> None:
    """A task that waits for other ranks leaves the thread pool, or two runs could each block the other."""
    if trainer.rank_plan.ranks > 1:
        secede()


def save(trainer: Trainer, folder: UPath) -> Saved:
    return Snapshot.of(trainer.shard, trainer.rank_plan).write(folder)


def finish(trainer: Trainer, names: list[str | None]) -> Finished:
    shard, rank_plan = trainer.shard, trainer.rank_plan
    snapshot = Snapshot.of(shard, rank_plan)
    scorer = Scorer(shard.finish(), names, shard.config.prior, has_spare_room=rank_plan.has_spare_room)
    return Finished(scorer, shard.priors, snapshot)


def save_last(finished: Finished, folder: UPath) -> Saved:
    """The worker lets go of its documents afterwards."""
    snapshot, finished.unsaved = finished.unsaved, None
    assert snapshot is not None
    return snapshot.write(folder)


def write_mixtures(
    finished: Finished, parts: Sequence[Part], folder: UPath, held_out: float, seed: int
) -> None:
    scorer, tables = finished.scorer, list(map(read_encoded, parts))
    features = [
        scorer.prior.corpus_features(*pair, seed, held_out) for pair in zip(tables, parts, strict=True)
    ]
    place = " or ".join(str(part.path) for part in parts)
    for part, rows in zip(parts, rows_of_each(scorer, tables, place, features), strict=True):
        write_rows(folder / "document_topics" / part.path.name, rows.drop_columns("unknown"))
