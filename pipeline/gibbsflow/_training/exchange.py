"""How deltas travel between workers: cut into bands of words, each summed on a worker of its own.

One tree for the whole table would push every delta through its root. With a tree for each band, a worker
sends and receives about as much as it made.
"""

from typing import NamedTuple

import numpy as np

from gibbsflow._training.learning import add_histograms
from gibbsflow._training.shard import Delta
from gibbsflow_kernels.layout import Cells, offsets

FAN_IN = 8
OWN, TOTAL = "own", "total"
"""The first and the last stage of a band's way."""
_TOKENS_FOR_A_BAND = 2_000_000
"""Of each worker. A smaller band's task costs more than it saves."""


def count_bands(tokens: int, words: int, ranks: int) -> int:
    return max(1, min(tokens // ranks // _TOKENS_FOR_A_BAND, ranks, words, FAN_IN))


class Stop(NamedTuple):
    """A task on a band's way: `rank` adds up `terms` deltas of one stage, and sends the sum on."""

    rank: int
    stage: str
    terms: int
    next_stage: str
    next_ranks: list[int]


def _groups(ranks: int) -> list[range]:
    return [range(ranks)[start : start + FAN_IN] for start in range(0, ranks, FAN_IN)]


def first_stop(rank: int, band: int, ranks: int) -> int:
    """The rank that sums a band for the group of workers that `rank` is in."""
    group = _groups(ranks)[rank // FAN_IN]
    return group[band % len(group)]


def route(band: int, ranks: int) -> list[Stop]:
    """A band's tree. Past FAN_IN workers, the groups' sums go up to a root, and the total comes back down."""
    groups = _groups(ranks)
    hosts = [first_stop(group[0], band, ranks) for group in groups]
    if len(groups) == 1:
        return [Stop(hosts[0], OWN, ranks, TOTAL, list(range(ranks)))]
    root = hosts[band % len(hosts)]
    return [
        *(Stop(host, OWN, len(group), "up", [root]) for host, group in zip(hosts, groups, strict=True)),
        Stop(root, "up", len(hosts), "down", hosts),
        *(Stop(host, "down", 1, TOTAL, list(group)) for host, group in zip(hosts, groups, strict=True)),
    ]


def cut_words(sizes: np.ndarray, bands: int) -> np.ndarray:
    """Where each band starts, and where the last ends. None is empty, and their words' sizes add up alike."""
    cells = offsets(sizes)
    cuts = np.searchsorted(cells, cells[-1] * np.arange(bands + 1) / bands)
    spare = np.arange(bands + 1)
    cuts = np.maximum.accumulate(np.minimum(cuts - spare, len(sizes) - bands)) + spare
    cuts[-1] = len(sizes)
    return cuts


def split(delta: Delta, cuts: np.ndarray) -> list[Delta]:
    """The bands of a worker's delta. The evidence goes with the first."""
    assert isinstance(delta.cells, Cells)
    lengths, topics, counts = delta.cells
    at = offsets(lengths)[cuts]
    return [
        Delta(
            int(first),
            Cells(lengths[first:last], topics[begin:end], counts[begin:end]),
            None if first else delta.evidence,
        )
        for first, last, begin, end in zip(cuts, cuts[1:], at, at[1:], strict=False)
    ]


def add_up(deltas: list[Delta], topics: int) -> Delta:
    """The sum of several workers' deltas for one band."""
    from gibbsflow_kernels.cpu.cells import sum_cells

    if len(deltas) == 1:
        return deltas[0]
    cells = sum_cells([delta.cells for delta in deltas if isinstance(delta.cells, Cells)], topics)
    evidence = [delta.evidence for delta in deltas if delta.evidence is not None]
    return Delta(deltas[0].first, cells, add_histograms(evidence) if evidence else None)
