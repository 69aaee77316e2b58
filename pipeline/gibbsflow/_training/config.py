"""The settings and the schedule that decide a model's counts. Nothing here depends on the machine."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gibbsflow._inference.priors.base import DocumentPrior
from gibbsflow._settings.training import Training
from gibbsflow._training.merging import MergeSchedule
from gibbsflow_kernels.layout import SparseCounts, offsets
from gibbsflow_kernels.priors import Priors

WAVES = 2
"""A step samples one wave of the documents, and the table then takes its changes."""

_FINE_WAVES, _SMALL_TOKENS, _SHORT_LENGTH = 8, 1 << 20, 16
"""In short documents, late counts make the learned alpha too small. A small corpus can afford more waves."""

_BOOK_TOKENS = 1 << 18

LAGGING_TOKENS = 1 << 28
"""From this size, a wave does not wait for the changes of the one before, which travel meanwhile."""

CHECK_EVERY = 10
"""Iterations between the costlier chores: learning the priors, and held-out perplexity."""

LEARN_FROM = 20
"""Before this iteration, the counts say little about the priors."""


def word_totals(cells: SparseCounts | None) -> np.ndarray | int:
    """For each word, the sum of its counts."""
    return 0 if cells is None else np.diff(offsets(cells.counts)[offsets(cells.lengths)])


NIGHT_SMOOTHING = 4.0
"""A night's draws take beta to be at least this over the number of topics, or of sub-topics."""


class OnlineUpdate(NamedTuple):
    """For a run that samples only some of a model's documents, and leaves the others' counts frozen."""

    rate: float
    """The share of the model's tokens that are sampled. Learning moves the priors only by this share."""
    previous: Priors
    least_beta: float
    """Draws are smoothed by at least this, or a rare word would stay in the topic that first took it."""

    def smoothed(self, priors: Priors) -> Priors:
        return replace(priors, beta=max(priors.beta, self.least_beta))


@dataclass(frozen=True)
class SamplerConfig:
    documents: int
    tokens: int
    words: int
    topics: int
    """Those of the finished model."""
    iterations: int
    stop_early: bool
    seed: int
    held_out: float
    learn: bool
    lag: int
    """Step s reads a table that holds the changes of steps up to s - 1 - lag. It is 0 or 1."""
    learn_every: int
    prior: DocumentPrior = field(default_factory=DocumentPrior)
    seeds: SparseCounts | None = None
    """Pseudo-counts that are in the table only while it trains, such as those of seed words."""
    online: OnlineUpdate | None = None
    merging: MergeSchedule = field(default_factory=MergeSchedule)

    @classmethod
    def of(cls, training: Training, documents: int, tokens: int, words: int, **fields: Any) -> Self:
        """`fields` are others of this class, or replace what `training` says."""
        usual: dict[str, Any] = {
            "lag": int(tokens >= LAGGING_TOKENS),
            "learn_every": CHECK_EVERY,
            "learn": not training.fixed_priors,
        }
        given = training.model_dump(include={"topics", "iterations", "stop_early", "seed", "held_out"})
        return cls(documents, tokens, words, **usual | given | fields)

    @property
    def first_topics(self) -> int:
        """The most that the chain ever has."""
        return self.topics + self.merging.surplus

    @property
    def waves(self) -> int:
        is_small_and_short = self.tokens < min(_SMALL_TOKENS, _SHORT_LENGTH * self.documents)
        learns_alpha = self.prior.learns_alpha(self.learn) and self.online is None
        return _FINE_WAVES if is_small_and_short and learns_alpha and not self.lag else WAVES

    def learns_after(self, iteration: int) -> bool:
        is_settled = iteration >= max(LEARN_FROM, self.merging.smooth_until) or self.online is not None
        return (self.learn or self.prior.always_learns) and is_settled and iteration % self.learn_every == 0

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
