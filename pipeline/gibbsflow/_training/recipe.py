"""The settings and the schedule that decide a model's counts. Nothing here depends on the machine."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gibbsflow._priors.source import LearnedSource, Source
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import Part
from gibbsflow_kernels.layout import Cells, offsets, sweep_key, uniform
from gibbsflow_kernels.priors import Priors

WAVES = 2
"""A step samples one wave of the documents, and the table then takes its changes."""

_BOOK_TOKENS = 1 << 18

LAGGING_TOKENS = 1 << 28
"""From this size, a wave does not wait for the changes of the one before, which travel meanwhile."""

CHECK_EVERY = 10
"""Iterations between the costlier chores: learning the priors, and held-out perplexity."""

LEARN_FROM = 20
"""Before this iteration, the counts say little about the priors."""


def held_out_draws(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A document is held out if its draw is below the fraction that --held-out gives."""
    return uniform(numbers, sweep_key(seed, 0))


def held_out_in(part: Part, seed: int, fraction: float) -> np.ndarray:
    """Which of a part's documents are held out."""
    return held_out_draws(part.first + np.arange(part.documents), seed) < fraction


def word_totals(cells: Cells | None) -> np.ndarray | int:
    """For each word, the sum of its counts."""
    return 0 if cells is None else np.diff(offsets(cells.counts)[offsets(cells.lengths)])


class Partial(NamedTuple):
    """How a run differs that samples only some of a model's documents, as a night does."""

    share: float
    """Of the model's tokens, those that are sampled."""
    taught: Priors
    """What the other documents have taught. Learning moves away from it only by `share`."""
    least_beta: float
    """Draws are smoothed by at least this, or a rare word would stay in the topic that first took it."""

    def anchored(self, taught: np.ndarray, learned: np.ndarray) -> np.ndarray:
        return taught + self.share * (learned - taught)

    def smoothed(self, priors: Priors) -> Priors:
        return replace(priors, beta=max(priors.beta, self.least_beta))


@dataclass(frozen=True)
class Recipe:
    documents: int
    tokens: int
    words: int
    topics: int
    iterations: int
    seed: int
    held_out: float
    learn: bool
    lag: int
    """Step s reads a table that holds the changes of steps up to s - 1 - lag. It is 0 or 1."""
    learn_every: int
    seeds: Cells | None
    """Counts that seed words add to the table while it trains."""
    source: Source | None = None
    """What gives each document a prior of its own."""
    partial: Partial | None = None
    waves: int = WAVES

    @classmethod
    def of(
        cls,
        training: Training,
        documents: int,
        tokens: int,
        words: int,
        seeds: Cells | None = None,
        source: Source | None = None,
    ) -> Self:
        return cls(
            documents=documents,
            tokens=tokens,
            words=words,
            topics=training.topics,
            iterations=training.iterations,
            seed=training.seed,
            held_out=training.held_out,
            learn=not training.fixed_priors,
            lag=int(tokens >= LAGGING_TOKENS),
            learn_every=CHECK_EVERY,
            seeds=seeds,
            source=source,
        )

    def learns_after(self, iteration: int) -> bool:
        is_settled = iteration >= LEARN_FROM or self.partial is not None
        learns = self.learn or isinstance(self.source, LearnedSource)
        return learns and is_settled and iteration % self.learn_every == 0

    def waves_of(self, numbers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The wave of each document. They take turns, except that very long ones are all in the first.

        A wave lasts at least as long as its longest document, and this way only one wave has to.
        """
        return np.where(lengths < _BOOK_TOKENS, numbers % self.waves, 0)

    def steps_of(self, iterations: range) -> range:
        return range(iterations.start * self.waves, iterations.stop * self.waves)

    def fraction_with(self, tokens: float) -> float:
        """The fraction of the documents that holds about so many tokens, and some dozens of documents."""
        return max(tokens / self.tokens, 32 / self.documents)
