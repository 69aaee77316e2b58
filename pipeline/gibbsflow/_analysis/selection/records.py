"""Reading the input again, to put each record that is taken beside its label.

A column's type is known only once all are read. So tasks first store pieces, which are then conformed.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._analysis.selection.rule import Rule
from gibbsflow._columns.column_types import TypeCandidates, candidates, conform_table
from gibbsflow._columns.names import KEPT
from gibbsflow._formats.readers.packing import batched
from gibbsflow._inference.labelled import LabelledRange, LabelledRecords
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._store import subtopics
from gibbsflow._store.files import FIT, read_table, write_table
from gibbsflow._store.mixtures import PREDICTED_LABEL, with_names
from gibbsflow._store.model import StoredModel

SHARD_BYTES = 64 * 2**20
"""In memory. A shard ends once it has so many, and so does a piece."""
_MOST_PIECES = 256
"""In a shard, as one task reads them in turn."""

Types = dict[str, pa.DataType]
Names = Sequence[str | None]


class Piece(NamedTuple):
    path: UPath
    size: int
    types: TypeCandidates


def label_columns(model: StoredModel) -> list[str]:
    """Those that `infer` adds, without any that it was asked to keep. Its names may be out of date."""
    return [
        *["id", "tokens", "top_topic"],
        *subtopics.COLUMNS * bool(model.manifest.subtopics),
        *[FIT, "topics", "weights"],
        *[PREDICTED_LABEL] * bool(prior_of(model).topics_by_label),
        "unknown",
        *["dropped"] * bool(model.edits.dropped),
    ]


def store_pieces(
    labelled: LabelledRange, rule: Rule, names: Names, untyped: bool, stem: UPath
) -> list[Piece]:
    """The input is read only where something is taken, and at its start, which tells the columns."""
    if labelled.rows.start and not any(len(rule.read(part).rows) for part in labelled.parts):
        return []
    pieces: list[Piece] = []
    found = ((each, rule.apply(each.labels, each.first).rows) for each in labelled.read())
    taken = (_taken(each, rows, names, untyped) for each, rows in found if len(rows) or each.first == 0)
    for _, alike in groupby(taken, lambda each: (each[0].schema, each[1])):
        for batch in batched(alike, lambda each: each[0].nbytes, SHARD_BYTES):
            table = pa.concat_tables(table for table, _ in batch)
            path = stem.with_name(f"{stem.name}-{len(pieces)}")
            write_table(path, table, compression="snappy", use_dictionary=False)
            pieces.append(Piece(path, table.nbytes, batch[0][1]))
    return pieces


def _taken(
    read: LabelledRecords, rows: np.ndarray, names: Names, untyped: bool
) -> tuple[pa.Table, TypeCandidates]:
    """A reader's first column is the content, which is among the others too if the input has columns."""
    places = [place for place, name in enumerate(read.records.column_names) if place and name != "id"]
    labels, records = with_names(read.labels.take(rows), names), read.records.select(places or [0]).take(rows)
    own = {}
    for name, column in zip(records.column_names, records.columns, strict=True):
        while name in labels.column_names or name in own:
            name = KEPT + name
        own[name] = column.combine_chunks()
    types = {field.name: (field.type,) for field in labels.schema} | candidates(own, untyped)
    return pa.table([*labels.columns, *own.values()], names=[*labels.column_names, *own]), types


def read_piece(path: UPath, types: Types) -> pa.Table:
    return conform_table(read_table(path), types)


def in_shards(pieces: Sequence[Piece]) -> Iterator[list[UPath]]:
    for shard in batched(pieces, lambda piece: max(piece.size, SHARD_BYTES // _MOST_PIECES), SHARD_BYTES):
        yield [piece.path for piece in shard]


def write_shard(paths: Iterable[UPath], types: Types, shard: UPath) -> None:
    write_table(shard, pa.concat_tables(read_piece(path, types) for path in paths))
