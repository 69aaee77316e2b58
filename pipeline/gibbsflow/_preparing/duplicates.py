"""Finding the documents whose words repeat an earlier document's, in the same order."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import FAN_IN, map_partitions
from gibbsflow._preparing.batch import COPY
from gibbsflow._preparing.spill import Spill, load_record_batch, load_table, save_table, spill
from gibbsflow_kernels.layout import offsets as offsets_of

BUCKET_DOCUMENTS = 20_000_000
"""About the most documents whose hashes one task sorts."""
_MOST_SMALL_BUCKETS = 8  # Fewer documents are shared among this many tasks too, if there are many batches.


def sort_out_copies(
    client: Client, spills: list[Spill], dedupe: bool, work: UPath
) -> tuple[list[Spill], list[Spill], int]:
    """The batches; the same without their copies, if `dedupe` sets any apart; and the number of copies."""
    copies = find_copies(client, spills, work)
    count = sum(int(is_copy.sum()) for is_copy in copies)
    return (
        (*set_copies_apart(client, spills, copies, work), count) if dedupe and count else (spills, [], count)
    )


def find_copies(client: Client, spills: list[Spill], work: UPath) -> list[np.ndarray]:
    """For each batch, which of its documents are copies. An empty document is not one."""
    firsts = offsets_of(np.array([stored.documents for stored in spills]))
    groups = [slice(start, start + FAN_IN) for start in range(0, len(spills), FAN_IN)]
    buckets = max(math.ceil(firsts[-1] / BUCKET_DOCUMENTS), min(len(groups), _MOST_SMALL_BUCKETS))
    calls = [
        ([stored.hashes for stored in spills[some]], firsts[:-1][some], buckets, work) for some in groups
    ]
    hashed = map_partitions(client, deal_hashes, calls)
    is_copy = np.zeros(firsts[-1], bool)
    for rows in map_partitions(client, find_repeats, [(hashed, bucket) for bucket in range(buckets)]):
        is_copy[rows] = True
    return np.split(is_copy, firsts[1:-1])


def deal_hashes(paths: list[UPath], firsts: np.ndarray, buckets: int, work: UPath) -> UPath:
    """Write one file with a record batch for each bucket: one row, with lists of hashes and row numbers."""
    tables = list(map(load_table, paths))
    hashes = pa.concat_tables(tables)["hash"].to_numpy()
    rows = np.concatenate(
        [first + table["row"].to_numpy() for first, table in zip(firsts, tables, strict=True)]
    )
    homes = hashes % np.uint64(buckets)
    members = (np.flatnonzero(homes == bucket) for bucket in range(buckets))
    pieces = (
        pa.record_batch({"hash": _as_one(hashes[some]), "row": _as_one(rows[some])}) for some in members
    )
    return save_table(pa.Table.from_batches(pieces), work)


def _as_one(values: np.ndarray) -> pa.Array:
    """One list. From a Python list of one array, Arrow would take the values singly, holding the GIL."""
    return pa.ListArray.from_arrays([0, len(values)], values)


def find_repeats(hashed: list[UPath], bucket: int) -> np.ndarray:
    """The rows of one bucket whose hash an earlier row has too."""
    table = pa.Table.from_batches(load_record_batch(path, bucket) for path in hashed)
    hashes, rows = (pc.list_flatten(column).to_numpy() for column in table.columns)
    return np.delete(rows, np.unique(hashes, return_index=True)[1])


def set_copies_apart(
    client: Client, spills: list[Spill], copies: list[np.ndarray], work: UPath
) -> tuple[list[Spill], list[Spill]]:
    """The batches with their copies marked, and the batches without them."""
    calls = [(stored, is_copy, work) for stored, is_copy in zip(spills, copies, strict=True)]
    pairs = map_partitions(client, mark_copies, calls)
    return [marked for marked, _ in pairs], [originals for _, originals in pairs if originals]


def mark_copies(stored: Spill, is_copy: np.ndarray, work: UPath) -> tuple[Spill, Spill | None]:
    batch = stored.load()
    marked = replace(batch, columns=batch.columns | {COPY: pa.array(is_copy)})
    originals = replace(batch, columns={}).take(np.flatnonzero(~is_copy))
    return spill(marked, work), spill(originals, work) if len(originals) else None
