"""The rows of a `document_topics` dataset, which a model and the result of inference both have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._store.files import FIT, write_table
from gibbsflow_kernels.layout import offsets

PREDICTED_LABEL = "predicted_label"


class Level(NamedTuple):
    """The rows' columns for the topics, or those for the sub-topics."""

    noun: str
    top: str
    numbers: str
    weights: str


TOPICS = Level("topic", "top_topic", "topics", "weights")


def write_rows(path: UPath, rows: pa.Table) -> None:
    """Ids, fits and weights seldom repeat, so a dictionary would make them larger and slower to write."""
    repeating = [name for name in rows.column_names if name not in ("id", FIT, "topics", "weights")]
    lists = ["topics.list.element", "subtopics.list.element"]
    write_table(path, rows, compression="snappy", use_dictionary=[*repeating, *lists])


def with_names(rows: pa.Table, names: Sequence[str | None]) -> pa.Table:
    """The rows with the `name` of each one's top topic. There is no such column if no topic has a name."""
    rows = rows.select([column for column in rows.column_names if column != "name"])
    if not any(names):
        return rows
    place = rows.column_names.index("top_topic") + 1
    return rows.add_column(place, "name", pa.array(names, pa.string()).take(rows["top_topic"]))


def making_way(rows: pa.Table, name: str) -> pa.Table:
    """The rows, with `kept_` before the name of a kept column that is in the way of this one of ours."""
    free = name
    while free in rows.column_names:
        free = f"kept_{free}"
    return rows.rename_columns([free if each == name else each for each in rows.column_names])


def with_fit(rows: pa.Table, fits: pa.Array) -> pa.Table:
    """The rows with `fit` before `topics`."""
    return making_way(rows, FIT).add_column(rows.column_names.index("topics"), FIT, fits)


def with_dropped(rows: pa.Table, shares: pa.Array) -> pa.Table:
    """The rows with a last column `dropped`."""
    return making_way(rows, "dropped").append_column("dropped", shares)


def predicted_labels(columns: Mapping[str, pa.Array], labels: Mapping[int, str]) -> pa.Array:
    """For each row of `topics` and `weights`, the label of its heaviest topic that has one.

    It has none if a free topic weighs twice as much, since the document is then about something else.
    """
    topics, shares = columns["topics"], columns["weights"].values.to_numpy()
    places = pc.index_in(topics.values, pa.array(list(labels), pa.int32()))
    found, starts = pa.array(list(labels.values()), pa.string()).take(places), topics.offsets.to_numpy()
    is_heavy = 2 * shares > shares[np.repeat(starts[:-1], np.diff(starts))]  # A row's heaviest is first.
    labelled = np.append(np.flatnonzero(np.array(found.is_valid()) & is_heavy), len(found))
    first = labelled[np.searchsorted(labelled, starts[:-1])]
    return found.take(pa.array(first, mask=first >= starts[1:]))


def weights(rows: pa.Table, size: int, level: Level = TOPICS) -> csr_array:
    """The rows' weights as a matrix of (rows, topics), for a model of `size` topics."""
    values, topics = (
        pc.list_flatten(rows[name]).to_numpy().copy() for name in (level.weights, level.numbers)
    )
    starts = offsets(pc.list_value_length(rows[level.numbers]).to_numpy())
    if len(topics) and not 0 <= topics.min() <= topics.max() < size:
        raise InputError(
            "The model's document_topics do not match its model.json. Restore it, or train again."
        )
    return csr_array((values, topics, starts), (len(rows), size))
