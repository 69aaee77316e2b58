"""Learning the priors by Minka's fixed-point iteration, from histograms that workers can add up.

Only + - * / are used, in a fixed order, so every machine learns the same bits.
"""

import numpy as np

from gibbsflow_kernels.layout import Cells
from gibbsflow_kernels.priors import Priors

_STEPS = 8
_LEAST, _MOST = 1e-5, 100.0

# A count is rounded to one of these: exactly up to 16, and then to within 7%.
_EDGES = [*range(17)]
while _EDGES[-1] < 1 << 48:
    _EDGES.append(_EDGES[-1] * 9 // 8)
_SPANS = np.diff(_EDGES).astype(np.float64)
_MIDDLES = np.array(_EDGES[:-1]) + (_SPANS - 1) / 2
_SMALL = np.searchsorted(_MIDDLES, np.arange(1 << 16))


def histogram(counts: np.ndarray, rows: np.ndarray | int = 0, height: int = 1) -> np.ndarray:
    """How often each rounded count occurs in each of `height` rows. Column 0 is for zeros."""
    largest = int(counts.max(initial=0))
    bins = _SMALL[counts] if largest < len(_SMALL) else np.searchsorted(_MIDDLES, counts)
    width = int(np.searchsorted(_MIDDLES, largest)) + 1
    return np.bincount(np.int64(width) * rows + bins, minlength=height * width).reshape(height, width)


def add_histograms(terms: list[np.ndarray]) -> np.ndarray:
    total = np.zeros((len(terms[0]), max(term.shape[1] for term in terms)), np.int64)
    for term in terms:
        total[:, : term.shape[1]] += term
    return total


def document_evidence(mixtures: list[Cells], lengths: np.ndarray, topics: int) -> np.ndarray:
    """A histogram of n_dk for each topic, and a last one of the documents' lengths."""
    counts = np.concatenate([lengths, *(cells.counts for cells in mixtures)])
    rows = np.concatenate([np.full(len(lengths), topics), *(cells.topics for cells in mixtures)])
    return histogram(counts, rows, topics + 1)


def _rises(histograms: np.ndarray, priors: np.ndarray | float) -> np.ndarray:
    """For each row, the sum over its counts n of digamma(n + prior) - digamma(prior)."""
    width = histograms.shape[1] - 1
    reaching = np.cumsum(histograms[:, :0:-1], axis=1)[:, ::-1]
    terms = reaching * _SPANS[:width] / (np.reshape(priors, (-1, 1)) + _MIDDLES[:width])
    return np.cumsum(terms, axis=1)[:, -1]


def learn(priors: Priors, documents: np.ndarray, cells: Cells, totals: np.ndarray) -> Priors:
    """Priors under which the documents' evidence and the word-topic counts are likelier."""
    alpha, beta, words = priors.alpha, priors.beta, len(cells.lengths)
    if documents.shape[1] == 1:
        return priors
    small = np.bincount(np.minimum(cells.counts, len(_SMALL)))[
        : len(_SMALL)
    ]  # Millions of cells, few values.
    rounded = np.bincount(_SMALL[: len(small)], small).astype(np.int64)[None]
    counts = add_histograms([rounded, histogram(cells.counts[cells.counts >= len(_SMALL)])])
    sizes = histogram(totals)
    for _ in range(_STEPS):
        whole = _rises(documents[-1:], np.cumsum(alpha)[-1])
        alpha = np.clip(alpha * _rises(documents[:-1], alpha) / whole, _LEAST, _MOST)
        beta *= (_rises(counts, beta) / (words * _rises(sizes, words * beta))).item()
        beta = min(max(beta, _LEAST), _MOST)
    return Priors(alpha, beta)
