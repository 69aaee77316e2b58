"""The pass over every document's mixture: sums by period and by group, and the most typical documents."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from distributed import Client
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._analysis.clusters import cluster_hashes
from gibbsflow._analysis.shares import ShareSums
from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._columns.axes import Axis
from gibbsflow._errors import InputError
from gibbsflow._store.files import read_table
from gibbsflow._store.mixtures import TOPICS, Level

_CELLS_AT_ONCE = 2**23
_CANDIDATE = np.dtype([("topic", "i4"), ("score", "f8"), ("part", "i4"), ("row", "i4"), ("weight", "f4")])


class SumRequest(NamedTuple):
    topics: int
    axes: tuple[Axis, ...]
    clusters: Sequence[str | None]
    """For each axis, the kept column of its clusters, if it has one."""
    candidates: int
    """How many typical documents to find for each topic."""
    short: float
    """A document of this many tokens scores half its weight, as a very short one says little of a topic."""
    level: Level = TOPICS


class MixtureSums(NamedTuple):
    leading: np.ndarray
    """(topics,) The documents in which each topic is the largest."""
    shares: list[ShareSums]
    """For each axis."""
    candidates: np.ndarray
    """The candidates for typical documents, by topic and then best first."""


def sum_mixtures(
    client: Client | None, parts: Sequence[tuple[UPath, int]], request: SumRequest
) -> MixtureSums:
    """`parts` are the files of `document_topics`, each with its number of documents."""
    calls = [(path, documents, number, request) for number, (path, documents) in enumerate(parts)]
    merge = partial(merge_sums, request.candidates)
    # With thousands of topics one part's sums are large, so only a few parts are in hand at a time.
    cells = request.topics * (1 + sum(map(len, request.axes)))
    step = max(2, _CELLS_AT_ONCE // cells)
    batches = (
        map_reduce(client, sum_part, calls[at : at + step], merge) for at in range(0, len(calls), step)
    )
    return reduce(lambda total, batch: merge([total, batch]), batches)


def sum_part(path: UPath, documents: int, number: int, request: SumRequest) -> MixtureSums:
    size, level = request.topics, request.level
    for_axes = {name for axis in request.axes for name in ("id", axis.column)}
    for_axes.update(filter(None, request.clusters))
    table = read_table(path, list({"tokens", level.top, level.numbers, level.weights, *for_axes}))
    lists, lengths = table[level.numbers].combine_chunks(), table["tokens"].to_numpy()
    topics, weights = lists.flatten().to_numpy(), table[level.weights].combine_chunks().flatten().to_numpy()
    if len(table) != documents or topics.view(np.uint32).max(initial=0) >= size:
        raise InputError(f"{path} is not the file that model.json lists.", "Restore it, or train again.")
    rows = lists.value_parent_indices().to_numpy()
    tokens = weights * lengths[rows]
    scores = tokens / (lengths[rows] + request.short)
    sums = MixtureSums(
        leading=np.bincount(table[level.top].drop_null().to_numpy(), minlength=size),
        shares=[],
        candidates=_candidates(topics, scores, rows, weights, request),
    )
    sums.candidates["part"] = number
    for axis, cluster in zip(request.axes, request.clusters, strict=True):
        counts = csr_array((tokens, topics, lists.offsets.to_numpy()), (documents, size), float)
        bins = axis.numbers(table[axis.column].combine_chunks())
        clusters = cluster_hashes(table, cluster) if cluster else None
        sums.shares.append(ShareSums.of(counts, table["id"].combine_chunks(), bins, len(axis) + 1, clusters))
    return sums


def _candidates(
    topics: np.ndarray, scores: np.ndarray, rows: np.ndarray, weights: np.ndarray, request: SumRequest
) -> np.ndarray:
    # Scatter the documents over buckets. The n-th highest of the buckets' maxima is a lower bound on the
    # n-th highest score. Few entries reach it, and only those need sorting.
    buckets = 2 * request.candidates
    maxima = np.zeros((request.topics, buckets))
    np.maximum.at(maxima.reshape(-1), topics * buckets + rows % buckets, scores)
    kept = np.flatnonzero(scores >= np.sort(maxima)[:, -request.candidates][topics])
    found = np.zeros(len(kept), _CANDIDATE)
    for name, values in {"topic": topics, "score": scores, "row": rows, "weight": weights}.items():
        found[name] = values[kept]
    return _best(found, request.candidates)


def _best(found: np.ndarray, most: int) -> np.ndarray:
    """Each topic's `most` candidates of the highest score. Of equals, the earlier document wins."""
    found = found[np.lexsort((-found["score"], found["topic"]))]
    return found[np.arange(len(found)) - np.searchsorted(found["topic"], found["topic"]) < most]


def merge_sums(most: int, sums: list[MixtureSums]) -> MixtureSums:
    leading, shares, candidates = zip(*sums, strict=True)
    return MixtureSums(
        np.sum(leading, axis=0),
        [reduce(ShareSums.plus, each) for each in zip(*shares, strict=True)],
        _best(np.concatenate(candidates), most),
    )
