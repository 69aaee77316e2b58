"""`--label-column`: a document keeps to its labels' topics, and to the free topics beyond them.

This is Labeled LDA (Ramage and others, 2009). A document without a label has the common alpha.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._errors import InputError
from gibbsflow._formulas.values import as_labels
from gibbsflow._priors.source import Features, Source
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.manifests import StoredLabels
from gibbsflow_kernels.layout import LABELS, MAX_TOPICS, offsets

_SEPARATORS = "[;|]"
_FEW_LABELS = 50
"""With more, a column that has a value for every other document is taken for a mistake."""


def labels_in(table: pa.Table, name: str) -> tuple[np.ndarray, pa.Array]:
    """Every label in the column, with its row. A row has a list, or text with separators, or one value."""
    column = table[name].combine_chunks()
    if not pa.types.is_nested(column.type):
        column = pc.split_pattern_regex(column.cast(pa.string()), _SEPARATORS)
    elif not hasattr(column.type, "value_type") or pa.types.is_nested(column.type.value_type):
        raise InputError(
            f"Column {name!r} (--label-column) holds {column.type}, not labels or lists of them."
        )
    labels = as_labels(pc.list_flatten(column))
    return pc.list_parent_indices(column).filter(labels.is_valid()).to_numpy(), labels.drop_null()


def find_labels(corpus: StoredCorpus, name: str) -> list[str]:
    """The column's labels: whole numbers in their order, and then the rest by their spelling."""

    def labels_of_part(part: Part) -> set[str]:
        return set(labels_in(read_part(part, [name]), name)[1].unique().to_pylist())

    found = map_reduce(
        None, labels_of_part, [(part,) for part in corpus.parts], lambda sets: set().union(*sets)
    )
    if not found:
        raise InputError(f"Column {name!r} (--label-column) of {corpus.path} is empty. Label some documents.")
    if len(found) > min(max(corpus.documents // 2, _FEW_LABELS), MAX_TOPICS):
        raise InputError(
            f"Column {name!r} (--label-column) has {len(found):,} labels for {corpus.documents:,} documents, "
            "and each label takes a topic. Name a column of categories."
        )
    return sorted(found, key=lambda label: (0, len(label), label) if label.isdecimal() else (1, 0, label))


@dataclass(frozen=True)
class Labels(Source):
    kind = LABELS
    setting = "label_column"
    assumption = "have a label for which the model has no topic. That label is passed over"

    stored: StoredLabels

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.stored.column,)

    def features(self, table: pa.Table) -> Features:
        """A row lists the topics of the document's labels."""
        rows, labels = labels_in(table, self.stored.column)
        places = pc.index_in(labels, pa.array(list(self.stored.topics))).fill_null(-1).to_numpy()
        assumed = np.bincount(rows[places < 0], minlength=len(table)) > 0
        rows, topics = rows[places >= 0], self._topics[places[places >= 0]]
        listed = np.bincount(rows, minlength=len(table))
        values = np.full((len(table), listed.max(initial=0)), -1, np.float32)
        values[rows, np.arange(len(rows)) - offsets(listed)[rows]] = topics
        return Features(values, assumed)

    @property
    def _topics(self) -> np.ndarray:
        return np.array(list(self.stored.topics.values()))

    def first_weights(self, alpha: np.ndarray) -> np.ndarray:
        """1 for a free topic, and 0 for a label's. They never change."""
        weights = np.ones((1, len(alpha)))
        weights[0, self._topics] = 0
        return weights

    def names(self, size: int) -> list[str | None]:
        """Each topic's label, if it has one."""
        by_topic = {topic: label for label, topic in self.stored.topics.items()}
        return [by_topic.get(topic) for topic in range(size)]

    def predicted(self, weights: csr_array) -> pa.Array:
        """The label of each document's heaviest topic that has one. A row lists its largest weight first."""
        labels = pa.array(self.names(weights.shape[1]), pa.string()).take(weights.indices)
        labelled = np.append(np.flatnonzero(labels.is_valid()), weights.nnz)
        first = labelled[np.searchsorted(labelled, weights.indptr[:-1])]
        return labels.take(pa.array(first, mask=first >= weights.indptr[1:]))
