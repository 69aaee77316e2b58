"""`--embedding-column`: a document's alpha is a softmax of its vector's nearness to the topics' centroids."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from scipy.sparse import csr_array

from gibbsflow._columns.names import require_column
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import Features, Run, Sample, WeightedPrior
from gibbsflow._inference.priors.centroids import (
    as_whole_numbers,
    discriminants,
    k_means,
    precision_of,
    to_unit_length,
)
from gibbsflow._inference.priors.sums import column_sums
from gibbsflow._preparing.text.sentence_encoder import EMBEDDING, are_alike
from gibbsflow._store.cells import as_matrix
from gibbsflow._store.corpus import Part, StoredCorpus, read_part, unpack_words
from gibbsflow._store.files import kept_columns
from gibbsflow._store.manifests import Embedder, StoredEmbeddings
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import SOFTMAX, Link, SparseCounts, offsets, sweep_key
from gibbsflow_kernels.priors import Priors

_STRENGTH = 4.0
"""The sum of a document's alpha by default: its vector weighs as much as so many of its tokens."""

_SAMPLED_DOCUMENTS = 30_000
"""So many give the vectors' mean and covariance, and the first centroids."""

TEMPERATURE = 0.4  # in standard deviations of a topic's score
_SHARE_UNITS = 1 << 10


def vectors_in(table: pa.Table, name: str, dimensions: int | None = None) -> np.ndarray:
    """The column's vectors at length 1, and zeros where it has none. By default the first sets the size."""
    column = table[name].combine_chunks()
    if column.null_count == len(column):
        return np.zeros((len(column), dimensions or 0))
    items = getattr(column.type, "value_type", pa.null())
    if not pa.types.is_nested(column.type) or not (pa.types.is_floating(items) or pa.types.is_integer(items)):
        raise InputError(
            f"Column {name!r} holds {column.type}, and not lists of numbers.",
            "Give vectors in Parquet, JSON or a data frame, or have them computed with --embed.",
            setting="embedding_column",
        )

    def refuse(is_faulty: Any, problem: str) -> None:
        if is_faulty.any():
            document = table["id"][int(is_faulty.argmax())].as_py()
            problem = f"In column {name!r}, the vector of document {document!r} {problem}."
            raise InputError(problem, "Compute it again.", setting="embedding_column")

    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    dimensions = dimensions or int(sizes[np.argmax(sizes > 0)])
    refuse((sizes > 0) & (sizes != dimensions), f"does not have {dimensions:,} numbers, as the model's do")
    vectors = np.zeros((len(column), dimensions))
    vectors[sizes > 0] = (
        pc.list_flatten(column).to_numpy(zero_copy_only=False).reshape(vectors[sizes > 0].shape)
    )
    refuse(~np.isfinite(vectors).all(axis=1), "has a missing or infinite number")
    return to_unit_length(vectors)


