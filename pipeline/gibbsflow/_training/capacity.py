"""Which workers train, and how each uses its memory. A job that cannot fit is refused here."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from gibbsflow._cluster.survey import WorkerInfo, WorkerPool
from gibbsflow._errors import InputError
from gibbsflow._inference.scorer import BYTES_PER_TOKEN
from gibbsflow._logs import logger
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._training.config import WAVES, SamplerConfig
from gibbsflow_kernels.batch import batch_bytes
from gibbsflow_kernels.layout import BUFFERS_IN_TRANSIT, MAX_WORD_COUNT, MOST_OWN_ALPHAS, STREAMS
from gibbsflow_kernels.table import merging_bytes, table_bytes

MOST_TOKENS_OF_A_WORD = MAX_WORD_COUNT // 2
"""The other half of a count's range is left for seed words."""

_SLAB_TOKENS = {"cpu": 1 << 24, "gpu": 1 << 27}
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


class RankPlan(NamedTuple):
    """One worker's part in a run."""

    rank: int
    ranks: int
    device: str
    threads: int
    slab_tokens: int
    """Tokens that are loaded, offloaded or saved together."""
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
    config: SamplerConfig,
    word_counts: np.ndarray,
    *,
    exchange: str = "dask",
    wanted: int | None = None,
    cap: int | None = None,
    part_tokens: int = 0,
    features: int = 0,
) -> list[tuple[WorkerInfo, RankPlan]]:
    """The workers that will train, by rank. They are the best that fit: as many as `wanted`, or as pay.

    `cap` is the most memory to use on a GPU, and `part_tokens` is the size of the corpus's largest part file.
    Each document has so many `features`.
    """

    def needs_on(count: int) -> _Needs:
        # The cells that NCCL gathers take up to as much as the changes do, for each step under way.
        changes = (1 + config.lag) * (2 if exchange == "nccl" and count > 1 else 1)
        table = table_bytes(word_counts, config.first_topics, changes)
        if config.merging.surplus:
            table += merging_bytes(word_counts, config.first_topics)
        token = batch_bytes(0, 1) + 4 * features * config.documents // config.tokens
        if features and pool.device == "gpu":
            table += STREAMS * 12 * min(MOST_OWN_ALPHAS, config.documents * config.first_topics)
        return _Needs(
            table,
            batch_bytes(config.documents, config.tokens, features),
            BYTES_PER_TOKEN * part_tokens,
            token,
        )

    if pool.device == "gpu":
        pool = WorkerPool("gpu", _best_gpus(pool.workers, wanted, needs_on, cap, config, exchange))
    elif config.waves > WAVES:  # The corpus is small, and exchanging would take far longer than sampling.
        wanted = wanted or 1
    pool = pool.first(wanted)
    needs = needs_on(len(pool.workers))
    return [(worker, _rank_plan(pool, rank, config, needs, cap)) for rank, worker in enumerate(pool.workers)]


