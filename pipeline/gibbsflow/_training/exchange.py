"""How deltas travel between workers: cut into bands of words, each summed on a worker of its own.

One tree for the whole table would push every delta through its root. With a tree for each band, a worker
sends and receives about as much as it made.
"""

import numpy as np

from gibbsflow._training.learning import add_histograms
from gibbsflow._training.shard import Delta
from gibbsflow_kernels.layout import Cells, offsets

FAN_IN = 8
_TOKENS_FOR_A_BAND = 2_000_000
"""Of each worker. A smaller band's task costs more than it saves."""


def count_bands(tokens: int, words: int, ranks: int) -> int:
    return max(1, min(tokens // ranks // _TOKENS_FOR_A_BAND, ranks, words, FAN_IN))


def cut_words(word_counts: np.ndarray, topics: int, bands: int) -> np.ndarray:
    """Where each band starts, and where the last ends. None is empty, and they have about as many cells."""
    cells = offsets(np.minimum(word_counts, topics) ** 0.5 // 1)
    cuts = np.searchsorted(cells, cells[-1] * np.arange(bands + 1) / bands)
    spare = np.arange(bands + 1)
    cuts = np.maximum.accumulate(np.minimum(cuts - spare, len(word_counts) - bands)) + spare
    cuts[-1] = len(word_counts)
    return cuts


def _narrow(counts: np.ndarray) -> np.ndarray:
    largest = max(int(counts.max(initial=0)), -int(counts.min(initial=0)))
    return counts.astype(np.min_scalar_type(-largest - 1), copy=False)


def _for_the_wire(cells: Cells) -> Cells:
    return Cells(_narrow(cells.lengths), cells.topics, _narrow(cells.counts))


def split(delta: Delta, cuts: np.ndarray) -> list[Delta]:
    """The bands of a worker's delta. The evidence goes with the first."""
    assert delta.cells is not None
    lengths, topics, counts = delta.cells
    at = offsets(lengths)[cuts]
    return [
        Delta(
            int(first),
            _for_the_wire(Cells(lengths[first:last], topics[begin:end], counts[begin:end])),
            None if first else delta.evidence,
        )
        for first, last, begin, end in zip(cuts, cuts[1:], at, at[1:], strict=False)
    ]


def add_up(deltas: list[Delta], topics: int) -> Delta:
    """The sum of several workers' deltas for one band."""
    from gibbsflow_kernels.cpu.cells import sum_cells

    cells = sum_cells([delta.cells for delta in deltas if delta.cells is not None], topics)
    evidence = [delta.evidence for delta in deltas if delta.evidence is not None]
    return Delta(deltas[0].first, _for_the_wire(cells), add_histograms(evidence) if evidence else None)
