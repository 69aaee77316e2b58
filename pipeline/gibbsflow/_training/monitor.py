"""What a worker measures as it trains. None of it changes the model."""

import time
from typing import NamedTuple

import numpy as np

from gibbsflow._store.cells import top_words
from gibbsflow._training.config import CHECK_EVERY
from gibbsflow._training.shard import Shard
from gibbsflow_kernels.inference import EVERY_WORD

_SCORED_TOKENS = 20_000, 250_000
"""The log-likelihood covers a fixed 32nd of the documents, within these bounds."""
_ALWAYS_SCORED_TOKENS = 1 << 24
"""A smaller corpus is scored in every iteration."""
_WORDS_OF_A_DOCUMENT = 256
_LIVE_TOPICS, _LIVE_WORDS = 50, 10


class Report(NamedTuple):
    """One worker's account of one iteration."""

    iteration: int
    topics: int
    seconds: float
    """Since this worker took its first step."""
    sampling: float
    """The seconds of that which went into sampling and the table."""
    memory: int
    likelihood: np.ndarray | None
    held_out: np.ndarray | None
    words: dict[int, list[int]] | None
    """Now and then, the top words of the largest topics."""


class Monitor:
    def __init__(self, shard: Shard, score_all: bool, with_words: bool) -> None:
        """With `score_all`, the log-likelihood covers every token of every iteration, and not a sample."""
        self._shard, self._score_all = shard, score_all
        scored_tokens = np.clip(shard.config.tokens / 32, *_SCORED_TOKENS)
        sample = shard.documents.sampled(1.0 if score_all else shard.config.fraction_with(scored_tokens), 0)
        self._scored = [(chunk, shard.device.put(places)) for chunk, places in sample]
        self._words_due = 0.5 if with_words else float("inf")
        self._began: float | None = None
        self._reports: list[Report] = []

    def start_clock(self) -> None:
        """Only the first call counts. Filling the table is part of the time, and waiting for tasks is not."""
        if self._began is None:
            self._began = time.perf_counter() - self._shard.busy_seconds

    def record(self, iteration: int) -> None:
        """Measure the iteration that has just ended."""
        shard, config, held_out = self._shard, self._shard.config, self._shard.documents.held_out
        checked = iteration % CHECK_EVERY == 0 or iteration in (1, config.iterations)
        scored = checked or self._score_all or config.tokens < _ALWAYS_SCORED_TOKENS
        report = Report(
            iteration=iteration,
            topics=shard.table.size,
            likelihood=self._likelihood() if scored else None,
            held_out=held_out.score(shard.table) if held_out and checked else None,
            words=self._top_words() if self._seconds() > self._words_due else None,
            memory=shard.device.memory_used(),
            sampling=shard.busy_seconds,
            seconds=self._seconds(),
        )
        self._reports.append(report)

    def take_reports(self) -> list[Report]:
        reports, self._reports = self._reports, []
        return reports

    def _seconds(self) -> float:
        assert self._began is not None
        return time.perf_counter() - self._began

    def _likelihood(self) -> np.ndarray:
        device, table = self._shard.device, self._shard.table
        sums = device.zeros(2, np.int64)
        most = EVERY_WORD if self._score_all else _WORDS_OF_A_DOCUMENT
        for stored, places in self._scored:
            device.score(places, device.view(stored), most, table.counts, table.rows, sums)
        return device.get(sums)

    def _top_words(self) -> dict[int, list[int]]:
        started, table = self._seconds(), self._shard.table
        totals = table.device.get(table.totals)
        largest = np.argsort(-totals, kind="stable")[:_LIVE_TOPICS]
        found = top_words(
            table.sparse_counts(), largest, _LIVE_WORDS, least_count=totals[largest[-1]] // 2000
        )
        # Finding the words may take a 200th of the time at most.
        self._words_due = started + max(2.0, 200 * (self._seconds() - started))
        return {int(topic): words.tolist() for topic, words in zip(largest, found, strict=True)}
