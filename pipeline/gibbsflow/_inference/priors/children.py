"""The prior of sub-topics. A piece, which is a document's tokens of one topic, keeps to its children.

This is the mask of Labeled LDA, so all the children share one table and one run.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from gibbsflow._inference.priors.base import DocumentPrior, Features, Sample
from gibbsflow._inference.priors.minka import histogram_bounds, likelier_alpha
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import LABELS, Link, offsets
from gibbsflow_kernels.priors import Priors


class Children(DocumentPrior):
    kind = LABELS

    def __init__(self, parents: Sequence[int]) -> None:
        """`parents` has each sub-topic's topic, in ascending order."""
        self.parents = np.array(parents)
        self._starts = offsets(np.bincount(self.parents))

    def priors(self, alpha: Sequence[float] | np.ndarray, beta: float) -> Priors:
        return Priors(np.array(alpha), beta, LABELS, np.zeros((1, len(alpha))))

    def for_warm_start(self, earlier: Priors, own: Priors) -> Priors:
        return own

    @property
    def columns(self) -> tuple[str, ...]:
        return ("topic",)

    def features(self, table: pa.Table) -> Features:
        return Features(self.of_topics[table["topic"].to_numpy()], np.zeros(len(table), bool))

    def feature_count(self, priors: Priors) -> int:
        return self.of_topics.shape[1]

    @cached_property
    def of_topics(self) -> np.ndarray:
        """For each topic, the features of its pieces: the list of its children."""
        lists = self._starts[:-1, None] + np.arange(np.diff(self._starts).max())
        return np.where(lists < self._starts[1:, None], lists, -1).astype(np.float32)

    def statistics(self, device: Device, link: Link, sample: Sample, longest: int) -> np.ndarray:
        """A histogram of n_dk for each sub-topic, and then one of the pieces' lengths for each topic."""
        chosen, bounds = list(sample), histogram_bounds(longest)
        lengths = np.zeros((len(self._starts) - 1, len(bounds)), np.int64)
        for chunk, places in chosen:
            n_dk = device.count_topics(device.put(places), chunk, len(self.parents))
            firsts = offsets(n_dk.lengths)[:-1]  # No piece is empty.
            sizes = np.add.reduceat(n_dk.counts, firsts)
            np.add.at(lengths, (self.parents[n_dk.topics[firsts]], np.searchsorted(bounds, sizes)), 1)
        return np.vstack([super().statistics(device, link, chosen, longest)[:-1], lengths])

    def learned(self, priors: Priors, statistics: np.ndarray) -> np.ndarray:
        """Each topic's children learn from its own pieces."""
        alpha = priors.alpha.copy()
        for topic, lengths in enumerate(statistics[len(alpha) :]):
            if lengths.any():
                own = slice(*self._starts[topic : topic + 2])
                alpha[own] = likelier_alpha(alpha[own], np.vstack([statistics[own], lengths]))
        return alpha
