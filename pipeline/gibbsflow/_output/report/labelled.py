"""A model with the rows that `infer` wrote in place of its own, so that a report can be made of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._columns.names import find_column, kept_name
from gibbsflow._errors import InputError, Replaced
from gibbsflow._settings.report import COLUMN_SETTINGS, Reporting
from gibbsflow._store.files import fingerprint, kept_columns, read_table
from gibbsflow._store.labels import StoredLabels
from gibbsflow._store.manifests import PartEntry
from gibbsflow._store.mixtures import TOPICS, Level, weights
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopics import SUBTOPICS

_AGAIN = "Run `gibbsflow infer` again."


@dataclass(frozen=True, kw_only=True)
class LabelledModel(StoredModel):
    """The topics' words are the model's. Their shares, and all that is said of documents, are the labels'."""

    trained: StoredModel
    labels: StoredLabels
    tokens: np.ndarray | None = None
    """(topics,) In the labelled documents, once they are `counted`."""
    subtopic_tokens: np.ndarray | None = None

    @classmethod
    def of(cls, labels: StoredLabels) -> Self:
        facts = labels.manifest
        if not facts.topics:
            raise InputError(f"An earlier release wrote {labels.path}.", _AGAIN)
        try:
            model = StoredModel.open(facts.model.path)
        except InputError as error:
            error.advice = (
                f"{labels.path} was labelled with it. Put it back, or label with it where it is now."
            )
            raise
        if model.edited_fingerprint != facts.topics:
            raise InputError(
                f"The model at {model.path} has changed since it labelled {labels.path}.", _AGAIN
            )
        parts = [
            PartEntry(name=each.path.name, documents=each.documents, tokens=each.tokens)
            for each in labels.parts
        ]
        own = {"parts": parts, "documents": facts.documents, "tokens": facts.tokens, "nights": None}
        manifest = model.manifest.model_copy(update=own | {"date_order": None})
        return cls(model.path, manifest, model.staged, trained=model, labels=labels)

    def part_file(self, entry: PartEntry) -> UPath:
        return self.labels.path / entry.name

    @property
    def stamp(self) -> str:
        return fingerprint(self.trained.stamp, self.labels.manifest.fingerprint)

    def training_corpus(self) -> None:
        """Its excerpts are of other documents."""

    def check_unchanged(self, *, names: bool = True) -> None:
        self.trained.check_unchanged(names=names)
        if StoredLabels.open(self.labels.path).manifest.fingerprint != self.labels.manifest.fingerprint:
            raise Replaced(f"{self.labels.path} was replaced while it was being read. Try again.")

    def check_columns(self, wanted: Reporting) -> None:
        columns = kept_columns(self.labels.parts[0].path)
        for setting in COLUMN_SETTINGS:
            name = getattr(wanted, setting)
            if name and not (find_column(columns, name) or find_column(columns, kept_name(name))):
                raise InputError(
                    f"{self.labels.path} has no column {name!r}.",
                    f"Label the documents with --keep-column {name}, or with --keep-all-columns.",
                    setting=setting,
                )

    def counted(self, client: Client | None) -> Self:
        def count(size: int, level: Level) -> np.ndarray | None:
            calls = [(part.path, size, level) for part in self.labels.parts]
            return map_reduce(client, count_tokens, calls, add_up) if size else None

        return replace(
            self, tokens=count(self.size, TOPICS), subtopic_tokens=count(len(self.mapping.parents), SUBTOPICS)
        )

    @cached_property
    def topics(self) -> pa.Table:
        return _with_shares(self.trained.topics, self.tokens)

    @cached_property
    def subtopics(self) -> pa.Table | None:
        return self.trained.subtopics and _with_shares(self.trained.subtopics, self.subtopic_tokens)

    def scope(self, of_model: dict[str, Any]) -> dict[str, Any]:
        """What the page's totals count, in place of what they would for the model."""
        assert self.tokens is not None
        facts, tokens = self.labels.manifest, round(self.tokens.sum())
        return of_model | {
            "tokens": tokens,
            "untrained": 0,
            "dropped": facts.tokens - tokens if self.edits.dropped else 0,
            "labelled": {"trainedOn": self.trained.manifest.documents, "unknown": facts.unknown_tokens},
        }


def _with_shares(listed: pa.Table, tokens: np.ndarray | None) -> pa.Table:
    """The first column of `listed` has the numbers that index `tokens`."""
    if tokens is None:
        return listed
    shares = tokens[listed[0].to_numpy()] / max(tokens.sum(), 1)
    return listed.set_column(listed.column_names.index("share"), "share", pa.array(shares))


def count_tokens(part: UPath, topics: int, level: Level) -> np.ndarray:
    rows = read_table(part, ["tokens", level.numbers, level.weights])
    return rows["tokens"].to_numpy().astype(np.float64) @ weights(rows, topics, level)
