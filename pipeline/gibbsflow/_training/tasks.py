"""What runs on the workers, named as it reads on the dashboard. `tree.py` has the tasks of Dask's tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from distributed import secede
from upath import UPath

from gibbsflow._inference.groups import rows_of_each
from gibbsflow._inference.scorer import Scorer
from gibbsflow._priors.labels import Labels
from gibbsflow._priors.source import features_of
from gibbsflow._store.corpus import Part, read_part
from gibbsflow._store.mixtures import write_rows
from gibbsflow._store.state import State, read_pending
from gibbsflow._training.capacity import Share
from gibbsflow._training.loading import Loaded
from gibbsflow._training.loop import Exchange, alone, iterate
from gibbsflow._training.monitor import Monitor, Report
from gibbsflow._training.nccl_exchange import CollectiveExchange
from gibbsflow._training.recipe import Recipe, held_out_in
from gibbsflow._training.results import Finished
from gibbsflow._training.shard import COUNTING, PENDING, Delta, Shard
from gibbsflow._training.snapshot import Saved, Snapshot
from gibbsflow_kernels.collective import Communicator
from gibbsflow_kernels.priors import Priors


class Trainer(NamedTuple):
    """All that one worker holds while it trains."""

    share: Share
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
    share: Share,
    recipe: Recipe,
    loaded: Loaded,
    word_counts: np.ndarray,
    priors: Priors,
    score_all: bool,
    communicator: Communicator | None,
) -> Trainer:
    shard = Shard(recipe, loaded.documents, word_counts, priors, loaded.standing)
    monitor = Monitor(shard, score_all, with_words=share.rank == 0)
    exchange = CollectiveExchange(shard.device, communicator) if communicator else alone
    return Trainer(share, shard, monitor, exchange)


def first_delta(trainer: Trainer, state: State) -> Delta:
    """A rank's part of the table as it stood in `state`. Any pending total goes back to waiting."""
    shard, seeds = trainer.shard, trainer.shard.recipe.seeds
    corrections = [] if seeds is None else [seeds]
    pending = read_pending(state, shard.recipe.words)
    if pending is not None:
        shard.add(PENDING, pending)
        corrections.append(pending.negated())  # The tokens have made these moves, and the table has not.
    if trainer.share.rank == 0:  # The total must have them once.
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
    if trainer.share.ranks > 1:
        secede()


def save(trainer: Trainer, folder: UPath) -> Saved:
    return Snapshot.of(trainer.shard, trainer.share).write(folder)


def finish(trainer: Trainer, names: list[str | None]) -> Finished:
    shard, share = trainer.shard, trainer.share
    snapshot = Snapshot.of(shard, share)
    scorer = Scorer(shard.finish(), names, shard.recipe.source, has_spare_room=share.has_spare_room)
    return Finished(scorer, shard.priors, snapshot)


def save_last(finished: Finished, folder: UPath) -> Saved:
    """The worker lets go of its documents afterwards."""
    snapshot, finished.unsaved = finished.unsaved, None
    assert snapshot is not None
    return snapshot.write(folder)


def write_mixtures(
    finished: Finished, parts: Sequence[Part], folder: UPath, held_out: float, seed: int
) -> None:
    """Documents keep to their labels here, unless they are held out: those show what the model predicts."""
    scorer, tables = finished.scorer, list(map(read_part, parts))
    features = [features_of(scorer.source, table).values for table in tables]
    if isinstance(scorer.source, Labels):
        for part, values in zip(parts, features, strict=True):
            values[held_out_in(part, seed, held_out)] = -1
    place = " or ".join(str(part.path) for part in parts)
    for part, rows in zip(parts, rows_of_each(scorer, tables, place, features), strict=True):
        write_rows(folder / "document_topics" / part.path.name, rows)
