"""The rule that says of each document whether it is taken. It needs only the document's label and number."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gibbsflow._store.corpus import Part
from gibbsflow._store.files import FIT, read_table
from gibbsflow._store.mixtures import TOPICS, Level, weights
from gibbsflow_kernels.layout import sweep_key, uniform

KEY_BITS = 53
_SWEEP = 1 << 62
"""One that no training reaches. With the numbers of sweep 0, a sample would be the held-out documents."""


class Candidates(NamedTuple):
    """The documents of a part that have a wanted topic."""

    rows: np.ndarray
    topics: np.ndarray
    """The one that each counts for."""
    tokens: np.ndarray
    keys: np.ndarray
    """A seeded hash of each one's number, below 2^KEY_BITS. A sample takes the lowest keys."""


class Rule(NamedTuple):
    limits: np.ndarray
    """For each topic, the key below which its documents are taken. It is 0 if the topic is not wanted."""
    may_lead: np.ndarray
    """For each topic, whether a document may have it as its top topic."""
    min_weight: float | None
    seed: int
    level: Level = TOPICS
    min_fit: float | None = None

    def read(self, part: Part) -> Candidates:
        columns = [
            "tokens",
            self.level.top,
            *([self.level.numbers, self.level.weights] if self.min_weight else []),
            *([] if self.min_fit is None else [FIT]),
        ]
        return self.apply(read_table(part.path, columns), part.first)

    def apply(self, labels: pa.Table, first: int) -> Candidates:
        """The rows that are taken, of labels whose first document has the number `first`."""
        topics = labels[self.level.top].fill_null(-1).to_numpy()
        rows = np.flatnonzero((topics >= 0) & self.may_lead[topics])
        if self.min_fit is not None:
            rows = rows[labels[FIT].to_numpy()[rows] >= np.float32(self.min_fit)]
        topics = topics[rows]
        if self.min_weight:
            rows, topics = self._heavy(labels, rows)
        keys = np.ldexp(uniform(first + rows, sweep_key(self.seed, _SWEEP)), KEY_BITS).astype(np.int64)
        is_taken = keys < self.limits[topics]
        rows = rows[is_taken]
        return Candidates(rows, topics[is_taken], labels["tokens"].to_numpy()[rows], keys[is_taken])

    def _heavy(self, labels: pa.Table, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `rows` in which a wanted topic weighs enough, and the heaviest such topic of each."""
        cells = weights(labels, len(self.limits), self.level).tocoo()  # A row lists its largest weight first.
        is_heavy = (self.limits[cells.col] > 0) & (cells.data >= np.float32(self.min_weight))
        found, firsts = np.unique(cells.row[is_heavy], return_index=True)
        is_among = np.isin(found, rows)
        return found[is_among].astype(np.int64), cells.col[is_heavy][firsts][is_among]
