"""A run as the scheduler knows it, for the dashboard page and the metrics."""

import time
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

EVENTS = "gibbsflow"
"""The topic in the event log, and the plugin's name."""

TRAINING, FINISHED, STOPPED, FAILED = "training", "finished", "stopped", "failed"
"""A run's status is one of these, or names some other stage."""

RECOVERING = "recovering"
"""From the loss of a worker until the next iteration ends."""

LABELLING = "labelling"
PREPARING, WRITING, REPORTING = "preparing the corpus", "writing results", "making the report"
STAGES = {PREPARING: "Preparing", "starting": "Training", WRITING: "Writing", REPORTING: "Report"}
"""A whole job's stages, by the status that each begins with."""

_ROWS_KEPT = 1000
_PATIENCE_SECONDS, _PATIENCE_ITERATIONS = 10.0, 3
"""Training has stalled once it has been silent for longer than both."""

Row = dict[str, Any]
"""A row of the history. One that stands for several iterations says how many in `span`."""


@dataclass
class Run:
    """One job's work on one output. Each event sets some of these fields."""

    id: str
    client: str
    output: str
    status: str
    iterations: int | None = None
    """None until the sampler starts: a night works out its own number."""
    final_topics: int = 0
    """How many the model will have. A chain that merges down has more until it has done so."""
    rows: list[Row] = field(default_factory=list)
    workers: list[dict[str, Any]] = field(default_factory=list)
    """`address`, `gpu_memory`, and the seconds of `sampling` and of `exchange` in this attempt."""
    topics: list[dict[str, Any]] = field(default_factory=list)
    """`topic`, `name` and `words`, the largest topics first."""
    setback: str = ""
    """Where the run last went back to, and why."""
    has_stages: bool = False
    """Whether this is a whole job, from preparing to the report."""
    began: dict[str, float] = field(default_factory=dict)
    """When the run first had each status, by the scheduler's clock."""
    night: dict[str, Any] | None = None
    """A nightly job's summary of its last night."""
    labelling: dict[str, Any] = field(default_factory=dict)
    """How far `infer` has come: the fields of its lines of progress."""
    last_event: float = field(default_factory=time.monotonic)
    """When the last event came, by the scheduler's clock."""

    @property
    def live(self) -> bool:
        return self.status not in (FINISHED, STOPPED, FAILED)

    @property
    def labels(self) -> bool:
        return LABELLING in self.began

    @property
    def only_prepared(self) -> bool:
        return self.status == FINISHED and self.iterations is None and not (self.has_stages or self.labels)

    @property
    def stalled(self) -> bool:
        usual = self.rows[-1]["seconds"] / self.iteration if self.rows else 0.0
        patience = max(_PATIENCE_SECONDS, _PATIENCE_ITERATIONS * usual)
        return self.status == TRAINING and time.monotonic() - self.last_event > patience

    @property
    def iteration(self) -> int:
        return self.rows[-1]["iteration"] if self.rows else 0

    @property
    def tokens_per_second(self) -> float:
        is_sampling = self.rows and self.status == TRAINING and not self.stalled
        return self.rows[-1]["tokens_per_second"] if is_sampling else 0.0

    @property
    def merging_rows(self) -> list[Row]:
        """Those of the iterations that had more topics than the model will."""
        return [row for row in self.rows if row["topics"] > self.final_topics]

    def latest(self, column: str) -> float | None:
        return _latest(self.rows, column)


def thinned(rows: list[Row]) -> list[Row]:
    """The last row, and one for each stride of the others: no more than a chart can show.

    Each stride divides every larger one, so rows that were thinned once can be thinned again.
    """
    if not rows:
        return []
    strides = (step * 10**power for power in range(10) for step in (1, 2))
    stride = next(each for each in strides if rows[-1]["iteration"] <= each * _ROWS_KEPT)
    groups = groupby(rows[:-1], key=lambda row: (row["iteration"] - 1) // stride)
    return [*(_merged(list(group)) for _, group in groups), rows[-1]]


def _merged(rows: list[Row]) -> Row:
    """The newest figures, but the mean speed: the iterations that score held-out text are slower."""
    if len(rows) == 1:
        return rows[0]
    span = sum(row.get("span", 1) for row in rows)
    speed = sum(row.get("span", 1) * row["tokens_per_second"] for row in rows) / span
    newest = {column: _latest(rows, column) for column in rows[-1] if column != "span"}
    return newest | {"span": span, "tokens_per_second": speed}


def _latest(rows: list[Row], column: str) -> Any:
    return next((row[column] for row in reversed(rows) if row[column] is not None), None)
