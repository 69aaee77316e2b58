"""What the three sources of a document's own prior have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from gibbsflow._store.manifests import StoredSource
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import Chunk, Link, no_features
from gibbsflow_kernels.priors import Priors

logger = logging.getLogger("gibbsflow")

Sample = Iterable[tuple[Chunk, np.ndarray]]
"""Some documents on a device: each chunk that has any, and their places in it."""


class Features(NamedTuple):
    values: np.ndarray
    """float32 (documents, any): what the kernels make each document's alpha from."""
    assumed: np.ndarray
    """Which documents lack what they need, and get what the source's `assumption` says."""

    @classmethod
    def none(cls, documents: int) -> "Features":
        return cls(no_features(documents), np.zeros(documents, bool))


def joined(features: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of all these values. Only lists of labels differ in width, and those end in -1s."""
    width = max(each.shape[1] for each in features)
    rows = np.full((sum(map(len, features)), width), -1, np.float32)
    for each, start in zip(features, accumulate(map(len, features), initial=0), strict=False):
        rows[start : start + len(each), : each.shape[1]] = each
    return rows


class Source(ABC):
    """It turns a document's kept columns into features. The priors' weights turn those into its alpha."""

    kind: ClassVar[int]
    """That of the kernels' `Link`."""
    setting: ClassVar[str]
    """The setting of training that asks for it."""
    assumption: ClassVar[str]
    """What is wrong with a document that is `assumed`, and how it is treated."""

    stored: StoredSource

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @abstractmethod
    def features(self, table: pa.Table) -> Features: ...

    @abstractmethod
    def first_weights(self, alpha: np.ndarray) -> np.ndarray:
        """For topics that have this common alpha, and of which nothing else is known."""

    def with_weights(self, priors: Priors, weights: np.ndarray) -> Priors:
        return replace(priors, kind=self.kind, weights=weights)

    def warn(self, assumed: int) -> None:
        if assumed:
            logger.warning("%s of the documents %s.", f"{assumed:,}", self.assumption)


class LearnedSource(Source):
    """A source whose weights follow the topics. It helps to predict a document's words, too."""

    sampled_tokens: ClassVar[int]
    """It learns from about so many of a large corpus's tokens at a time."""

    @abstractmethod
    def evidence(self, device: Device, link: Link, sample: Sample) -> np.ndarray:
        """int64, and of one shape on every worker, so that their sum has no order."""

    @abstractmethod
    def learned(self, weights: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Better weights. Only + - * / and roots are used, in a fixed order, so every machine agrees."""


def features_of(source: Source | None, table: pa.Table) -> Features:
    return source.features(table) if source else Features.none(len(table))


def column_sums(values: np.ndarray) -> np.ndarray:
    """Added from the first row to the last. NumPy's own order depends on the layout and the processor."""
    if values[0].size > 256:  # Long rows are quicker to add whole.
        return reduce(np.add, values[1:], values[0].astype(np.float64))
    return np.cumsum(values, axis=0, dtype=np.float64)[-1]


def through_float32(values: np.ndarray) -> np.ndarray:
    """Rounding hides that the last bit of NumPy's exp and log differs between processors."""
    return values.astype(np.float32).astype(np.float64)
