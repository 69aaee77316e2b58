"""What the word-topic counts alone say about each topic. docs/using-a-model.md states the rules."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, tril

from gibbsflow._evaluation.junk import find_junk
from gibbsflow._evaluation.ranking import best_of_rows, row_means, row_numbers, unit_rows
from gibbsflow._steering.seeds import lost_seeds
from gibbsflow._store.model import StoredModel

TOP_WORDS, COMPARED_WORDS = 10, 100
DEAD_BELOW = 0.02  # of an even share
DUPLICATE_FROM = 0.9  # cosine
BACKGROUND_BELOW = 0.2  # of the greatest divergence that the topic's share allows
_TOPICS_AT_ONCE = 64


def topic_quality(model: StoredModel) -> pa.Table:
    """`topic`, `exclusivity`, `flags` (dead, duplicate, junk or drifted), `duplicate_of` and `remedy`."""
    counts = model.topic_word
    totals, numbers = counts.sum(axis=1), model.mapping.numbers.astype(np.int32)
    compared = best_of_rows(counts, COMPARED_WORDS)
    top = best_of_rows(compared, TOP_WORDS)
    dead = _dead(totals)
    original = _duplicates(compared, totals)
    junk, remedies = find_junk(model, top, _background(counts, totals))
    junk &= ~dead
    drifted = np.isin(numbers, list(lost_seeds(model)))
    flags = {"dead": dead, "duplicate": original >= 0, "junk": junk, "drifted": drifted}
    listed = [[name for name, raised in flags.items() if raised[row]] for row in range(len(numbers))]
    return pa.table(
        {
            "topic": numbers,
            "exclusivity": _exclusivity(counts, top, totals, model.priors.beta),
            "flags": pa.array(listed, pa.list_(pa.string())),
            "duplicate_of": pa.array(numbers[original], mask=original < 0),
            "remedy": pc.if_else(junk, pa.array(remedies, pa.string()), None),
        }
    )


def _exclusivity(counts: csr_array, top: csr_array, totals: np.ndarray, beta: float) -> np.ndarray:
    # The mean over the top words of phi_kw / sum_j phi_jw, where phi_kw = (n_kw + beta) / (n_k + V beta)
    scales = 1 / (totals + counts.shape[1] * beta)
    everywhere = scales @ counts + beta * scales.sum()
    return row_means(top, (top.data + beta) * scales[row_numbers(top)] / everywhere[top.indices])


def _dead(totals: np.ndarray) -> np.ndarray:
    return totals < DEAD_BELOW * totals.mean()


def duplicates_of(counts: csr_array) -> np.ndarray:
    """For each row of (topics, words), the row of a larger topic that it repeats, or -1."""
    return _duplicates(best_of_rows(counts, COMPARED_WORDS), counts.sum(axis=1))


def _duplicates(top: csr_array, totals: np.ndarray) -> np.ndarray:
    """For each live topic, the larger one that it repeats, or -1. Of equals, the first is the larger."""
    order = np.argsort(-totals, kind="stable")[: (~_dead(totals)).sum()]
    unit = unit_rows(top)[order]
    original = np.full(len(totals), -1, np.int32)
    by_word = unit.T.tocsr()
    for first in range(0, len(order), _TOPICS_AT_ONCE):
        cosines = unit[first : first + _TOPICS_AT_ONCE] @ by_word
        cosines.data[cosines.data < DUPLICATE_FROM] = 0
        cosines.eliminate_zeros()
        larger = tril(cosines, first - 1, format="csr")
        found = np.flatnonzero(np.diff(larger.indptr))
        original[order[first + found]] = order[larger.argmax(axis=1)[found]]
    return original


def _background(counts: csr_array, totals: np.ndarray) -> np.ndarray:
    # KL(topic || corpus) is -log(share) for a topic that has its words to itself, and 0 for a random sample.
    rows, shares = row_numbers(counts), totals.clip(1) / totals.sum()
    inside, overall = counts.data / totals[rows], counts.sum(axis=0)[counts.indices] / totals.sum()
    divergence = np.bincount(rows, inside * np.log(inside / overall), len(totals))
    return (shares < 1) & (divergence < BACKGROUND_BELOW * -np.log(shares))