@dataclass(frozen=True)
class Embeddings(WeightedPrior):
    kind = SOFTMAX
    setting = "embedding_column"
    assumption = "have no vector. Only their words decide their topics"
    sampled_tokens = 1 << 20
    counts_in_mixtures = True  # An embedding tells more of a short text than its words do.
    merges_down = False  # Its k-means has merged down already, by the vectors, which judge better.

    stored: StoredEmbeddings = field()
    precision: np.ndarray | None = field(default=None, compare=False)
    """That of the vectors. Only learning needs it, so it is not stored."""

    @classmethod
    def fit(cls, client: Client | None, run: Run) -> Self:
        corpus, training, start = run
        column = require_column(
            kept_columns(corpus.parts[0].path), str(training.embedding_column), cls.setting
        )
        # A corpus from --embed may have a column of the user's own vectors too.
        embedder = corpus.manifest.embedder if column == EMBEDDING else None
        earlier = start.manifest.source if start else None
        if (
            isinstance(earlier, StoredEmbeddings)
            and earlier.column == column
            and are_alike(earlier.embedder, embedder)
        ):
            return cls(earlier).for_corpus(corpus)
        sample = corpus.spread_rows(_SAMPLED_DOCUMENTS, ["id", column])
        vectors = vectors_in(sample, column)
        vectors = vectors[vectors.any(axis=1)]
        if not len(vectors):
            raise InputError(
                f"Column {column!r} has no vectors.", "Fill it, or use --embed.", setting=cls.setting
            )
        centre = column_sums(vectors) / len(vectors)
        return cls(StoredEmbeddings(column=column, embedder=embedder, centre=centre.tolist()))._measured(
            sample
        )

    def for_corpus(self, corpus: StoredCorpus) -> Self:
        return self._measured(corpus.spread_rows(_SAMPLED_DOCUMENTS, list(self.columns)))

    def _measured(self, sample: pa.Table) -> Self:
        vectors, is_missing = self.features(sample)
        return replace(self, precision=precision_of(vectors[~is_missing]))

    def default_alpha(self, topics: int) -> float:
        return _STRENGTH / topics

    def with_first_weights(self, priors: Priors, run: Run, seeds: SparseCounts | None) -> Priors:
        """The centroids start from k-means, and a seeded topic's from the documents that have its seed words.

        The topics of a `start` model without these vectors have none until they are first learned.
        """
        corpus, training, start = run
        if start:
            return super().with_first_weights(priors, run, seeds)
        sample = corpus.spread_rows(_SAMPLED_DOCUMENTS, [*self.columns, "words"])
        vectors, is_missing = self.features(sample)
        centroids = self.default_weights(priors.alpha).T
        if seeds is not None:
            lengths, words = unpack_words(sample["words"], corpus.words, corpus.path)
            counts = csr_array((np.ones(len(words)), words, offsets(lengths)), (len(sample), corpus.words))
            centroids = (counts @ as_matrix(seeds, len(priors.alpha)) > 0).T @ vectors.astype(np.float64)
        centroids = k_means(vectors[~is_missing], centroids, sweep_key(training.seed, 0))
        return self.with_parameters(priors, self._weights_for(centroids))

    def with_added_topics(
        self, priors: Priors, parts: Sequence[Part], members: Sequence[np.ndarray]
    ) -> Priors:
        """A night moves weights only by its share of the tokens, so an added topic's must start right."""
        grown = super().with_added_topics(priors, parts, members)
        if members:
            centroids = np.array([self._centroid(parts, numbers) for numbers in members])
            grown.weights[:, len(priors.alpha) :] = self._weights_for(centroids)
        return grown

    def _centroid(self, parts: Sequence[Part], numbers: np.ndarray) -> np.ndarray:
        vectors = []
        for part in parts:
            if (is_member := np.isin(part.first + np.arange(part.documents), numbers)).any():
                vectors.append(self.features(read_part(part, list(self.columns)).filter(is_member)).values)
        return column_sums(np.concatenate(vectors))

    def for_warm_start(self, earlier: Priors, own: Priors) -> Priors:
        """The centroids count too, if every topic has one.

        A short text's words may say next to nothing, and the centroids would then be learned from chance.
        """
        has_centroids = own.weights.any(axis=0).all()
        return replace(own, beta=earlier.beta) if has_centroids else super().for_warm_start(earlier, own)

    @property
    def embedder(self) -> Embedder | None:
        return self.stored.embedder

    @property
    def unpublished_columns(self) -> tuple[str, ...]:
        return (self.stored.column,)

    @property
    def columns(self) -> tuple[str, ...]:
        return "id", self.stored.column

    def features(self, table: pa.Table) -> Features:
        """What all the vectors share is taken out, as some models put every text in one narrow cone."""
        vectors = vectors_in(table, self.stored.column, len(self.stored.centre))
        is_present = np.count_nonzero(vectors, axis=1) > 0
        vectors[is_present] -= self.stored.centre
        return Features(to_unit_length(vectors).astype(np.float32), ~is_present)

    def default_weights(self, alpha: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.stored.centre), len(alpha)))

    def _weights_for(self, centroids: np.ndarray) -> np.ndarray:
        """Only the direction of a centroid counts. One of zeros gives weights of zero."""
        assert self.precision is not None
        return discriminants(centroids, self.precision) / TEMPERATURE

    def learns_alpha(self, learns_priors: bool) -> bool:
        return False

    def statistics(self, device: Device, link: Link, sample: Sample, longest: int) -> np.ndarray:
        """For each topic, the sum of the documents' vectors, each weighted by the topic's share of it."""
        dimensions, topics = link.weights.shape
        sums = np.zeros((topics, dimensions), np.int64)
        for chunk, places in sample:
            chosen = device.put(places)
            n_dk = device.count_topics(chosen, chunk, topics)
            starts = offsets(n_dk.lengths)
            tokens = np.repeat(np.diff(offsets(n_dk.counts)[starts]), n_dk.lengths)
            shares = n_dk.counts.astype(np.int64) * _SHARE_UNITS // tokens
            vectors = as_whole_numbers(device.get(chunk.features[chosen])).astype(np.int64)
            sums += csr_array((shares, n_dk.topics, starts), (len(places), topics)).T @ vectors
        return sums

    def learned(self, priors: Priors, statistics: np.ndarray) -> np.ndarray:
        """A topic that the sample lacks keeps its centroid."""
        return np.where(statistics.any(axis=1), self._weights_for(statistics), priors.weights)
