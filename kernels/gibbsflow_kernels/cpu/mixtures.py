"""The definition of a mixture. gpu/mixtures.cu does the same arithmetic, and docs/sampler.md derives it.

A pass shares each token among the topics, and the shares add up to the next pass's n_dk. With
s_k = n_dk + alpha_k, e_k = n_wk / D_k and b_k = beta / D_k, a token's share of topic k is in proportion to

    s_k e_k / (Z + e_k) + s_k b_k / Z

Z is the token's likelihood in the pass before, times the sum of s_k without the token. The e_k beside it
takes the token's own share out of s_k. Cells and tokens are summed as whole numbers, which have no order.
"""

from typing import NamedTuple

import numpy as np

from gibbsflow_kernels.cpu.alpha import own_alpha
from gibbsflow_kernels.cpu.calls import shared
from gibbsflow_kernels.cpu.common import F32, I64, U64, as_bits, as_float, bit_length, fma, inline
from gibbsflow_kernels.cpu.vectors import BLOCK, WEIGHT_UNITS, add_shares, weigh_topics
from gibbsflow_kernels.layout import COMMON, HEADER, SLOT_GROUP, Array, Chunk, Counts, Mixtures, Topics

_TOKEN_UNITS, _RUN = F32(2.0**20), 2048  # The shares of a run of tokens fit in 32 bits.
_IF_EMPTY = F32(2.0**-50)  # Smoothing gives an empty topic 1 / V of each word, and others often have less.
_COLUMNS = 32
_HALF, _LEAST_ALPHA = F32(0.5), F32(1e-20)


class Scratch(NamedTuple):
    """A thread's room to work in. Each array has a place for every topic, and zeros after them."""

    shares: Array  # s_k
    smoothing: Array  # s_k b_k
    scales: Array  # 1 / D_k
    weights: Array  # of one token's cells
    # A run's shares, in _TOKEN_UNITS. A vector's load would have to wait for single stores to its places.
    from_vectors: Array
    from_cells: Array
    mask: int  # the bits of an entry that hold its topic


class Pass(NamedTuple):
    others: F32  # the sum of s_k, without the token's own share
    own: F32  # 1 if s_k includes the token, or else 0
    smoothed: F32  # the sum of s_k b_k


@inline
def _log(x: F32) -> int:
    """In units of 2^-24, by the series of artanh. The devices' own functions round differently."""
    power = (as_bits(x) - as_bits(F32(0.70710678))) >> 23
    rest = as_float(np.uint32(as_bits(x) - (power << 23)))
    t = (rest - F32(1)) / (rest + F32(1))
    series = fma(fma(t * t, F32(0.2), F32(1 / 3)), t * t, F32(1))
    return power * 11629080 + I64(t * series * F32(2.0**25))


@inline
def _sum(values: Array, columns: Array) -> F32:
    """In columns, as a warp adds them."""
    for lane in range(_COLUMNS):
        columns[U64(lane)] = values[U64(lane)]
    for first in range(_COLUMNS, len(values), _COLUMNS):
        for lane in range(len(columns)):
            columns[U64(lane)] += values[U64(first + lane)]
    for half in (16, 8, 4, 2, 1):
        for lane in range(half):
            columns[U64(lane)] += columns[U64(lane + half)]
    return columns[0]


@inline
def _start_pass(scratch: Scratch, floors: Array, own: F32, columns: Array) -> Pass:
    """With the shares that `scratch` has. `floors` has b_k."""
    for k in range(len(floors)):
        scratch.smoothing[U64(k)] = scratch.shares[U64(k)] * floors[U64(k)]
    return Pass(_sum(scratch.shares, columns) - own, own, _sum(scratch.smoothing, columns))


@inline
def _assume(number: int, n_dk: Array, assumed: Array, alpha: Array, shares: Array) -> None:
    """Set the shares for the second pass or a later one. From the third, counts move twice as far."""
    for k in range(len(alpha)):
        latest = n_dk[U64(k)]
        further = max(latest + latest - assumed[U64(k)], latest / F32(4))
        assumed[U64(k)] = further if number > 1 else latest
        shares[U64(k)], n_dk[U64(k)] = assumed[U64(k)] + alpha[U64(k)], 0


