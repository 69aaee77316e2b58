"""A trained model's files."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._errors import InputError, Replaced
from gibbsflow._locations import Location, locate
from gibbsflow._logs import logger
from gibbsflow._outages import is_file, raise_if_outage
from gibbsflow._store import subtopics
from gibbsflow._store.cells import as_matrix, from_columns
from gibbsflow._store.corpus import Part, StoredCorpus, emptied, read_part, unpack_words
from gibbsflow._store.files import fingerprint, read_table
from gibbsflow._store.manifests import Edits, ModelManifest, ModelOrigin, PartEntry, Window
from gibbsflow._store.mapping import DROPPED, TopicMapping, with_descriptions
from gibbsflow._store.mixtures import TOPICS, Level, with_dropped, with_names
from gibbsflow._store.publish import existing
from gibbsflow._store.state import State, read_assignments, read_priors
from gibbsflow._store.swap import staged_for
from gibbsflow_kernels.layout import SparseCounts, offsets
from gibbsflow_kernels.priors import Priors

UNEDITED = "unedited"
"""The folder of the sampler's own tables, in a model whose topics are merged or dropped."""
NO_WORDS = "no words"
"""The label of an empty topic."""


@dataclass(frozen=True)
class StoredModel:
    """A model's folder, and the manifest that it had when it was opened.

    A scheduled job may replace the folder at any time. So a table is read once and kept, and one that turns
    out to be another model's is refused.

    `size`, `names`, `cells`, `priors`, `state` and the unedited tables have the topics as they were trained,
    as the sampler needs them. The other tables are what users see, after any merges and drops.
    """

    level: ClassVar[Level] = TOPICS
    """The columns of its rows that have these topics."""

    path: UPath
    manifest: ModelManifest
    staged: UPath | None = None
    """Where its new files are, if it was opened while an object store was copying them into the folder."""

    @classmethod
    def open(cls, location: Location) -> Self:
        """`location` is a model, or the folder of a `run`, which has one inside."""
        path = model_folder(locate(location))
        try:
            return cls(path, ModelManifest.read(path))
        except InputError:
            if not (path.protocol and path.name):
                raise
        staged = staged_for(path)  # If there is none, the copying may have just ended.
        return cls(path, ModelManifest.read(staged or path), staged)

    @classmethod
    def replaceable_at(cls, output: UPath) -> Self | None:
        """The model that a run would replace, or None if there is none worth keeping."""
        manifest = existing(output, ModelManifest)
        return None if manifest is None else cls(output, manifest)

    def __reduce__(self) -> tuple[type[Self], tuple[UPath, ModelManifest, UPath | None]]:
        """A worker reads the tables for itself."""
        return type(self), (self.path, self.manifest, self.staged)

    @property
    def folder(self) -> UPath:
        """Where to read the vocabulary, the topics and their counts."""
        return self.staged if self.staged and self.staged == staged_for(self.path) else self.path

    @property
    def unedited_folder(self) -> UPath:
        """Where to read the sampler's own topics, counts and mixtures."""
        return self.folder / UNEDITED if self.edits.regroups else self.folder

    def part_file(self, entry: PartEntry) -> UPath:
        """A file of `document_topics/`. Those of earlier nights are never staged."""
        name = f"document_topics/{entry.name}"
        return (self.folder if self.staged and is_file(self.staged / name) else self.path) / name

    @property
    def unnamed_fingerprint(self) -> str:
        """Models that share this differ at most in their topics' names and edits."""
        return self.manifest.unnamed_fingerprint

    @property
    def edited_fingerprint(self) -> str:
        """Models that share this differ at most in their topics' names."""
        edited, children = self.edits.edited_fingerprint(self.unnamed_fingerprint), self.manifest.subtopics
        return fingerprint(edited, children.fingerprint) if children else edited

    @property
    def stamp(self) -> str:
        """It tells this model even from one that was trained again with the same result, by their timings."""
        return fingerprint(self.unnamed_fingerprint, self.history["seconds"][-1:].to_pylist())

    @property
    def size(self) -> int:
        """The number of topics, with any that are merged away or dropped."""
        return self.manifest.topics

    @property
    def edits(self) -> Edits:
        return self.manifest.edits

    @cached_property
    def mapping(self) -> TopicMapping:
        return TopicMapping(self.edits, self.size, self.manifest.subtopics)

    @property
    def whole(self) -> "StoredModel":
        """The model itself, unless this is only a view of its sub-topics."""
        return self

    def check_topic(self, topic: int) -> None:
        self.mapping.check(topic)

    @cached_property
    def priors(self) -> Priors:
        with self.reading(names=False) if self.manifest.source else nullcontext():
            return read_priors(self.folder, self.manifest.priors)

    @property
    def state(self) -> State:
        """The sampler's state after the last iteration."""
        return State.stored_in(self.path, self.manifest)

    @property
    def origin(self) -> ModelOrigin:
        """How the manifest of a result names this model."""
        return ModelOrigin(path=str(self.path), fingerprint=self.manifest.fingerprint)

    @cached_property
    def topics(self) -> pa.Table:
        """A row for each of `mapping.numbers`."""
        with self.reading():
            return with_descriptions(_with_labels(read_table(self.folder / "topics.parquet")), self.edits)

    @cached_property
    def unedited_topics(self) -> pa.Table:
        if not self.edits.regroups:
            return self.topics
        with self.reading():
            return with_descriptions(read_table(self.unedited_folder / "topics.parquet"), self.edits)

    @property
    def names(self) -> list[str | None]:
        return self.unedited_topics["name"].to_pylist()

    @cached_property
    def vocabulary(self) -> pa.Table:
        with self.reading(names=False):
            return read_table(self.folder / "vocabulary.parquet")

    @cached_property
    def history(self) -> pa.Table:
        with self.reading(names=False):
            return read_table(self.folder / "history.parquet")

    @property
    def word_topic(self) -> csr_array:
        """How many tokens of each word each topic holds: (words, topics)."""
        return self.mapping.summed(self.unedited_word_topic).sorted_indices()

    @property
    def topic_word(self) -> csr_array:
        """The same counts, with a row for each row of `topics`."""
        return self.word_topic.T.tocsr()[self.mapping.numbers]

    @property
    def unedited_word_topic(self) -> csr_array:
        return as_matrix(self.cells(), self.size).astype(np.int64)

    def cells(self) -> SparseCounts:
        """The sampler's word-topic counts, a row for each word."""
        return self._cells

    @cached_property
    def _cells(self) -> SparseCounts:
        return self._read_cells(self.unedited_folder / "word_topic.parquet", self.size)

    @cached_property
    def subtopics(self) -> pa.Table | None:
        """A row for each sub-topic whose topic is not dropped."""
        if self.manifest.subtopics is None:
            return None
        with self.reading():
            return read_table(self.folder / subtopics.TABLE)

    @property
    def subtopic_names(self) -> list[str | None]:
        return self.manifest.subtopics.names if self.manifest.subtopics else []

    @cached_property
    def subtopic_cells(self) -> SparseCounts:
        return self._read_cells(self.folder / subtopics.CELLS, len(self.mapping.parents))

    def _read_cells(self, path: UPath, size: int) -> SparseCounts:
        """They are checked here, as the kernels trust them."""
        words = self.manifest.words
        with self.reading(names=False):
            word, topic, count = (each.to_numpy() for each in read_table(path, ["word_id", "topic", "count"]))
        inside = (word >= 0) & (word < words) & (topic >= 0) & (topic < size) & (count > 0)
        ascending = np.diff(word.astype(np.int64) * size + topic) > 0
        if not (inside.all() and ascending.all()):
            raise InputError(f"{path} does not match {self.path / 'model.json'}. Restore it, or train again.")
        return from_columns(word, topic, count, words)

    def assigned_tokens(
        self, part: Part, draw: State | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tokens of a part of its corpus that `word_topic` counts: documents' lengths, words and topics.

        So a document that was held out is empty, and the tokens of dropped topics are left out. With a
        `draw`, the topics are those of that later state of its chain.
        """
        lengths, words = unpack_words(read_part(part, ["words"])["words"], self.manifest.words, part.path)
        trained, topics = read_assignments(draw or self.state, part.first, lengths, held_out=True)
        lengths, words = emptied(~trained, lengths, words)
        topics = self.mapping.targets[topics]
        kept = topics != DROPPED
        return np.diff(offsets(kept)[offsets(lengths)]), words[kept], topics[kept]

    def document_parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The files of `document_topics/`, in order, with the names that this model's topics have."""
        for entry in self.manifest.parts:
            with self.reading(names="name" in (columns or ())):
                rows = read_table(self.part_file(entry), columns)
            if columns is None and self.edits.dropped and "dropped" not in rows.column_names:
                rows = with_dropped(rows, pa.nulls(len(rows), pa.float32()))  # Release 0.2 wrote them.
            yield with_names(rows, self.names) if columns is None else rows

    @contextmanager
    def reading(self, *, names: bool = True) -> Iterator[None]:
        """Raise Replaced if the block read another model. With `names=False`, renamed topics do not count."""
        try:
            yield
        except (InputError, OSError):
            self.check_unchanged(names=names)  # A file that has gone with the old folder is not damaged.
            if self.staged:
                raise Replaced(f"The model at {self.path} is being replaced. Try again.") from None
            raise
        self.check_unchanged(names=names)

    def check_unchanged(self, *, names: bool = True) -> None:
        now = self.reopened()
        renamed = now.manifest.fingerprint != self.manifest.fingerprint
        if now.edited_fingerprint != self.edited_fingerprint or (names and renamed):
            raise self._replaced()

    def reopened(self) -> Self:
        """The same trained model, with any names, edits and scores that it has gained since it was opened."""
        now = self.open(self.path)
        if now.unnamed_fingerprint != self.unnamed_fingerprint:
            raise self._replaced()
        return now

    def _replaced(self) -> Replaced:
        return Replaced(f"The model at {self.path} was replaced after it was opened. Load it again.")

    @property
    def has_grown(self) -> bool:
        """Whether `run --incremental` has added a night to it."""
        return self.manifest.nights is not None and self.manifest.nights.count > 1

    @property
    def is_plain(self) -> bool:
        """Whether its settings say --no-merge. Releases without that setting never merged."""
        return self.manifest.settings.get("no_merge", True)

    @property
    def window(self) -> Window | None:
        return self.manifest.nights.window if self.manifest.nights else None

    def trained_on(self, corpus: StoredCorpus) -> bool:
        return corpus.manifest.fingerprint == self.manifest.corpus.fingerprint

    def training_corpus(self) -> StoredCorpus | None:
        """The corpus beside the model, under its own name or that which `run` gives it, or where it was."""
        recorded = self.manifest.corpus.path
        name = recorded.replace("\\", "/").rpartition("/")[2]
        for location in (self.path.parent / name, self.path.parent / "corpus", recorded):
            try:
                corpus = StoredCorpus.open(location)
            except Exception as error:  # Each object store raises its own kind.
                raise_if_outage(error, location)
                logger.debug("No corpus at %s: %s", location, error)
                continue
            if self.trained_on(corpus):
                return corpus
        return None

    def needed_corpus(self, purpose: str) -> StoredCorpus:
        if corpus := self.training_corpus():
            return corpus
        raise InputError(
            f"The corpus of {self.path} is no longer at {self.manifest.corpus.path}. {purpose} needs it: put "
            f"it back, or at {self.path.parent / 'corpus'}."
        )


def _with_labels(topics: pa.Table) -> pa.Table:
    """An earlier release wrote no `documents` and no `label`, for which the three best words stand in."""
    if "label" in topics.column_names:
        return topics
    labels = [", ".join(words[:3]) or NO_WORDS for words in topics["words"].to_pylist()]
    return topics.append_column("documents", pa.nulls(len(topics), pa.int64())).append_column(
        "label", [labels]
    )


def titles(topics: pa.Table) -> dict[int, str]:
    """What some rows of a model's `topics` are called: the name, or else the label."""
    rows = topics.select(["topic", "name", "label"]).to_pylist()
    return {row["topic"]: row["name"] or row["label"] for row in rows}


def model_folder(path: UPath) -> UPath:
    """The folder of a `run` stands for the model inside it."""
    inside = path / "model"
    if is_file(path / "model.json"):
        return path
    return inside if is_file(inside / "model.json") or (path.protocol and staged_for(inside)) else path
