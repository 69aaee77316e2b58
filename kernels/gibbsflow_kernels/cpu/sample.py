"""Sweeps over a run of documents: `width` tokens are drawn, then the document takes their changes.

A round's tokens do not depend on each other, so each stage runs over all of them, and their loads overlap.
"""

from typing import NamedTuple

import numpy as np

from gibbsflow_kernels.cpu.alpha import own_alpha
from gibbsflow_kernels.cpu.calls import shared
from gibbsflow_kernels.cpu.common import (
    F32,
    I64,
    U64,
    as_bits,
    as_float,
    bit_length,
    choose,
    document_key,
    inline,
    prefetch,
)
from gibbsflow_kernels.cpu.draw import (
    LOW,
    REJECTED,
    UNIT,
    Document,
    Phi,
    Token,
    draw_in_full,
    height_of,
    in_head,
    read_head,
    try_tail,
)
from gibbsflow_kernels.cpu.moves import Moves, scatter
from gibbsflow_kernels.layout import COMMON, Array, Chunk, Rows

_STRAGGLERS = 2  # when no more tokens than this are waiting, they finish their trials one by one
POSITION, OWN, CUT_AND_BITS, REGION, SPAN, DRAWN, HEIGHT, BITS = range(8)


class Scratch(NamedTuple):
    """A thread's room to work in."""

    n_dk: Array
    alpha: Array
    shares: Array  # n_dk + alpha
    tokens: Array  # uint32 (width, 8): a round's tokens, in the columns named above
    waiting: Array  # which of them have yet to be drawn
    sums: Array


@inline
def _token(scratch: Scratch, member: U64) -> Token:
    row = scratch.tokens
    header = I64(row[member, CUT_AND_BITS]), I64(row[member, REGION])
    return Token(I64(row[member, POSITION]), I64(row[member, OWN]), *header, as_float(row[member, SPAN]))


@inline
def _share_without(scratch: Scratch, own: int) -> F32:
    return F32(scratch.n_dk[U64(own)] - 1) + scratch.alpha[U64(own)]


@inline
def _move(scratch: Scratch, topic: int, amount: int) -> None:
    scratch.n_dk[U64(topic)] += amount
    scratch.shares[U64(topic)] = F32(scratch.n_dk[U64(topic)]) + scratch.alpha[U64(topic)]


@inline
def _count(scratch: Scratch, topics: Array, first: int, last: int, amount: int) -> None:
    """Count a document's topics into the scratch arrays (`amount` 1), or out of them (-1)."""
    if len(scratch.n_dk) > 8 * (last - first):
        for i in range(first, last):
            _move(scratch, I64(topics[U64(i)]), amount)
    elif amount > 0:
        for i in range(first, last):
            scratch.n_dk[topics[U64(i)]] += 1
        for k in range(len(scratch.n_dk)):
            scratch.shares[U64(k)] = F32(scratch.n_dk[U64(k)]) + scratch.alpha[U64(k)]
    else:
        for k in range(len(scratch.n_dk)):
            scratch.n_dk[U64(k)], scratch.shares[U64(k)] = 0, scratch.alpha[U64(k)]


@inline
def _queue(
    phi: Phi, document: Document, scratch: Scratch, member: U64, token: Token, number: int, waiting: int
) -> int:
    """Draw a token's next trial, and keep it waiting unless the head wins. Returns how many wait."""
    height, bits = height_of(document, token, number)
    scratch.tokens[member, HEIGHT], scratch.tokens[member, BITS] = as_bits(height), bits
    scratch.waiting[U64(waiting)] = member
    return waiting + (not in_head(phi, token, height))


@inline
def _read_heads(phi: Phi, document: Document, scratch: Scratch, chunk: Chunk, round: int, rounds: int) -> int:
    """A round's tokens lie far apart, so that neighbours, which share topics most, see each other."""
    heads, row, waiting, member = phi.rows.heads, scratch.tokens, 0, U64(0)
    position = round
    while position <= document.others:
        i = document.first + position
        coming = I64(chunk.words[U64(min(i + 1, len(chunk.words) - 1))]) * heads.shape[1]
        prefetch(heads, coming)
        prefetch(heads, coming + heads.shape[1] - 1)
        word, own = I64(chunk.words[U64(i)]), I64(chunk.topics[U64(i)])
        token, topic = read_head(
            phi, document, position, word, own, _share_without(scratch, own), scratch.shares, scratch.sums
        )
        row[member, POSITION], row[member, OWN], row[member, DRAWN] = position, own, topic
        row[member, CUT_AND_BITS], row[member, REGION] = token.cut_and_bits, token.region
        row[member, SPAN] = as_bits(token.span)
        waiting = _queue(phi, document, scratch, member, token, 0, waiting)
        position, member = position + rounds, member + U64(1)
    return waiting


