"""Merging down: a chain starts with too many topics, and merges the pairs that cost the likelihood least.

Other seeds then find more of the same topics. docs/sampler.md states the method.
"""

import heapq
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from typing import Self

import numpy as np

from gibbsflow._settings.training import Training
from gibbsflow_kernels.layout import NO_PAIR
from gibbsflow_kernels.priors import Priors

START_FACTOR = 3
"""A chain starts with so many times its topics."""
SMOOTH_UNTIL, _SMOOTH_BETA = 100, 0.2
"""Learned priors wait so many iterations, under a large beta, so that words move freely between topics."""
ROUNDS = range(150, 411, 20)
"""The iterations after which topics merge. Each round removes the same share of them."""
SETTLING = 40
"""A run merges only if it has so many iterations after the last round."""
_MOST_SURPLUS = 1000
"""Among thousands of topics, each one more slows the sweeps."""
_MOST_TOPICS = 6000
"""No chain starts with more for the sake of merging.

The pairs' gains take 8 bytes times its square. A T4's shared memory must hold 8 bytes for each topic.
"""


def fewest_iterations() -> int:
    """A run with fewer is a plain chain."""
    return ROUNDS[-1] + SETTLING


@dataclass(frozen=True)
class MergeSchedule:
    """It follows from the settings alone, so a run that is continued equals a longer one."""

    surplus: int = 0
    """How many more topics the chain starts with than it ends with. A plain chain has none."""
    merges: dict[int, int] = field(default_factory=dict)
    """How many pairs are merged at the end of each of these iterations."""
    smooth_until: int = 0
    """No prior is learned before this iteration."""

    @classmethod
    def of(cls, training: Training) -> Self:
        """For a run that starts from random topics."""
        topics = training.topics
        surplus = min((START_FACTOR - 1) * topics, _MOST_SURPLUS, _MOST_TOPICS - topics)
        is_short = training.iterations < fewest_iterations()
        if training.no_merge or is_short or surplus < 1 or topics == 1:
            return cls()
        # Powers of a Decimal are the same on every machine.
        factor, rounds = Decimal(topics + surplus) / topics, len(ROUNDS)
        sizes = [round(topics * factor ** (Decimal(left) / rounds)) for left in range(rounds, -1, -1)]
        pairs = (before - after for before, after in pairwise(sizes))
        merges = {at: count for at, count in zip(ROUNDS, pairs, strict=True) if count}
        return cls(surplus, merges, 0 if training.fixed_priors else SMOOTH_UNTIL)

    def smoothed(self, priors: Priors, tokens: int, words: int) -> Priors:
        """The priors to start from. In a small corpus, smoothing must not outweigh a third of the tokens."""
        beta = min(_SMOOTH_BETA, tokens / (3 * words * len(priors.alpha)))
        return replace(priors, beta=max(priors.beta, beta)) if self.smooth_until else priors

    def spans(self, iterations: range) -> list[range]:
        """The iterations, cut wherever topics merge."""
        cuts = [iteration for iteration in self.merges if iterations.start < iteration < iterations.stop]
        return list(map(range, [iterations.start, *cuts], [*cuts, iterations.stop]))


def choose_pairs(gains: np.ndarray, wanted: int, seeded: np.ndarray) -> np.ndarray:
    """The best pairs that share no topic, as rows of (survivor, the other). It overwrites `gains`.

    A seeded topic survives, so two of them never merge. Its losses count a seventh more,
    or it would be lumped with other themes as readily as a free topic.
    """
    is_free = ~np.isin(np.arange(len(gains)), seeded)
    for pairs_of in gains, gains.T:
        pairs_of[seeded] = np.maximum(pairs_of[seeded] - abs(pairs_of[seeded]) // 7, NO_PAIR)
    gains[np.ix_(seeded, seeded)] = NO_PAIR
    # Each row offers its best pair. If that has been ruled out when its turn comes, the row offers its next.
    offers = [(-int(gains[a, b]), a, int(b)) for a, b in enumerate(gains.argmax(axis=1))]
    heapq.heapify(offers)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < wanted:
        loss, a, b = heapq.heappop(offers)
        is_allowed = is_free.sum() > wanted - len(pairs) or not (is_free[a] and is_free[b])
        if gains[a, b] == -loss and is_allowed:
            pairs.append((b, a) if is_free[a] else (a, b))
            gains[[a, b]] = gains[:, [a, b]] = NO_PAIR
            is_free[[a, b]] = False
        else:
            gains[a, b] = NO_PAIR
            b = int(gains[a].argmax())
            heapq.heappush(offers, (-int(gains[a, b]), a, b))
    return np.array(pairs)


def new_numbers(pairs: np.ndarray, topics: int) -> np.ndarray:
    """Each topic's number after the merge. The last survivors fill the gaps, and the others keep theirs."""
    survivors, gone = pairs.T
    numbers, size = np.arange(topics), topics - len(pairs)
    numbers[np.setdiff1d(numbers[size:], gone)] = np.sort(gone[gone < size])
    numbers[gone] = numbers[survivors]
    return numbers
