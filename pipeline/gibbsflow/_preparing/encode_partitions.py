"""Encoding an input of any size with a stored vocabulary, a partition at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._errors import InputError
from gibbsflow._preparing.column_types import TypeCandidates, agree, candidates
from gibbsflow._preparing.encode import Contents, Encoder
from gibbsflow._readers import Partition
from gibbsflow._readers.columns import unpack
from gibbsflow._settings.reading import Reading
from gibbsflow._sources import Input
from gibbsflow._store.manifests import TextSettings


def encoded_partitions(
    given: Input,
    folder: UPath,
    text_settings: TextSettings,
    reading: Reading,
    client: Client | None = None,
    texts: bool = False,
) -> list[Callable[[], pa.Table]]:
    """Picklable pieces, none empty, that give `Encoder`'s table for an input that it has checked.

    The input is read once here, by `client` or else by threads, to number the rows and settle the types.
    """
    partitions = given.source.partitions
    calls = [(partition, given.kind, reading.keep_column, given.source.untyped) for partition in partitions]
    surveys = map_partitions(client, survey_partition, calls)
    types = agree(batch for _, batches in surveys for batch in batches)
    pieces: list[Callable[[], pa.Table]] = []
    first = 0
    for partition, (rows, _) in zip(partitions, surveys, strict=True):
        if rows:
            details = (Contents.of(given, reading), first, types)
            pieces.append(partial(_encode_partition, folder, text_settings, texts, partition, details))
        first += rows
    if not pieces:
        raise InputError("The input holds no documents.")
    return pieces


def survey_partition(
    partition: Partition, kind: str, keep: tuple[str, ...], untyped: bool
) -> tuple[int, list[TypeCandidates]]:
    rows, found = 0, []
    for table in filter(len, partition()):
        rows += len(table)
        found.append(candidates(unpack(table, keep, kind)[2], untyped))
    return rows, found


def _encode_partition(
    folder: UPath, text_settings: TextSettings, texts: bool, partition: Partition, details: tuple[Any, ...]
) -> pa.Table:
    return Encoder(folder, text_settings, texts).encode_tables(partition(), *details)
