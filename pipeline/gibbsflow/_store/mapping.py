"""From the topics that the sampler has to those that users see, once some are merged or dropped.

Arrays keep a place for every topic, so an index is always a topic's number. One that is gone has zeros.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._store.manifests import Edits, StoredLabels, StoredSource
from gibbsflow._store.mixtures import PREDICTED_LABEL, predicted_labels, weights

Matrix = TypeVar("Matrix", np.ndarray, csr_array)

DROPPED = -1


class TopicMapping:
    """Without merges or drops, each method returns its argument."""

    def __init__(self, edits: Edits, size: int) -> None:
        self.is_identity = not edits.regroups
        self.targets = np.arange(size)
        """For each of the sampler's topics, the number that it goes by, or DROPPED."""
        for first, *others in edits.merged:
            self.targets[others] = first
        self.targets[edits.dropped] = DROPPED
        self.numbers = np.flatnonzero(self.targets == np.arange(size))
        """The topics that remain."""

    @cached_property
    def _matrix(self) -> csr_array:
        size, kept = len(self.targets), np.flatnonzero(self.targets != DROPPED)
        return csr_array((np.ones(len(kept), np.int8), (kept, self.targets[kept])), (size, size))

    def check(self, topic: int) -> None:
        """Raise unless the topic is one that remains."""
        if not 0 <= topic < len(self.targets):
            raise InputError(f"There is no topic {topic}: they count from 0 to {len(self.targets) - 1}.")
        if (target := self.targets[topic]) != topic:
            fate = "dropped" if target == DROPPED else f"merged into topic {target}"
            raise InputError(f"Topic {topic} is {fate}. `gibbsflow edit --undo` brings it back.")

    def members(self, topic: int) -> list[int]:
        """The sampler's topics that go by this number."""
        return np.flatnonzero(self.targets == topic).tolist()

    def summed(self, values: Matrix) -> Matrix:
        """Counts or priors, with a column for each topic."""
        return values if self.is_identity else values @ self._matrix

    def mixtures(self, mixtures: Matrix) -> Matrix:
        """(documents, topics). Rows sum to 1 again, except one that lay wholly in dropped topics."""
        if self.is_identity:
            return mixtures
        summed = self.summed(mixtures)
        scaled = summed / summed.sum(axis=1, dtype=np.float64).clip(1e-300)[:, None]
        return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()

    def rows(self, rows: pa.Table, source: StoredSource | None = None) -> pa.Table:
        """Rows of `document_topics`, but for their `name`. The tokens of a dropped topic leave `tokens`."""
        if self.is_identity:
            return rows
        before = weights(rows, len(self.targets))
        kept_share = before @ (self.targets != DROPPED)
        kept_tokens = rows["tokens"].to_numpy() * kept_share
        tokens = np.maximum(np.rint(kept_tokens), kept_tokens > 0)

        after = self.mixtures(before).tocoo()
        order = np.lexsort((after.col, -after.data, after.row))  # Each row lists its largest weight first.
        starts = np.searchsorted(after.row[order], np.arange(len(rows) + 1)).astype(np.int32)
        topics = pa.array(after.col[order], pa.int32())
        columns = {
            "tokens": pa.array(tokens.astype(np.int32)),
            "top_topic": topics.take(pa.array(starts[:-1], mask=np.diff(starts) == 0)),
            "topics": pa.ListArray.from_arrays(starts, topics),
            "weights": pa.ListArray.from_arrays(starts, after.data[order].astype(np.float32)),
        }
        if isinstance(source, StoredLabels):
            columns[PREDICTED_LABEL] = predicted_labels(columns["topics"], self._labels(source.by_topic))
        return pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})

    def _labels(self, labels: dict[int, str]) -> dict[int, str]:
        """A merged topic keeps its own label. If it has none, it takes the first of its members' labels."""
        taken = {int(self.targets[topic]): labels[topic] for topic in sorted(labels, reverse=True)}
        return {topic: labels.get(topic, label) for topic, label in taken.items() if topic != DROPPED}
