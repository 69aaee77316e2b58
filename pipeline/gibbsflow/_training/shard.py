"""One worker's documents and its copy of the word-topic counts. It knows arrays only."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gibbsflow._inference.priors.base import Sample
from gibbsflow._inference.priors.minka import likelier_beta
from gibbsflow._training.config import SamplerConfig, word_totals
from gibbsflow._training.documents import Documents
from gibbsflow._training.merging import choose_pairs, new_numbers
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import Changes, Link, SparseCounts, sweep_key
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import LiveTable, Table

# Between iterations, these stand for the two steps before the next one. The first counts are summed in the
# place of one. With a lag, the other's total is pending. It has no statistics, which come with a first wave.
COUNTING, PENDING = -2, -1

_WEIGHED_TOKENS, _WEIGHED_OF_A_TOPIC = 1 << 22, 20_000
"""The documents that judge a merge have about so many tokens, in all or for each topic, whichever is more."""


class Delta(NamedTuple):
    """What a step changed on one worker or, once it has been summed, on all of them."""

    changes: Changes
    statistics: np.ndarray | None = None
    """In the steps that learn the priors, what the documents' topic counts say about them.

    Before a merge, they are the pairs' gains.
    """


class Shard:
    """Its table starts with the `frozen` counts. The first total to apply is the sum of every `count`."""

    def __init__(
        self,
        config: SamplerConfig,
        documents: Documents,
        word_counts: np.ndarray,
        priors: Priors,
        frozen: SparseCounts | None = None,
        is_first: bool = True,
    ) -> None:
        """`word_counts` say how often each word occurs in the documents of all the shards.

        `frozen` are the counts of earlier nights' documents that no shard has.
        """
        self.config, self.documents, self._is_first = config, documents, is_first
        self._take_priors(priors)
        self.device = documents.device
        self._room = word_counts + word_totals(config.seeds) + word_totals(frozen)
        self._make_table()
        self.busy_seconds = 0.0
        self._waves = [documents.chunks(wave) for wave in range(config.waves)]
        beside = ThreadPoolExecutor(1)
        self._choose = lru_cache(2)(lambda after: beside.submit(choose_sample, config, documents, after))
        weighed_tokens = max(_WEIGHED_TOKENS, _WEIGHED_OF_A_TOPIC * config.first_topics)
        self._weighed_share = min(config.fraction_with(weighed_tokens), 1.0)
        if self.table.size > config.topics:
            self._weighed = beside.submit(documents.sampled, self._weighed_share, 0)
        if frozen is not None:
            self.add(COUNTING, frozen)
            self.table.merge(self.delta(COUNTING).changes)

    def sample(self, step: int) -> Delta:
        """Draw a new topic for every token of one wave."""
        config, rows, delta = self.config, self.table.rows, self.delta(step)
        iteration, wave = divmod(step, config.waves)
        with self._busy():
            if wave == 0 and config.learns_after(iteration):
                statistics = gather_statistics(config, self.device, self._sample_after(iteration), rows.link)
                delta = delta._replace(statistics=statistics)
            self.device.sample(self._waves[wave], rows, sweep_key(config.seed, iteration + 1), delta.changes)
            self.device.wait()
        return delta

    def apply(self, total: Delta) -> None:
        """Move a total into the table, for the next step to read."""
        with self._busy():
            self.table.merge(total.changes)
            if total.statistics is not None:
                self._take_priors(learn(self.config, self.priors, total.statistics, self.table))
            self.table.build(self._priors_of_draws)

    def weigh_pairs(self) -> Delta:
        """This shard's part in what merging each two topics would add to the log-likelihood."""
        device, table = self.device, self.table
        with self._busy():
            table.merge(self.delta(PENDING).changes)
            if self._is_first:  # Every shard has all the words' counts, and the total must have them once.
                gains = device.word_gains(table.counts, table.totals, self.priors.beta)
            else:
                gains = device.zeros((table.size, table.size), np.int64)
            alpha, weight = device.put(self.priors.alpha), 1 / self._weighed_share
            for chunk, places in self._weighed.result():
                chosen = device.put(places)
                device.add_document_gains(chosen, device.view(chunk), table.totals, alpha, weight, gains)
            return self.delta(COUNTING)._replace(statistics=device.get(gains))

    def merge_topics(self, pairs: int, gains: np.ndarray | None) -> None:
        """Merge so many pairs. `gains` is the total of `weigh_pairs`, and is overwritten."""
        assert gains is not None
        config, device = self.config, self.device
        with self._busy():
            counts, sizes = self.table.counts, device.get(self.table.totals)
            seeded = np.unique(np.array([] if config.seeds is None else config.seeds.topics, int))
            numbers = new_numbers(choose_pairs(gains, pairs, seeded), len(sizes))
            self._take_priors(config.prior.merged(self.priors, numbers, sizes, config.learn))

            on_device = device.put(numbers.astype(np.uint16))
            self.documents.renumber(on_device)
            device.renumber(counts.topics, on_device)
            del self.table, self._changes  # The smaller table takes their memory.
            self._make_table()
            device.add_cells(counts, self.delta(COUNTING).changes)
        self.apply(self.delta(COUNTING))

    def delta(self, step: int) -> Delta:
        """The place where a step's changes lie until they are applied."""
        return Delta(self._changes[step % len(self._changes)])

    def add(self, step: int, cells: SparseCounts) -> None:
        self.table.add(cells, self.delta(step).changes)

    def count(self) -> Delta:
        """The topics that this shard's tokens have now, as changes to an empty table."""
        delta = self.delta(COUNTING)
        for wave in self._waves:
            for chunk in wave:
                self.device.add_tokens(self.device.fetch(chunk), delta.changes)
        return delta

    def pending(self) -> SparseCounts:
        """A copy of the total that a lag has kept from the table."""
        cells = self.table.drain(self.delta(PENDING).changes)
        self.add(PENDING, cells)
        return cells

    def finish(self) -> Table:
        """The table of the corpus's own counts: with any pending total, and without the seed words'."""
        if self.config.seeds is not None:
            self.add(PENDING, self.config.seeds.negated())
        self.table.merge(self.delta(PENDING).changes)
        self.table.build(self.priors)
        return self.table

    def _make_table(self) -> None:
        """An empty one, for as many topics as the priors have."""
        self.table = LiveTable(self.device, self._room, len(self.priors.alpha), self.config.topics)
        # With a lag, a step's changes are summed while the next step makes its own.
        self._changes = [self.table.new_changes() for _ in range(1 + self.config.lag)]

    def _sample_after(self, iteration: int) -> Sample:
        """The documents that the priors learn from. The next are chosen meanwhile, or a GPU would wait."""
        chosen = self._choose(iteration)
        self._choose(iteration + self.config.learn_every)
        return chosen.result()

    def _take_priors(self, priors: Priors) -> None:
        self.priors = priors
        self._priors_of_draws = self.config.online.smoothed(priors) if self.config.online else priors

    @contextmanager
    def _busy(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.busy_seconds += time.perf_counter() - started


def choose_sample(config: SamplerConfig, documents: Documents, iteration: int) -> Sample:
    """The documents that the priors learn from after an iteration. They are other ones each time."""
    tokens = max(config.prior.sampled_tokens, 1000 * config.topics)
    return documents.sampled(config.fraction_with(tokens), iteration)


def gather_statistics(config: SamplerConfig, device: Device, chosen: Sample, link: Link) -> np.ndarray:
    """The sufficient statistics of the chosen documents."""
    sample = ((device.view(chunk), places) for chunk, places in chosen)
    return config.prior.statistics(device, link, sample, config.tokens)


def learn(config: SamplerConfig, priors: Priors, statistics: np.ndarray, table: Table) -> Priors:
    """Priors under which the documents' statistics and the word-topic counts are likelier."""
    if not statistics.any():
        return priors
    if config.learn:
        priors = replace(priors, beta=likelier_beta(priors.beta, table))
    prior, online = config.prior, config.online
    learned = prior.learned(priors, statistics)
    if online:
        previous = prior.parameters(online.previous)
        learned = previous + online.rate * (learned - previous)
    return prior.with_parameters(priors, learned)
