"""From the topics that the sampler has to those that users see, once some are merged or dropped.

Arrays keep a place for every topic, so an index is always a topic's number. One that is gone has zeros.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, diags_array

from gibbsflow._errors import InputError
from gibbsflow._store.manifests import Edits, Subtopics
from gibbsflow._store.mixtures import PREDICTED_LABEL, predicted_labels, weights, with_dropped
from gibbsflow._store.subtopics import SUBTOPICS, with_subtopics, without_subtopics

Matrix = TypeVar("Matrix", np.ndarray, csr_array)

DROPPED = -1
_LEAST_KEPT = 0.2
"""A document that has less than this outside the dropped topics is like an empty one."""


class TopicMapping:
    """Without merges or drops, each method returns its argument."""

    def __init__(self, edits: Edits, size: int, subtopics: Subtopics | None = None) -> None:
        self.is_identity = not edits.regroups
        self.targets = np.arange(size)
        """For each of the sampler's topics, the number that it goes by, or DROPPED."""
        for first, *others in edits.merged:
            self.targets[others] = first
        self.targets[edits.dropped] = DROPPED
        self.numbers = np.flatnonzero(self.targets == np.arange(size))
        """The topics that remain."""
        self.parents = self.targets[subtopics.parents if subtopics else []]
        """For each sub-topic, the number that its topic goes by, or DROPPED."""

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
        """(documents, topics). Rows sum to 1 again, except one that has little left, which is zeros."""
        if self.is_identity:
            return mixtures
        summed = self.summed(mixtures)
        kept = summed.sum(axis=1, dtype=np.float64)
        return diags_array((kept.round(6) >= _LEAST_KEPT) / kept.clip(1e-300)) @ summed

    def subtopic_mixtures(self, mixtures: Matrix, has_topics: np.ndarray) -> Matrix:
        """(documents, sub-topics), without those of dropped topics. A row that `has_topics` sums to 1."""
        kept = mixtures @ diags_array(1.0 * (self.parents != DROPPED))
        return diags_array(has_topics / kept.sum(axis=1).clip(1e-300)) @ kept

    def rows(self, rows: pa.Table, topics_by_label: Mapping[str, int]) -> pa.Table:
        """Rows of `document_topics`, but for their `name`.

        The tokens of dropped topics leave `tokens`, and a last column `dropped` gives their share.
        """
        if self.is_identity:
            return rows
        before = weights(rows, len(self.targets))
        dropped = (before @ (self.targets == DROPPED)).clip(0, 1).astype(np.float32)
        after = self.mixtures(before).tocoo()
        after.eliminate_zeros()
        order = np.lexsort((after.col, -after.data, after.row))  # Each row lists its largest weight first.
        starts = np.searchsorted(after.row[order], np.arange(len(rows) + 1)).astype(np.int32)
        topics = pa.array(after.col[order], pa.int32())
        tokens = np.rint(rows["tokens"].to_numpy() * (1.0 - dropped)).clip(1) * (np.diff(starts) > 0)
        columns = {
            "tokens": pa.array(tokens.astype(np.int32)),
            "top_topic": topics.take(pa.array(starts[:-1], mask=np.diff(starts) == 0)),
            "topics": pa.ListArray.from_arrays(starts, topics),
            "weights": pa.ListArray.from_arrays(starts, after.data[order].astype(np.float32)),
        }
        if topics_by_label:
            columns[PREDICTED_LABEL] = predicted_labels(columns, self._labels(topics_by_label))
        edited = pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})
        if len(self.parents):
            shares = self.subtopic_mixtures(weights(rows, len(self.parents), SUBTOPICS), np.diff(starts) > 0)
            edited = with_subtopics(without_subtopics(edited), shares, self.parents)
        return with_dropped(edited, pa.array(dropped)) if DROPPED in self.targets else edited

    def _labels(self, topics_by_label: Mapping[str, int]) -> dict[int, str]:
        """A merged topic keeps its own label. If it has none, it takes the first of its members' labels."""
        labels = {topic: label for label, topic in topics_by_label.items()}
        taken = {int(self.targets[topic]): labels[topic] for topic in sorted(labels, reverse=True)}
        return {topic: labels.get(topic, label) for topic, label in taken.items() if topic != DROPPED}


def with_descriptions(topics: pa.Table, edits: Edits) -> pa.Table:
    """Rows of `topics.parquet` with a last column `description`, which earlier releases did not write."""
    described = {topic: each.description or None for topic, each in edits.generated.items()}
    descriptions = pa.array(map(described.get, topics["topic"].to_pylist()), pa.string())
    others = [name for name in topics.column_names if name != "description"]
    return topics.select(others).append_column("description", descriptions)