@inline
def _most_likelihood(topics: Topics, word: int) -> F32:
    """No mixture gives the word more. It stands in for the pass before the first."""
    return as_float(topics.rows.heads[U64(word), HEADER]) + topics.rows.floor[0]


@inline
def _is_indexed(topics: Topics, word: int) -> bool:
    """Whether the word's tail has a slot for each topic. It is then quicker to read than the word's cells."""
    return 1 << (I64(topics.rows.heads[U64(word), 0]) & 15) >= len(topics.totals)


@inline
def _weigh(topics: Topics, scratch: Scratch, this: Pass, word: int, likelihood: F32) -> tuple[F32, F32]:
    """Fill in a token's weights. Returns the smoothing's weight, and the sum of all."""
    rows, counts, size, z, units = topics.rows, topics.counts, len(topics.totals), likelihood * this.others, 0
    if _is_indexed(topics, word):
        first = I64(rows.heads[U64(word), 1]) * SLOT_GROUP
        for at in range(0, size, BLOCK):
            units += weigh_topics(rows.tails, first, at, size, scratch.shares, this.own, z, scratch.weights)
    else:
        first, mask = counts.starts[U64(word)], scratch.mask
        for j in range(counts.lengths[U64(word)]):
            topic = I64(counts.topics[U64(first + j)])
            bits = as_bits(F32(counts.counts[U64(first + j)]) * scratch.scales[U64(topic)])
            entry = as_float(np.uint32(((bits - topic + (mask >> 1)) & ~mask) + topic))  # as a tail has it
            weight = scratch.shares[U64(topic)] * entry / fma(this.own, entry, z)
            scratch.weights[U64(j)] = weight
            units += I64(np.ceil(weight * F32(WEIGHT_UNITS)))
    smoothed = this.smoothed / z
    return smoothed, fma(F32(units), F32(1 / WEIGHT_UNITS), smoothed)


@inline
def _share_out(topics: Topics, scratch: Scratch, word: int, scale: F32) -> None:
    """Add the weights of the token that was just weighed, times `scale`, to the run's shares."""
    if _is_indexed(topics, word):
        for at in range(0, len(topics.totals), BLOCK):
            add_shares(scratch.weights, at, scale, scratch.from_vectors)
    else:
        first = topics.counts.starts[U64(word)]
        for j in range(topics.counts.lengths[U64(word)]):
            topic = topics.counts.topics[U64(first + j)]
            scratch.from_cells[topic] += np.int32(fma(scratch.weights[U64(j)], scale, _HALF))


@inline
def _add_run(
    topics: Topics, scratch: Scratch, this: Pass, words: Array, likelihoods: Array, n_dk: Array
) -> None:
    """Add the shares of a run of tokens to `n_dk`, and bring their likelihoods up to date."""
    from_smoothing = 0
    for i in range(len(words)):
        word = I64(words[U64(i)])
        smoothed, whole = _weigh(topics, scratch, this, word, likelihoods[U64(i)])
        likelihoods[U64(i)] *= whole
        scale = _TOKEN_UNITS / whole
        from_smoothing += I64(fma(smoothed, scale, _HALF))
        _share_out(topics, scratch, word, scale)
    for k in range(len(n_dk)):
        units = F32(np.uint32(scratch.from_vectors[U64(k)] + scratch.from_cells[U64(k)]))
        units = fma(scratch.smoothing[U64(k)] / this.smoothed, F32(from_smoothing), units)
        n_dk[U64(k)] = fma(units, F32(1) / _TOKEN_UNITS, n_dk[U64(k)])
        scratch.from_vectors[U64(k)] = scratch.from_cells[U64(k)] = 0


