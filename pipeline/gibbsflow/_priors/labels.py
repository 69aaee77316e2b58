"""`--label-column`: a document keeps to its labels' topics, and to the free topics beyond them.

This is Labeled LDA (Ramage and others, 2009). A document without a label has the common alpha.
"""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._errors import InputError
from gibbsflow._formulas.values import as_labels
from gibbsflow._priors.source import Features, Source
from gibbsflow._store.corpus import Part, read_part
from gibbsflow._store.manifests import StoredLabels
from gibbsflow._store.mixtures import PREDICTED_LABEL
from gibbsflow_kernels.layout import LABELS, MAX_TOPICS, offsets

logger = logging.getLogger("gibbsflow")

_SEPARATORS = "[;|]"
_WRITTEN_LIST = re.compile(r"""\[\s*(['"].*|[\d\s,.]*)\]|c\(".*\)""")
"""What Python, JSON and R make of a list in a CSV file."""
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


class FoundLabels(NamedTuple):
    names: list[str]
    """Whole numbers in their order, and then the rest by their spelling."""
    cover_all: bool
    """Whether every document has one."""


def labels_of(parts: Sequence[Part], name: str) -> FoundLabels:
    def labels_of_part(part: Part) -> tuple[set[str], bool]:
        rows, labels = labels_in(read_part(part, [name]), name)
        return set(labels.unique().to_pylist()), bool(np.bincount(rows, minlength=part.documents).all())

    def merge(pieces: list[tuple[set[str], bool]]) -> tuple[set[str], bool]:
        return set().union(*(found for found, _ in pieces)), all(covered for _, covered in pieces)

    found, cover_all = map_reduce(None, labels_of_part, [(part,) for part in parts], merge)
    names = sorted(found, key=lambda label: (0, len(label), label) if label.isdecimal() else (1, 0, label))
    return FoundLabels(names, cover_all)


def check_labels(labels: list[str], name: str, documents: int) -> None:
    """Refuse what cannot be meant as labels, and warn of those that may be misread."""
    column = f"Column {name!r} (--label-column)"
    if not labels:
        raise InputError(f"{column} is empty. Label some documents.")
    if written := next(filter(_WRITTEN_LIST.fullmatch, labels), None):
        raise InputError(f"{column} has lists as text, such as {written}. Separate a cell's labels with ';'.")
    if len(labels) > min(max(documents // 2, _FEW_LABELS), MAX_TOPICS):
        raise InputError(
            f"{column} has {len(labels):,} labels for {documents:,} documents, and each label takes a topic. "
            "Name a column of categories."
        )
    known = set(labels)
    if joint := [label for label in labels if "," in label and known >= set(re.split(r"\s*,\s*", label))]:
        logger.warning(
            "%s: %r counts as one label. If it is several, separate them with ';'.", column, joint[0]
        )
    spellings = {label.casefold(): label for label in labels}
    if variants := [label for label in labels if spellings[label.casefold()] != label]:
        logger.warning(
            "%s: %r and %r count as two labels.", column, variants[0], spellings[variants[0].casefold()]
        )


def check_kept_beside_labels(kept: Collection[str]) -> None:
    if PREDICTED_LABEL in kept:
        raise InputError(
            f"Cannot keep a column named {PREDICTED_LABEL!r}: a model with labels adds its own. Rename it."
        )


def with_named_topics(
    topics: Mapping[str, int], labels: Iterable[str], names: Sequence[str | None]
) -> dict[str, int]:
    """Each label's topic. One that `topics` lacks takes the free topic that has its name, if there is one."""
    taken = set(topics.values())
    free = {name: topic for topic, name in enumerate(names) if topic not in taken}
    return {**topics, **{label: free[label] for label in labels if label in free and label not in topics}}


@dataclass(frozen=True)
class Labels(Source):
    kind = LABELS
    setting = "label_column"
    assumption = "have a label for which the model has no topic. That label is passed over"

    stored: StoredLabels
    cover_all: bool = field(default=False, compare=False)
    """Whether every document of the corpus is known to have a label with a topic. It is not stored."""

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
        return list(map(self.stored.by_topic.get, range(size)))
