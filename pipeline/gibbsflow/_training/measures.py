"""What a worker measures as it trains. None of it but the priors' evidence changes the model."""

import time
from typing import NamedTuple

import numpy as np

from gibbsflow._training.documents import Documents
from gibbsflow._training.learning import document_evidence
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.device import pack
from gibbsflow_kernels.inference import EVERY_WORD
from gibbsflow_kernels.layout import Cells, offsets
from gibbsflow_kernels.table import LiveTable

_SCORED_TOKENS = 20_000, 250_000
"""The log-likelihood covers a fixed 32nd of the documents, within these bounds."""
_WORDS_OF_A_DOCUMENT = 256
_LIVE_TOPICS, _LIVE_WORDS = 50, 10


class Report(NamedTuple):
    """One worker's account of one iteration."""

    iteration: int
    seconds: float
    """Since this worker began."""
    sampling: float
    """The seconds of that which went into sampling and the table."""
    memory: int
    likelihood: np.ndarray | None
    held_out: np.ndarray | None
    words: dict[int, list[int]] | None
    """Now and then, the top words of the largest topics."""


def top_words(cells: Cells, topics: np.ndarray, most: int, least_count: int = 1) -> list[np.ndarray]:
    """For each of `topics`, the ids of its commonest words. Ties go to the lower id."""
    chosen = np.flatnonzero(cells.counts >= least_count)
    chosen = chosen[np.isin(cells.topics[chosen], topics)]
    keys = (cells.topics[chosen].astype(np.int64) + 1 << 32) - cells.counts[chosen]
    order = np.argsort(keys, kind="stable")
    begins, ends = np.searchsorted(keys[order], [topics << 32, topics + 1 << 32])
    best = [chosen[order[begin : min(begin + most, end)]] for begin, end in zip(begins, ends, strict=True)]
    starts = offsets(cells.lengths)
    return [np.searchsorted(starts, places, side="right") - 1 for places in best]


class Measures:
    def __init__(self, recipe: Recipe, documents: Documents, table: LiveTable, with_words: bool) -> None:
        self._recipe, self._documents, self._table, self._device = recipe, documents, table, table.device
        share = 1.0 if recipe.score_all else recipe.share(np.clip(recipe.tokens / 32, *_SCORED_TOKENS))
        self._scored = [(chunk, self._device.put(places)) for chunk, places, _ in documents.sampled(share, 0)]
        self.sampling = 0.0
        self._words_due = 0.5 if with_words else float("inf")

    def start_clock(self) -> None:
        """Filling the table counts, but the wait for the first task does not."""
        self._began = time.perf_counter() - self.sampling

    def _seconds(self) -> float:
        return time.perf_counter() - self._began

    def report(self, iteration: int) -> Report:
        recipe, watched = self._recipe, self._documents.held_out
        likelihood = self._likelihood() if recipe.scores_after(iteration) else None
        held_out = watched.score(self._table) if watched and recipe.checks_after(iteration) else None
        words = self._top_words() if self._seconds() > self._words_due else None
        memory = self._device.memory_used()
        return Report(iteration, self._seconds(), self.sampling, memory, likelihood, held_out, words)

    def _likelihood(self) -> np.ndarray:
        device, table = self._device, self._table
        sums, most = device.zeros(2, np.int64), EVERY_WORD if self._recipe.score_all else _WORDS_OF_A_DOCUMENT
        for parked, places in self._scored:
            chunk = device.fetch(parked)
            device.score(
                places, chunk.starts, chunk.topics[None], chunk, most, table.counts, table.rows, sums
            )
        return device.get(sums)

    def _top_words(self) -> dict[int, list[int]]:
        started, totals = self._seconds(), self._device.get(self._table.totals)
        largest = np.argsort(-totals, kind="stable")[:_LIVE_TOPICS]
        found = top_words(self._table.cells(), largest, _LIVE_WORDS, totals[largest[-1]] // 2000)
        self._words_due = started + max(2.0, 200 * (self._seconds() - started))
        return {int(topic): words.tolist() for topic, words in zip(largest, found, strict=True)}

    def evidence(self, iteration: int) -> np.ndarray:
        """Histograms of the documents' topic counts, from a new sample of them each time."""
        recipe, device = self._recipe, self._device
        mixtures, lengths = [], [np.empty(0, np.int64)]
        share = recipe.share(max(1_000_000, 1000 * recipe.topics))
        for parked, places, sizes in self._documents.sampled(share, iteration):
            chunk = device.fetch(parked)
            counts = device.count_topics(device.put(places), chunk.starts, chunk.topics[None], recipe.topics)
            mixtures.append(pack(device, counts))
            lengths.append(sizes)
        return document_evidence(mixtures, np.concatenate(lengths), recipe.topics)
