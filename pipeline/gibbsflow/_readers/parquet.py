"""Parquet files, a few row groups to a partition."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._outages import raise_if_outage
from gibbsflow._readers import BATCH_BYTES, Partition, Source
from gibbsflow._readers.columns import Columns, check_same_text, choose_columns
from gibbsflow._readers.limits import MAX_RECORD_BYTES, check_limit
from gibbsflow._readers.opening import has_ranges, open_stored
from gibbsflow._readers.packing import packed
from gibbsflow._settings.reading import Reading


class FilePlan(NamedTuple):
    path: UPath
    columns: Columns
    typed: bool  # False where the text column holds only nulls
    partitions: list[Partition]


def read(paths: list[UPath], reading: Reading) -> Source:
    return read_files(paths, partial(_choose, reading))


def read_files(paths: list[UPath], choose: Callable[[UPath, pq.ParquetFile], Columns]) -> Source:
    with ThreadPoolExecutor(16) as pool:  # Each footer may be a round trip to an object store.
        plans = [plan for plan in pool.map(partial(_plan, choose=choose), paths) if plan]
    check_same_text({plan.path: plan.columns for plan in plans})
    kind = next((plan.columns.kind for plan in plans if plan.typed), "text")
    return Source(packed({plan.path: plan.partitions for plan in plans}), kind=kind)


@contextmanager
def _opened(path: UPath, place: str = "") -> Iterator[pq.ParquetFile]:
    try:
        with open_stored(path) if path.protocol else pa.OSFile(path.path) as file:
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
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    partitions: list[Partition] = []
    numbers, size, rows = [], 0, 0
    split = has_ranges(path)  # Otherwise each partition would fetch the whole file.
    for number, group in enumerate(groups):
        row_bytes = group.total_byte_size // max(group.num_rows, 1)
        check_limit(f"{path}, row group {number}", row_bytes, MAX_RECORD_BYTES, "bytes in a row")
        numbers.append(number)
        size, rows = size + group.total_byte_size, rows + group.num_rows
        if (split and size >= BATCH_BYTES) or number == len(groups) - 1:
            partitions.append(
                partial(_read_groups, path, numbers, columns, rows * BATCH_BYTES // max(size, 1))
            )
            numbers, size, rows = [], 0, 0
    return FilePlan(path, columns, typed, partitions)


def _read_groups(path: UPath, groups: list[int], columns: Columns, rows: int) -> Iterator[pa.Table]:
    """Stored sizes understate repeated text, so the reads are small."""
    with _opened(path, f", from row group {groups[0]},") as file:
        step = min(max(rows // 8, 1), 8192)
        yield from map(
            columns.select, batched(file.iter_batches(step, groups, columns.names, use_threads=False))
        )


def batched(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches as tables of a partition's size."""
    pending, size = [], 0
    for batch in batches:
        batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
        pending.append(batch)
        if (size := size + batch.nbytes) >= 2 * BATCH_BYTES:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)
