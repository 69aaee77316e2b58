"""What runs on workers, named as it reads on the dashboard. Trailing `_after` arguments only order tasks."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from distributed import secede
from upath import UPath

from gibbsflow._corpus.corpus import Part
from gibbsflow._inference.scorer import Scorer, write_rows
from gibbsflow._storage.files import read_table
from gibbsflow._training import exchange, results
from gibbsflow._training.capacity import Allowance
from gibbsflow._training.checkpoint import File, State
from gibbsflow._training.documents import Documents
from gibbsflow._training.measures import Report
from gibbsflow._training.recipe import WAVES, Recipe
from gibbsflow._training.seats import Place, Seat, collect, open_seat, seated
from gibbsflow._training.shard import Delta, Shard
from gibbsflow._training.steering import as_matrix
from gibbsflow_kernels.device import open_device
from gibbsflow_kernels.priors import Priors

COUNTS = -1
"""In place of a step, for the exchange of the first counts."""


def load(place: Place, client: str, recipe: Recipe, allowance: Allowance) -> np.ndarray:
    """Read this rank's documents while the kernels compile. Returns how often each word occurs in them."""
    open_seat(place, client)
    with seated(place) as seat, ThreadPoolExecutor(1) as pool:
        seat.device = open_device(allowance.device, allowance.threads)
        compiling = pool.submit(seat.device.warm_up, recipe.topics)
        seat.documents = Documents(recipe, seat.device, allowance)
        compiling.result()
        return seat.documents.word_counts


def count_words(*counts: np.ndarray) -> np.ndarray:
    return np.sum(counts, axis=0)


def count_topics(place: Place, recipe: Recipe, state: State, ranks: int, word_counts: np.ndarray) -> int:
    """Returns the tokens that all workers train on."""
    room = (
        word_counts
        if recipe.seeds is None
        else word_counts + as_matrix(recipe.seeds, recipe.topics).sum(axis=1)
    )
    with seated(place) as seat:
        seat.shard = Shard(recipe, seat.device, seat.documents, room, place.rank, ranks)
        del seat.documents
        seat.cuts = exchange.cut_words(
            room, recipe.topics, exchange.count_bands(recipe.tokens, recipe.words, ranks)
        )
        _post(seat, COUNTS, seat.shard.count(state))
    return int(word_counts.sum())


def begin(place: Place, state: State, *_after: Any) -> None:
    with seated(place) as seat:
        seat.shard.begin(state, seat.shard.inbox.pop(COUNTS, []))


def sample(place: Place, step: int, *_after: Any) -> Report | None:
    """One step. It may arrive during the step before, and so starts without a word from the scheduler."""
    secede()  # The exchange runs meanwhile, even on a worker with one thread.
    with seated(place) as seat:
        with seat.turn(step):
            delta, report = seat.shard.sample()
        _post(seat, step, delta)
    return report


def sample_alone(place: Place, step: int, last: int, seconds: float) -> list[Report]:
    """With nothing to exchange, whole iterations follow each other until `last` or for about `seconds`."""
    reports: list[Report | None] = []
    deadline = time.monotonic() + seconds
    with seated(place) as seat, seat.turn(step):
        while not reports or (seat.shard.step < last * WAVES and time.monotonic() < deadline):
            for _ in range(WAVES):
                seat.shard.sample()
            reports.append(seat.shard.settle())
    return [report for report in reports if report]


def _post(seat: Seat, step: int, delta: Delta) -> None:
    if delta.cells is not None:
        seat.outbox.update({(step, band): each for band, each in enumerate(exchange.split(delta, seat.cuts))})


def reduce(run: str, step: int, band: int, topics: int, sources: dict[int, str], *_after: Any) -> Delta:
    return exchange.add_up(collect(run, step, band, sources), topics)


def reduce_further(topics: int, *sums: Delta) -> Delta:
    return exchange.add_up(list(sums), topics)


def relay(total: Delta) -> Delta:
    return total


def broadcast(place: Place, step: int, *bands: Delta) -> None:
    with seated(place) as seat:
        seat.shard.inbox[step] = list(bands)


def settle(place: Place, step: int, *_after: Any) -> Report | None:
    with seated(place) as seat, seat.turn(step):
        return seat.shard.settle()


def record(*reports: Report) -> list[Report]:
    return list(reports)


def save(place: Place, step: int, folder: UPath) -> tuple[Priors, list[File]]:
    with seated(place) as seat, seat.turn(step):
        return seat.shard.priors, seat.shard.save(folder, with_pending=place.rank == 0)


def finish(place: Place, step: int, names: list[str | None]) -> None:
    with seated(place) as seat, seat.turn(step):
        seat.scorer = Scorer(seat.shard.finish(), names)


def write_topics(place: Place, corpus: UPath, folder: UPath, names: list[str | None], *_after: Any) -> None:
    with seated(place) as seat:
        results.write_topics(
            folder, corpus, seat.shard.recipe, seat.shard.table.cells(), seat.shard.priors, names
        )


def write_mixtures(place: Place, part: Part, folder: UPath, *_after: Any) -> None:
    with seated(place) as seat:
        write_rows(
            folder / "document_topics" / part.path.name, seat.scorer.rows(read_table(part.path), part.path)
        )
