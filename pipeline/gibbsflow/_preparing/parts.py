"""The last pass: stored batches become the part files of a corpus."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._columns.column_types import conform
from gibbsflow._preparing.spill import Spill
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.batch import COPY, EXCERPT, TokenBatch
from gibbsflow._preparing.text.numbering import places_among
from gibbsflow._store.files import part_name, read_table, write_table
from gibbsflow._store.manifests import PartEntry
from gibbsflow_kernels import layout

PART_TOKENS = 4_000_000
PART_DOCUMENTS = 500_000
PART_VECTOR_BYTES = 64 * 2**20  # Vectors are far larger than the words of a short text.
GROUP_TOKENS = 500_000  # A row group is the least that indexing a corpus reads.
_PACKED = {"words.list.element": "DELTA_BINARY_PACKED"}
"""It is quicker to write and read than plain ids, and more programs read it than BYTE_STREAM_SPLIT."""


class SpillGroup(NamedTuple):
    """Consecutive batches that one task writes."""

    spills: list[Spill]
    first_row: int
    first_part: int


def write_corpus_parts(
    client: Client,
    spills: list[Spill],
    analyzer: Analyzer,
    types: dict[str, pa.DataType],
    folder: UPath,
    first_row: int = 0,
    first_part: int = 0,
) -> list[PartEntry]:
    """Write `documents/`, `excerpts/` and `copies/`. Returns the manifest's `parts`."""
    written = map_partitions(
        client,
        write_parts,
        [(group, analyzer, types, folder) for group in _groups(spills, first_row, first_part)],
    )
    return [part for parts in written for part in parts]


def _parts_for(tokens: int) -> int:
    return max(1, math.ceil(tokens / PART_TOKENS))


def _groups(spills: list[Spill], first_row: int, first_part: int) -> Iterator[SpillGroup]:
    """Sizes are those before pruning, so a group may leave some of its part numbers unused."""
    group = SpillGroup([], first_row, first_part)
    tokens = documents = vector_bytes = 0
    for stored in spills:
        full = tokens + stored.tokens > PART_TOKENS or documents + stored.documents > PART_DOCUMENTS
        if group.spills and (full or vector_bytes + stored.vector_bytes > PART_VECTOR_BYTES):
            yield group
            group = SpillGroup([], group.first_row + documents, group.first_part + _parts_for(tokens))
            tokens = documents = vector_bytes = 0
        group.spills.append(stored)
        tokens += stored.tokens
        documents += stored.documents
        vector_bytes += stored.vector_bytes
    yield group


def _encoded(batch: TokenBatch, numbers: pa.Array, types: dict[str, pa.DataType]) -> pa.Table:
    known = batch.renumber(numbers)
    unknown = np.diff(batch.offsets - known.offsets).astype(np.int32)
    return pa.table({"words": known.lists(), "unknown": unknown, **conform(batch.columns, types)})


def write_parts(
    group: SpillGroup, analyzer: Analyzer, types: dict[str, pa.DataType], folder: UPath
) -> list[PartEntry]:
    keys = read_table(folder / "text" / "keys.parquet")["key"].combine_chunks()
    batches = [stored.load() for stored in group.spills]
    # One look-up for the whole group: each call hashes the vocabulary.
    numbers = places_among(pa.concat_arrays([analyzer.keys(batch.word_types) for batch in batches]), keys)
    starts = layout.offsets(np.array([len(batch.word_types) for batch in batches]))
    table = pa.concat_tables(
        _encoded(batch, numbers[start:stop], types)
        for batch, start, stop in zip(batches, starts, starts[1:], strict=False)
    )
    if "id" not in table.column_names:
        table = table.append_column("id", pa.array(group.first_row + np.arange(len(table))))
    kept = [name for name in table.column_names if name not in ("id", "words", "unknown", EXCERPT, COPY)]
    offsets = layout.offsets(pc.list_value_length(table["words"]).to_numpy())
    shares = _parts_for(int(offsets[-1]))
    even_ends = offsets[-1] * np.arange(1, shares) // shares
    cuts = np.unique([0, *np.searchsorted(offsets, even_ends), len(table)])
    parts = []
    for number, (start, stop) in enumerate(zip(cuts, cuts[1:], strict=False), group.first_part):
        name, part = part_name(number), table[start:stop]
        tokens = int(offsets[stop] - offsets[start])
        row_groups = tokens // GROUP_TOKENS + 1
        rows = math.ceil(len(part) / row_groups)
        write = partial(write_table, row_group_size=rows, write_page_checksum=True)
        documents = part.select(["id", "words", "unknown", *kept])
        write(
            folder / "documents" / name,
            documents,
            use_dictionary=kept,
            write_statistics=["id", *kept],
            column_encoding=_PACKED,
        )
        if EXCERPT in table.column_names:
            excerpts = pa.table({"excerpt": part[EXCERPT]})
            write(folder / "excerpts" / name, excerpts, use_dictionary=False, write_statistics=False)
        entry = PartEntry(name=name, documents=len(part), tokens=tokens)
        if COPY in table.column_names and (is_copy := part[COPY].to_numpy()).any():
            write(folder / "copies" / name, pa.table({"copy": is_copy}))
            copy_tokens = int(np.diff(offsets[start : stop + 1])[is_copy].sum())
            entry = entry.model_copy(update={"copy_tokens": copy_tokens})
        parts.append(entry)
    return parts
