"""The earlier model that a run starts from: any model with --start-from, or the last night's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._logs import logger
from gibbsflow._store.cells import as_cells, as_matrix, read_cells
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import read_table
from gibbsflow._store.manifests import TextSettings
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import write_link
from gibbsflow._store.swap import copy_files
from gibbsflow_kernels.layout import SparseCounts
from gibbsflow_kernels.priors import Priors


@dataclass(frozen=True)
class WarmStart:
    model: StoredModel
    rows: np.ndarray
    """For each word of the corpus, its id in the model. A new word has the id after the last."""

    @classmethod
    def match(cls, model: StoredModel, corpus: StoredCorpus) -> Self:
        """Words are matched by name wherever they have names."""
        one, other = model.manifest.text, corpus.manifest.text
        if one.input == other.input == "ids" and one.named != other.named:
            logger.warning(
                "Only one of %s and %s has names for its words, so they are matched by column number.",
                model.path,
                corpus.path,
            )
        file, column = ("text/keys.parquet", "key") if _alike(one, other) else ("vocabulary.parquet", "word")
        with model.reading():
            old = read_table(model.folder / file)[column]
        rows = _places(read_table(corpus.path / file)[column], old)
        if (rows == len(old)).all():
            raise InputError(f"{model.path} and {corpus.path} have no word in common. Drop --start-from.")
        return cls(model, rows)

    def kept_in(self, folder: UPath) -> Self:
        """A private copy, so that a long run need not care if the model is replaced meanwhile."""
        copy = StoredModel(folder, self.model.manifest)
        with self.model.reading():
            copy_files(self.model.unedited_folder, copy.unedited_folder, ["word_topic.parquet"])
        copy.manifest.write(folder)
        write_link(folder, self.model.priors)
        return replace(self, model=copy)

    def cells(self) -> SparseCounts:
        """The model's counts, with a row for each of the corpus's words. New words' rows are empty."""
        cells = self.model.cells()
        padded = cells._replace(lengths=np.append(cells.lengths, 0))
        return as_cells(as_matrix(padded, self.model.size)[self.rows])

    def model_to_infer_by(self) -> tuple[SparseCounts, Priors]:
        """The counts and the priors that give the tokens their first topics."""
        return self.cells(), self.model.priors

    def frozen_counts(self) -> SparseCounts | None:
        """Counts that stay in the table besides those of the sampled documents."""
        return None

    def distances_moved(self, cells: SparseCounts, topics: int) -> pa.Array:
        """Each topic's Hellinger distance from its former self: 0 if the same, 1 if they share no word.

        A topic that the earlier model lacks has none.
        """
        before = self.model.cells()
        old, new = (as_matrix(each, topics).astype(np.float64) for each in (self.cells(), cells))
        sizes = np.bincount(before.topics, before.counts, topics) * new.sum(axis=0)
        overlap = old.multiply(new).sqrt().sum(axis=0) / np.sqrt(np.maximum(sizes, 1))
        return pa.array(np.sqrt(np.clip(1 - overlap, 0, 1)), mask=np.arange(topics) >= self.model.size)


def _alike(one: TextSettings, other: TextSettings) -> bool:
    """Whether two vocabularies have the same kind of key: words, stems, hash buckets or column numbers."""
    if "ids" in (one.input, other.input):
        return one.input == other.input and not (one.named and other.named)
    return (one.stem, one.hash_words) == (other.stem, other.hash_words)


def _places(new: pa.ChunkedArray, old: pa.ChunkedArray) -> np.ndarray:
    if new.equals(old):  # Columns may share a name, which a search would always find at the first.
        return np.arange(len(old))
    return pc.index_in(new, old.combine_chunks()).fill_null(len(old)).to_numpy()


_DISCOUNT = 2
"""Taken from each count of the replayed documents, so that a rare word is not led by its own old topic."""


@dataclass(frozen=True)
class Continuation(WarmStart):
    priors: Priors
    """They have an alpha for each added topic too."""
    expired: UPath
    """The counts of the documents that leave the window tonight."""
    replayed: UPath
    """The counts of the old documents that are sampled again."""
    themes: csr_array
    """(words, topics). An added topic's column has the words of the documents that called for it."""

    def model_to_infer_by(self) -> tuple[SparseCounts, Priors]:
        replayed = self._replayed.copy()
        replayed.data = np.maximum(replayed.data - _DISCOUNT, 0)
        return _without_zeros(self._frozen + replayed + self.themes), self.priors

    def frozen_counts(self) -> SparseCounts:
        return _without_zeros(self._frozen)

    @cached_property
    def _replayed(self) -> csr_array:
        return self._read(self.replayed)

    @cached_property
    def _frozen(self) -> csr_array:
        taken = self._read(self.expired) + self._replayed
        return left_over(as_matrix(self.cells(), len(self.priors.alpha)), taken, self.model)

    def _read(self, path: UPath) -> csr_array:
        return as_matrix(read_cells(path, len(self.rows)), len(self.priors.alpha))


def left_over(counts: csr_array, taken: csr_array, model: StoredModel) -> csr_array:
    """The model's `counts`, less those that were `taken` from its assignments."""
    left = counts - taken
    if left.data.min(initial=0) < 0:  # The kernels trust their counts.
        raise InputError(
            f"The assignments in {model.path} do not match its counts. "
            "Restore the folder, or rebuild it with --force."
        )
    return left


def _without_zeros(counts: csr_array) -> SparseCounts:
    counts.eliminate_zeros()
    return as_cells(counts)
