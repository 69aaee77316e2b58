"""A document's prior, as the rest of the package sees it.

`DocumentPrior` is plain LDA's, and each other kind overrides what it does differently. The object holds what
stays fixed, such as a formula or the labels' topics. What is learned is in the kernels' `Priors`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from distributed import Client

from gibbsflow._inference.priors.minka import histogram_bounds, likelier_alpha
from gibbsflow._logs import logger
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.manifests import Embedder, StoredSource
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import COMMON, SOFTMAX, Chunk, Link, SparseCounts, no_features
from gibbsflow_kernels.priors import Priors

Sample = Iterable[tuple[Chunk, np.ndarray]]
"""Some documents on a device: each chunk that has any, and their places in it."""


class Features(NamedTuple):
    values: np.ndarray
    """float32 (documents, any): what the kernels make each document's alpha from."""
    assumed: np.ndarray
    """Which documents lack what they need, and get what the prior's `assumption` says."""

    @classmethod
    def none(cls, documents: int) -> "Features":
        return cls(no_features(documents), np.zeros(documents, bool))


class Run(NamedTuple):
    """What a prior is fitted to."""

    corpus: StoredCorpus
    training: Training
    start: StoredModel | None = None
    """The model that gives the tokens their first topics."""


def joined(features: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of all these values. Only lists of labels differ in width, and those end in -1s."""
    width = max(each.shape[1] for each in features)
    rows = np.full((sum(map(len, features)), width), -1, np.float32)
    for each, start in zip(features, accumulate(map(len, features), initial=0), strict=False):
        rows[start : start + len(each), : each.shape[1]] = each
    return rows


class DocumentPrior:
    """One alpha, which all documents share."""

    kind: ClassVar[int] = COMMON
    """That of the kernels' `Link`."""
    setting: ClassVar[str] = ""
    """The setting of training that asks for this kind."""
    assumption: ClassVar[str] = ""
    """What is wrong with a document whose features are `assumed`, and how it is treated."""
    sampled_tokens: ClassVar[int] = 1_000_000
    """It learns from about so many of a large corpus's tokens at a time."""
    always_learns: ClassVar[bool] = False
    """Whether it learns even with --fixed-priors."""
    is_supervised: ClassVar[bool] = False
    """Whether its features dictate topics. They then win over seed words, and new documents have none."""
    merges_down: ClassVar[bool] = True
    """Whether a fresh run gains from starting with extra topics."""
    counts_in_mixtures: ClassVar[bool] = False
    """Whether a document's published weights include its alpha, and not only its tokens."""

    stored: StoredSource | None = None
    """What the model's manifest holds of it."""

    # Choosing it for a corpus

    @classmethod
    def columns_named_by(cls, value: str) -> Sequence[str]:
        """The kept columns that it needs, if its setting has this value."""
        return [value]

    @classmethod
    def fit(cls, client: Client | None, run: Run) -> Self:
        """The prior that the run asks for. That of its start carries on, if it is the same."""
        return cls()

    def for_corpus(self, corpus: StoredCorpus) -> Self:
        """A stored prior, ready to go on learning from this corpus."""
        return self

    def for_night(self, client: Client | None, parts: Sequence[Part], names: Sequence[str | None]) -> Self:
        """The prior for a night that samples these parts, when the topics have these names."""
        return self

    def can_be_refitted(self, client: Client | None, corpus: StoredCorpus) -> bool:
        """Whether `fit` would give this corpus an equivalent prior. If not, other seeds take this one."""
        return True

    @property
    def topics_by_label(self) -> Mapping[str, int]:
        return {}

    @property
    def default_topics(self) -> int | None:
        """How many topics a job without --topics has, if the prior decides that."""
        return None

    def pseudo_counts(
        self, client: Client | None, run: Run, seeds: SparseCounts | None
    ) -> SparseCounts | None:
        """All that is added to the word-topic counts while training: the seed words', and any of its own."""
        return seeds

    # Its first values

    def default_alpha(self, topics: int) -> float:
        return min(5 / topics, 0.1)

    def first_priors(self, training: Training, start: StoredModel | None = None, surplus: int = 0) -> Priors:
        """Alpha and beta as given, or else the `start` model's, or else the defaults.

        A chain that merges down has a `surplus` of topics at first.
        """
        alpha = np.full(training.topics + surplus, training.alpha or self.default_alpha(training.topics))
        if start is None:
            return Priors(alpha, training.beta)
        beta = training.beta if "beta" in training.model_fields_set else start.priors.beta
        # Under a softmax, alpha is the weight of a document's vector, which means nothing to other kinds.
        is_comparable = (self.kind == SOFTMAX) == (start.priors.kind == SOFTMAX)
        return Priors(start.priors.alpha if is_comparable and not training.alpha else alpha, beta)

    def with_first_weights(self, priors: Priors, run: Run, seeds: SparseCounts | None) -> Priors:
        """`priors` with the weights that turn a document's features into its alpha."""
        return priors

    def with_added_topics(
        self, priors: Priors, parts: Sequence[Part], members: Sequence[np.ndarray]
    ) -> Priors:
        """`priors` with a further topic for each array of `members`: numbers of documents in `parts`."""
        return Priors(np.append(priors.alpha, [np.median(priors.alpha)] * len(members)), priors.beta)

    def for_warm_start(self, earlier: Priors, own: Priors) -> Priors:
        """The priors under which the tokens' first topics are inferred from an earlier model.

        Words alone decide, as the weights may not know a topic yet.
        """
        return Priors(earlier.alpha, earlier.beta)

    # Documents

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that `features` reads."""
        return ()

    def features(self, table: pa.Table) -> Features:
        return Features.none(len(table))

    def feature_count(self, priors: Priors) -> int:
        """About how many a document has, to plan the memory by."""
        return len(priors.weights)

    @property
    def new_columns(self) -> tuple[str, ...]:
        """Those that `new_features` reads."""
        return () if self.is_supervised else self.columns

    def new_features(self, table: pa.Table) -> Features:
        """The features of documents that the model was not trained on."""
        return Features.none(len(table)) if self.is_supervised else self.features(table)

    def training_features(self, part: Part, rows: slice) -> Features:
        """The features with which some of a part's documents are trained on."""
        return self.features(read_part(part, list(self.columns))[rows])

    def corpus_features(self, table: pa.Table, part: Part, seed: int, held_out: float) -> np.ndarray:
        """The features for the published mixtures of a `part`, whose held-out documents count as new."""
        return self.features(table).values

    @property
    def embedder(self) -> Embedder | None:
        """What computes the vectors of new texts, if the model needs that done."""
        return None

    def warn(self, assumed: int) -> None:
        if assumed:
            logger.warning("%s of the documents %s.", f"{assumed:,}", self.assumption)

    # Learning

    def learns_alpha(self, learns_priors: bool) -> bool:
        """Whether the sum of a document's alpha is learned. `learns_priors` is false with --fixed-priors."""
        return learns_priors

    def statistics(self, device: Device, link: Link, sample: Sample, longest: int) -> np.ndarray:
        """Sufficient statistics, as int64 of one shape on every worker, so that their sum has no order.

        Here they are a histogram of n_dk for each topic, and a last one of lengths up to `longest`.
        """
        bounds = device.put(histogram_bounds(longest))
        histograms = device.zeros((len(link.alpha) + 1, len(bounds)), np.int64)
        for chunk, places in sample:
            device.tally_topics(device.put(places), chunk, bounds, histograms)
        return device.get(histograms)

    def learned(self, priors: Priors, statistics: np.ndarray) -> np.ndarray:
        """Better `parameters`. Only + - * / and roots are used, in a fixed order, so all machines agree."""
        return likelier_alpha(priors.alpha, statistics)

    def parameters(self, priors: Priors) -> np.ndarray:
        """The part of `priors` that it learns."""
        return priors.alpha

    def with_parameters(self, priors: Priors, parameters: np.ndarray) -> Priors:
        return replace(priors, alpha=parameters)

    def merged(self, priors: Priors, numbers: np.ndarray, sizes: np.ndarray, learns_priors: bool) -> Priors:
        """The priors once each topic k, of `sizes[k]` tokens, has become topic `numbers[k]`.

        Learned alphas add up, and a fixed one stays as it was given.
        """
        if self.learns_alpha(learns_priors):
            return Priors(np.bincount(numbers, priors.alpha), priors.beta)
        return Priors(priors.alpha[np.unique(numbers, return_index=True)[1]], priors.beta)

    # Results

    @property
    def unpublished_columns(self) -> tuple[str, ...]:
        """Kept columns that `document_topics` leaves out."""
        return ()

    def added_columns(self, kept: Sequence[str], columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Its own columns of `document_topics`, for rows whose `topics` and `weights` are in `columns`."""
        return {}

    def tables(self, priors: Priors) -> dict[str, pa.Table]:
        """Its own files in the model's folder, by name."""
        return {}


class WeightedPrior(DocumentPrior):
    """A prior whose weights follow the topics. It helps to predict a document's words, too."""

    always_learns = True

    def default_weights(self, alpha: np.ndarray) -> np.ndarray:
        """For topics that have this common alpha, and of which nothing else is known."""
        raise NotImplementedError

    def with_first_weights(self, priors: Priors, run: Run, seeds: SparseCounts | None) -> Priors:
        if run.start and run.start.manifest.source == self.stored:
            return self.with_parameters(priors, run.start.priors.weights)
        return self.with_parameters(priors, self.default_weights(priors.alpha))

    def with_added_topics(
        self, priors: Priors, parts: Sequence[Part], members: Sequence[np.ndarray]
    ) -> Priors:
        grown = super().with_added_topics(priors, parts, members)
        weights = self.default_weights(grown.alpha)
        weights[:, : len(priors.alpha)] = priors.weights
        return self.with_parameters(grown, weights)

    def parameters(self, priors: Priors) -> np.ndarray:
        return priors.weights

    def with_parameters(self, priors: Priors, parameters: np.ndarray) -> Priors:
        return replace(priors, kind=self.kind, weights=parameters)
