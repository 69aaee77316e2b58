"""`--embedding-column`: a document's alpha is a softmax of its vector's nearness to the topics' centroids."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._priors.discriminant import discriminants, precision_of
from gibbsflow._priors.kmeans import as_whole_numbers, to_unit_length
from gibbsflow._priors.source import Features, LearnedSource, Sample, column_sums
from gibbsflow._store.manifests import Embedder, StoredEmbeddings
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import SOFTMAX, Link, Samples, offsets

STRENGTH = 4.0
"""The sum of a document's alpha by default: its vector weighs as much as so many of its tokens."""

SAMPLED_DOCUMENTS = 30_000
"""So many give the vectors' mean and covariance, and the first centroids."""

_TEMPERATURE = 0.4  # in standard deviations of a topic's score
_SHARE_UNITS = 1 << 10


def vectors_in(table: pa.Table, name: str, dimensions: int | None = None) -> np.ndarray:
    """The column's vectors at length 1, and zeros where it has none. By default the first sets the size."""
    column = table[name].combine_chunks()
    label = f"Column {name!r} (--embedding-column)"
    if column.null_count == len(column):
        return np.zeros((len(column), dimensions or 0))
    items = getattr(column.type, "value_type", pa.null())
    if not pa.types.is_nested(column.type) or not (pa.types.is_floating(items) or pa.types.is_integer(items)):
        raise InputError(
            f"{label} holds {column.type}, and not lists of numbers. Give vectors in Parquet, JSON or a data "
            "frame, or have them computed with --embed."
        )

    def refuse(is_faulty: Any, problem: str) -> None:
        if is_faulty.any():
            document = table["id"][int(is_faulty.argmax())].as_py()
            raise InputError(f"{label}: the vector of document {document!r} {problem}. Compute it again.")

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
class Embeddings(LearnedSource):
    kind = SOFTMAX
    setting = "embedding_column"
    assumption = "have no vector. Only their words decide their topics"
    sampled_tokens = 1 << 20

    stored: StoredEmbeddings
    precision: np.ndarray | None = field(default=None, compare=False)
    """That of the vectors. Only learning needs it, so it is not stored."""

    @classmethod
    def fit(cls, name: str, sample: pa.Table, embedder: Embedder | None) -> Self:
        vectors = vectors_in(sample, name)
        vectors = vectors[vectors.any(axis=1)]
        if not len(vectors):
            raise InputError(f"Column {name!r} (--embedding-column) has no vectors. Fill it, or use --embed.")
        centre = column_sums(vectors) / len(vectors)
        return cls(StoredEmbeddings(column=name, embedder=embedder, centre=centre.tolist())).measured(sample)

    def measured(self, sample: pa.Table) -> Self:
        """The source with the precision of these documents' vectors, and so able to learn."""
        vectors, is_missing = self.features(sample)
        return replace(self, precision=precision_of(vectors[~is_missing]))

    @property
    def columns(self) -> tuple[str, ...]:
        return "id", self.stored.column

    def features(self, table: pa.Table) -> Features:
        """What all the vectors share is taken out, as some models put every text in one narrow cone."""
        vectors = vectors_in(table, self.stored.column, len(self.stored.centre))
        is_present = np.count_nonzero(vectors, axis=1) > 0
        vectors[is_present] -= self.stored.centre
        return Features(to_unit_length(vectors).astype(np.float32), ~is_present)

    def first_weights(self, alpha: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.stored.centre), len(alpha)))

    def weights_for(self, centroids: np.ndarray) -> np.ndarray:
        """Only the direction of a centroid counts. One of zeros gives weights of zero."""
        assert self.precision is not None
        return discriminants(centroids, self.precision) / _TEMPERATURE

    def evidence(self, device: Device, link: Link, sample: Sample) -> np.ndarray:
        """For each topic, the sum of the documents' vectors, each weighted by the topic's share of it."""
        dimensions, topics = link.weights.shape
        sums = np.zeros((topics, dimensions), np.int64)
        for chunk, places in sample:
            chosen = device.put(places)
            samples = Samples(chosen, device.put(np.arange(len(places))), chunk.starts, chunk.topics[None])
            n_dk = device.count_topics([samples], len(places), topics)
            starts = offsets(n_dk.lengths)
            tokens = np.repeat(np.diff(offsets(n_dk.counts)[starts]), n_dk.lengths)
            shares = n_dk.counts.astype(np.int64) * _SHARE_UNITS // tokens
            vectors = as_whole_numbers(device.get(chunk.features[chosen])).astype(np.int64)
            sums += csr_array((shares, n_dk.topics, starts), (len(places), topics)).T @ vectors
        return sums

    def learned(self, weights: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """A topic that the sample lacks keeps its centroid."""
        return np.where(evidence.any(axis=1), self.weights_for(evidence), weights)
