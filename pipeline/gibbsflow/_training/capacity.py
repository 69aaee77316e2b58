"""Which workers train, and how each uses its memory. A job that cannot fit is refused here."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from gibbsflow._cluster.survey import WorkerInfo, WorkerPool
from gibbsflow._errors import InputError
from gibbsflow._inference.scorer import BYTES_PER_TOKEN
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.batch import batch_bytes
from gibbsflow_kernels.layout import MAX_WORD_COUNT, MOST_OWN_ALPHAS, STREAMS
from gibbsflow_kernels.table import table_bytes

logger = logging.getLogger("gibbsflow")

MOST_TOKENS_OF_A_WORD = MAX_WORD_COUNT // 2
"""The other half of a count's range is left for seed words."""

_SLAB_TOKENS = {"cpu": 1 << 24, "gpu": 1 << 27}
_SLABS_IN_TRANSIT = 4
_SPARE_ROOM = 8
"""In units of what one part's mixtures need. It holds a group of four, and three groups that wait."""
_USABLE = 0.9
"""Of a GPU's memory. The rest is for changes in transit and for fragments."""

# To judge whether another GPU pays. All lean towards fewer GPUs; docs/performance.md has the measurements.
_FASTEST_GPU = 2e10
"""Tokens a second at up to 128 topics. The speed falls with about the square root of the topics."""
_STEP_SECONDS = {"dask": 0.14, "nccl": 0.002}
"""What each exchange adds to a step."""
_START_SECONDS = {"dask": 0.0, "nccl": 3.0}


class Share(NamedTuple):
    """One worker's part in a run."""

    rank: int
    ranks: int
    device: str
    threads: int
    slab_tokens: int
    """Tokens that are loaded, parked or saved together."""
    resident_bytes: float
    """Documents beyond this stay in pinned host memory, and are streamed through the GPU."""
    has_spare_room: bool = True
    """Whether the mixtures of several parts may be worked out together, while others wait on the device."""
    infers_while_saving: bool = False
    """Saving leaves a GPU idle. So it starts on the mixtures meanwhile, if they fit beside its documents."""


class _Needs(NamedTuple):
    """A job's memory, in bytes."""

    table: int
    """On every worker."""
    documents: int
    """Shared among the workers."""
    mixtures: int
    """For those of one part file, which can be worked out once the documents have been freed."""
    token: int
    """With its part of its document's features."""


