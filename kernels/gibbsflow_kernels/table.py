"""The word-topic counts on a device, and the rows that the sampler reads from them."""

import numpy as np

from gibbsflow_kernels.device import Device, pack
from gibbsflow_kernels.layout import (
    COMMON,
    Changes,
    Counts,
    Link,
    Rows,
    SparseCounts,
    head_size,
    offsets,
    regions,
)
from gibbsflow_kernels.priors import Priors


def _upload(device: Device, sparse: SparseCounts) -> Counts:
    columns = offsets(sparse.lengths), sparse.lengths.astype(np.int32), sparse.topics, sparse.counts
    counts = Counts._make(map(device.put, columns))
    # Narrow counts are widened on the device, so that fewer bytes are copied to it.
    return counts._replace(counts=counts.counts.astype(np.int32, copy=False))


class Table:
    """Counts that stay fixed, as inference needs them."""

    priors: Priors
    """Those that the rows were last built with."""

    def __init__(self, device: Device, sparse: SparseCounts, priors: Priors) -> None:
        self._allocate(device, sparse.lengths.astype(np.int64), len(priors.alpha), len(priors.alpha))
        self.counts = _upload(device, sparse)
        self.totals = device.put(np.bincount(sparse.topics, sparse.counts, self.size).astype(np.int64))
        self.build(priors)

    def _allocate(self, device: Device, most_cells: np.ndarray, size: int, final_size: int) -> None:
        self.device, self.size = device, size
        word_regions, self._slots, self._indexed_slots = regions(most_cells, size)
        self.regions = device.put(word_regions)
        self.rows = Rows(
            device.zeros((len(most_cells), head_size(final_size)), np.uint32),
            device.zeros(self._slots, np.uint32),
            device.zeros((size, 4), np.float32),
            device.zeros(1, np.float32),
            None,
            Link(COMMON, None, None),
            final_size,
            *np.zeros(3, np.float32),
        )

    def build(self, priors: Priors) -> None:
        """Bring the rows up to date with the counts."""
        if self.rows.alias is None or priors is not self.priors:
            self.priors, self._alpha = priors, self.device.put(priors.alpha)
            self.rows = self.rows._replace(
                alias=self.device.put(priors.alias),
                link=priors.link(self.device),
                alpha_sum=np.float32(priors.alpha_sum),
                beta=np.float32(priors.beta),
                same_alpha=np.float32(
                    0 if priors.kind != COMMON or np.ptp(priors.alpha) else priors.alpha[0]
                ),
            )
        v_beta = len(self.regions) * priors.beta
        self.device.build_rows(self.counts, self.totals, self.regions, self._alpha, v_beta, self.rows)

    def sparse_counts(self) -> SparseCounts:
        """The counts, with a row for each word and its topics in no set order."""
        return pack(self.device, self.counts)


class LiveTable(Table):
    """Counts that training changes. The sampler's moves are collected in `Changes` until `merge`."""

    def __init__(self, device: Device, word_counts: np.ndarray, size: int, final_size: int = 0) -> None:
        """Start empty, with room for words that occur `word_counts` times. `Rows` explains `final_size`."""
        self._allocate(device, word_counts, size, final_size or size)
        starts = offsets(np.minimum(word_counts, size))
        self.counts = Counts(
            device.put(starts),
            device.zeros(len(word_counts), np.int32),
            device.zeros(starts[-1], np.uint16),
            device.zeros(starts[-1], np.int32),
        )
        self.totals = device.zeros(size, np.int64)

    def new_changes(self) -> Changes:
        return Changes(self.regions, self.device.zeros(self._slots, np.int32), self.size, self._indexed_slots)

    def add(self, sparse: SparseCounts, changes: Changes) -> None:
        self.device.add_cells(_upload(self.device, sparse), changes)

    def merge(self, changes: Changes) -> None:
        """Move the changes into the counts, leaving zeros. The rows stay as they are until `build`."""
        self.device.add_cells(self.counts, changes)
        self.totals = self.device.take_cells(changes, self.counts)

    def drain(self, changes: Changes) -> SparseCounts:
        """Move the changes to the host, leaving zeros."""
        device, lengths = self.device, self.device.count_cells(changes)
        starts = offsets(lengths)
        topics, counts = device.zeros(starts[-1], np.uint16), device.zeros(starts[-1], np.int32)
        device.take_cells(changes, Counts(device.put(starts), device.put(lengths), topics, counts))
        return SparseCounts(lengths, device.get(topics), device.get(counts))


def table_bytes(word_counts: np.ndarray, size: int, changes: int) -> int:
    """The device memory of a LiveTable and of `changes` arrays of the size of `Changes`."""
    slots, cells = regions(word_counts, size)[1], int(np.minimum(word_counts, size).sum())
    return 4 * (1 + changes) * slots + 6 * cells + len(word_counts) * (4 * head_size(size) + 20)


def merging_bytes(word_counts: np.ndarray, size: int) -> int:
    """What a merge needs beside the table: the pairs' gains, and then the cells that it moves."""
    return max(8 * size * size, 6 * int(np.minimum(word_counts, size).sum()))
