"""One worker's documents and its copy of the word-topic counts. It knows arrays only."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gibbsflow._priors.source import Sample
from gibbsflow._training.documents import Documents
from gibbsflow._training.learning import choose_sample, gather_evidence, learn
from gibbsflow._training.recipe import Recipe, word_totals
from gibbsflow_kernels.layout import Cells, Changes, sweep_key
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import LiveTable, Table

# Between iterations, these stand for the two steps before the next one. The first counts are summed in the
# place of one. With a lag, the other's total is pending. It has no evidence, which comes with a first wave.
COUNTING, PENDING = -2, -1


class Delta(NamedTuple):
    """What a step changed on one worker or, once it has been summed, on all of them."""

    changes: Changes
    evidence: np.ndarray | None = None
    """In the steps that learn the priors, what the documents' topic counts say about them."""


class Shard:
    """Its table starts with the `standing` counts. The first total to apply is the sum of every `count`."""

    def __init__(
        self,
        recipe: Recipe,
        documents: Documents,
        word_counts: np.ndarray,
        priors: Priors,
        standing: Cells | None = None,
    ) -> None:
        """`word_counts` say how often each word occurs in the documents of all the shards.

        `standing` are the counts of earlier nights' documents that no shard has.
        """
        self.recipe, self.documents = recipe, documents
        self._take_priors(priors)
        self.device = documents.device
        room = word_counts + word_totals(recipe.seeds) + word_totals(standing)
        self.table = LiveTable(self.device, room, recipe.topics)
        self.busy_seconds = 0.0
        self._waves = [documents.chunks(wave) for wave in range(recipe.waves)]
        beside = ThreadPoolExecutor(1)
        self._choose = lru_cache(2)(lambda after: beside.submit(choose_sample, recipe, documents, after))
        # With a lag, a step's changes are summed while the next step makes its own.
        self._changes = [self.table.new_changes() for _ in range(1 + recipe.lag)]
        if standing is not None:
            self.add(COUNTING, standing)
            self.table.merge(self.delta(COUNTING).changes)

    def sample(self, step: int) -> Delta:
        """Draw a new topic for every token of one wave."""
        recipe, rows, delta = self.recipe, self.table.rows, self.delta(step)
        iteration, wave = divmod(step, recipe.waves)
        with self._busy():
            if wave == 0 and recipe.learns_after(iteration):
                evidence = gather_evidence(recipe, self.device, self._sample_after(iteration), rows.link)
                delta = delta._replace(evidence=evidence)
            self.device.sample(self._waves[wave], rows, sweep_key(recipe.seed, iteration + 1), delta.changes)
            self.device.wait()
        return delta

    def apply(self, total: Delta) -> None:
        """Move a total into the table, for the next step to read."""
        with self._busy():
            self.table.merge(total.changes)
            if total.evidence is not None:
                self._take_priors(learn(self.recipe, self.priors, total.evidence, self.table))
            self.table.build(self._priors_of_draws)

    def delta(self, step: int) -> Delta:
        """The place where a step's changes lie until they are applied."""
        return Delta(self._changes[step % len(self._changes)])

    def add(self, step: int, cells: Cells) -> None:
        self.table.add(cells, self.delta(step).changes)

    def count(self) -> Delta:
        """The topics that this shard's tokens have now, as changes to an empty table."""
        delta = self.delta(COUNTING)
        for wave in self._waves:
            for chunk in wave:
                self.device.add_tokens(self.device.fetch(chunk), delta.changes)
        return delta

    def pending(self) -> Cells:
        """A copy of the total that a lag has kept from the table."""
        cells = self.table.drain(self.delta(PENDING).changes)
        self.add(PENDING, cells)
        return cells

    def finish(self) -> Table:
        """The table of the corpus's own counts: with any pending total, and without the seed words'."""
        if self.recipe.seeds is not None:
            self.add(PENDING, self.recipe.seeds.negated())
        self.table.merge(self.delta(PENDING).changes)
        self.table.build(self.priors)
        return self.table

    def _sample_after(self, iteration: int) -> Sample:
        """The documents that the priors learn from. The next are chosen meanwhile, or a GPU would wait."""
        chosen = self._choose(iteration)
        self._choose(iteration + self.recipe.learn_every)
        return chosen.result()

    def _take_priors(self, priors: Priors) -> None:
        self.priors = priors
        self._priors_of_draws = self.recipe.partial.smoothed(priors) if self.recipe.partial else priors

    @contextmanager
    def _busy(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.busy_seconds += time.perf_counter() - started
