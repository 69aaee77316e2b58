"""Workers' reports become the rows of `history.parquet`, and events for the dashboard."""

import math
import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._storage.files import read_table, write_table
from gibbsflow._training.measures import Report
from gibbsflow._training.recipe import CHECK_EVERY
from gibbsflow._training.team import Team
from gibbsflow_kernels.inference import mean_log

Row = dict[str, Any]

EVENTS = "gibbsflow"
"""The topic of the scheduler's event log that the dashboard page and the metrics read."""

_SCHEMA = pa.schema(
    {"iteration": pa.int32()}
    | dict.fromkeys(["seconds", "tokens_per_second", "log_likelihood", "held_out_perplexity"], pa.float64())
)
_PATIENCE, _LEAST_GAIN = 3, 0.001
_SECONDS_BETWEEN_EVENTS = 0.5


class History:
    """`seconds` is the time spent training so far, without loading and compiling."""

    def __init__(self, folder: UPath | None) -> None:
        self.rows: list[Row] = [] if folder is None else read_table(folder / "history.parquet").to_pylist()
        self._before = self.rows[-1]["seconds"] if self.rows else 0.0

    def add(self, reports: list[Report], tokens: int) -> Row:
        seconds = self._before + reports[0].seconds
        held_out = mean_log([report.held_out for report in reports if report.held_out is not None])
        row = {
            "iteration": reports[0].iteration,
            "seconds": seconds,
            "tokens_per_second": tokens / (seconds - (self.rows[-1]["seconds"] if self.rows else 0)),
            "log_likelihood": mean_log([each.likelihood for each in reports if each.likelihood is not None]),
            "held_out_perplexity": None if held_out is None else math.exp(-held_out),
        }
        self.rows.append(row)
        return row

    def stalled(self) -> bool:
        """Whether the check that has just been made, and those before it, brought nothing worth having."""
        if not self.rows or len(self.rows) % CHECK_EVERY:
            return False
        checks = [row["held_out_perplexity"] or math.inf for row in self.rows[CHECK_EVERY - 1 :: CHECK_EVERY]]
        return min(checks[-_PATIENCE:]) > min(checks[:-_PATIENCE], default=math.inf) * (1 - _LEAST_GAIN)

    def write(self, folder: UPath) -> None:
        write_table(folder / "history.parquet", pa.Table.from_pylist(self.rows, _SCHEMA))


class Announcer:
    """Tells the scheduler how a run is going, a few iterations at a time."""

    def __init__(
        self, client: Client, team: Team, facts: dict[str, Any], name_words: Callable[..., Any]
    ) -> None:
        self._client, self._team, self._facts, self._name_words = client, team, facts, name_words
        self._rows: list[Row] = []
        self._words: dict[int, list[int]] = {}
        self._last: list[Report] = []
        self._sent: list[Report] = []
        self._due = 0.0

    def add(self, row: Row, reports: list[Report]) -> None:
        self._rows.append(row)
        self._last, self._words = reports, reports[0].words or self._words
        if time.monotonic() > self._due:
            self.send("training")

    def send(self, status: str) -> None:
        workers = []
        for rank, (worker, now) in enumerate(zip(self._team.workers, self._last, strict=False)):
            seconds, sampling = (
                (self._sent[rank].seconds, self._sent[rank].sampling) if self._sent else (0, 0)
            )
            sampled = now.sampling - sampling
            split = {"sampling": sampled, "exchange": max(now.seconds - seconds - sampled, 0.0)}
            workers.append({"address": worker.address, "gpu_memory": now.memory} | split)
        words = [{"topic": topic, "words": self._name_words(ids)} for topic, ids in self._words.items()]
        event = {
            "status": status,
            "rows": self._rows,
            "workers": workers if self._rows else [],
            "topics": words,
        }
        self._client.log_event(EVENTS, self._facts | event)
        self._rows, self._words, self._sent = [], {}, self._last
        self._due = time.monotonic() + _SECONDS_BETWEEN_EVENTS
