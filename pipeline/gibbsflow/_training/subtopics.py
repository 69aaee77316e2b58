"""What `sample` needs to train sub-topics: the pieces of the documents, the children, and their start.

A piece is a document's tokens of one topic, and is sampled as a small document. So the counts of a topic's
children sum to its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Client
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._inference.subtopics import grouped
from gibbsflow._store.cells import read_cells
from gibbsflow._store.corpus import Part, emptied, read_part, unpack_words
from gibbsflow._store.files import write_table
from gibbsflow._store.state import State, read_assignments
from gibbsflow._training.warm_start import WarmStart
from gibbsflow_kernels.layout import SparseCounts, offsets
from gibbsflow_kernels.priors import Priors

FEWEST_CHILDREN = 2


def count_children(tokens: np.ndarray, each: int) -> np.ndarray:
    """For topics with so many tokens: `each` on average, and otherwise in proportion to their sizes."""
    wanted = np.maximum(tokens * (each * len(tokens) / tokens.sum()) - FEWEST_CHILDREN, 1e-9)
    return FEWEST_CHILDREN + np.diff(
        np.rint(np.append(0, wanted.cumsum()) * ((each - FEWEST_CHILDREN) * len(tokens) / wanted.sum()))
    ).astype(np.int64)


class Pieces(NamedTuple):
    parts: list[Part]
    counts: csr_array
    """(words, topics)"""


def write_pieces(client: Client, parts: Sequence[Part], state: State, words: int, folder: UPath) -> Pieces:
    """A file for each part, with the pieces of the documents that have topics in `state`."""
    if not parts:
        return Pieces([], csr_array((words, len(state.priors.alpha)), dtype=np.int64))
    found = map_reduce(client, cut_part, [(part, state, words, folder) for part in parts], merge_pieces)
    firsts = accumulate((part.documents for part in found.parts), initial=0)
    numbered = [part._replace(first=first) for part, first in zip(found.parts, firsts, strict=False)]
    return Pieces([part for part in numbered if part.documents], found.counts)


def cut_part(part: Part, state: State, words: int, folder: UPath) -> Pieces:
    lengths, ids = unpack_words(read_part(part, ["words"])["words"], words, part.path)
    trained, topics = read_assignments(state, part.first, lengths, held_out=True)
    lengths, ids = emptied(~trained, lengths, ids)
    size, path = len(state.priors.alpha), folder / part.path.name
    keys, pieces = np.unique(np.repeat(np.arange(len(lengths)) * size, lengths) + topics, return_inverse=True)
    sizes, in_order = grouped(pieces, ids)
    lists = pa.ListArray.from_arrays(offsets(sizes).astype(np.int32), in_order)
    write_table(path, pa.table({"words": lists, "topic": keys % size}), compression="snappy")
    counts = csr_array((np.ones(len(ids), np.int64), (ids, topics)), (words, size))
    return Pieces([Part(path, len(keys), len(ids))], counts)


def merge_pieces(found: list[Pieces]) -> Pieces:
    return Pieces([part for each in found for part in each.parts], add_up([each.counts for each in found]))


def shared_out(counts: csr_array, earlier: csr_array, parents: np.ndarray) -> csr_array:
    """Each of the (words, topics) `counts`, shared among the topic's children as their `earlier` ones are.

    The result is (words, sub-topics), in whole numbers. No count may be above the sum of the earlier ones.
    """
    cells = earlier.sorted_indices().tocoo()
    topics = parents[cells.col]
    is_first = np.diff(cells.row.astype(np.int64) * counts.shape[1] + topics, prepend=-1) > 0
    firsts, group = np.flatnonzero(is_first), is_first.cumsum() - 1
    running = offsets(cells.data)
    before, whole = running[firsts][group], np.add.reduceat(cells.data, firsts)[group]
    wanted = counts[cells.row[firsts], topics[firsts]][group]
    lower, upper = (((ends - before) * wanted + whole // 2) // whole for ends in (running[:-1], running[1:]))
    shared = csr_array((upper - lower, (cells.row, cells.col)), earlier.shape)
    shared.eliminate_zeros()
    return shared


@dataclass(frozen=True)
class EarlierChildren(WarmStart):
    """The sub-topics of `model` give the tokens their first ones, and so keep their numbers."""

    priors: Priors
    counts: UPath
    """Their counts, by the corpus's word ids."""
    frozen: UPath
    """Those of the tokens that a night does not sample."""

    def model_to_infer_by(self) -> tuple[SparseCounts, Priors]:
        return read_cells(self.counts, len(self.rows)), self.priors

    def frozen_counts(self) -> SparseCounts:
        return read_cells(self.frozen, len(self.rows))

    def distances_moved(self, cells: SparseCounts, topics: int) -> pa.Array:
        return pa.nulls(topics, pa.float64())
