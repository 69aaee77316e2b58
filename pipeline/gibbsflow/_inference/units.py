"""An input as units, each of which is labelled again only if it changes, and as the tasks that read them.

A unit is one file of a table. Any other input, such as a folder of documents or a data frame, is one unit.
Workers open the files, so the client reads only the first, and the few that are too large for one task.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._formats.readers import InputSource, Partition, TextColumns
from gibbsflow._formats.readers.columns import check_same_names
from gibbsflow._formats.readers.memory import TableSlice, materialized
from gibbsflow._formats.readers.opening import compression
from gibbsflow._formats.readers.packing import packs_of
from gibbsflow._formats.readers.versions import Version, changed_files, versions_of
from gibbsflow._formats.registry import FORMATS
from gibbsflow._formats.sources import Input, file_facts, list_files
from gibbsflow._inference.inputs import NewDocuments, open_documents
from gibbsflow._inference.scorer import in_groups
from gibbsflow._logs import logger, noting_warnings, silenced
from gibbsflow._settings.reading import Reading
from gibbsflow._store.corpus import Part, read_encoded
from gibbsflow._store.files import fingerprint
from gibbsflow._store.model import StoredModel

_TABLE_FORMATS = ("parquet", "arrow", "csv", "tsv", "jsonl", "json", "excel", "lines")
_FILES_CHECKED = 2


class Unit(NamedTuple):
    key: str
    """It changes when the unit does."""
    path: UPath | None
    """None for an input that is one unit."""
    size: int
    """In bytes, as it is stored; 0 if that is not known."""


@dataclass(frozen=True)
class FileOpener:
    """Opens any of an input's files as its first were opened."""

    format: str
    reading: Reading
    texts: TextColumns | None

    def __call__(self, path: UPath) -> tuple[InputSource, list[str]]:
        """The reader's warnings are returned, for the client to log."""
        with noting_warnings() as warnings, silenced():
            source = FORMATS[self.format].load().read([path], self.reading)
        check_same_names(filter(None, [self.texts, source.texts]))
        return source, warnings


@dataclass(frozen=True)
class Split:
    """What a task reads of a unit: a whole file, which its `opener` has yet to open, or one `partition`."""

    unit: Unit
    opener: FileOpener | None = None
    partition: Partition | None = None
    number: int = 0
    of: int = 1
    """It is this `number`, from 0, `of` so many splits of its unit."""

    @property
    def size(self) -> float:
        return self.unit.size / self.of

    def open(self) -> tuple[dict[int, Partition], list[str]]:
        """Its partitions, by their numbers in the unit, and any warnings."""
        if self.partition is not None:
            return {self.number: self.partition}, []
        assert self.opener and self.unit.path is not None
        source, warnings = self.opener(self.unit.path)
        return dict(enumerate(source.partitions)), warnings


Task = Sequence[Split]


