"""A worker's share of the documents and their topics, from the store onto its device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gibbsflow._inference.scorer import device_for
from gibbsflow._steering.origin import Origin
from gibbsflow._store.corpus import Part, read_part, read_part_words
from gibbsflow._store.state import State, read_assignments
from gibbsflow._training.capacity import Share
from gibbsflow._training.documents import Documents, Piece, in_slabs
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.layout import LABELS, SOFTMAX, Cells, offsets
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table


class Loaded(NamedTuple):
    documents: Documents
    standing: Cells | None
    """Counts that stay in the table besides those of the sampled documents."""


def load(recipe: Recipe, parts: list[Part], share: Share, state: State, origin: Origin | None) -> Loaded:
    """The share's documents, with the topics that they have in `state`, or else with their first ones."""
    device = device_for(share.device, share.threads, recipe.topics)
    with ThreadPoolExecutor(share.threads + 1) as pool:
        compiling = pool.submit(device.warm_up, recipe.topics, state.priors.kind)
        documents = Documents(recipe, device, _read_share(recipe, parts, share, pool), share.resident_bytes)
        compiling.result()
        if state.folder is not None:
            for first, batch in documents.slabs:
                batch.set_topics(read_assignments(state, first, batch.lengths, pool).topics)
        elif origin is not None:
            cells, priors = origin.guide()
            documents.infer(Table(device, cells, _guiding(priors, state.priors)))
        else:
            documents.randomise(state.priors.link(device))
    return Loaded(documents, origin.standing() if origin else None)


def _guiding(earlier: Priors, own: Priors) -> Priors:
    """Words alone guide the first topics, as a link may not know a topic yet.

    Labels always hold. So do centroids, if every topic has one: a short text's words may say next to nothing,
    and the centroids would then be learned from chance.
    """
    if own.kind == SOFTMAX and own.weights.any(axis=0).all():
        return replace(own, beta=earlier.beta)
    common = Priors(earlier.alpha, earlier.beta)
    return replace(common, kind=LABELS, weights=own.weights) if own.kind == LABELS else common


def _read_share(
    recipe: Recipe, parts: list[Part], share: Share, pool: ThreadPoolExecutor
) -> Iterator[list[Piece]]:
    """Rank r of n has the documents whose first token is in the r-th n-th of the parts."""

    def rank_of(tokens: np.ndarray) -> np.ndarray:
        return np.minimum(tokens * share.ranks // recipe.tokens, share.ranks - 1)

    def read(number: int) -> Piece:
        lengths, words = read_part_words(parts[number], recipe.words)
        starts = offsets(lengths)
        ranks = rank_of(first_tokens[number] + starts[:-1])
        begin, end = np.searchsorted(ranks, [share.rank, share.rank + 1])
        first = parts[number].first + int(begin)
        features = None
        if source := recipe.source:
            features = source.features(read_part(parts[number], list(source.columns))[begin:end])
        return Piece.of(recipe, first, lengths[begin:end], words[starts[begin] : starts[end]], features)

    first_tokens = offsets(np.array([part.tokens for part in parts]))
    overlapping = (rank_of(first_tokens[:-1]) <= share.rank) & (share.rank <= rank_of(first_tokens[1:]))
    own = np.flatnonzero(overlapping)
    has_gap = [parts[a].first + parts[a].documents != parts[b].first for a, b in pairwise(own)]
    reading = None
    for consecutive in np.split(own, np.flatnonzero(has_gap) + 1):
        sized = [(number, parts[number].tokens) for number in consecutive]
        for numbers in in_slabs(sized, share.slab_tokens):
            earlier, reading = reading, pool.map(read, numbers)  # It is read while the earlier one is loaded.
            if earlier is not None:
                yield list(earlier)
    yield list(reading or [])