def _best_gpus(
    workers: list[WorkerInfo],
    wanted: int | None,
    needs_on: Callable[[int], _Needs],
    cap: int | None,
    config: SamplerConfig,
    exchange: str,
) -> list[WorkerInfo]:
    """If none has room for the table, the plan of the best one refuses the job."""

    def holds_table(worker: WorkerInfo, needs: _Needs) -> bool:
        return _room(worker, needs, cap) >= needs.mixtures

    def best(count: int) -> tuple[list[WorkerInfo], bool]:
        """So many GPUs, and whether the documents can stay on them."""
        needs = needs_on(count)

        def merit(worker: WorkerInfo) -> tuple[bool, bool, float, int]:
            is_resident = _fit(needs.documents // count, _room(worker, needs, cap))
            return holds_table(worker, needs), is_resident, worker.multiprocessors, worker.memory

        chosen = sorted(workers, key=merit, reverse=True)[:count]
        return sorted(chosen, key=lambda worker: (worker.host, worker.address)), merit(chosen[-1])[1]

    needs = needs_on(min(wanted or len(workers), len(workers)))
    workers = [worker for worker in workers if holds_table(worker, needs)] or workers
    if wanted:
        return best(min(wanted, len(workers)))[0]
    groups = {count: best(count) for count in range(1, len(workers) + 1)}
    fastest = max(worker.multiprocessors for worker in workers)
    paying = min(groups, key=lambda count: _run_seconds(config, groups[count][0], fastest, exchange))
    # Streaming is slower than a GPU more, or a busy GPU fewer.
    resident = [count for count, (_, is_resident) in groups.items() if is_resident]
    return groups[min(resident, key=lambda count: abs(count - paying), default=len(workers))][0]


def quickest_iteration(config: SamplerConfig) -> float:
    """The seconds that an iteration takes on one GPU, at best."""
    slowdown = max(config.topics / 128, 1) ** 0.5
    return config.tokens * slowdown / _FASTEST_GPU


def _run_seconds(config: SamplerConfig, workers: list[WorkerInfo], fastest: float, exchange: str) -> float:
    """Each gets the same work, so all wait for the slowest. Exchanging costs the same among any number."""
    slowdown = fastest / min(worker.multiprocessors for worker in workers)
    sampling = config.iterations * quickest_iteration(config) * slowdown / len(workers)
    exchanging = _START_SECONDS[exchange] + config.iterations * config.waves * _STEP_SECONDS[exchange]
    return sampling + exchanging * (len(workers) > 1)


def _room(worker: WorkerInfo, needs: _Needs, cap: int | None) -> float:
    """Bytes left for documents on a GPU."""
    return _USABLE * min(worker.memory, cap or worker.memory) - needs.table


def _fit(document_bytes: int, room: float) -> bool:
    """Whether documents can stay on a GPU. While a slab is being regrouped, it is there twice."""
    return document_bytes + min(document_bytes, batch_bytes(0, _SLAB_TOKENS["gpu"])) <= room


def _rank_plan(
    pool: WorkerPool, rank: int, config: SamplerConfig, needs: _Needs, cap: int | None
) -> RankPlan:
    def require(kind: str, needed: float, free: int) -> None:
        if needed > free:
            plain = f"give --no-merge, without which it starts with {config.first_topics:,} topics, "
            raise InputError(
                f"This job needs about {format_bytes(int(needed))} of {kind} on each worker, and "
                f"{worker.host} has {format_bytes(free)} for one. Every worker holds the whole table, "
                f"{format_bytes(needs.table)} for {config.words:,} words and {config.topics:,} topics: "
                f"{plain if config.merging.surplus else ''}lower --topics, or prepare with --max-words. "
                f"They share the documents, {format_bytes(needs.documents)}: add workers, or prepare with "
                "--sample."
            )

    worker, ranks = pool.workers[rank], len(pool.workers)
    own_bytes = needs.documents // ranks
    host_memory = worker.host_memory // Counter(each.host for each in pool.workers)[worker.host]
    slab, resident = _SLAB_TOKENS[pool.device] * batch_bytes(0, 1) // needs.token, float("inf")
    if pool.device == "cpu":
        require("memory", needs.table + own_bytes + needs.mixtures, host_memory)
        return RankPlan(rank, ranks, "cpu", worker.threads, slab, resident)

    free = min(worker.memory, cap or worker.memory)
    require("free GPU memory", (needs.table + needs.mixtures) / _USABLE, free)
    room = _room(worker, needs, cap)
    if not _fit(own_bytes, room):
        # A buffer in transit holds at most one slab. The buffers may take most of the room,
        # as each costs the host the same, however small.
        slab = min(slab // 4, max(int(0.8 * room) // (BUFFERS_IN_TRANSIT * needs.token), 1))
        resident = max(room - BUFFERS_IN_TRANSIT * slab * needs.token, 0)
    if own_bytes > resident:
        require("host memory", own_bytes - resident, host_memory)
        if rank == 0:
            streamed = 100 - 100 * resident / own_bytes
            logger.info("Streaming %.0f%% of the documents from host memory.", streamed)
    beside_mixtures = room - _SPARE_ROOM * needs.mixtures
    has_spare_room, infers_while_saving = beside_mixtures >= 0, _fit(own_bytes, beside_mixtures)
    threads = max(worker.threads, 4)
    return RankPlan(rank, ranks, "gpu", threads, slab, resident, has_spare_room, infers_while_saving)


def check_counts(corpus: StoredCorpus) -> None:
    if not corpus.tokens:
        raise InputError(f"{corpus.path} has no tokens to train on.", "Prepare it with looser filters.")
    vocabulary = corpus.vocabulary
    commonest = vocabulary.take([np.argmax(vocabulary["count"].to_numpy())]).to_pylist()[0]
    if commonest["count"] > MOST_TOKENS_OF_A_WORD:
        raise InputError(
            f"{commonest['word']!r} occurs {commonest['count']:,} times in {corpus.path}, above the limit of "
            f"{MOST_TOKENS_OF_A_WORD:,} for one word.",
            "Prepare the corpus with it among the --stop-words.",
        )
