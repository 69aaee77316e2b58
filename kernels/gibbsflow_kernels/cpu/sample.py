"""One sweep over a run of documents: `width` tokens are drawn, then the document takes their changes."""

import numpy as np

from gibbsflow_kernels.cpu.common import F32, I64, U64, bit_length, document_key, inline, kernel, prefetch
from gibbsflow_kernels.cpu.draw import LOW, UNIT, Document, Token, draw
from gibbsflow_kernels.layout import Array, Chunk, Rows


@inline
def _move(n_dk: Array, shares: Array, rows: Rows, topic: int, amount: int) -> None:
    n_dk[U64(topic)] += amount
    shares[U64(topic)] = F32(n_dk[U64(topic)]) + rows.scales[U64(topic), 3]


@kernel
def sample(begin: int, end: int, chunk: Chunk, rows: Rows, sweep_key: U64, counted: bool) -> Array:
    """Resample documents `begin` to `end`. Returns the moves, each word << 32 | old << 16 | new."""
    size, head_size = len(rows.alias), rows.heads.shape[1]
    mask = (1 << bit_length(size - 1)) - 1
    n_dk, shares = np.zeros(size, np.int32), np.empty(size, np.float32)
    for k in range(size):
        _move(n_dk, shares, rows, k, 0)
    through, weights = np.empty(head_size, np.float32), np.empty(size + 32, np.float32)
    drawn, topics = np.empty(chunk.width, np.int64), chunk.topics
    moves, moved = np.empty(chunk.starts[end] - chunk.starts[begin] + 1, np.int64), 0

    for d in range(begin, end):
        first, last = chunk.starts[d], chunk.starts[d + 1]
        length = last - first
        prior_share = rows.alpha_sum / (F32(length - 1) + rows.alpha_sum)
        key = document_key(sweep_key, chunk.numbers[d])
        document = Document(key, first, length - 1, min(I64(prior_share / UNIT), LOW))
        for i in range(first, last):
            _move(n_dk, shares, rows, I64(topics[U64(i)]), 1)

        # A round's tokens lie far apart, so that neighbours, which share topics most, see each other.
        rounds = (length + chunk.width - 1) // chunk.width
        for round in range(rounds):
            members = (length - round + rounds - 1) // rounds
            for member in range(members):
                i = first + member * rounds + round
                prefetch(rows.heads, I64(chunk.words[U64(min(i + 1, last - 1))]) * head_size)
                prefetch(rows.heads, I64(chunk.words[U64(min(i + 1, last - 1))]) * head_size + head_size - 1)
                own = I64(topics[U64(i)])
                token = Token(i - first, I64(chunk.words[U64(i)]), own, counted, mask)
                share = shares[U64(own)]
                shares[U64(own)] = F32(n_dk[U64(own)] - 1) + rows.scales[U64(own), 3]
                drawn[U64(member)] = draw(rows, document, topics, token, shares, through, weights)
                shares[U64(own)] = share
            for member in range(members):
                i = first + member * rounds + round
                old, new = I64(topics[U64(i)]), drawn[U64(member)]
                topics[U64(i)] = new
                _move(n_dk, shares, rows, old, -1)
                _move(n_dk, shares, rows, new, 1)
                moves[U64(moved)] = I64(chunk.words[U64(i)]) << 32 | old << 16 | new
                moved += old != new

        for i in range(first, last):
            _move(n_dk, shares, rows, I64(topics[U64(i)]), -1)
    return moves[:moved]
