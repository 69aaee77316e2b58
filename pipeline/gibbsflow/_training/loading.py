"""A worker's share of the documents and their topics, from the store onto its device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gibbsflow._inference.scorer import device_for
from gibbsflow._store.corpus import Part, read_part_words
from gibbsflow._store.state import State, read_assignments
from gibbsflow._training.capacity import RankPlan
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.documents import Documents, Piece, in_slabs
from gibbsflow._training.warm_start import WarmStart
from gibbsflow_kernels.layout import SparseCounts, offsets
from gibbsflow_kernels.table import Table


class Loaded(NamedTuple):
    documents: Documents
    frozen: SparseCounts | None
    """Counts that stay in the table besides those of the sampled documents."""


def load(
    config: SamplerConfig, parts: list[Part], rank_plan: RankPlan, state: State, warm_start: WarmStart | None
) -> Loaded:
    """The share's documents, with the topics that they have in `state`, or else with their first ones."""
    device = device_for(rank_plan.device, rank_plan.threads, config.first_topics)
    with ThreadPoolExecutor(rank_plan.threads + 1) as pool:
        compiling = pool.submit(device.warm_up, config.topics, state.priors.kind)
        documents = Documents(
            config, device, _read_share(config, parts, rank_plan, pool), rank_plan.resident_bytes
        )
        compiling.result()
        if state.folder is not None:
            for first, batch in documents.slabs:
                batch.set_topics(read_assignments(state, first, batch.lengths, pool).topics)
        elif warm_start is not None:
            cells, earlier = warm_start.model_to_infer_by()
            documents.infer(Table(device, cells, config.prior.for_warm_start(earlier, state.priors)))
        else:
            documents.randomise(state.priors.link(device))
    return Loaded(documents, warm_start.frozen_counts() if warm_start else None)


def _read_share(
    config: SamplerConfig, parts: list[Part], rank_plan: RankPlan, pool: ThreadPoolExecutor
) -> Iterator[list[Piece]]:
    """Rank r of n has the documents whose first token is in the r-th n-th of the parts."""

    def rank_of(tokens: np.ndarray) -> np.ndarray:
        return np.minimum(tokens * rank_plan.ranks // config.tokens, rank_plan.ranks - 1)

    def read(number: int) -> Piece:
        lengths, words = read_part_words(parts[number], config.words)
        starts = offsets(lengths)
        ranks = rank_of(first_tokens[number] + starts[:-1])
        begin, end = np.searchsorted(ranks, [rank_plan.rank, rank_plan.rank + 1])
        first = parts[number].first + int(begin)
        prior = config.prior
        features = prior.training_features(parts[number], slice(begin, end)) if prior.columns else None
        return Piece.of(config, first, lengths[begin:end], words[starts[begin] : starts[end]], features)

    first_tokens = offsets(np.array([part.tokens for part in parts]))
    overlapping = (rank_of(first_tokens[:-1]) <= rank_plan.rank) & (
        rank_plan.rank <= rank_of(first_tokens[1:])
    )
    own = np.flatnonzero(overlapping)
    has_gap = [parts[a].first + parts[a].documents != parts[b].first for a, b in pairwise(own)]
    reading = None
    for consecutive in np.split(own, np.flatnonzero(has_gap) + 1):
        sized = [(number, parts[number].tokens) for number in consecutive]
        for numbers in in_slabs(sized, rank_plan.slab_tokens):
            earlier, reading = reading, pool.map(read, numbers)  # It is read while the earlier one is loaded.
            if earlier is not None:
                yield list(earlier)
    yield list(reading or [])
