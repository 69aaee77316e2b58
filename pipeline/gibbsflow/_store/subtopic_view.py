"""A model with its sub-topics in the place of its topics, so that what shows topics can show them too."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.manifests import PartEntry, Subtopics
from gibbsflow._store.mapping import DROPPED
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import State
from gibbsflow._store.subtopics import STATE, SUBTOPICS
from gibbsflow_kernels.layout import SparseCounts


@dataclass(frozen=True, kw_only=True)
class SubtopicView(StoredModel):
    """The children of dropped topics count as dropped. It is only for reading."""

    level = SUBTOPICS

    viewed: StoredModel

    @classmethod
    def of(cls, model: StoredModel, setting: str | None = None) -> Self:
        """`setting` is the one that asks for sub-topics."""
        if (children := model.manifest.subtopics) is None:
            advice = "Run its job again with --subtopics, which trains only those."
            raise InputError(f"The model at {model.path} has no sub-topics.", advice, setting=setting)
        dropped = np.flatnonzero(model.mapping.parents == DROPPED).tolist()
        own = {
            "unnamed_fingerprint": model.edited_fingerprint,
            "topics": len(children.parents),
            "priors": children.priors.model_copy(update={"alpha": _alpha(model, children).tolist()}),
            "assignments": children.assignments,
            "edits": children.edits.model_copy(update={"dropped": dropped}),
            **dict.fromkeys(["source", "stability", "subtopics"]),
        }
        return cls(model.path, model.manifest.model_copy(update=own), model.staged, viewed=model)

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self.of, (self.whole,)

    @property
    def state(self) -> State:
        return State.stored_in(self.path / STATE, self.manifest)

    @property
    def whole(self) -> StoredModel:
        return self.viewed

    @cached_property
    def topics(self) -> pa.Table:
        """Its `topic` is a sub-topic's number, and its `parent` that of the topic."""
        assert self.whole.subtopics is not None
        return self.whole.subtopics.rename_columns({"subtopic": "topic", "topic": "parent"})

    @property
    def unedited_topics(self) -> pa.Table:
        return self.topics

    @property
    def names(self) -> list[str | None]:
        return self.whole.subtopic_names

    def cells(self) -> SparseCounts:
        return self.whole.subtopic_cells

    def document_parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return self.whole.document_parts(columns)

    def part_file(self, entry: PartEntry) -> UPath:
        return self.whole.part_file(entry)

    def training_corpus(self) -> StoredCorpus | None:
        return self.whole.training_corpus()

    def check_unchanged(self, *, names: bool = True) -> None:
        self.whole.check_unchanged(names=names)

    def reopened(self) -> Self:
        return self.of(self.whole.reopened())

    def check_topic(self, topic: int) -> None:
        if not 0 <= topic < self.size:
            raise InputError(f"There is no sub-topic {topic}: they count from 0 to {self.size - 1}.")
        if topic in self.edits.dropped:
            raise InputError(
                f"The topic of sub-topic {topic} is dropped. `gibbsflow edit --undo` brings it back."
            )


def _alpha(model: StoredModel, children: Subtopics) -> np.ndarray:
    """The sub-topics' prior in a whole document: each topic's alpha, shared out as its children's own is."""
    own, parents = np.array(children.priors.alpha), children.parents
    return own * (np.array(model.manifest.priors.alpha) / np.bincount(parents, own))[parents]