@inline
def _sort_falling(keys: Array, length: int) -> None:
    """Shell sort: quick on a few dozen keys, tolerable on thousands, and quick to compile."""
    gap = length
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for i in range(gap, length):
            key, j = keys[U64(i)], i
            while j >= gap and keys[U64(j - gap)] < key:
                keys[U64(j)] = keys[U64(j - gap)]
                j -= gap
            keys[U64(j)] = key


@inline
def _list_topics(n_dk: Array, keys: Array, out: Counts, row: int) -> None:
    top, found = 0, 0
    for k in range(len(n_dk)):
        top = max(top, as_bits(n_dk[U64(k)]))  # floats order as their bits
    least = min(_HALF, as_float(np.uint32(top)) * F32(0.05))
    for k in range(len(n_dk)):
        keys[U64(found)] = as_bits(n_dk[U64(k)]) << 16 | (0xFFFF - k)
        found += n_dk[U64(k)] > least
    _sort_falling(keys, found)
    out.lengths[row] = min(found, out.starts[row + 1] - out.starts[row])
    for j in range(out.lengths[row]):
        out.topics[out.starts[row] + j] = 0xFFFF - (keys[j] & 0xFFFF)
        out.counts[out.starts[row] + j] = as_float(np.uint32(keys[j] >> 16))


@shared
def mixtures(
    task: int,
    cuts: Array,
    chunk: Chunk,
    places: Array,
    hidden: Chunk,
    topics: Topics,
    out: Mixtures,
) -> None:
    """`hidden` has no `starts` if the documents' own tokens are to be scored."""
    rows, size = topics.rows, len(topics.totals)
    room = -(-size // _COLUMNS) * _COLUMNS
    scratch = Scratch(
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.uint32),
        np.zeros(room, np.uint32),
        (1 << bit_length(size - 1)) - 1,
    )
    n_dk, assumed, alpha = np.empty(size, np.float32), np.empty(size, np.float32), rows.link.alpha.copy()
    floors, live_floors, at_first = np.empty(size, np.float32), np.empty(size, np.float32), alpha.copy()
    for k in range(size):
        scratch.scales[k], floors[k] = rows.scales[k, 0], rows.beta * rows.scales[k, 0]
        live_floors[k] = floors[k] if topics.totals[k] else floors[k] * _IF_EMPTY
        at_first[k] = rows.scales[k, 2] / max(alpha[k], _LEAST_ALPHA) if topics.by_size else 1
    columns, keys = np.empty(_COLUMNS, np.float32), np.empty(size + 1, np.int64)
    likelihoods = np.empty(chunk.starts[cuts[task] + 1] - chunk.starts[cuts[task]], np.float32)

    for d in range(cuts[task], cuts[task + 1]):
        words = chunk.words[chunk.starts[d] : chunk.starts[d + 1]]
        if rows.link.kind != COMMON:
            own_alpha(rows.link, chunk.features[d], alpha, keys)
        for i in range(len(words)):
            likelihoods[U64(i)] = _most_likelihood(topics, words[U64(i)])
        for k in range(size):
            scratch.shares[U64(k)], n_dk[U64(k)] = alpha[U64(k)] * at_first[U64(k)], 0
        for number in range(bit_length(len(words))):
            if number:
                _assume(number, n_dk, assumed, alpha, scratch.shares)
            this = _start_pass(scratch, live_floors, F32(number > 0), columns)
            for at in range(0, len(words), _RUN):
                _add_run(topics, scratch, this, words[at : at + _RUN], likelihoods[at:], n_dk)

        logarithms = 0
        if len(hidden.starts):
            for k in range(size):
                scratch.shares[U64(k)] = n_dk[U64(k)] + alpha[U64(k)]
            this = _start_pass(scratch, floors, F32(0), columns)
            for word in hidden.words[hidden.starts[d] : hidden.starts[d + 1]]:
                most = _most_likelihood(topics, word)
                logarithms += _log(most * _weigh(topics, scratch, this, word, most)[1])
        else:
            for i in range(len(words)):
                logarithms += _log(likelihoods[U64(i)])
        out.log_likelihoods[places[d]] = logarithms
        _list_topics(n_dk, keys, out.counts, places[d])
