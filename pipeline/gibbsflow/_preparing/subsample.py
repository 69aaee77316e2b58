"""--sample: choosing rows before any is tokenised, so that the others cost only their reading."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._formats.readers import BATCH_BYTES, CountedPartition, Partition
from gibbsflow._formats.readers.columns import unpack
from gibbsflow._formats.readers.memory import schedulable
from gibbsflow._formats.readers.packing import batched, merged
from gibbsflow._preparing.arrange import SAMPLE, draws
from gibbsflow._preparing.first_pass import FirstPass
from gibbsflow._preparing.preparation import NoDocuments
from gibbsflow._preparing.spill import load_table, save_table
from gibbsflow._preparing.text.batch import ROW
from gibbsflow._settings.arrangement import Arrangement


class _StoredRows(NamedTuple):
    path: UPath
    bytes: int


def subsample(
    client: Client,
    partitions: list[Partition],
    first_pass: FirstPass,
    arrangement: Arrangement,
    first_row: int,
) -> tuple[list[Partition], int]:
    """The chosen rows as partitions, with their numbers in `ROW`; and how many rows the input has."""
    firsts = accumulate(_rows_of(client, partitions[:-1]), initial=first_row)
    calls = [
        (*each, first_pass, arrangement) for each in zip(map(schedulable, partitions), firsts, strict=True)
    ]
    stored, rows = zip(*map_partitions(client, choose_rows, calls), strict=True)
    groups = batched(chain(*stored), lambda each: each.bytes, BATCH_BYTES)
    chosen: list[Partition] = [partial(_load, [each.path for each in group]) for group in groups]
    if any(rows) and not chosen:
        raise NoDocuments(
            f"The corpus is empty: a sample of {arrangement.sample:g} kept no document.",
            "Raise it.",
            setting="sample",
        )
    return chosen, sum(rows)


def _rows_of(client: Client, partitions: list[Partition]) -> list[int]:
    """A partition is read only if its file does not state its rows."""
    unstated = [(schedulable(each),) for each in partitions if not isinstance(each, CountedPartition)]
    counted = iter(map_partitions(client, count_rows, unstated))
    return [each.rows if isinstance(each, CountedPartition) else next(counted) for each in partitions]


def count_rows(partition: Partition) -> int:
    return sum(map(len, partition()))


def choose_rows(
    partition: Partition, first: int, first_pass: FirstPass, arrangement: Arrangement
) -> tuple[list[_StoredRows], int]:
    stored, rows = [], 0
    for table in partition():
        drawn = draws(arrangement.sample_seed, SAMPLE, first + rows, len(table))
        if len(places := np.flatnonzero(is_chosen := drawn <= arrangement.sample * 2.0**63)):
            kind, content, columns = unpack(table, first_pass.keep, first_pass.analyzer.input, is_chosen)
            chosen = pa.table([content, *columns.values()], [kind, *columns], metadata=table.schema.metadata)
            chosen = chosen.append_column(ROW, pa.array(first + rows + places))
            stored.append(_StoredRows(save_table(chosen, first_pass.work), chosen.nbytes))
        rows += len(table)
    return stored, rows


def _load(paths: list[UPath]) -> Iterator[pa.Table]:
    return merged(map(load_table, paths))
