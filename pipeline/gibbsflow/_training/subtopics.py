"""What `sample` needs to train sub-topics: the pieces of the documents, the children, and their start.

A piece is a document's tokens of one topic, and is sampled as a small document. So the counts of a topic's
children sum to its own.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._store.cells import read_cells
from gibbsflow._store.corpus import Part, emptied, read_part, unpack_words
from gibbsflow._store.files import write_table
from gibbsflow._store.manifests import AssignmentsFile
from gibbsflow._store.state import State, read_assignments, write_assignments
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


@dataclass(frozen=True)
class Cutting:
    """From documents to their pieces, and back."""

    topics: State
    """The tokens' topics. A document that has none there has no pieces."""
    words: int

    def cut(self, client: Client, parts: Sequence[Part], folder: UPath) -> list[Part]:
        """For each part, a file of its pieces."""
        found = map_partitions(client, cut_part, [(self, part, folder) for part in parts])
        firsts = accumulate((part.documents for part in found), initial=0)
        return [part._replace(first=first) for part, first in zip(found, firsts, strict=False)]

    def join(
        self, client: Client, parts: Sequence[Part], pieces: Sequence[Part], sampled: State, folder: UPath
    ) -> list[AssignmentsFile]:
        """Store the sub-topics that were `sampled` for the pieces, document by document as topics are."""
        calls = [(self, part, own.first, sampled, folder) for part, own in zip(parts, pieces, strict=True)]
        return list(chain.from_iterable(map_partitions(client, join_part, calls)))

    def tokens_of(self, part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The documents' lengths, their words, and a key for each word's piece: document * K + topic."""
        lengths, words = unpack_words(read_part(part, ["words"])["words"], self.words, part.path)
        trained, topics = read_assignments(self.topics, part.first, lengths, held_out=True)
        lengths, words = emptied(~trained, lengths, words)
        size = len(self.topics.priors.alpha)
        return lengths, words, np.repeat(np.arange(len(lengths)) * size, lengths) + topics


def cut_part(cutting: Cutting, part: Part, folder: UPath) -> Part:
    _, words, keys = cutting.tokens_of(part)
    pieces, sizes = np.unique(keys, return_counts=True)
    lists = pa.ListArray.from_arrays(offsets(sizes).astype(np.int32), words[np.argsort(keys, kind="stable")])
    path, topics = folder / part.path.name, pieces % len(cutting.topics.priors.alpha)
    write_table(path, pa.table({"words": lists, "topic": topics}), compression="snappy")
    return Part(path, len(pieces), len(words))


def join_part(
    cutting: Cutting, part: Part, first_piece: int, sampled: State, folder: UPath
) -> list[AssignmentsFile]:
    lengths, _, keys = cutting.tokens_of(part)
    sizes, subtopics = np.unique(keys, return_counts=True)[1], np.empty(len(keys), np.uint16)
    subtopics[np.argsort(keys, kind="stable")] = read_assignments(sampled, first_piece, sizes).topics
    with ThreadPoolExecutor(1) as pool:
        return write_assignments(folder, part.first, lengths, subtopics, pool)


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
