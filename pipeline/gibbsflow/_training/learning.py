"""Learning the priors by Minka's fixed-point iteration, from histograms that workers can add up.

Only + - * / are used, in a fixed order, so every machine learns the same bits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gibbsflow._priors.source import LearnedSource, Sample, column_sums
from gibbsflow._training.documents import Documents
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import LABELS, MAX_WORD_COUNT, Link
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table

_SAMPLED_TOKENS = 1_000_000
_STEPS = 8
_LEAST, _MOST = 1e-5, 100.0

# A count is rounded to one of these: exactly up to 16, and then to within 7%.
_EDGES = [*range(17)]
while _EDGES[-1] < 1 << 48:
    _EDGES.append(_EDGES[-1] * 9 // 8)
_SPANS = np.diff(_EDGES).astype(np.float64)
_MIDDLES = np.array(_EDGES[:-1]) + (_SPANS - 1) / 2


def _bounds(largest: int) -> np.ndarray:
    """A count goes to the first column of a histogram whose bound reaches it. Column 0 is for zeros."""
    return _MIDDLES[: np.searchsorted(_MIDDLES, largest) + 1].astype(np.int64)


def histogram(counts: np.ndarray) -> np.ndarray:
    """How often each rounded count occurs, as one row."""
    return np.bincount(np.searchsorted(_MIDDLES, counts))[None]


def choose_sample(recipe: Recipe, documents: Documents, iteration: int) -> Sample:
    """The documents that the priors learn from after an iteration. They are other ones each time."""
    tokens = recipe.source.sampled_tokens if isinstance(recipe.source, LearnedSource) else _SAMPLED_TOKENS
    return documents.sampled(recipe.fraction_with(max(tokens, 1000 * recipe.topics)), iteration)


def gather_evidence(recipe: Recipe, device: Device, chosen: Sample, link: Link) -> np.ndarray:
    """What the chosen documents say about their priors. Its shape is the same on every worker.

    For a common alpha, that is a histogram of n_dk for each topic, and a last one of lengths.
    """
    sample = ((device.glimpse(chunk), places) for chunk, places in chosen)
    if isinstance(recipe.source, LearnedSource):
        return recipe.source.evidence(device, link, sample)

    bounds = device.put(_bounds(recipe.tokens))
    histograms = device.zeros((recipe.topics + 1, len(bounds)), np.int64)
    for chunk, places in sample:
        device.tally_topics(device.put(places), chunk, bounds, histograms)
    return device.get(histograms)


def _rises(histograms: np.ndarray) -> Callable[[np.ndarray | float], np.ndarray]:
    """For each row, the sum over its counts n of digamma(n + prior) - digamma(prior), given the priors."""
    width = np.flatnonzero(histograms.any(axis=0))[-1]
    reaching = np.cumsum(histograms.T[width:0:-1], axis=0)[::-1] * _SPANS[:width, None]
    return lambda priors: column_sums(reaching / (priors + _MIDDLES[:width, None]))


def learn(recipe: Recipe, priors: Priors, evidence: np.ndarray, table: Table) -> Priors:
    """Priors under which the documents' evidence and the word-topic counts are likelier."""
    source, partial = recipe.source, recipe.partial
    if not evidence.any():
        return priors
    if recipe.learn:
        priors = replace(priors, beta=_likelier_beta(priors.beta, table))
    if isinstance(source, LearnedSource):
        weights = source.learned(priors.weights, evidence)
        return source.with_weights(
            priors, partial.anchored(partial.taught.weights, weights) if partial else weights
        )
    alpha = _likelier_alpha(priors.alpha, evidence)
    if priors.kind == LABELS:
        # Only the free topics learn. The others' alphas would fall so low that a new document stuck in any.
        alpha = np.where(priors.weights[0], alpha, priors.alpha)
    return replace(priors, alpha=partial.anchored(partial.taught.alpha, alpha) if partial else alpha)


def _likelier_alpha(alpha: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    of_topics, of_lengths = _rises(histograms[:-1]), _rises(histograms[-1:])
    for _ in range(_STEPS):
        alpha = np.clip(alpha * of_topics(alpha) / of_lengths(column_sums(alpha)), _LEAST, _MOST)
    return alpha


def _likelier_beta(beta: float, table: Table) -> float:
    device, words = table.device, len(table.regions)
    of_cells = _rises(device.get(device.tally(table.counts, device.put(_bounds(MAX_WORD_COUNT))))[None])
    of_topics = _rises(histogram(device.get(table.totals)))
    for _ in range(_STEPS):
        beta *= (of_cells(beta) / (words * of_topics(words * beta))).item()
        beta = min(max(beta, _LEAST), _MOST)
    return beta
