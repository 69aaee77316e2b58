"""The best few entries of each row of a sparse matrix."""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow_kernels.layout import offsets


def row_numbers(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def best_of_rows(matrix: csr_array, most: int, scores: np.ndarray | None = None) -> csr_array:
    """Each row's `most` entries of the highest score, best first. Ties keep their order."""
    scores = matrix.data if scores is None else scores
    is_contender = np.ones(len(scores), bool)  # Sorting all of a long row would take far longer.
    for row in np.flatnonzero(np.diff(matrix.indptr) > 10 * most):
        entries = slice(*matrix.indptr[row : row + 2])
        is_contender[entries] = scores[entries] >= np.partition(scores[entries], -most)[-most]
    contenders, rows = np.flatnonzero(is_contender), row_numbers(matrix)[is_contender]
    order = contenders[np.lexsort((-scores[contenders], rows))]
    kept = order[np.arange(len(order)) - np.searchsorted(rows, np.arange(matrix.shape[0]))[rows] < most]
    starts = offsets(np.minimum(np.diff(matrix.indptr), most))
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)


def unit_rows(matrix: csr_array) -> csr_array:
    """The rows at length 1, so that their products are cosines."""
    rows, values = row_numbers(matrix), matrix.data.astype(float)
    lengths = np.sqrt(np.bincount(rows, values**2))
    return csr_array((values / lengths[rows], matrix.indices, matrix.indptr), matrix.shape)


def row_means(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """Each row's mean of `values`, which has one for each entry. An empty row gets 0."""
    return np.bincount(row_numbers(matrix), values, matrix.shape[0]) / np.diff(matrix.indptr).clip(1)