class Units:
    """An input, with `all` its units in order.

    `documents` has the whole input if that is one unit, and otherwise only its first files.
    """

    def __init__(
        self,
        documents: NewDocuments,
        warned: Collection[str],
        opener: FileOpener | None = None,
        versions: dict[UPath, Version | None] | None = None,
    ) -> None:
        self.documents, self.reading = documents, documents.reading
        self.input = documents.input if versions is None else documents.input._replace(versions=versions)
        self._opener, self._warned = opener, set(warned)
        self.all = [_whole(self.input)] if versions is None else [_file(*each) for each in versions.items()]

    def unchanged(self) -> AbstractContextManager[None]:
        return self.input.unchanged()

    def changed(self) -> set[str]:
        """The keys of the units that are no longer as they were, and of those that share a task with one."""
        files = set(changed_files(self.input.versions or {}))
        return {
            unit.key
            for pack in (self._packs() if files else [])
            if any(unit.path is None or unit.path in files for unit in pack)
            for unit in pack
        }

    def _packs(self) -> list[list[Unit]]:
        """The units that may share a task."""
        return packs_of([(unit, unit.size or None) for unit in self.all], len(self.all))

    def warn(self, warnings: Collection[str]) -> None:
        """Log those of a reader's warnings that are new."""
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                logger.warning("%s", warning)

    def tasks(self, threads: int, finished: Collection[str] = ()) -> list[Task]:
        """The tasks that read all but the `finished` units, in order, for a cluster of so many threads.

        Small files share a task, whatever the cluster. A file is split if one task would hold up the rest.
        """
        if self._opener is None or len(self.all) == 1:
            whole = self.all[0]
            return [] if whole.key in finished else _task_for_each(whole, self.input.source.partitions)
        unfinished = ([unit for unit in pack if unit.key not in finished] for pack in self._packs())
        packs = list(filter(None, unfinished))
        most = sum(unit.size for pack in packs for unit in pack) / (2 * threads)
        large = [unit for unit, *others in packs if not others and _is_worth_splitting(unit, most)]
        sources = map_partitions(None, self._opener, [(unit.path,) for unit in large])
        opened = dict(zip(large, sources, strict=True))
        tasks: list[Task] = []
        for pack in packs:
            if pack[0] in opened:
                source, warnings = opened[pack[0]]
                self.warn(warnings)
                tasks += _task_for_each(pack[0], source.partitions)
            else:
                tasks.append([Split(unit, self._opener) for unit in pack])
        return tasks

    def encoded_tasks(self, may_join: bool) -> list[Task]:
        """For a prepared corpus that is used as it is. Its tables are in the model's word ids already."""
        assert self.documents.corpus
        partitions = [partial(_read_encoded, part) for part in self.documents.corpus.parts]
        tasks = _task_for_each(self.all[0], partitions)
        return in_groups([split for (split,) in tasks], 1, may_join)


def open_units(model: StoredModel, source: object, reading: Reading) -> Units:
    """Make every check that needs no cluster, and no more than the first files."""
    source = materialized(source)
    listing = list_files(source, reading)
    with noting_warnings() as warned:
        if listing is None or listing.format not in _TABLE_FORMATS:
            return Units(open_documents(model, listing or source, reading), warned)
        versions = versions_of(listing.paths)
        for start in range(0, len(listing.paths), _FILES_CHECKED):
            first = listing._replace(paths=listing.paths[start : start + _FILES_CHECKED])
            if (documents := open_documents(model, first, reading)).input.source.partitions:
                break
    # Only the first file is asked whether it is prose, and no reader of tables needs the vocabulary.
    changes = {"vocabulary": None} | ({"format": "lines"} if listing.format == "lines" else {})
    for_workers = documents.reading.model_copy(update=changes)
    opener = FileOpener(listing.format, for_workers, documents.input.source.texts)
    return Units(documents, warned, opener, versions)


def _file(path: UPath, version: Version | None) -> Unit:
    return Unit(fingerprint(file_facts(path, version)), path, (version and version.size) or 0)


def _whole(given: Input) -> Unit:
    if given.versions is None:
        size = sum(each.table.nbytes for each in given.source.partitions if isinstance(each, TableSlice))
    else:  # A corpus or a Delta Lake table is known only by its manifest or its log.
        own = given.versions.keys() - set(given.source.also_read)
        size = sum((version and version.size) or 0 for version in map(given.versions.get, own))
    return Unit(fingerprint(given.identity()), None, size)


def _is_worth_splitting(unit: Unit, most: float) -> bool:
    return unit.size > most and unit.path is not None and not compression(unit.path)


def _task_for_each(unit: Unit, partitions: Sequence[Partition]) -> list[Task]:
    """A unit without partitions still has a task, so that it is recorded like any other."""
    partitions = partitions or [list]
    return [[Split(unit, None, each, number, len(partitions))] for number, each in enumerate(partitions)]


def _read_encoded(part: Part) -> Iterator[pa.Table]:
    yield read_encoded(part)
