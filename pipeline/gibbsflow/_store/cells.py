"""Word-topic counts between the kernels' rows, SciPy's matrices and the columns of a Parquet file."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._store.files import read_table, write_table
from gibbsflow_kernels.layout import MAX_TOPICS, Cells, offsets


def as_matrix(cells: Cells, topics: int) -> csr_array:
    return csr_array((cells.counts, cells.topics, offsets(cells.lengths)), (len(cells.lengths), topics))


def as_cells(matrix: csr_array) -> Cells:
    return Cells(np.diff(matrix.indptr), matrix.indices.astype(np.uint16), matrix.data.astype(np.int32))


def from_columns(word: np.ndarray, topic: np.ndarray, count: np.ndarray, words: int) -> Cells:
    """The columns must be sorted by word."""
    return Cells(np.bincount(word, minlength=words).astype(np.int32), topic.astype(np.uint16), count)


def read_cells(path: UPath, words: int) -> Cells:
    word, topic, count = (column.to_numpy() for column in read_table(path))
    return from_columns(word, topic, count, words)


def write_cells(path: UPath, cells: Cells) -> pa.Table:
    """Write and return the columns `word_id`, `topic` and `count`, sorted by word and then by topic."""
    rows = as_matrix(cells, MAX_TOPICS).sorted_indices()
    words = np.repeat(np.arange(len(cells.lengths), dtype=np.int32), cells.lengths)
    topics, counts = (column.astype(np.int32, copy=False) for column in (rows.indices, rows.data))
    table = pa.table({"word_id": words, "topic": topics, "count": counts})
    write_table(path, table, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    return table
