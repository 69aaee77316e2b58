"""The earlier model that a run starts from, read in the words of the run's corpus."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._store.cells import as_cells, as_matrix
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import read_table
from gibbsflow._store.manifests import TextSettings
from gibbsflow._store.model import StoredModel
from gibbsflow._store.priors import write_link
from gibbsflow._store.swap import copy_files
from gibbsflow_kernels.layout import Cells
from gibbsflow_kernels.priors import Priors

logger = logging.getLogger("gibbsflow")


@dataclass(frozen=True)
class Origin:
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

    def cells(self) -> Cells:
        """The model's counts, with a row for each of the corpus's words. New words' rows are empty."""
        cells = self.model.cells()
        padded = cells._replace(lengths=np.append(cells.lengths, 0))
        return as_cells(as_matrix(padded, self.model.size)[self.rows])

    def guide(self) -> tuple[Cells, Priors]:
        """What the tokens' first topics are inferred from."""
        return self.cells(), self.model.priors

    def standing(self) -> Cells | None:
        """Counts that stay in the table besides those of the sampled documents."""
        return None

    def distances_moved(self, cells: Cells, topics: int) -> pa.Array:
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
