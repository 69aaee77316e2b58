"""`--label-column`: a document's tokens may take only its labels' topics, and the free topics.

This is Labeled LDA (Ramage and others, 2009). A document without a label has the common alpha.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
from distributed import Client
from scipy.sparse import csr_array

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._columns.labels import check_labels, labels_in, labels_of
from gibbsflow._columns.names import KEPT, require_column
from gibbsflow._columns.values import level_numbers
from gibbsflow._errors import InputError
from gibbsflow._inference.held_out import held_out_in
from gibbsflow._inference.priors.base import DocumentPrior, Features, Run
from gibbsflow._settings.training import Training
from gibbsflow._store.cells import as_cells, as_matrix
from gibbsflow._store.corpus import Part, StoredCorpus, read_part_words, read_with_copies
from gibbsflow._store.files import kept_columns
from gibbsflow._store.manifests import StoredLabels
from gibbsflow._store.mixtures import PREDICTED_LABEL, predicted_labels
from gibbsflow_kernels.layout import LABELS, MAX_TOPICS, SparseCounts, offsets
from gibbsflow_kernels.priors import Priors

_MOST_PSEUDO_COUNTS = 0.5
"""The most that a word counts again, as a share of its uses in the documents without labels."""

# Documents without labels may be about something that has none, so the default adds spare topics.
# They start with a small alpha and are nearly closed to labelled documents, or they would take coded themes.
_FEWEST_SPARE, _LABELS_TO_A_SPARE = 3, 4
_SPARE_ALPHA, _SPARE_IF_LABELLED = 0.1, 0.01


@dataclass(frozen=True)
class Labels(DocumentPrior):
    kind = LABELS
    setting = "label_column"
    assumption = "have a label for which the model has no topic. That label is passed over"
    is_supervised = True
    merges_down = False  # Extra topics would take parts of the labels' themes, and keep them when merged.

    stored: StoredLabels = field()
    cover_all: bool = field(default=False, compare=False)
    """Whether every document of the corpus is known to have a label with a topic. It is not stored."""

    @classmethod
    def fit(cls, client: Client | None, run: Run) -> Self:
        """The labels take the first topics. In a `start` model, a new label takes the topic of its name."""
        corpus, training, start = run
        kept = kept_columns(corpus.parts[0].path)
        column = require_column(kept, str(training.label_column), cls.setting)
        labels, cover_all = labels_of(client, corpus.parts, column)
        check_labels(labels, column, corpus.documents)
        _check_kept(kept)
        if start is None:
            if "topics" in training.model_fields_set and training.topics < len(labels):
                raise InputError(
                    f"Column {column!r} has {len(labels):,} labels, and each takes a topic.",
                    f"Give --topics {len(labels)} or more, or leave it out.",
                )
            topics = {label: topic for topic, label in enumerate(labels)}
            spare = 0 if cover_all else _spare_for(len(labels), training)
        else:
            earlier = start.manifest.source
            spare = earlier.spare_topics if isinstance(earlier, StoredLabels) else 0
            topics = _with_named(
                earlier.topics if isinstance(earlier, StoredLabels) else {}, labels, start.names
            )
            if topics.keys().isdisjoint(labels):
                raise InputError(
                    f"No topic of {start.path} is named after a label in {column!r}, such as {labels[0]!r}.",
                    "Name its topics with `gibbsflow edit`, or drop --start-from.",
                )
        stored = StoredLabels(column=column, topics=topics, spare_topics=spare)
        return cls(stored, cover_all and topics.keys() >= set(labels))

    def for_night(self, client: Client | None, parts: Sequence[Part], names: Sequence[str | None]) -> Self:
        """A label that is new takes the topic that has been given its name."""
        labels = labels_of(client, parts, self.stored.column).names
        topics = _with_named(self.stored.topics, labels, names)
        return type(self)(self.stored.model_copy(update={"topics": topics}))

    def can_be_refitted(self, client: Client | None, corpus: StoredCorpus) -> bool:
        """It cannot if a later night's label got no topic."""
        return set(labels_of(client, corpus.parts, self.stored.column).names) == set(self.stored.topics)

    @property
    def topics_by_label(self) -> Mapping[str, int]:
        return self.stored.topics

    @property
    def default_topics(self) -> int:
        return len(self.stored.topics) + self.stored.spare_topics

    def pseudo_counts(
        self, client: Client | None, run: Run, seeds: SparseCounts | None
    ) -> SparseCounts | None:
        """The words of the documents that have one label count again, as seed words do.

        Otherwise the documents without labels would pull the topics their way.
        """
        if self.cover_all:
            return seeds
        corpus, training, _ = run
        calls = [(self, part, corpus.words, training) for part in corpus.parts]
        counts, unlabelled_tokens = map_reduce(client, count_labelled_words, calls, add_labelled_words)
        if not unlabelled_tokens or not counts.nnz:
            return seeds
        # A word that the few labelled documents have by chance must not outweigh all its other uses.
        uses = corpus.vocabulary["count"].to_numpy() * (unlabelled_tokens / corpus.tokens)
        most = _MOST_PSEUDO_COUNTS * uses / counts.sum(axis=1).clip(1)
        weights = np.minimum(unlabelled_tokens / counts.sum(), most)
        counts.data = np.rint(counts.data * np.repeat(weights, np.diff(counts.indptr))).astype(np.int64)
        counts.eliminate_zeros()
        return as_cells(counts if seeds is None else counts + as_matrix(seeds, training.topics))

    def with_first_weights(self, priors: Priors, run: Run, seeds: SparseCounts | None) -> Priors:
        if self.stored.spare_topics and run.start is None and not run.training.alpha:
            is_spare = np.arange(len(priors.alpha)) >= len(self.stored.topics)
            priors = replace(priors, alpha=priors.alpha * np.where(is_spare, _SPARE_ALPHA, 1))
        return self._with_mask(priors)

    def with_added_topics(
        self, priors: Priors, parts: Sequence[Part], members: Sequence[np.ndarray]
    ) -> Priors:
        return self._with_mask(super().with_added_topics(priors, parts, members))

    def for_warm_start(self, earlier: Priors, own: Priors) -> Priors:
        """Labels always hold."""
        return self._with_mask(super().for_warm_start(earlier, own))

    def _with_mask(self, priors: Priors) -> Priors:
        """The weights are fixed: 0 for a label's topic, and 1 for a free one that is not spare."""
        weights = np.full((1, len(priors.alpha)), _SPARE_IF_LABELLED if self.stored.spare_topics else 1.0)
        weights[0, self._topics] = 0
        return replace(priors, kind=LABELS, weights=weights)

    @property
    def _topics(self) -> np.ndarray:
        return np.array(list(self.stored.topics.values()))

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.stored.column,)

    def features(self, table: pa.Table) -> Features:
        """A row lists the topics of the document's labels."""
        return self._features(table, np.arange(len(table)), len(table))

    def training_features(self, part: Part, rows: slice = slice(None)) -> Features:
        """Under --dedupe, a text also has the labels of its copies."""
        owners, table = read_with_copies(part, self.stored.column)
        values, assumed = self._features(table, owners, part.documents)
        return Features(values[rows], assumed[rows])

    def _features(self, table: pa.Table, owners: np.ndarray, documents: int) -> Features:
        """`owners` has the document of each row of the table."""
        rows, labels = labels_in(table, self.stored.column, self.stored.topics)
        rows, places = owners[rows], level_numbers(labels, list(self.stored.topics)).fill_null(-1).to_numpy()
        assumed = np.bincount(rows[places < 0], minlength=documents) > 0
        rows, places = rows[places >= 0], places[places >= 0]
        if len(table) > documents:
            rows, places = np.divmod(np.unique(rows * len(self._topics) + places), len(self._topics))
        listed = np.bincount(rows, minlength=documents)
        values = np.full((documents, listed.max(initial=0)), -1, np.float32)
        values[rows, np.arange(len(rows)) - offsets(listed)[rows]] = self._topics[places]
        return Features(values, assumed)

    def corpus_features(self, table: pa.Table, part: Part, seed: int, held_out: float) -> np.ndarray:
        values = (self.training_features(part) if part.copied else self.features(table)).values
        values[held_out_in(part, seed, held_out)] = -1
        return values

    def learned(self, priors: Priors, statistics: np.ndarray) -> np.ndarray:
        """Only the free topics learn. A label's alpha would fall so low that new documents stuck there."""
        return np.where(priors.weights[0], super().learned(priors, statistics), priors.alpha)

    def added_columns(self, kept: Sequence[str], columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        _check_kept(kept)
        return {
            PREDICTED_LABEL: predicted_labels(columns, {k: label for label, k in self.stored.topics.items()})
        }


def _spare_for(labels: int, training: Training) -> int:
    """There are none if --topics asks for another number than the default."""
    spare = min(max(labels // _LABELS_TO_A_SPARE, _FEWEST_SPARE), MAX_TOPICS - labels)
    return spare if "topics" not in training.model_fields_set or training.topics == labels + spare else 0


def count_labelled_words(labels: Labels, part: Part, words: int, training: Training) -> tuple[csr_array, int]:
    """The word-topic counts of the trained documents with one label, and the tokens of those with none."""
    shape = words, training.topics
    topics = labels.training_features(part).values
    listed = (topics >= 0).sum(axis=1)
    if not listed.any():
        return csr_array(shape, dtype=np.int64), part.tokens
    lengths, ids = read_part_words(part, words)
    chosen = np.repeat(~held_out_in(part, training.seed, training.held_out) & (listed == 1), lengths)
    cells = ids[chosen], np.repeat(topics[:, 0].astype(np.int32), lengths)[chosen]
    return csr_array((np.ones(len(cells[0]), np.int64), cells), shape), int(lengths[listed == 0].sum())


def add_labelled_words(pieces: list[tuple[csr_array, int]]) -> tuple[csr_array, int]:
    counts, tokens = zip(*pieces, strict=True)
    return add_up(counts), sum(tokens)


def _check_kept(kept: Collection[str]) -> None:
    if PREDICTED_LABEL in kept:
        raise InputError(
            f"Cannot keep a column named {PREDICTED_LABEL!r}: a model with labels adds its own.",
            f"Keep it as --keep-column {KEPT}{PREDICTED_LABEL}.",
        )


def _with_named(
    topics: Mapping[str, int], labels: Iterable[str], names: Sequence[str | None]
) -> dict[str, int]:
    """Each label's topic. One that `topics` lacks takes the free topic that has its name, if there is one."""
    taken = set(topics.values())
    free = {name: topic for topic, name in enumerate(names) if topic not in taken}
    return {**topics, **{label: free[label] for label in labels if label in free and label not in topics}}
