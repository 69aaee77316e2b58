"""Batches on disk between stages, so that no process holds the corpus. They are deleted at the end."""

import uuid
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._preparing.batch import TokenBatch
from gibbsflow._store.files import holds_vectors
from gibbsflow_kernels.layout import offsets as offsets_of


class Spill(NamedTuple):
    """A stored batch."""

    words: UPath
    forms: UPath
    documents: int
    tokens: int
    vector_bytes: int

    def load(self) -> TokenBatch:
        table = load_table(self.words)
        columns = {name: table[name].chunk(0) for name in table.column_names}
        lists = columns.pop("words")
        offsets = offsets_of(np.diff(lists.offsets.to_numpy()))
        return TokenBatch(
            offsets, lists.flatten().to_numpy(), load_table(self.forms)["key"].chunk(0), columns
        )


def spill(batch: TokenBatch, work: UPath) -> Spill:
    """Store a batch that has documents. Its forms go in a file of their own, with their totals."""
    counts, documents = batch.totals()
    forms = save_table(pa.record_batch({"key": batch.forms, "count": counts, "documents": documents}), work)
    words = save_table(pa.record_batch({"words": batch.lists(), **batch.columns}), work)
    vector_bytes = sum(column.nbytes for column in batch.columns.values() if holds_vectors(column.type))
    return Spill(words, forms, len(batch), len(batch.tokens), vector_bytes)


def save_table(table: pa.Table | pa.RecordBatch, work: UPath) -> UPath:
    """Each write has a new name, so a task that Dask runs twice cannot clash with itself."""
    path = work / f"{uuid.uuid4().hex}.arrow"
    with path.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write(table)
    return path


def load_table(path: UPath) -> pa.Table:
    return pa.ipc.open_file(path.read_bytes()).read_all()
