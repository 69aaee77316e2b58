"""`--covariates`: alpha_dk = exp(x_d . lambda_k), where x_d is the document's row of a design matrix.

This is Dirichlet-multinomial regression (Mimno and McCallum, 2008).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from distributed import Client

from gibbsflow._columns.formulas.design import Design, complete_rows
from gibbsflow._columns.formulas.fitting import fit_to_parts
from gibbsflow._columns.formulas.formula import columns_of
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import Features, Run, Sample, WeightedPrior
from gibbsflow._inference.priors.sums import column_sums, through_float32
from gibbsflow._logs import logger
from gibbsflow._store.manifests import StoredCovariates
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import REGRESSION, SUM_UNITS, Link
from gibbsflow_kernels.priors import Priors

_SCALING_DOCUMENTS = 20_000
_VARIANCE, _INTERCEPT_VARIANCE = 4.0, 100.0
"""Of the normal prior on a coefficient, whose term has been scaled to about 1."""
_LONGEST_STEP = 1.0
_MOST_WORK = 1 << 30
"""A Newton step costs topics x terms^3."""
_SETTLING_ITERATIONS = 200
"""With fewer, coefficients that start from 0 get too few Newton steps."""


@dataclass(frozen=True)
class Covariates(WeightedPrior):
    kind = REGRESSION
    setting = "covariates"
    assumption = "lack a covariate, or have a level that training did not see. They get the average prior"
    sampled_tokens = 1 << 22

    stored: StoredCovariates = field()

    @classmethod
    def columns_named_by(cls, value: str) -> Sequence[str]:
        return columns_of(value)

    @classmethod
    def fit(cls, client: Client | None, run: Run) -> Self:
        """Terms are put on one scale. One that is mostly 0 is not centred, as the kernels skip zeros."""
        corpus, training, start = run
        formula, topics = str(training.covariates), training.topics
        earlier = (
            start.manifest.source if start and start.manifest.settings.get(cls.setting) == formula else None
        )
        if isinstance(earlier, StoredCovariates):
            return cls(earlier)
        if training.iterations < _SETTLING_ITERATIONS:
            logger.warning(
                "The coefficients of --covariates start from 0, and need --iterations %d or more to settle.",
                _SETTLING_ITERATIONS,
            )
        design = fit_to_parts(client, formula, [part.path for part in corpus.parts])
        if len(design.terms) > (most := int((_MOST_WORK / topics) ** (1 / 3))):
            raise InputError(
                f"--covariates {formula!r} makes {len(design.terms):,} terms, and {topics:,} topics allow "
                f"{most:,}. Group a column's rare values, or use fewer interactions."
            )
        rows = through_float32(design.matrix(corpus.spread_rows(_SCALING_DOCUMENTS, list(design.columns))))
        rows = rows[complete_rows(rows)]
        if not len(rows):
            raise InputError(f"Nearly all documents lack a value for --covariates {formula!r}. Use others.")
        means = column_sums(rows) / len(rows)
        deviations = np.sqrt(column_sums((rows - means) ** 2) / len(rows))
        is_centred = (deviations > 0) & (2 * np.count_nonzero(rows, axis=0) > len(rows))
        scales = np.where(is_centred, deviations, np.abs(rows).max(axis=0))
        return cls(
            StoredCovariates(
                design=design.stored,
                means=means.tolist(),
                centres=(means * is_centred).tolist(),
                scales=np.where(scales > 0, scales, 1).tolist(),
            )
        )

    @cached_property
    def _design(self) -> Design:
        return Design(self.stored.design)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._design.columns

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.stored.centres) / self.stored.scales

    def features(self, table: pa.Table) -> Features:
        rows = self._design.matrix(table)
        assumed = ~complete_rows(rows)
        rows[assumed] = self.stored.means
        return Features(self._scaled(rows).astype(np.float32), assumed)

    def default_weights(self, alpha: np.ndarray) -> np.ndarray:
        weights = np.zeros((len(self.stored.means), len(alpha)))
        weights[0] = through_float32(np.log(alpha))
        return weights

    def with_parameters(self, priors: Priors, parameters: np.ndarray) -> Priors:
        """The common alpha is that of a document with the average covariates."""
        average = self._scaled(np.array(self.stored.means))
        alpha = through_float32(np.exp(column_sums(average[:, None] * parameters)))
        return super().with_parameters(replace(priors, alpha=alpha.clip(2**-17, 2**7)), parameters)

    def learns_alpha(self, learns_priors: bool) -> bool:
        return True

    def statistics(self, device: Device, link: Link, sample: Sample, longest: int) -> np.ndarray:
        terms, topics = link.weights.shape
        sums = device.zeros((terms, terms + 1, topics), np.int64)
        for chunk, places in sample:
            device.add_regression_sums(device.put(places), chunk, link, sums)
        return device.get(sums)

    def learned(self, priors: Priors, statistics: np.ndarray) -> np.ndarray:
        """One Newton step for each topic."""
        weights = priors.weights
        terms = np.arange(len(weights))
        precision = 1 / np.where(terms, _VARIANCE, _INTERCEPT_VARIANCE)[:, None]
        curvature = statistics[:, :-1] / SUM_UNITS
        curvature[terms, terms] += precision
        step = _solve(curvature, statistics[:, -1] / SUM_UNITS - precision * weights)
        return weights + step / np.maximum(np.abs(step).max(axis=0) / _LONGEST_STEP, 1)

    def merged(self, priors: Priors, numbers: np.ndarray, sizes: np.ndarray, learns_priors: bool) -> Priors:
        """A pair's weights are averaged, by the topics' sizes.

        The intercept then rises, so that their alphas add up in a document with the average covariates.
        """
        shares = (sizes + 1) / np.bincount(numbers, sizes + 1)[numbers]
        weights = np.array([np.bincount(numbers, shares * row) for row in priors.weights])
        averaged = self.with_parameters(super().merged(priors, numbers, sizes, learns_priors), weights)
        averaged.weights[0] += through_float32(np.log(np.bincount(numbers, priors.alpha) / averaged.alpha))
        return self.with_parameters(averaged, averaged.weights)

    def tables(self, priors: Priors) -> dict[str, pa.Table]:
        """A `coefficient` is what a unit of its `term` adds to the logarithm of its `topic`'s alpha."""
        unscaled = priors.weights / np.array(self.stored.scales)[:, None]
        unscaled[0] -= column_sums(np.array(self.stored.centres)[:, None] * unscaled)
        terms, topics = unscaled.shape
        coefficients = {
            "topic": np.repeat(np.arange(topics, dtype=np.int32), terms),
            "term": list(self._design.terms) * topics,
            "coefficient": unscaled.T.ravel(),
        }
        return {"coefficients.parquet": pa.table(coefficients)}


def _solve(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gaussian elimination, in place, of a symmetric positive definite system for each topic.

    Only the lower triangle of (terms, terms, topics) is read. LAPACK's last bits differ between machines.
    """
    for pivot in range(len(right)):
        below = slice(pivot + 1, None)
        factors = lower[below, pivot] / lower[pivot, pivot]
        lower[below, below] -= factors[:, None] * lower[below, pivot]
        right[below] -= factors * right[pivot]
    for pivot in reversed(range(len(right))):
        right[pivot] /= lower[pivot, pivot]
        right[:pivot] -= lower[pivot, :pivot] * right[pivot]
    return right