def assign(
    pool: WorkerPool,
    recipe: Recipe,
    word_counts: np.ndarray,
    *,
    exchange: str = "dask",
    use_all: bool = False,
    cap: int | None = None,
    part_tokens: int = 0,
    features: int = 0,
) -> list[tuple[WorkerInfo, Share]]:
    """The workers that will train, by rank. Unless `use_all`, GPUs that would not pay are left out.

    `cap` is the most memory to use on a GPU, and `part_tokens` is the size of the corpus's largest part file.
    Each document has so many `features`.
    """

    def needs_on(count: int) -> _Needs:
        # The cells that NCCL gathers take up to as much as the changes do, for each step under way.
        changes = (1 + recipe.lag) * (2 if exchange == "nccl" and count > 1 else 1)
        table = table_bytes(word_counts, recipe.topics, changes)
        token = batch_bytes(0, 1) + 4 * features * recipe.documents // recipe.tokens
        if features and pool.device == "gpu":
            table += STREAMS * 12 * min(MOST_OWN_ALPHAS, recipe.documents * recipe.topics)
        return _Needs(
            table,
            batch_bytes(recipe.documents, recipe.tokens, features),
            BYTES_PER_TOKEN * part_tokens,
            token,
        )

    def resident_on(count: int) -> bool:
        needs = needs_on(count)
        return all(_fit(needs.documents // count, _room(worker, needs, cap)) for worker in workers[:count])

    workers = pool.workers
    if pool.device == "gpu" and not use_all:
        # Streaming is slower than another GPU.
        counts = range(_gpus_that_pay(recipe, len(workers), exchange), len(workers))
        if count := next(filter(resident_on, counts), None):
            logger.info(
                "Using %d of %d GPUs: more would spend longer exchanging counts than they save. "
                "--workers overrides this.",
                count,
                len(workers),
            )
            workers = workers[:count]
    pool, needs = pool.first(len(workers)), needs_on(len(workers))
    return [(worker, _share(pool, rank, recipe, needs, cap)) for rank, worker in enumerate(workers)]


def quickest_iteration(recipe: Recipe) -> float:
    """The seconds that an iteration takes on one GPU, at best."""
    slowdown = max(recipe.topics / 128, 1) ** 0.5
    return recipe.tokens * slowdown / _FASTEST_GPU


def _gpus_that_pay(recipe: Recipe, present: int, exchange: str) -> int:
    """The work is shared out and the exchange costs the same among any number, so all pay or one does."""
    alone = recipe.iterations * quickest_iteration(recipe)
    exchanging = _START_SECONDS[exchange] + recipe.iterations * recipe.waves * _STEP_SECONDS[exchange]
    return present if alone / present + exchanging < alone else 1


def _room(worker: WorkerInfo, needs: _Needs, cap: int | None) -> float:
    """Bytes left for documents on a GPU."""
    return _USABLE * min(worker.memory, cap or worker.memory) - needs.table


def _fit(document_bytes: int, room: float) -> bool:
    """Whether documents can stay on a GPU. While a slab is being regrouped, it is there twice."""
    return document_bytes + min(document_bytes, batch_bytes(0, _SLAB_TOKENS["gpu"])) <= room


def _share(pool: WorkerPool, rank: int, recipe: Recipe, needs: _Needs, cap: int | None) -> Share:
    def require(kind: str, needed: float, free: int) -> None:
        if needed > free:
            raise InputError(
                f"This job needs about {format_bytes(int(needed))} of {kind} on each worker, and "
                f"{worker.host} has {format_bytes(free)} for one. Every worker holds the whole table, "
                f"{format_bytes(needs.table)} for {recipe.words:,} words and {recipe.topics:,} topics: lower "
                "--topics, or prepare with --max-words. They share the documents, "
                f"{format_bytes(needs.documents)}: add workers, or prepare with --sample."
            )

    worker, ranks = pool.workers[rank], len(pool.workers)
    own_bytes = needs.documents // ranks
    host_memory = worker.host_memory // Counter(each.host for each in pool.workers)[worker.host]
    slab, resident = _SLAB_TOKENS[pool.device] * batch_bytes(0, 1) // needs.token, float("inf")
    if pool.device == "cpu":
        require("memory", needs.table + own_bytes + needs.mixtures, host_memory)
        return Share(rank, ranks, "cpu", worker.threads, slab, resident)

    require("GPU memory", (needs.table + needs.mixtures) / _USABLE, min(worker.memory, cap or worker.memory))
    room = _room(worker, needs, cap)
    if not _fit(own_bytes, room):
        # The slabs in transit may take most of the room, as each costs the host the same, however small.
        slab = min(slab // 4, max(int(0.8 * room) // (_SLABS_IN_TRANSIT * needs.token), 1))
        resident = max(room - _SLABS_IN_TRANSIT * slab * needs.token, 0)
    if own_bytes > resident:
        require("host memory", own_bytes - resident, host_memory)
        if rank == 0:
            streamed = 100 - 100 * resident / own_bytes
            logger.info("Streaming %.0f%% of the documents from host memory.", streamed)
    beside_mixtures = room - _SPARE_ROOM * needs.mixtures
    has_spare_room, infers_while_saving = beside_mixtures >= 0, _fit(own_bytes, beside_mixtures)
    threads = max(worker.threads, 4)
    return Share(rank, ranks, "gpu", threads, slab, resident, has_spare_room, infers_while_saving)
