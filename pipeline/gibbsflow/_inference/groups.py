"""Scoring several parts at once. Each call to a GPU has a fixed cost, and waits for its longest document."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from gibbsflow._inference.scorer import Scorer
from gibbsflow._priors.source import joined
from gibbsflow_kernels.layout import offsets

_LARGEST_GROUP = 4
"""So many parts make one piece on the device."""
_FEWEST_GROUPS = 16
"""For each worker. Its threads then all have work, and a group takes less memory than its documents did."""

Item = TypeVar("Item")


def in_groups(parts: Sequence[Item], workers: int, may_join: bool) -> list[Sequence[Item]]:
    size = min(len(parts) // (_FEWEST_GROUPS * workers), _LARGEST_GROUP) if may_join else 1
    size = max(size, 1)
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def rows_of_each(
    scorer: Scorer, parts: Sequence[pa.Table], place: object, features: Sequence[np.ndarray]
) -> Iterator[pa.Table]:
    """`Scorer.rows` for each part. Those of different nights may differ in their columns, and go apart."""
    for _, alike in groupby(zip(parts, features, strict=True), lambda pair: pair[0].schema):
        tables, values = zip(*alike, strict=True)
        rows = scorer.rows(pa.concat_tables(tables), place, joined(values))
        yield from (rows[start:stop] for start, stop in pairwise(offsets(np.array(list(map(len, tables))))))
