"""Learning the priors by Minka's fixed-point iteration, from histograms that workers can add up.

Only + - * / are used, in a fixed order, so every machine learns the same bits.
"""

from dataclasses import replace

import numpy as np

from gibbsflow._priors.source import LearnedSource
from gibbsflow._training.documents import Documents
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.device import pack
from gibbsflow_kernels.layout import LABELS, MAX_WORD_COUNT, Link
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table

_STEPS = 8
_LEAST, _MOST = 1e-5, 100.0

# A count is rounded to one of these: exactly up to 16, and then to within 7%.
_EDGES = [*range(17)]
while _EDGES[-1] < 1 << 48:
    _EDGES.append(_EDGES[-1] * 9 // 8)
_SPANS = np.diff(_EDGES).astype(np.float64)
_MIDDLES = np.array(_EDGES[:-1]) + (_SPANS - 1) / 2
_BOUNDS = np.minimum(_MIDDLES, MAX_WORD_COUNT).astype(np.int32)[
    : np.searchsorted(_MIDDLES, MAX_WORD_COUNT) + 1
]
_SMALL = np.searchsorted(_MIDDLES, np.arange(1 << 16))


def _bins(largest: int) -> int:
    """The width of a histogram of counts up to `largest`."""
    return int(np.searchsorted(_MIDDLES, largest)) + 1


def histogram(counts: np.ndarray, rows: np.ndarray | int = 0, height: int = 1, width: int = 0) -> np.ndarray:
    """How often each rounded count occurs in each of `height` rows. Column 0 is for zeros."""
    largest = int(counts.max(initial=0))
    bins = _SMALL[counts] if largest < len(_SMALL) else np.searchsorted(_MIDDLES, counts)
    width = width or _bins(largest)
    return np.bincount(np.int64(width) * rows + bins, minlength=height * width).reshape(height, width)


def gather_evidence(recipe: Recipe, documents: Documents, link: Link, iteration: int) -> np.ndarray:
    """What a new sample of the documents says about their priors. Its shape is the same on every worker."""
    device, source = documents.device, recipe.source
    if not isinstance(source, LearnedSource):
        return _topic_histograms(recipe, documents, iteration)
    sample = documents.sampled(
        recipe.fraction_with(max(source.sampled_tokens, 1000 * recipe.topics)), iteration
    )
    return source.evidence(device, link, ((device.fetch(chunk), places) for chunk, places, _ in sample))


def _topic_histograms(recipe: Recipe, documents: Documents, iteration: int) -> np.ndarray:
    """A histogram of n_dk for each topic, and a last one of lengths."""
    device, topics = documents.device, recipe.topics
    counts, rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    fraction = recipe.fraction_with(max(1_000_000, 1000 * topics))
    for stored, places, lengths in documents.sampled(fraction, iteration):
        chunk = device.fetch(stored)
        n_dk = pack(device, device.count_topics(device.put(places), chunk.starts, chunk.topics[None], topics))
        counts += [n_dk.counts, lengths]
        rows += [n_dk.topics, np.full(len(lengths), topics)]
    return histogram(np.concatenate(counts), np.concatenate(rows), topics + 1, _bins(recipe.tokens))


def _rises(histograms: np.ndarray, priors: np.ndarray | float) -> np.ndarray:
    """For each row, the sum over its counts n of digamma(n + prior) - digamma(prior)."""
    width = histograms.shape[1] - 1
    reaching = np.cumsum(histograms[:, :0:-1], axis=1)[:, ::-1]
    terms = reaching * _SPANS[:width] / (np.reshape(priors, (-1, 1)) + _MIDDLES[:width])
    return np.cumsum(terms, axis=1)[:, -1]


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


def _likelier_alpha(alpha: np.ndarray, documents: np.ndarray) -> np.ndarray:
    documents = documents[:, : np.flatnonzero(documents.any(axis=0))[-1] + 1]
    for _ in range(_STEPS):
        whole = _rises(documents[-1:], np.cumsum(alpha)[-1])
        alpha = np.clip(alpha * _rises(documents[:-1], alpha) / whole, _LEAST, _MOST)
    return alpha


def _likelier_beta(beta: float, table: Table) -> float:
    device, words = table.device, len(table.regions)
    counts = device.get(device.tally(table.counts, device.put(_BOUNDS)))[None]
    sizes = histogram(device.get(table.totals))
    for _ in range(_STEPS):
        beta *= (_rises(counts, beta) / (words * _rises(sizes, words * beta))).item()
        beta = min(max(beta, _LEAST), _MOST)
    return beta
