"""Spherical k-means, from which the centroids of `--embedding-column` start.

Vectors are rounded to whole numbers whose products sum exactly in float32. So the result does not depend on
the order in which a machine's linear algebra adds them.
"""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._priors.source import column_sums
from gibbsflow_kernels.layout import uniform

_LENGTH = 4000  # of a rounded vector: its square is below 2^24
_SURPLUS = 3
_MOST_TO_MERGE = 2000  # Merging takes time as the cube of this.
_ROUNDS_BEFORE, _ROUNDS_AFTER = 10, 3
_CELLS_AT_ONCE = 1 << 22


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1, with the same bits on any machine. A row of zeros stays."""
    lengths = np.sqrt(column_sums(np.square(vectors.T, dtype=np.float64)))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def as_whole_numbers(unit_vectors: np.ndarray) -> np.ndarray:
    return np.rint(unit_vectors * _LENGTH).astype(np.float32)


def k_means(unit_vectors: np.ndarray, given: np.ndarray, key: np.uint64) -> np.ndarray:
    """A centroid for each row of `given`. One that is not all zeros starts from there.

    By itself, k-means often gives two themes one cluster and cuts a third in half. So this finds more
    clusters than are wanted, and then merges them.
    """
    points, wanted = as_whole_numbers(unit_vectors), len(given)
    shuffled = np.argsort(uniform(np.arange(len(points)), key), kind="stable")
    centroids = points[np.resize(shuffled, max(wanted, min(_SURPLUS * wanted, _MOST_TO_MERGE)))]
    is_given = np.count_nonzero(given, axis=1) > 0
    centroids[:wanted][is_given] = as_whole_numbers(to_unit_length(given[is_given]))
    sums = _cluster_sums(points, centroids, _ROUNDS_BEFORE)
    if len(sums) > wanted:
        sums = _merged(sums, is_given)
    return to_unit_length(_cluster_sums(points, as_whole_numbers(to_unit_length(sums)), _ROUNDS_AFTER))


def _cluster_sums(points: np.ndarray, centroids: np.ndarray, rounds: int) -> np.ndarray:
    """The sum of each cluster's points after Lloyd's rounds. Its centroid counts too, so none is empty."""
    blocks = np.array_split(points, len(points) * len(centroids) // _CELLS_AT_ONCE + 1)
    exact_points = points.astype(np.float64)
    for _ in range(rounds):
        nearest = np.concatenate([(block @ centroids.T).argmax(axis=1) for block in blocks])
        ones = np.ones(len(points)), (nearest, np.arange(len(points)))
        sums = csr_array(ones, (len(centroids), len(points))) @ exact_points + centroids
        centroids = as_whole_numbers(to_unit_length(sums))
    return sums


def _merged(sums: np.ndarray, is_given: np.ndarray) -> np.ndarray:
    """Merge clusters by Ward's rule until there is one for each of `is_given`. Given ones keep their places.

    The cosines of a cluster's points to its centroid add up to the length of their sum. So merging a and b
    costs |a| + |b| - |a + b|.
    """
    sums = np.rint(sums / 8)  # Their products then stay below 2^53, where float64 is exact.
    squares = np.square(sums).sum(axis=1)
    is_kept = np.pad(is_given, (0, len(sums) - len(is_given)))
    is_left = np.ones(len(sums), bool)

    def costs_with(a: int) -> np.ndarray:
        row = np.sqrt(squares[a]) + np.sqrt(squares) - np.sqrt(squares[a] + squares + 2 * (sums @ sums[a]))
        row[~is_left | (is_kept & is_kept[a])] = row[a] = np.inf
        return row

    costs = np.array([costs_with(a) for a in range(len(sums))])
    for _ in range(len(sums) - len(is_given)):
        a, b = divmod(int(costs.argmin()), len(sums))
        a, b = (b, a) if is_kept[b] else (a, b)
        sums[a] += sums[b]
        squares[a], is_left[b] = np.square(sums[a]).sum(), False
        costs[a] = costs[:, a] = costs_with(a)
        costs[b] = costs[:, b] = np.inf
    merged = sums[: len(is_given)].copy()
    merged[~is_given] = sums[is_left & ~is_kept]
    return merged
