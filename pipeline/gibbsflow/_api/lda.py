"""`LDA`, which takes the place of scikit-learn's `LatentDirichletAllocation`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from dask.system import CPU_COUNT
from joblib import effective_n_jobs
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from gibbsflow._analysis.evaluation.completion import complete
from gibbsflow._errors import InputError
from gibbsflow._inference.scorer import Scorer, device_for
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Training
from gibbsflow._store.cells import as_matrix
from gibbsflow._store.corpus import unpack_words
from gibbsflow._training.in_process import id_lists, this_machine, train_here
from gibbsflow_kernels.inference import mean_log
from gibbsflow_kernels.layout import SparseCounts
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table

_SETTINGS = {
    "n_components": "topics",
    "doc_topic_prior": "alpha",
    "topic_word_prior": "beta",
    "fixed_priors": "fixed_priors",
    "no_merge": "no_merge",
    "max_iter": "iterations",
    "random_state": "seed",
    "device": "device",
}


@dataclass
class _Fitted:
    """The fitted counts. `scorer` holds a copy on a device, which a pickle leaves out."""

    cells: SparseCounts
    priors: Priors
    device: str
    threads: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fitted, (self.cells, self.priors, "cpu" if self.device == "cpu" else "auto", self.threads)

    @cached_property
    def scorer(self) -> Scorer:
        device = device_for(
            this_machine(self.device, self.threads).device, self.threads, len(self.priors.alpha)
        )
        return Scorer(Table(device, self.cells, self.priors), [])


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation by Gibbs sampling, on a matrix of whole counts, in this process.

    Parameters
    ----------
    n_components : the number of topics.
    doc_topic_prior, topic_word_prior : alpha (per topic) and beta to start from. None: as in `train`.
    fixed_priors : keep the priors as they start, instead of learning them.
    no_merge : run a plain chain, instead of starting with extra topics and merging them.
    max_iter : sweeps over the data. Sampling needs hundreds, where variational inference takes ten.
    random_state : a whole number is `train`'s `seed`, and gives the same model.
    n_jobs : threads. None is every core.
    device : auto, cpu or gpu.

    Attributes
    ----------
    components_ : (n_components, n_features), each topic's word counts plus beta.
    doc_topic_prior_ : (n_components,), alpha.
    topic_word_prior_ : beta.
    n_iter_ : the sweeps that were made.
    """

    __module__ = "gibbsflow"  # A pickle then names it as users do, wherever this file lies.

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        fixed_priors: bool = False,
        no_merge: bool = False,
        max_iter: int = Training.model_fields["iterations"].default,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.fixed_priors = fixed_priors
        self.no_merge = no_merge
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on `X`, (n_samples, n_features)."""
        # Checking X records its features. Another estimator takes them, so a refused fit changes nothing.
        training, counts = self._training(), LDA()._counts(X, reset=True)
        threads = CPU_COUNT if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        cells, priors = train_here(counts, training, this_machine(self.device, threads))
        validate_data(self, X, skip_check_array=True)
        self._fitted = _Fitted(cells, priors, self.device, threads)
        self.components_ = as_matrix(cells, len(priors.alpha)).T.toarray(order="C") + priors.beta
        self.doc_topic_prior_, self.topic_word_prior_ = priors.alpha.copy(), priors.beta
        self.n_iter_ = training.iterations
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The mixtures, (n_samples, n_components). Each row sums to 1, and an empty one is alpha's mean."""
        found = [self._fitted.scorer.weights(*documents).toarray() for documents in self._documents(X)]
        mixtures, priors = np.concatenate(found), self._fitted.priors
        mixtures[~mixtures.any(axis=1)] = priors.alpha / priors.alpha_sum
        return mixtures

    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood of `X` by document completion, scaled up to all its tokens. Higher is better."""
        logarithm, tokens = self._per_token(X)
        return (logarithm or 0.0) * tokens

    def perplexity(self, X: Any) -> float:
        """The perplexity of `X` by document completion. Lower is better."""
        if (logarithm := self._per_token(X)[0]) is None:
            raise InputError("X has too few tokens to score: half of each row is used to predict the rest.")
        return math.exp(-logarithm)

    def _per_token(self, X: Any) -> tuple[float | None, int]:
        scores, tokens = [], 0
        for lengths, words in self._documents(X):
            scores.append(complete(self._fitted.scorer, lengths, words))
            tokens += len(words)
        return mean_log(scores), tokens

    def _training(self) -> Training:
        given = {name: getattr(self, name) for name in _SETTINGS}
        if not isinstance(self.random_state, Integral):
            given["random_state"] = check_random_state(self.random_state).randint(2**31 - 1)
        settings = {_SETTINGS[name]: value for name, value in given.items() if value is not None}
        try:
            Machine.take(settings)
            return Training.take(settings)
        except InputError as error:
            error.setting = next(name for name, setting in _SETTINGS.items() if setting == error.setting)
            raise

    def _counts(self, X: Any, reset: bool) -> csr_array:
        X = validate_data(self, X, reset=reset, accept_sparse="csr")
        check_non_negative(X, "LDA")
        return csr_array(X)

    def _documents(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        check_is_fitted(self)
        for lists in id_lists(self._counts(X, reset=False)):
            yield unpack_words(lists, self.n_features_in_, "X")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # The one tag that says "whole numbers only".
        return tags