@inline
def _run_trials(phi: Phi, document: Document, scratch: Scratch, topics: Array, waiting: int) -> None:
    """Each waiting token has drawn a trial that fell below the head."""
    row, number, limit = scratch.tokens, 1, max(len(scratch.n_dk), 64)
    while waiting > _STRAGGLERS and number < limit:
        still = 0
        for j in range(waiting):
            member = U64(scratch.waiting[U64(j)])
            token = _token(scratch, member)
            topic = try_tail(
                phi, document, topics, token, as_float(row[member, HEIGHT]), I64(row[member, BITS])
            )
            row[member, DRAWN] = choose(topic == REJECTED, I64(row[member, DRAWN]), topic)
            still = choose(
                topic == REJECTED, _queue(phi, document, scratch, member, token, number, still), still
            )
        waiting, number = still, number + 1

    for j in range(waiting):
        member = U64(scratch.waiting[U64(j)])
        token, height, bits = _token(scratch, member), as_float(row[member, HEIGHT]), I64(row[member, BITS])
        for following in range(number, limit + 1):
            topic = try_tail(phi, document, topics, token, height, bits)
            if topic == REJECTED and following == limit:
                topic = draw_in_full(
                    phi, document, token, _share_without(scratch, token.own), scratch.shares, scratch.sums
                )
            if topic != REJECTED:
                row[member, DRAWN] = topic
                break
            height, bits = height_of(document, token, following)
            if in_head(phi, token, height):
                break


@inline
def _take_changes(scratch: Scratch, chunk: Chunk, first: int, members: int, moves: Array, moved: int) -> int:
    """Give a round's tokens their new topics, and list their moves. Returns the length of that list."""
    row, before = scratch.tokens, moved
    for member in range(members):
        i, old, new = (
            first + row[U64(member), POSITION],
            I64(row[U64(member), OWN]),
            I64(row[U64(member), DRAWN]),
        )
        chunk.topics[U64(i)] = new
        moves[U64(moved)] = I64(chunk.words[U64(i)]) << 32 | old << 16 | new
        moved += old != new
    for j in range(before, moved):
        _move(scratch, (moves[U64(j)] >> 16) & 0xFFFF, -1)
        _move(scratch, moves[U64(j)] & 0xFFFF, 1)
    return moved


@shared
def sample(task: int, cuts: Array, chunk: Chunk, moves: Moves, rows: Rows, key: U64, sweeps: int) -> None:
    """Sweep a task's documents `sweeps` times. `moves` has room only if the rows count these tokens."""
    begin, end, size, counted = cuts[task], cuts[task + 1], len(rows.alias), len(moves.scattered) > 0
    running = np.empty(size, np.int64)
    phi = Phi(rows, (1 << bit_length(size - 1)) - 1, (1 << 31) // size, rows.floor[0], counted, running)
    scratch = Scratch(
        np.zeros(size, np.int32),
        np.empty(size, np.float32),
        np.zeros(phi.mask + 1, np.float32),  # a head's header is read as a topic too, and weighs nothing
        np.empty((chunk.width, 8), np.uint32),
        np.empty(chunk.width + 1, np.uint32),
        np.empty(size + 2 * rows.heads.shape[1], np.float32),
    )
    for k in range(size):
        scratch.alpha[k] = scratch.shares[k] = rows.scales[k, 3]
    made = np.empty((chunk.starts[end] - chunk.starts[begin]) * counted + chunk.width + 1, np.int64)
    moved = 0

    for d in range(begin, end):
        first, last = chunk.starts[d], chunk.starts[d + 1]
        others, rounds = last - first - 1, (last - first + chunk.width - 1) // chunk.width
        alpha_sum = rows.alpha_sum
        if rows.link.kind != COMMON:
            alpha_sum = own_alpha(rows.link, chunk.features[d], scratch.alpha, running)
            for k in range(size):
                scratch.shares[U64(k)] = scratch.alpha[U64(k)]
        per_share = F32(1) / (F32(others) + alpha_sum)
        prior_cut = min(I64(alpha_sum * per_share / UNIT), LOW) if others else LOW
        _count(scratch, chunk.topics, first, last, 1)
        for sweep in range(sweeps):
            document = Document(
                document_key(key + U64(sweep), chunk.numbers[d]), first, others, prior_cut, per_share
            )
            for round in range(rounds):
                _run_trials(
                    phi,
                    document,
                    scratch,
                    chunk.topics,
                    _read_heads(phi, document, scratch, chunk, round, rounds),
                )
                members = np.uint32(others - round) // np.uint32(rounds) + 1
                moved = _take_changes(scratch, chunk, first, I64(members), made, moved) * counted
        _count(scratch, chunk.topics, first, last, -1)
    if counted:
        scatter(made[:moved], moves)
