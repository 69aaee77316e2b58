"""The definition of one draw. gpu/draw.cuh does the same arithmetic, and docs/sampler.md derives it.

    p(k) ~ (n_dk + alpha_k) * (entry_k + beta / D_k), with the token's own count removed throughout.

The head's entries, as far as they rise above the cut, are summed. All that lies below the cut is drawn
by rejection. Indices are unsigned, which spares Numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from gibbsflow_kernels.cpu.common import F32, I64, U64, as_bits, as_float, fma, inline, random_bits
from gibbsflow_kernels.layout import HEADER, SLOT_GROUP, Array, Rows

REJECTED, IN_HEAD = -1, -2
FOR_HEAD, FOR_FULL = 65535, 65534  # which of a token's random numbers; trials count from 0
UNIT = F32(2.0**-32)
LOW = 0xFFFFFFFF


class Document(NamedTuple):
    key: U64
    first: int
    others: int  # tokens but one
    prior_cut: int  # alpha's share of the proposals, of 2^32


class Token(NamedTuple):
    position: int
    word: int
    own: int
    counted: bool  # whether the rows include this token
    mask: int


@inline
def _above_cut(weight: F32, cut: F32) -> F32:
    rise = weight - cut
    return rise if rise > 0 else F32(0)


@inline
def _without_own(rows: Rows, token: Token, entry: int) -> F32:
    weight = as_float(np.uint32(entry))
    if not token.counted or entry == 0:
        return weight
    return (np.rint(weight * rows.scales[U64(token.own), 2]) - F32(1)) * rows.scales[U64(token.own), 1]


@inline
def _smoothing(rows: Rows, token: Token, topic: int) -> F32:
    return rows.beta * rows.scales[U64(topic), U64(token.counted & (topic == token.own))]


@inline
def _look_up(rows: Rows, token: Token, topic: int, above: F32) -> F32:
    """The word's weight in a topic, or 0 if it is no more than `above`: the search stops at a smaller one."""
    wrap = (1 << (I64(rows.heads[U64(token.word), 0]) & 15)) - 1
    region, slot = I64(rows.heads[U64(token.word), 1]) * SLOT_GROUP, topic
    while True:
        entry = I64(rows.tails[U64(region + (slot & wrap))])
        if entry <= as_bits(above):
            return F32(0)
        if entry & token.mask == topic:
            return _without_own(rows, token, entry) if topic == token.own else as_float(np.uint32(entry))
        slot += 1


@inline
def _sum_head(rows: Rows, token: Token, shares: Array, cut: F32, through: Array) -> F32:
    """The head's weight. `through` gets the running sums, which leave out the token's own topic."""
    own_share, own_entry, total = shares[U64(token.own)], 0, F32(0)
    shares[U64(token.own)] = 0
    for j in range(HEADER, len(through)):
        entry = rows.heads[U64(token.word), U64(j)]
        topic = I64(entry) & token.mask
        own_entry |= I64(entry) if topic == token.own else 0
        total = fma(shares[U64(topic)], _above_cut(as_float(entry), cut), total)
        through[U64(j)] = total
    shares[U64(token.own)] = own_share
    return fma(own_share, _above_cut(_without_own(rows, token, own_entry), cut), total)


@inline
def _propose(rows: Rows, document: Document, topics: Array, position: int, bits: int) -> int:
    """A topic in proportion to n_dk + alpha_k: that of another token, or one from the alias table."""
    spread = (bits * 0x9E3779B1) & LOW
    if bits > document.prior_cut:
        other = (spread * document.others) >> 32
        return I64(topics[U64(document.first + other + (other >= position))])
    scaled = spread * len(rows.alias)
    column = scaled >> 32
    return column if scaled & LOW <= rows.alias[U64(column), 0] else I64(rows.alias[U64(column), 1])


@inline
def _run_trials(rows: Rows, document: Document, topics: Array, token: Token, cut: F32, span: F32) -> int:
    floor = rows.floor[0]
    for number in range(max(len(rows.alias), 64)):
        bits = random_bits(document.key, token.position, number)
        height = F32(I64(bits >> U64(32))) * span
        if height >= floor + cut:
            return IN_HEAD
        topic = _propose(rows, document, topics, token.position, I64(bits & U64(LOW)))
        if height < floor:
            if height < _smoothing(rows, token, topic):
                return topic
        elif height - floor < _look_up(rows, token, topic, height - floor):
            return topic
    return REJECTED


@inline
def _uniform(document: Document, token: Token, which: int) -> F32:
    return F32(I64(random_bits(document.key, token.position, which) >> U64(32))) * UNIT


@inline
def _draw_in_full(rows: Rows, document: Document, token: Token, shares: Array, weights: Array) -> int:
    """For a token that ran out of trials: weigh every topic, in 32 columns as a warp does."""
    size = len(shares)
    for k in range(size):
        weights[k] = shares[k] * (_look_up(rows, token, k, F32(0)) + _smoothing(rows, token, k))
    total = F32(0)
    for lane in range(32):
        column = F32(0)
        for k in range(lane, size, 32):
            column += weights[k]
        weights[size + lane] = column
        total += column
    target, before = _uniform(document, token, FOR_FULL) * total, F32(0)
    for lane in range(32):
        if target < before + weights[size + lane]:
            for k in range(lane, size, 32):
                before += weights[k]
                if target < before:
                    return k
            break
        before += weights[size + lane]
    return token.own


@inline
def draw(
    rows: Rows,
    document: Document,
    topics: Array,
    token: Token,
    shares: Array,
    through: Array,
    weights: Array,
) -> int:
    """A token's new topic. `shares` is n_dk + alpha_k without it; the last two are room to work in."""
    cut = as_float(np.uint32(I64(rows.heads[U64(token.word), 0]) & ~255))
    head = _sum_head(rows, token, shares, cut, through)
    span = (rows.floor[0] + cut + head / (F32(document.others) + rows.alpha_sum)) * UNIT
    outcome = _run_trials(rows, document, topics, token, cut, span)
    if outcome >= 0:
        return outcome
    if outcome == REJECTED:
        return _draw_in_full(rows, document, token, shares, weights)
    target = _uniform(document, token, FOR_HEAD) * head
    for j in range(HEADER, len(through)):
        if target < through[U64(j)]:
            return I64(rows.heads[U64(token.word), U64(j)]) & token.mask
    return token.own
