"""Parquet files, a few row groups to a partition."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._formats.readers import BATCH_BYTES, CountedPartition, InputSource, Partition, partition_bytes
from gibbsflow._formats.readers.columns import Columns, check_same_text, choose_columns
from gibbsflow._formats.readers.limits import MAX_RECORD_BYTES, check_limit
from gibbsflow._formats.readers.opening import has_ranges, open_stored
from gibbsflow._formats.readers.packing import batched, packed
from gibbsflow._outages import raise_if_outage
from gibbsflow._settings.reading import Reading


class RowGroup(NamedTuple):
    number: int
    rows: int
    size: int  # in bytes, unpacked


class FilePlan(NamedTuple):
    path: UPath
    columns: Columns
    typed: bool  # False where the text column holds only nulls
    groups: list[RowGroup]
    has_ranges: bool


def read(paths: list[UPath], reading: Reading) -> InputSource:
    return read_files(paths, partial(_choose, reading))


def read_files(paths: list[UPath], choose: Callable[[UPath, pq.ParquetFile], Columns]) -> InputSource:
    with ThreadPoolExecutor(16) as pool:  # Each footer may be a round trip to an object store, or over NFS.
        plans = [plan for plan in pool.map(partial(_plan, choose=choose), paths) if plan]
    texts = check_same_text({plan.path: plan.columns for plan in plans})
    kind = next((plan.columns.kind for plan in plans if plan.typed), "text")
    size = partition_bytes(sum(group.size for plan in plans for group in plan.groups), BATCH_BYTES)
    files = {plan.path: _partitions(plan, size) for plan in plans}
    rowless = [path for path in paths if path not in files]
    return InputSource(packed(files), kind=kind, rowless=rowless, texts=texts)


@contextmanager
def _opened(path: UPath, place: str = "") -> Iterator[pq.ParquetFile]:
    try:
        with open_stored(path) if path.protocol else pa.OSFile(os.fsencode(path.path)) as file:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise_if_outage(error, path)
        raise InputError(f"{path}{place} is not Parquet, or is truncated or corrupt: {error}") from None


def _choose(reading: Reading, path: UPath, file: pq.ParquetFile) -> Columns:
    return choose_columns(file.schema_arrow, lambda: pa.table(next(file.iter_batches(200))), reading, path)


def _plan(path: UPath, choose: Callable[[UPath, pq.ParquetFile], Columns]) -> FilePlan | None:
    with _opened(path) as file:
        if not file.metadata.num_rows:
            return None
        columns = choose(path, file)
        typed = columns.select(file.schema_arrow.empty_table()).field(0).type != pa.null()
        stored = enumerate(map(file.metadata.row_group, range(file.num_row_groups)))
        groups = [RowGroup(number, group.num_rows, group.total_byte_size) for number, group in stored]
    for number, rows, size in groups:
        check_limit(f"{path}, row group {number}", size // max(rows, 1), MAX_RECORD_BYTES, "bytes in a row")
    return FilePlan(path, columns, typed, groups, has_ranges(path))


def _partitions(plan: FilePlan, size: int) -> list[Partition]:
    """Runs of row groups of about `size` bytes. A file that cannot be read in ranges is one run."""
    runs: list[list[RowGroup]] = []
    filled = 0
    for group in plan.groups:
        if not runs or (plan.has_ranges and filled + group.size // 2 > size):
            runs.append([])
            filled = 0
        runs[-1].append(group)
        filled += group.size
    return [
        CountedPartition(partial(_read_groups, plan.path, run, plan.columns, size), sum(g.rows for g in run))
        for run in runs
    ]


def _read_groups(path: UPath, groups: list[RowGroup], columns: Columns, size: int) -> Iterator[pa.Table]:
    """Read a few rows at a time: repeated text unpacks to far more than its row group's stated size."""
    numbers, rows, sizes = zip(*groups, strict=True)
    step = min(max(sum(rows) * size // max(8 * sum(sizes), 1), 1), 8192)
    with _opened(path, f", from row group {numbers[0]},") as file:
        batches = file.iter_batches(step, list(numbers), columns.names, use_threads=False)
        yield from map(columns.select, as_tables(batches, size + BATCH_BYTES))


def as_tables(batches: Iterable[pa.RecordBatch], most: int = 2 * BATCH_BYTES) -> Iterator[pa.Table]:
    """Small batches as tables, each of which ends once it has `most` bytes."""
    for some in batched(batches, lambda batch: batch.nbytes, most):
        table = pa.Table.from_batches(some)
        table.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
        yield table
