"""What the scheduler remembers of recent runs. Their clients tell it through Dask's event log."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from distributed import Scheduler, SchedulerPlugin

EVENTS = "gibbsflow"
"""The topic in the event log, and the plugin's name."""

_RUNS_KEPT, _ROWS_KEPT = 8, 1000

Row = dict[str, Any]


def thinned(rows: list[Row]) -> list[Row]:
    """The last row, and as many of the others as a chart can show. A stride divides every larger one."""
    strides = (step * 10**power for power in range(7) for step in (1, 2))
    stride = next(each for each in strides if not rows or rows[-1]["iteration"] <= each * _ROWS_KEPT)
    return [row for row in rows[:-1] if row["iteration"] % stride == 0] + rows[-1:]


@dataclass
class Run:
    """One attempt at a model. A run that recovers or resumes starts anew, with its history so far."""

    attempt: str
    client: str
    model: str
    iterations: int
    status: str = "training"
    rows: list[Row] = field(default_factory=list)
    workers: list[dict[str, Any]] = field(default_factory=list)
    """`address`, `gpu_memory`, and the seconds of `sampling` and of `exchange` in this attempt."""
    topics: list[dict[str, Any]] = field(default_factory=list)
    """`topic` and `words`, the largest topics first."""
    events: int = 0

    def latest(self, column: str) -> float | None:
        return next((row[column] for row in reversed(self.rows) if row[column] is not None), None)


class Board(SchedulerPlugin):
    name, idempotent = EVENTS, True

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        """By model, the newest last."""

    async def start(self, scheduler: Scheduler) -> None:
        from gibbsflow._monitoring import metrics  # noqa: F401  (registers itself)

        boards.add(self)
        if any(hasattr(each, "app_paths") for each in scheduler.http_application.applications):
            from gibbsflow._monitoring.page import add_page  # Only beside Dask's own Bokeh pages.

            add_page(scheduler)

    async def close(self) -> None:
        boards.discard(self)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic != EVENTS:
            return
        run = self.runs.get(msg["model"])
        if run is None or run.attempt != msg["attempt"]:
            run = Run(msg["attempt"], msg["client"], msg["model"], msg["iterations"])
            others = [(model, each) for model, each in self.runs.items() if model != run.model]
            self.runs = dict([*others[1 - _RUNS_KEPT :], (run.model, run)])
        run.status, run.rows = msg["status"], thinned([*run.rows, *msg["rows"]])
        run.workers, run.topics = msg["workers"], msg["topics"] or run.topics
        run.events += 1

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """A client that was killed had no last word."""
        for run in self.runs.values():
            if run.client == client and run.status != "finished":
                run.status, run.events = "stopped", run.events + 1


boards: WeakSet[Board] = WeakSet()
"""Those of this process's schedulers, which share one Prometheus registry."""
