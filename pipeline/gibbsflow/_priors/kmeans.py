"""Spherical k-means, from which the centroids of `--embedding-column` start.

Vectors are rounded to whole numbers whose products sum exactly in float32. So the result does not depend on
the order in which a machine's linear algebra adds them.
"""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._priors.source import column_sums
from gibbsflow_kernels.layout import uniform

_LENGTH = 4000  # of a rounded vector: its square is below 2^24
_ROUNDS = 30
_CANDIDATES = 8
_CELLS_AT_ONCE = 1 << 22


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1. A row of zeros stays."""
    lengths = np.sqrt(column_sums(np.square(vectors.T, dtype=np.float64)))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def as_whole_numbers(unit_vectors: np.ndarray) -> np.ndarray:
    return np.rint(unit_vectors * _LENGTH).astype(np.float32)


def k_means(unit_vectors: np.ndarray, given: np.ndarray, key: np.uint64) -> np.ndarray:
    """A centroid for each row of `given`. One that is not all zeros starts from there."""
    points = as_whole_numbers(unit_vectors)
    centroids = _spread(points, as_whole_numbers(unit_rows(given)), key)
    members = np.full(len(points), -1)
    for _ in range(_ROUNDS):
        nearest = _nearest(points, centroids)[0]
        if np.array_equal(nearest, members):
            break
        members = nearest
        ones = np.ones(len(points)), (members, np.arange(len(points)))
        sums = csr_array(ones, (len(centroids), len(points))) @ points
        centroids = np.where(sums.any(axis=1)[:, None], as_whole_numbers(unit_rows(sums)), centroids)
    return centroids.astype(np.float64)


def _nearest(points: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centroid, and their product."""
    found = []
    for some in np.array_split(points, len(points) * len(centroids) // _CELLS_AT_ONCE + 1):
        products = some @ centroids.T
        found.append((products.argmax(axis=1), products.max(axis=1)))
    return np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found])


def _spread(points: np.ndarray, centroids: np.ndarray, key: np.uint64) -> np.ndarray:
    """Greedy k-means++: of a few points that are far from the centroids so far, the best is the next one."""
    closeness = _nearest(points, centroids)[1].astype(np.int64)
    for topic in np.flatnonzero(~centroids.any(axis=1)):
        running = np.cumsum(np.maximum(_LENGTH**2 - closeness, 1))
        draws = uniform(topic * _CANDIDATES + np.arange(_CANDIDATES), key)
        candidates = points[np.searchsorted(running, draws * running[-1])]
        outcomes = np.maximum((candidates @ points.T).astype(np.int64), closeness)
        best = outcomes.sum(axis=1).argmax()
        centroids[topic], closeness = candidates[best], outcomes[best]
    return centroids
