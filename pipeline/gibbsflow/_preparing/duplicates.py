"""Finding the documents whose words repeat an earlier document's, in the same order."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import FAN_IN, Result, map_partitions, run_one
from gibbsflow._preparing.preparation import Preparation
from gibbsflow._preparing.spill import Spill, first_rows, load_record_batch, load_table, save_table, spill
from gibbsflow._preparing.text.batch import COPY
from gibbsflow._store.corpus import Part
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import PartEntry
from gibbsflow_kernels.layout import offsets

BUCKET_DOCUMENTS = 20_000_000
"""About the most documents whose hashes one task sorts."""
_MOST_SMALL_BUCKETS = 8
"""A smaller corpus of many batches still gets up to so many buckets, to sort them in parallel."""
_HASHES = "hashes"


def find_copies(client: Client, spills: list[Spill], job: Preparation, work: UPath) -> np.ndarray:
    """Pairs of a copy's row in the corpus and its original's, which may be an earlier night's."""
    hashes, firsts = [stored.hashes for stored in spills], first_rows(spills) + job.first_document
    repeats = np.concatenate(_for_each_bucket(client, find_repeats, hashes, firsts, work))
    stored = set(job.earlier.manifest.files if job.earlier else ())
    if not (earlier := [part for part in job.counted if f"{_HASHES}/{part.path.name}" in stored]):
        return repeats
    tonight = run_one(client, save_hashes, hashes, firsts, work)
    calls = [(earlier[start : start + FAN_IN], tonight) for start in range(0, len(earlier), FAN_IN)]
    found = np.concatenate(map_partitions(client, find_earlier, calls))
    found = found[np.unique(found[:, 0], return_index=True)[1]]
    # Where the first of tonight's copies repeats an earlier night's text, so do the others.
    is_older = np.isin(repeats[:, 1], found[:, 0])
    repeats[is_older, 1] = found[np.searchsorted(found[:, 0], repeats[is_older, 1]), 1]
    return np.concatenate([found, repeats])


def count_copies(client: Client, spills: list[Spill], work: UPath) -> int:
    return count_repeats(client, [stored.hashes for stored in spills], first_rows(spills), work)[0]


def separate_copies(
    client: Client, spills: list[Spill], copies: np.ndarray, work: UPath
) -> tuple[list[Spill], list[Spill]]:
    """The batches with these of their rows marked as copies, and the batches without those rows."""
    firsts = first_rows(spills)
    is_copy = np.zeros(firsts[-1], bool)
    is_copy[copies] = True
    calls = [(*each, work) for each in zip(spills, np.split(is_copy, firsts[1:-1]), strict=True)]
    pairs = map_partitions(client, mark_copies, calls)
    originals = [stored for _, stored in pairs if stored] or [run_one(client, _one_empty, spills[0], work)]
    return [marked for marked, _ in pairs], originals


def count_repeats(client: Client, hashes: list[UPath], firsts: np.ndarray, work: UPath) -> tuple[int, int]:
    """How many rows have the hash of an earlier row, and the first of them. No list reaches the client.

    Each stored table has `hash` and `row`. `firsts` has the number of each one's row 0, and then the total.
    """
    counts, rows = zip(*_for_each_bucket(client, count_in_bucket, hashes, firsts, work), strict=True)
    return sum(counts), min(rows)


def _for_each_bucket(
    client: Client,
    task: Callable[[list[UPath], int], Result],
    hashes: list[UPath],
    firsts: np.ndarray,
    work: UPath,
) -> list[Result]:
    groups = [slice(start, start + FAN_IN) for start in range(0, len(hashes), FAN_IN)]
    buckets = max(math.ceil(firsts[-1] / BUCKET_DOCUMENTS), min(len(groups), _MOST_SMALL_BUCKETS))
    calls = [(hashes[some], firsts[:-1][some], buckets, work) for some in groups]
    hashed = map_partitions(client, scatter_hashes, calls)
    return map_partitions(client, task, [(hashed, bucket) for bucket in range(buckets)])


def scatter_hashes(paths: list[UPath], firsts: np.ndarray, buckets: int, work: UPath) -> UPath:
    """Write one file with a record batch for each bucket: one row, with lists of hashes and row numbers."""
    hashes, rows = _load_hashes(paths, firsts)
    bucket_of = hashes % np.uint64(buckets)
    members = (np.flatnonzero(bucket_of == bucket) for bucket in range(buckets))
    pieces = (
        pa.record_batch({"hash": _as_one(hashes[some]), "row": _as_one(rows[some])}) for some in members
    )
    return save_table(pa.Table.from_batches(pieces), work)


