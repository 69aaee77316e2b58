"""A model's sub-topics: their files, and their columns in the rows of `document_topics`.

Each topic as it was trained is the parent of some sub-topics, which share out its tokens. Sub-topics are
numbered through the whole model, parent by parent.
"""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._store.files import FIT, has_fit
from gibbsflow._store.mixtures import Level, making_way

TABLE = "subtopics.parquet"
CELLS = "word_subtopic.parquet"
"""As `word_topic.parquet`, but its `topic` is a sub-topic's number. Edits leave it as it is."""
STATE = "subtopics"
"""The folder that has their `assignments/`."""
COLUMNS = "top_subtopic", "subtopics", "subtopic_weights"
SUBTOPICS = Level("sub-topic", *COLUMNS)


def without_subtopics(rows: pa.Table) -> pa.Table:
    return rows.drop_columns(list(COLUMNS))


def with_subtopics(rows: pa.Table, shares: csr_array, parents: np.ndarray) -> pa.Table:
    """The rows with the columns of sub-topics before `fit`, or else before `topics`.

    `shares` is (rows, sub-topics). `top_subtopic` is the heaviest of those whose parent is `top_topic`.
    """
    cells = shares.astype(np.float32).sorted_indices().tocoo()
    cells.eliminate_zeros()
    # Each row lists its largest weight first. Positive floats sort as their bits do, so one key will do.
    order = np.argsort((cells.row.astype(np.int64) << 32) - cells.data.view(np.int32), kind="stable")
    row, numbers = cells.row[order], cells.col[order]
    starts = np.searchsorted(row, np.arange(len(rows) + 1)).astype(np.int32)
    of_top = np.flatnonzero(parents[numbers] == rows["top_topic"].fill_null(-1).to_numpy()[row])
    first = np.append(of_top, len(row))[np.searchsorted(of_top, starts[:-1])]
    listed = pa.array(numbers, pa.int32())
    columns = (
        listed.take(pa.array(first, mask=first >= starts[1:])),
        pa.ListArray.from_arrays(starts, listed),
        pa.ListArray.from_arrays(starts, cells.data[order]),
    )
    start = rows.column_names.index(FIT if has_fit(rows.column_names) else "topics")
    for place, (name, column) in enumerate(zip(COLUMNS, columns, strict=True), start):
        rows = making_way(rows, name).add_column(place, name, column)
    return rows
