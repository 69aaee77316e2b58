"""A worker's side of `infer`: each table of the input is read once, labelled, and written as it is.

A task's own thread reads. The worker's pool tokenises, infers and writes, so even one compressed file keeps
every thread busy.
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gibbsflow._cluster.partitions import report_progress, stop_if_cancelled
from gibbsflow._columns.column_types import candidates, serialized
from gibbsflow._columns.names import KEPT
from gibbsflow._errors import InputError
from gibbsflow._formats.readers.opening import position_in_stream
from gibbsflow._formats.readers.packing import PACK_BYTES, batched
from gibbsflow._inference.units import Task, Unit
from gibbsflow._inference.worker_model import WorkerModel
from gibbsflow._preparing.encode import Contents
from gibbsflow._store.files import fingerprint
from gibbsflow._store.labels import Segment, Unfinished
from gibbsflow._store.mixtures import with_names

_SECONDS_BETWEEN_REPORTS = 1.0


@dataclass(frozen=True)
class LabellingPass:
    """What every task needs to know."""

    unfinished: Unfinished
    contents: Contents | None
    """None if the tables are in the model's word ids already."""
    keeps_all: bool
    untyped: bool


class Labelled(NamedTuple):
    segments: list[Segment]
    warnings: list[str]


class _InputTable(NamedTuple):
    unit: Unit
    partition: int
    number: int
    """Among the partition's tables."""
    table: pa.Table
    bytes_so_far: float
    """Of the task's input, as it is stored."""


def label_files(loaded: WorkerModel, job: LabellingPass, task: Task) -> Labelled:
    warnings: list[str] = []
    pending: list[Future[list[Segment]]] = []
    checked, documents, report_due = 0, 0, time.monotonic() + _SECONDS_BETWEEN_REPORTS
    try:
        for batch in _batches(_read(task, warnings), job, task):
            stop_if_cancelled()
            documents += sum(len(each.table) for each in batch)
            pending.append(loaded.submit(_label_once, loaded, job, batch))
            while checked < len(pending) and pending[checked].done():
                pending[checked].result()  # A failure ends the reading.
                checked += 1
            if time.monotonic() > report_due:
                report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
                report_progress([batch[-1].bytes_so_far, documents])
    finally:
        wait(pending)  # What was read before a fault is kept too.
    return Labelled([segment for future in pending for segment in future.result()], warnings)


def _read(task: Task, warnings: list[str]) -> Iterator[_InputTable]:
    done = 0.0
    for split in task:
        partitions, noted = split.open()
        warnings += noted
        for partition, tables in partitions.items():
            size = split.size / len(partitions)
            for number, table in enumerate(filter(len, tables())):
                bytes_so_far = done + min(position_in_stream(), size)
                yield _InputTable(split.unit, partition, number, table, bytes_so_far)
            done += size


def _batches(tables: Iterator[_InputTable], job: LabellingPass, task: Task) -> Iterator[list[_InputTable]]:
    """The tables that become one file. Those of small files are joined, and so are a corpus's parts."""
    most = 1 if len(task) == 1 else PACK_BYTES if job.contents else sys.maxsize
    for _, alike in groupby(tables, lambda each: each.table.schema):
        yield from batched(alike, lambda each: each.table.nbytes, most)


def _label_once(loaded: WorkerModel, job: LabellingPass, batch: list[_InputTable]) -> list[Segment]:
    """An earlier run, or a worker that was lost, may have done it."""
    marker = fingerprint([(each.unit.key, each.partition, each.number, len(each.table)) for each in batch])
    try:
        return job.unfinished.added(marker) or job.unfinished.add(marker, *_label(loaded, job, batch))
    except InputError as error:
        if len(batch) > 1:
            for each in batch:  # The file at fault raises the error again, with its name.
                _label_once(loaded, job, [each])
        elif (path := batch[0].unit.path) is not None:
            error.problem = f"{path}: {error.problem}"
        raise


def _label(
    loaded: WorkerModel, job: LabellingPass, batch: list[_InputTable]
) -> tuple[pa.Table, list[Segment]]:
    """Rows without ids are numbered from 0, and columns keep the types that they were read in."""
    model, scorer = loaded.model, loaded.scorer()
    given = pa.concat_tables(each.table for each in batch)
    documents = _encoded(loaded, job, given)
    features = scorer.features(documents)
    counted = scorer.rows(documents, "The input", features.values)
    counted = loaded.with_subtopics(counted, documents["words"], "The input")
    rows = with_names(model.mapping.rows(counted, scorer.prior.topics_by_label), model.names)
    if job.keeps_all:
        for name in set(scorer.prior.unpublished_columns).intersection(given.column_names):
            rows = rows.append_column(name, documents[name])
    is_numbered = "id" not in given.column_names
    typed_by_input = [
        name for name in rows.column_names if {name, name.removeprefix(KEPT)} & set(documents.column_names)
    ]
    tokens, unknown = (counted[name].to_numpy() for name in ("tokens", "unknown"))
    segments, start = [], 0
    for each in batch:
        own = slice(start, start + len(each.table))
        columns = dict(zip(rows.column_names, rows[own].columns, strict=True))
        carried = {name: columns[name].combine_chunks() for name in typed_by_input}
        types = {name: (column.type,) for name, column in columns.items()} | candidates(carried, job.untyped)
        segments.append(
            Segment(
                each.unit.key,
                each.partition,
                part_row=start,
                documents=len(each.table),
                empty_documents=int(np.count_nonzero(tokens[own] == 0)),
                tokens=int(tokens[own].sum()),  # With those of dropped topics.
                unknown_tokens=int(unknown[own].sum()),
                assumed=int(features.assumed[own].sum()),
                first_id=start if is_numbered else None,
                types=serialized({name: types[name] for name in types if name != "id" or not is_numbered}),
            )
        )
        start = own.stop
    return rows, segments


def _encoded(loaded: WorkerModel, job: LabellingPass, table: pa.Table) -> pa.Table:
    if (contents := job.contents) is None:
        return table
    if job.keeps_all:
        names = table.column_names
        names.remove(contents.kind if contents.kind in names else names[0])
        contents = contents._replace(keep=tuple(name for name in names if name not in ("id", "unknown")))
    return loaded.encoder().encode_tables([table], contents, 0, {})
