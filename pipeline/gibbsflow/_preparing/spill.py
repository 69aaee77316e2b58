"""Batches on disk between stages, so that no process holds the corpus. They are deleted at the end."""

import os
import uuid
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._preparing.batch import TokenBatch
from gibbsflow._store.files import holds_vectors
from gibbsflow_kernels.layout import offsets as offsets_of

_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class Spill(NamedTuple):
    """A stored batch."""

    words: UPath
    forms: UPath
    hashes: UPath  # of the documents that have words, with their rows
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
    rows = np.flatnonzero(np.diff(batch.offsets))
    hashes = save_table(pa.record_batch({"hash": batch.hashes()[rows], "row": rows}), work)
    vector_bytes = sum(column.nbytes for column in batch.columns.values() if holds_vectors(column.type))
    return Spill(words, forms, hashes, len(batch), len(batch.tokens), vector_bytes)


def save_table(table: pa.Table | pa.RecordBatch, work: UPath) -> UPath:
    """Each write has a new name, so a task that Dask runs twice cannot clash with itself."""
    path = work / f"{uuid.uuid4().hex}.arrow"
    with _opened(path, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write(table)
    return path


def load_table(path: UPath) -> pa.Table:
    with _opened(path, "rb") as file:
        return pa.ipc.open_file(file, options=_IN_THIS_THREAD).read_all()


def load_record_batch(path: UPath, index: int) -> pa.RecordBatch:
    """One of the batches that a stored table was made of."""
    with _opened(path, "rb") as file:
        return pa.ipc.open_file(file, options=_IN_THIS_THREAD).get_batch(index)


def _opened(path: UPath, mode: str) -> Any:
    """Arrow takes the GIL for each read or write of a Python file, and for none of its own."""
    return path.fs.open(path.path, mode) if path.protocol else pa.OSFile(os.fsencode(path.path), mode)
