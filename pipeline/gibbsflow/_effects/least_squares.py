"""Least squares of many responses on one design, over partitions, with robust or clustered variances.

The design is X = QR. The estimates are A'Y, where A = X (X'X)^-1 = Q R^-T gives each row a weight in each
term. A term's variance is the sum, over clusters, of (A'E)^2 for the residuals E, times the factor that Stata
and statsmodels use. Without clusters, each row is its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._effects.calibration import Calibration, of_clusters, of_rows, row_sums
from gibbsflow._errors import InputError

FEWEST_CLUSTERS = 5
_MOST_GRAM_VALUES = 1 << 26
_BLOCK_VALUES = 1 << 22
_DEPENDENT = 1e-10
"""A term counts as a combination of those before it if they leave less than this share of its length."""


class Rows(NamedTuple):
    """One partition of a design."""

    x: np.ndarray
    clusters: pa.Array | None = None
    """A label for each row."""


ReadRows = Callable[[], Rows]
ReadResponses = Callable[[], csr_array]
"""Gives (rows, responses), for the same rows."""


class Fit(NamedTuple):
    """Both are (terms, responses)."""

    estimates: np.ndarray
    variances: np.ndarray


class _Outline(NamedTuple):
    rows: int
    r: np.ndarray
    clusters: pa.Array | None
    """Their labels, once each."""


class _Basis(NamedTuple):
    """What a task needs to know of the whole design."""

    r_inverse: np.ndarray
    clusters: pa.Array | None


@dataclass(frozen=True)
class Regression:
    """A design, with all that can be worked out before any response is seen."""

    client: Client | None
    partitions: Sequence[ReadRows]
    rows: int
    basis: _Basis
    calibration: Calibration
    grams: np.ndarray | None
    """Q'Q within each cluster: (clusters, terms, terms)."""

    @classmethod
    def of(cls, client: Client | None, partitions: Sequence[ReadRows], terms: Sequence[str]) -> Self:
        outline = map_reduce(client, outline_design, [(read,) for read in partitions], merge_outlines)
        _check(outline, terms)
        basis = _Basis(solve_triangular(outline.r, np.eye(len(terms))), outline.clusters)
        calls, factor = [(basis, read) for read in partitions], _factor(outline.rows, basis)
        if outline.clusters is None:
            calibration = of_rows(map_reduce(client, sum_leverages, calls, add_up), factor)
            return cls(client, partitions, outline.rows, basis, calibration, None)
        grams = map_reduce(client, sum_grams, calls, add_up).toarray().reshape(-1, len(terms), len(terms))
        return cls(
            client, partitions, outline.rows, basis, of_clusters(grams, basis.r_inverse, factor), grams
        )

    @property
    def clusters(self) -> int | None:
        return None if self.grams is None else len(self.grams)

    def fit(self, responses: Sequence[ReadResponses]) -> Fit:
        """`responses` has one item for each partition."""
        calls = [(self.basis, *pair) for pair in zip(self.partitions, responses, strict=True)]
        if self.grams is None:
            projected = map_reduce(self.client, project, calls, add_up)
            squares = map_reduce(self.client, sum_squares, [(*call, projected) for call in calls], add_up)
        else:
            by_cluster = map_reduce(self.client, project_by_cluster, calls, add_up)
            projected, squares = _sum_clusters(self.basis, self.grams, by_cluster)
        return Fit(self.basis.r_inverse @ projected, _factor(self.rows, self.basis) * squares)


def _factor(rows: int, basis: _Basis) -> float:
    """The usual correction for small samples, known as HC1 without clusters and CR1 with them."""
    clusters = rows if basis.clusters is None else len(basis.clusters)
    return clusters / (clusters - 1) * (rows - 1) / (rows - len(basis.r_inverse))


