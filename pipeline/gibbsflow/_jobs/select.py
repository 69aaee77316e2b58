"""The records of some topics, with their labels, to a folder of Parquet or to one file."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress
from posixpath import basename
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._analysis.selection import records
from gibbsflow._analysis.selection.quotas import DOCUMENTS, TOKENS, UNITS, Plan, plan_selection
from gibbsflow._analysis.selection.topics import wanted_topics
from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._columns.column_types import agree
from gibbsflow._errors import InputError, Replaced, first_few
from gibbsflow._formats.readers.memory import rereadable
from gibbsflow._formats.sources import Listing, list_files
from gibbsflow._inference.labelled import labelled_ranges
from gibbsflow._inference.priors.kinds import prior_of, with_words_only
from gibbsflow._inference.scorer import warn_of_unknown_words
from gibbsflow._inference.units import Units, open_units
from gibbsflow._jobs.infer import current_labels, label
from gibbsflow._logs import logger, silenced
from gibbsflow._output.export.table_file import check_rows, is_table_file, publish_table
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.selection import NOT_FOR_SELECT, Selection
from gibbsflow._store.files import fingerprint, part_name
from gibbsflow._store.labels import StoredLabels
from gibbsflow._store.manifests import InferenceManifest, SelectionManifest
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_output, check_outside
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.swap import remove
from gibbsflow._version import __version__

_OWN_LABELS = ".gibbsflow-labels"
"""It is hidden, so that patterns and readers of Parquet pass over it."""
_MOST_NEIGHBOURS = 200
"""Among more folders, looking for the labels of `infer` could take longer than labelling."""


def run_selection(
    runtime: Runtime, model: StoredModel, source: Any, output: UPath, reading: Reading, selection: Selection
) -> dict[str, Any]:
    """Returns the output, the folder of the labels, and what was taken."""
    check_outside(output, model.path)
    job = _SelectJob(runtime, model, source, output, reading, selection)
    labels, plan = job.to_file() if is_table_file(output) else job.to_folder()
    warn_of_unknown_words(labels.totals["unknown_tokens"], labels.totals["tokens"])
    _warn_of_shortfalls(plan)
    return {
        "output": str(output),
        "labels": str(labels.path),
        "documents": int(plan.taken[:, DOCUMENTS].sum()),
        "tokens": int(plan.taken[:, TOKENS].sum()),
        "input_documents": labels.totals["documents"],
        "empty_documents": labels.totals["empty_documents"],
        "topics": _by_topic(job.level, plan, job.shares),
    }


class _SelectJob:
    """Making one does every check that needs no labels."""

    def __init__(
        self,
        runtime: Runtime,
        model: StoredModel,
        source: Any,
        output: UPath,
        reading: Reading,
        selection: Selection,
    ) -> None:
        self._runtime, self._model, self._output, self._selection = runtime, model, output, selection
        self.level = SubtopicView.of(model, "subtopic") if selection.subtopic else model
        self._rule, self.shares = wanted_topics(self.level, selection)
        source = rereadable(source)
        if listing := list_files(source, reading):
            _check_apart(output, listing)
            source = listing
        self._units = open_units(model, source, reading)
        if self._units.input.kind == "ids":
            raise InputError("The input holds word ids or counts, and no records.", "Give the raw documents.")
        with silenced():
            self._whole = open_units(with_words_only(model), source, reading.keeping_all())

    def to_file(self) -> tuple[StoredLabels, Plan]:
        """The workers write Parquet beside the file, to a draft that is never published."""
        file, parts = self._output, self._output.with_name(f".{self._output.name}.parts")
        with publish_table(self._model, file) as write:
            labels, plan = self._plan()
            check_rows(file, rows := int(plan.taken[:, DOCUMENTS].sum()))
            with self._runtime.publish(parts, SelectionManifest.kind) as draft:
                pieces = self._store_pieces(labels, plan, draft.folder)
                types = agree(piece.types for piece in pieces)
                write((records.read_piece(piece.path, types) for piece in pieces), rows)
        return labels, plan

    def to_folder(self) -> tuple[StoredLabels, Plan]:
        folder = self._output
        check_output(folder, SelectionManifest.kind)
        labels, plan = self._plan()
        with self._runtime.publish(folder, SelectionManifest.kind) as draft:
            pieces = self._store_pieces(labels, plan, draft.folder / "pieces")
            types = agree(piece.types for piece in pieces)
            calls = [
                (shard, types, draft.folder / part_name(number))
                for number, shard in enumerate(records.in_shards(pieces))
            ]
            map_partitions(self._runtime.client(), records.write_shard, calls)
            remove(draft.folder / "pieces")
            settings = self._selection.recorded() | labels.manifest.settings
            draft.manifest = SelectionManifest(
                release=__version__,
                model=self._model.origin,
                settings={name: value for name, value in settings.items() if name not in NOT_FOR_SELECT},
                topics=_by_topic(self.level, plan, self.shares).to_pylist(),
            )
        return labels, plan

    def _plan(self) -> tuple[StoredLabels, Plan]:
        labels = _labels(self._runtime, self._model, self._units, self._output)
        client = self._runtime.joined_client(labels.path)
        return labels, plan_selection(client, labels.parts, self._rule, self.shares, self._selection)

    def _store_pieces(self, labels: StoredLabels, plan: Plan, folder: UPath) -> list[records.Piece]:
        client = self._runtime.client(labels.path, *self._units.documents.paths)
        ranges = labelled_ranges(self._whole, labels, records.label_columns(self._model))
        # CSV has no types, so cells that were read as text can keep their spelling.
        untyped = self._whole.input.source.untyped and self._output.suffix.lower() != ".csv"
        names = self._model.names
        calls = [
            (each, plan.rule, names, untyped, folder / str(number)) for number, each in enumerate(ranges)
        ]
        with self._units.unchanged():
            pieces = [piece for some in map_partitions(client, records.store_pieces, calls) for piece in some]
        if StoredLabels.open(labels.path).manifest.fingerprint != labels.manifest.fingerprint:
            raise Replaced(f"The labels at {labels.path} were replaced while they were read. Try again.")
        return pieces


def _check_apart(output: UPath, listing: Listing) -> None:
    """A later command would know a folder of ours inside its input, but would read a file as documents."""
    if any(output in (path, *path.parents) for path in listing.paths):
        raise InputError(f"{output} is or holds one of the inputs.", "Choose an output apart from them.")
    if is_table_file(output) and (folders := set(listing.named).intersection(output.parents)):
        raise InputError(f"{output} would become part of the input {min(folders)}.", "Put it elsewhere.")


def _labels(runtime: Runtime, model: StoredModel, units: Units, output: UPath) -> StoredLabels:
    """Those of an earlier `select` or `infer` beside the output, or else new ones.

    Their name follows from the model and the first files, so an input that has gained files keeps its folder.
    """
    name = fingerprint(str(model.path), prior_of(model).new_columns, list(map(str, units.documents.paths)))
    own = output.parent / _OWN_LABELS / name[:12]
    for folder in () if runtime.machine.force else chain([own], _results_of_infer(output.parent)):
        if labels := current_labels(model, units, folder):
            logger.info("Taking the labels from %s.", folder)
            return labels
    logger.info("Labelling the input into %s, which later selections use too.", own)
    return label(runtime, model, units, own)


def _results_of_infer(parent: UPath) -> Iterator[UPath]:
    """Those directly in `parent`. It is listed once, and only when the first is asked for."""
    entries = []
    with suppress(OSError):  # It may not exist yet.
        entries = parent.fs.ls(parent.path, detail=True)
    folders = sorted(
        parent / basename(each["name"].rstrip("/")) for each in entries if each["type"] == "directory"
    )
    if len(folders) <= _MOST_NEIGHBOURS:
        manifests = [((folder / f"{InferenceManifest.kind}.json").path,) for folder in folders]
        yield from compress(folders, map_partitions(None, parent.fs.isfile, manifests))


def _by_topic(model: StoredModel, plan: Plan, shares: np.ndarray) -> pa.Table:
    """A row for each wanted topic, or sub-topic."""
    topics = np.flatnonzero(shares)
    listed = model.topics.take(model.mapping.numbers.searchsorted(topics))
    numbers = {"topic": topics.astype(np.int32)}
    if isinstance(model, SubtopicView):
        numbers = {"subtopic": numbers["topic"], "topic": listed["parent"]}
    columns = {
        **numbers,
        "name": listed["name"],
        "documents": plan.taken[topics, DOCUMENTS],
        "tokens": plan.taken[topics, TOKENS],
        "available_documents": plan.available[topics, DOCUMENTS],
        "available_tokens": plan.available[topics, TOKENS],
        "quota": pa.nulls(len(topics), pa.int64()) if plan.quotas is None else plan.quotas[topics],
        "shortfall": plan.shortfalls[topics],
    }
    return pa.table(columns)


def _warn_of_shortfalls(plan: Plan) -> None:
    if short := np.flatnonzero(plan.shortfalls).tolist():
        missing = f"{plan.shortfalls.sum():,} {UNITS[plan.unit]}"
        logger.warning(
            "The quotas fall short by %s, as these %ss ran out: %s.",
            missing,
            plan.rule.level.noun,
            first_few(short, 10),
        )
    elif not plan.taken.any():
        logger.warning("No document was selected.")