def _load_hashes(paths: list[UPath], firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of several tables, and their rows. `firsts` starts with the number of each one's row 0."""
    tables = list(map(load_table, paths))
    rows = [first + table["row"].to_numpy() for first, table in zip(firsts, tables, strict=False)]
    return pa.concat_tables(tables)["hash"].to_numpy(), np.concatenate(rows)


def _as_one(values: np.ndarray) -> pa.Array:
    """One list. From a Python list of one array, Arrow would take the values singly, holding the GIL."""
    return pa.ListArray.from_arrays([0, len(values)], values)


def find_repeats(hashed: list[UPath], bucket: int) -> np.ndarray:
    """Pairs of a row whose hash an earlier row has too, and the first row that has it."""
    table = pa.Table.from_batches(load_record_batch(path, bucket) for path in hashed)
    hashes, rows = (pc.list_flatten(column).to_numpy() for column in table.columns)
    order = np.argsort(hashes, kind="stable")
    hashes = hashes[order]
    later = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
    return rows[order[np.stack([later, np.searchsorted(hashes, hashes[later])], axis=1)]]


def count_in_bucket(hashed: list[UPath], bucket: int) -> tuple[int, int]:
    rows = find_repeats(hashed, bucket)[:, 0]
    return len(rows), int(rows.min(initial=sys.maxsize))


def mark_copies(stored: Spill, is_copy: np.ndarray, work: UPath) -> tuple[Spill, Spill | None]:
    batch = stored.load()
    marked = replace(batch, columns=batch.columns | {COPY: pa.array(is_copy)})
    originals = replace(batch, columns={}).take(np.flatnonzero(~is_copy))
    return spill(marked, work), spill(originals, work) if len(originals) else None


def _one_empty(stored: Spill, work: UPath) -> Spill:
    """A night may have nothing but copies, and the later passes need a batch."""
    batch = replace(stored.load(), columns={}).take(np.zeros(1, int))
    return spill(batch.without_tokens(np.ones(len(batch.tokens), bool)), work)


def write_hashes(
    client: Client, spills: list[Spill], copies: np.ndarray, parts: Sequence[PartEntry], folder: UPath
) -> None:
    """`hashes/` has the `hash` and the `row` of each part's originals, for later nights to compare with.

    The `parts` were written from the `spills`, of whose rows these are the `copies`.
    """
    firsts, bounds = first_rows(spills), offsets(np.array([part.documents for part in parts]))
    calls = []
    for part, start, stop in zip(parts, bounds, bounds[1:], strict=False):
        some = slice(np.searchsorted(firsts, start, side="right") - 1, np.searchsorted(firsts, stop))
        own = copies[(start <= copies) & (copies < stop)] - start
        hashes = [stored.hashes for stored in spills[some]]
        calls.append((hashes, firsts[some] - start, part.documents, own, folder / _HASHES / part.name))
    map_partitions(client, write_part_hashes, calls)


def write_part_hashes(
    paths: list[UPath], firsts: np.ndarray, documents: int, copies: np.ndarray, output: UPath
) -> None:
    hashes, rows = _load_hashes(paths, firsts)
    table = pa.table({"hash": hashes, "row": rows})
    originals = table.filter((rows >= 0) & (rows < documents) & ~np.isin(rows, copies))
    write_table(output, originals, use_dictionary=False)


def save_hashes(paths: list[UPath], firsts: np.ndarray, work: UPath) -> UPath:
    """One table of the distinct hashes in order, each with its first row."""
    hashes, rows = _load_hashes(paths, firsts)
    hashes, places = np.unique(hashes, return_index=True)
    return save_table(pa.table({"hash": hashes, "row": rows[places]}), work)


def find_earlier(parts: Sequence[Part], tonight: UPath) -> np.ndarray:
    """Pairs of a row of `tonight` and the row in the corpus of the parts' document that it repeats."""
    new = load_table(tonight)
    return np.concatenate([_find_in(part, new) for part in parts])


def _find_in(part: Part, new: pa.Table) -> np.ndarray:
    """The part's hashes are sought among the `new`. The other way, each part would cost the night's size."""
    old = read_table(part.path.parent.with_name(_HASHES) / part.path.name)
    if part.expired is not None:
        old = old.filter(~part.expired[old["row"].to_numpy()])
    order = np.argsort(old["hash"].to_numpy())  # Sorted hashes are found with few cache misses.
    hashes, known = old["hash"].to_numpy()[order], new["hash"].to_numpy()
    places = np.searchsorted(known, hashes)
    found = np.flatnonzero(places < len(known))
    found = found[known[places[found]] == hashes[found]]
    copies, originals = new["row"].to_numpy()[places[found]], old["row"].to_numpy()[order[found]]
    return np.stack([copies, part.first + originals], axis=1)
