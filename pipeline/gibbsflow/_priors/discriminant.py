"""From a topic's centroid to the direction that best tells its documents from the others.

That is Fisher's discriminant: the centroid, times the inverse of the vectors' covariance. It plays down the
directions in which all texts vary, such as their style, and which a plain cosine would mostly measure.
"""

import numpy as np

from gibbsflow._priors.kmeans import as_whole_numbers, to_unit_length
from gibbsflow._priors.source import column_sums
from gibbsflow_kernels.caching import compiled

_LEAST_RIDGE = 0.03
_SCARCITY_RIDGE = 5
"""Times the square of dimensions / vectors. Few vectors tell little of a covariance."""
_UNITS = 1 << 24  # A precision is a whole number of 1 / _UNITS, so that products with it sum exactly.


def precision_of(unit_vectors: np.ndarray) -> np.ndarray:
    """The inverse of the centred vectors' covariance, which is first scaled to a mean variance of 1."""
    points = as_whole_numbers(unit_vectors).astype(np.float64)
    count, dimensions = points.shape
    covariance = points.T @ points
    covariance *= dimensions / max(np.trace(covariance), 1)
    ridge = _LEAST_RIDGE + _SCARCITY_RIDGE * (dimensions * dimensions) / max(count * count, 1)
    matrix = (covariance + ridge * np.eye(dimensions)) / (1 + ridge)
    _invert(matrix)
    return np.rint(matrix * _UNITS).astype(np.float32)  # It travels to every worker.


def discriminants(centroids: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """A column for each centroid. Its products with the corpus's vectors have a variance of about 1."""
    means = as_whole_numbers(to_unit_length(centroids)).astype(np.float64).T
    directions = precision @ means / _UNITS
    variances = column_sums(directions * means) / len(means)
    return directions / np.sqrt(np.where(variances > 0, variances, 1))


@compiled
def _invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan, in place, for a positive definite matrix. LAPACK's bits would differ between machines."""
    for k in range(len(matrix)):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        row = matrix[k] / pivot
        for i in range(len(matrix)):
            factor, matrix[i, k] = matrix[i, k], 0.0
            for j in range(len(matrix)):
                matrix[i, j] -= factor * row[j]
        matrix[k] = row
