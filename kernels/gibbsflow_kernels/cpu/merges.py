"""What merging two topics would add to the log-likelihood, and giving topics new numbers.

A task owns some rows of the gains, so no two threads add to one sum. The logarithm is a fixed series,
because those of libm and of CUDA differ in their last bits.
"""

import math

import numpy as np

from gibbsflow_kernels.cpu.calls import shared
from gibbsflow_kernels.cpu.common import I64, U64, inline, kernel
from gibbsflow_kernels.layout import GAIN_UNITS, NO_PAIR, Array, Chunk, Counts

_MULTIPLIED = 8  # So many factors of a ratio of gamma functions are exact. Stirling's series gives the rest.


@kernel
def renumber(topics: Array, numbers: Array) -> None:
    for i in range(len(topics)):
        topics[i] = numbers[topics[i]]


@inline
def _log(x: float) -> float:
    """ln m = 2 atanh((m - 1) / (m + 1)), for the mantissa m."""
    mantissa, exponent = math.frexp(x)
    if mantissa < 0.7071067811865476:
        mantissa, exponent = 2 * mantissa, exponent - 1
    t = (mantissa - 1) / (mantissa + 1)
    s = t * t
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))))
    return exponent * 0.6931471805599453 + 2 * t * series


@inline
def _stirling(z: float) -> float:
    """ln Gamma(z), without the terms that cancel in `_pooled`."""
    return (z - 0.5) * _log(z) + 1 / (12 * z)


@inline
def _pooled(x: int, y: int, prior: float) -> float:
    """ln [Gamma(x + y + prior) Gamma(prior) / (Gamma(x + prior) Gamma(y + prior))]"""
    few, many, above, below = min(x, y), max(x, y) + prior, 1.0, 1.0
    for j in range(min(few, _MULTIPLIED)):
        above, below = above * (many + j), below * (prior + j)
    gain = _log(above / below)
    if few > _MULTIPLIED:
        gain += _stirling(many + few) - _stirling(many + _MULTIPLIED)
        gain -= _stirling(prior + few) - _stirling(prior + _MULTIPLIED)
    return gain


@inline
def _is_smaller(totals: Array, a: int, b: int) -> bool:
    return totals[U64(a)] < totals[U64(b)] or (totals[U64(a)] == totals[U64(b)] and a < b)


@shared
def word_gains(task: int, tasks: int, cells: Counts, totals: Array, beta: float, gains: Array) -> None:
    v_beta = len(cells.lengths) * beta
    for a in range(task, len(totals), tasks):
        for b in range(len(totals)):
            is_pair = _is_smaller(totals, a, b)
            gains[a, b] = -I64(GAIN_UNITS * _pooled(totals[a], totals[b], v_beta)) if is_pair else NO_PAIR
    for word in range(len(cells.lengths)):
        first, last = cells.starts[word], cells.starts[word] + cells.lengths[word]
        for i in range(first, last):
            a, x = I64(cells.topics[U64(i)]), I64(cells.counts[U64(i)])
            for j in range(first, last if a % tasks == task else first):
                b, y = I64(cells.topics[U64(j)]), I64(cells.counts[U64(j)])
                if _is_smaller(totals, a, b):
                    gains[U64(a), U64(b)] += I64(GAIN_UNITS * _pooled(x, y, beta))


@shared
def document_gains(
    task: int,
    tasks: int,
    documents: Array,
    chunk: Chunk,
    totals: Array,
    alpha: Array,
    units: float,
    gains: Array,
) -> None:
    n_dk, present = np.zeros(len(totals), np.int64), np.empty(len(totals) + 1, np.int64)
    for d in documents:
        found = 0
        for i in range(chunk.starts[d], chunk.starts[d + 1]):
            topic = chunk.topics[U64(i)]
            present[U64(found)] = topic
            found += n_dk[topic] == 0
            n_dk[topic] += 1
        for i in range(found):
            a = present[U64(i)]
            for j in range(found if a % tasks == task else 0):
                b = present[U64(j)]
                if _is_smaller(totals, a, b):
                    gains[U64(a), U64(b)] += I64(units * _pooled(n_dk[a], n_dk[b], alpha[a] + alpha[b]))
        for i in range(found):
            n_dk[present[U64(i)]] = 0
