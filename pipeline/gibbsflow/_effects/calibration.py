"""How far a robust variance can be trusted when few clusters, or few documents, decide a term.

The variance is a sum of squared scores, one for each cluster. If the scores have the covariance G, it has the
mean tr(G), and about the spread of a chi-square with tr(G)^2 / tr(G^2) degrees of freedom. Both follow from
the design and a working model of the errors (Bell and McCaffrey, 2002; Imbens and Kolesár, 2016).
"""

from typing import NamedTuple

import numpy as np


class Calibration(NamedTuple):
    """Both have a value for each term."""

    captured: np.ndarray
    """The share of the true variance that the estimated one has on average."""
    degrees_of_freedom: np.ndarray


def row_sums(weights: np.ndarray, leverages: np.ndarray) -> np.ndarray:
    """For independent rows of equal variance: each term's true variance, tr(G), and a bound on tr(G^2).

    The bound is exact for the mean of a group.
    """
    free = (1 - leverages).clip(0)
    return np.array([(weights**2).sum(axis=0), free @ weights**2, free @ weights**4])


def of_rows(sums: np.ndarray, factor: float) -> Calibration:
    """`sums` are the `row_sums` of all rows, and `factor` is what the variance is multiplied by."""
    variance, trace, trace_of_square = sums
    return Calibration(factor * trace / variance, trace**2 / trace_of_square.clip(1e-300))


def of_clusters(grams: np.ndarray, r_inverse: np.ndarray, factor: float) -> Calibration:
    """`grams` has Q'Q within each cluster, for a design QR whose first term is the intercept.

    In the working model, a row's error is noise of its own plus a shock of equal variance that its cluster
    shares. So a large cluster counts for little more than a small one.
    """
    totals = grams[:, 0] / r_inverse[0, 0]  # Q'1, because the first column of Q is that constant.
    sums = np.array([_cluster_sums(grams, totals, row) for row in r_inverse])
    return of_rows(sums.T, factor)


def _cluster_sums(grams: np.ndarray, totals: np.ndarray, row: np.ndarray) -> tuple[float, float, float]:
    """As `row_sums`, but exact, for the term whose weights are Q @ row.

    G is (clusters, clusters), so it is kept as diag(own) + left @ right.T.
    """
    absorbed, summed_weights = grams @ row, totals @ row
    own = absorbed @ row + summed_weights**2
    shocks = summed_weights[:, None] * totals
    left = np.hstack([absorbed, shocks])
    right = np.hstack([absorbed @ (totals.T @ totals) - absorbed - shocks, -absorbed])
    diagonal, inner = (left * right).sum(axis=1), right.T @ left
    return own.sum(), (own + diagonal).sum(), own @ own + 2 * own @ diagonal + (inner * inner.T).sum()
