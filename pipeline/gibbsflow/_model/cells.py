"""Word-topic counts between the kernels' rows, SciPy's matrices and the columns of a Parquet file."""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow_kernels.layout import Cells, offsets


def as_matrix(cells: Cells, topics: int) -> csr_array:
    return csr_array((cells.counts, cells.topics, offsets(cells.lengths)), (len(cells.lengths), topics))


def as_cells(matrix: csr_array) -> Cells:
    return Cells(np.diff(matrix.indptr), matrix.indices.astype(np.uint16), matrix.data.astype(np.int32))


def from_columns(word: np.ndarray, topic: np.ndarray, count: np.ndarray, words: int) -> Cells:
    """The columns must be sorted by word."""
    return Cells(np.bincount(word, minlength=words).astype(np.int32), topic.astype(np.uint16), count)