def _check(outline: _Outline, terms: Sequence[str]) -> None:
    if outline.rows <= len(terms):
        raise InputError(f"The formula has {len(terms):,} terms, too many for {outline.rows:,} documents.")
    lengths = np.linalg.norm(outline.r, axis=0)
    for place in np.flatnonzero(np.abs(outline.r.diagonal()) <= _DEPENDENT * lengths).tolist():
        if not lengths[place]:
            raise InputError(
                f"The design is singular: {terms[place]} is 0 in every document. Drop that interaction, or "
                "group the rare levels."
            )
        parts = (
            np.abs(solve_triangular(outline.r[:place, :place], outline.r[:place, place])) * lengths[:place]
        )
        others = [terms[each] for each in np.flatnonzero(parts > 1e-6 * lengths[place]).tolist()]
        raise InputError(
            f"The design is singular: {terms[place]} follows from {', '.join(others[:5])}"
            f"{' and others' * (len(others) > 5)}, so their effects cannot be told apart. "
            "Leave one of these variables out of the formula."
        )
    if outline.clusters is None:
        return
    if len(outline.clusters) < FEWEST_CLUSTERS:
        raise InputError(
            f"There are too few clusters for --cluster: {len(outline.clusters)}, where errors need at least "
            f"{FEWEST_CLUSTERS} and do best with dozens. Cluster by a finer column, "
            "or put this one in the formula."
        )
    if len(outline.clusters) * len(terms) ** 2 > _MOST_GRAM_VALUES:
        raise InputError(
            f"{len(outline.clusters):,} clusters by {len(terms):,} terms would take too much memory. "
            "Use fewer terms, or cluster by a coarser column."
        )


def outline_design(read: ReadRows) -> _Outline:
    x, clusters = read()
    return _Outline(len(x), _triangle(x), None if clusters is None else clusters.unique())


def merge_outlines(parts: list[_Outline]) -> _Outline:
    """The R of stacked Rs is the R of the stacked rows."""
    r = _triangle(np.vstack([each.r for each in parts]))
    labels = [each.clusters for each in parts if each.clusters is not None]
    return _Outline(
        sum(each.rows for each in parts), r, pa.concat_arrays(labels).unique() if labels else None
    )


def _triangle(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(x, mode="r"))


def sum_leverages(basis: _Basis, read: ReadRows) -> np.ndarray:
    q = read().x @ basis.r_inverse
    return row_sums(q @ basis.r_inverse.T, (q**2).sum(axis=1))


def project(basis: _Basis, read: ReadRows, responses: ReadResponses) -> np.ndarray:
    """Q'Y: (terms, responses)."""
    return (read().x @ basis.r_inverse).T @ responses()


def sum_squares(basis: _Basis, read: ReadRows, responses: ReadResponses, projected: np.ndarray) -> np.ndarray:
    """The sum over rows of (weight * residual)^2: (terms, responses)."""
    q, y, total = read().x @ basis.r_inverse, responses(), np.zeros_like(projected)
    for block in _blocks(*y.shape):
        residuals = y[block].toarray() - q[block] @ projected
        total += (basis.r_inverse @ q[block].T) ** 2 @ residuals**2
    return total


def sum_grams(basis: _Basis, read: ReadRows) -> csr_array:
    rows = read()
    return project_by_cluster(basis, lambda: rows, lambda: csr_array(rows.x @ basis.r_inverse))


def project_by_cluster(basis: _Basis, read: ReadRows, responses: ReadResponses) -> csr_array:
    """Q'Y within each cluster, stacked: (clusters * terms, responses)."""
    x, labels = read()
    assert basis.clusters is not None
    rows, terms = x.shape
    # Each row of Q moves to a set of columns that is its cluster's own.
    columns = pc.index_in(labels, basis.clusters).to_numpy()[:, None] * terms + np.arange(terms)
    cells = (x @ basis.r_inverse).ravel(), columns.ravel(), np.arange(rows + 1) * terms
    return csr_array(cells, (rows, len(basis.clusters) * terms)).T.tocsr() @ responses()


def _sum_clusters(basis: _Basis, grams: np.ndarray, by_cluster: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """What `project` and `sum_squares` give for rows, but with each cluster's residuals summed first."""
    clusters, terms, _ = grams.shape
    projected = np.array([by_cluster[term::terms].sum(axis=0) for term in range(terms)])
    squares = np.zeros_like(projected)
    for block in _blocks(clusters, projected.size):
        own = by_cluster[block.start * terms : block.stop * terms].toarray().reshape(-1, *projected.shape)
        squares += ((basis.r_inverse @ (own - grams[block] @ projected)) ** 2).sum(axis=0)
    return projected, squares


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """Residuals are dense, so they are made a few rows at a time."""
    step = max(_BLOCK_VALUES // width, 1)
    return (slice(start, start + step) for start in range(0, rows, step))
