"""Workers' reports become the rows of `history.parquet`, and events for the dashboard."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._cluster.monitoring.reporter import ProgressReporter
from gibbsflow._cluster.monitoring.runs import RECOVERING, TRAINING, thinned
from gibbsflow._cluster.survey import WorkerInfo
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.state import State
from gibbsflow._training.config import CHECK_EVERY
from gibbsflow._training.monitor import Report
from gibbsflow_kernels.inference import mean_log

Row = dict[str, Any]

_SCHEMA = pa.schema(
    {"iteration": pa.int32()}
    | dict.fromkeys(["seconds", "tokens_per_second", "log_likelihood", "held_out_perplexity"], pa.float64())
    | {"topics": pa.int32()}
)
_PATIENCE, _LEAST_GAIN = 3, 0.001
_SECONDS_BETWEEN_EVENTS = 0.5
_TOPICS_SHOWN, _WORDS_SHOWN = 50, 10


class History:
    """`seconds` is the time spent training so far, without loading and compiling."""

    def __init__(self, state: State) -> None:
        stored = [] if state.folder is None else read_table(state.folder / "history.parquet").to_pylist()
        self.rows: list[Row] = [{"topics": len(state.priors.alpha)} | row for row in stored]
        self._before = self.rows[-1]["seconds"] if self.rows else 0.0

    def add(self, reports: Sequence[Report], tokens: int) -> Row:
        seconds = self._before + reports[0].seconds
        held_out = mean_log([report.held_out for report in reports if report.held_out is not None])
        row = {
            "iteration": reports[0].iteration,
            "seconds": seconds,
            "tokens_per_second": tokens / (seconds - (self.rows[-1]["seconds"] if self.rows else 0)),
            "log_likelihood": mean_log([each.likelihood for each in reports if each.likelihood is not None]),
            "held_out_perplexity": None if held_out is None else math.exp(-held_out),
            "topics": reports[0].topics,
        }
        self.rows.append(row)
        return row

    def stalled(self, topics: int) -> bool:
        """Whether the check that has just been made, and those before it, brought nothing worth having.

        Only checks with the final number of `topics` count, as each merge makes the perplexity worse.
        """
        if not self.rows or len(self.rows) % CHECK_EVERY:
            return False
        checked = [row for row in self.rows[CHECK_EVERY - 1 :: CHECK_EVERY] if row["topics"] == topics]
        checks = [row["held_out_perplexity"] or math.inf for row in checked]
        earlier = min(checks[:-_PATIENCE], default=math.inf)
        return min(checks[-_PATIENCE:], default=0) > earlier * (1 - _LEAST_GAIN)

    def write(self, folder: UPath) -> None:
        write_table(folder / "history.parquet", pa.Table.from_pylist(self.rows, _SCHEMA))


class LiveFigures:
    """Tells the dashboard how an attempt is going, a few iterations at a time."""

    def __init__(
        self,
        reporter: ProgressReporter,
        iterations: int,
        workers: list[WorkerInfo],
        history: History,
        words: pa.ChunkedArray,
        names: list[str | None],
    ) -> None:
        self._reporter, self._workers, self._rows = reporter, workers, history.rows
        self._words, self._names = words, names
        self._reports: Sequence[Report] = []
        self._unsent: dict[str, Any] = {}
        self._rows_sent, self._due = len(self._rows), 0.0
        status = RECOVERING if reporter.status == RECOVERING else "loading the corpus"
        reporter.send(
            status, iterations=iterations, final_topics=len(names), rows=thinned(self._rows), workers=[]
        )

    def add(self, reports: Sequence[Report]) -> None:
        """Call it once the history has their row."""
        self._reports = reports
        if found := reports[0].words:
            self._unsent["topics"] = [
                {
                    "topic": k,
                    "name": self._names[k] if k < len(self._names) else None,
                    "words": self._words.take(np.array(ids, int)).to_pylist(),
                }
                for k, ids in found.items()
            ]
        if time.monotonic() > self._due:
            self.send(TRAINING)

    def finish(self, folder: UPath) -> None:
        """Show the topics of the model that has been written to `folder`."""
        topics = read_table(folder / "topics.parquet", ["topic", "name", "share", "words"])
        largest = topics.sort_by([("share", "descending")])[:_TOPICS_SHOWN].to_pylist()
        self._unsent["topics"] = [each | {"words": each["words"][:_WORDS_SHOWN]} for each in largest]
        self.send("publishing the model")

    def send(self, status: str) -> None:
        workers = [
            {
                "address": worker.address,
                "gpu_memory": report.memory,
                "sampling": report.sampling,
                "exchange": max(report.seconds - report.sampling, 0.0),
            }
            for worker, report in zip(self._workers, self._reports, strict=False)
        ]
        new_rows = thinned(self._rows[self._rows_sent :])
        self._reporter.send(status, new_rows=new_rows, workers=workers, **self._unsent)
        self._rows_sent, self._unsent = len(self._rows), {}
        self._due = time.monotonic() + _SECONDS_BETWEEN_EVENTS
