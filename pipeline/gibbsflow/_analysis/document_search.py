"""Searching the rows of `document_topics`, one part file at a time."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._columns.names import KEPT
from gibbsflow._errors import InputError
from gibbsflow._store.mixtures import Level, weights


def heaviest(parts: Iterable[pa.Table], wanted: np.ndarray, most: int, level: Level) -> pa.Table:
    """The documents with the most weight in the topics that `wanted` marks."""
    found, scores = _best(parts, lambda part: weights(part, len(wanted), level) @ wanted, most, -1)
    return _with_score(found, "weight", scores)


def nearest(parts: Iterable[pa.Table], mixture: np.ndarray, most: int, own: int) -> pa.Table:
    """The documents whose mixtures are closest to `mixture`, except row `own`."""

    # Hellinger(p, q) = sqrt(1 - sum_k sqrt(p_k q_k)). The root would magnify the rounding of the stored
    # weights, so both mixtures are first scaled to sum to exactly 1.
    def overlap(part: pa.Table) -> np.ndarray:
        rows = weights(part, len(mixture)).astype(np.float64)
        totals = rows.sum(axis=1) * mixture.sum(dtype=np.float64)
        return rows.sqrt() @ np.sqrt(mixture, dtype=np.float64) / np.sqrt(totals.clip(1e-300))

    found, scores = _best(parts, overlap, most, own)
    return _with_score(found, "distance", np.sqrt((1 - scores).clip(0)))


def _with_score(rows: pa.Table, name: str, scores: np.ndarray) -> pa.Table:
    """A kept column of that name gives way."""
    names = [KEPT + each if each == name else each for each in rows.column_names]
    return rows.rename_columns(names).add_column(1, name, pa.array(scores))


def _best(
    parts: Iterable[pa.Table], score: Callable[[pa.Table], np.ndarray], most: int, own: int
) -> tuple[pa.Table, np.ndarray]:
    """The rows of the highest scores above 0, except row `own`. Ties go to the longer document."""

    def top(table: pa.Table, scores: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        order = np.lexsort((-table["tokens"].to_numpy(), -scores))[: min(most, np.count_nonzero(scores))]
        return table.take(order), scores[order]

    found = []
    for part in parts:
        found.append(top(part, np.where(np.arange(len(part)) == own, 0, score(part))))
        own -= len(part)
    tables, scores = zip(*found, strict=True)
    return top(pa.concat_tables(tables), np.concatenate(scores))


def find(parts: Iterable[pa.Table], id: Any, size: int) -> tuple[int, np.ndarray]:
    """The row and the mixture of the first document that has this id."""
    first = 0
    for part in parts:
        try:
            row = pc.index(part["id"], pa.scalar(id).cast(part["id"].type)).as_py()
        except (pa.ArrowException, OverflowError):
            break
        if row >= 0:
            return first + row, weights(part[row : row + 1], size).toarray()[0]
        first += len(part)
    raise InputError(f"No document has the id {id!r}.", "For a new text, give model.infer([text])[0].")


def checked_mixture(given: Any, size: int) -> np.ndarray:
    mixture = np.ravel(given)
    if (
        mixture.dtype.kind not in "biuf"
        or len(mixture) != size
        or not (np.isfinite(mixture) & (mixture >= 0)).all()
    ):
        raise InputError(f"A mixture is {size:,} weights from 0, such as model.infer([text])[0].")
    return mixture
