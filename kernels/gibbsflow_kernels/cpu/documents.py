"""Work on whole documents: moving them, starting them off, counting their topics and scoring them."""

import numpy as np

from gibbsflow_kernels.cpu.alpha import own_alpha
from gibbsflow_kernels.cpu.calls import shared
from gibbsflow_kernels.cpu.common import (
    I64,
    U64,
    atomic_add,
    document_key,
    first_reaching,
    kernel,
    random_bits,
)
from gibbsflow_kernels.layout import COMMON, Array, Chunk, Counts, Rows


@kernel
def copy_runs(
    lengths: Array, source: Array, sources: Array, target: Array, targets: Array, units: int
) -> None:
    """Copy runs of values that are each `units` 2-byte units wide."""
    for run in range(len(lengths)):
        origin, destination = sources[run] * units, targets[run] * units
        for i in range(lengths[run] * units):
            target[U64(destination + i)] = source[U64(origin + i)]


@kernel
def randomise(chunk: Chunk, size: int, sweep_key: U64) -> None:
    for d in range(len(chunk.numbers)):
        key, first = document_key(sweep_key, chunk.numbers[d]), chunk.starts[d]
        for i in range(chunk.starts[d + 1] - first):
            chunk.topics[U64(first + i)] = (I64(random_bits(key, i, 0) >> U64(32)) * size) >> 32


@shared
def count_topics(task: int, cuts: Array, documents: Array, chunk: Chunk, size: int, out: Counts) -> None:
    n_dk = np.zeros(size, np.int32)
    for row in range(cuts[task], cuts[task + 1]):
        topics = chunk.topics[chunk.starts[documents[row]] : chunk.starts[documents[row] + 1]]
        for topic in topics:
            n_dk[topic] += 1
        for topic in topics:
            if n_dk[topic]:
                cell = out.starts[row] + out.lengths[row]
                out.topics[cell], out.counts[cell], n_dk[topic] = topic, n_dk[topic], 0
                out.lengths[row] += 1


@shared
def tally_topics(bucket: int, documents: Array, chunk: Chunk, bounds: Array, tallies: Array) -> None:
    n_dk, own = np.zeros(tallies.shape[1], np.int64), tallies[bucket]
    for d in documents[bucket :: len(tallies)]:
        topics = chunk.topics[chunk.starts[d] : chunk.starts[d + 1]]
        for topic in topics:
            n_dk[topic] += 1
        for topic in topics:
            own[topic, first_reaching(bounds, n_dk[topic])] += n_dk[topic] > 0
            n_dk[topic] = 0
        own[-1, first_reaching(bounds, len(topics))] += 1


@shared
def score(
    task: int,
    cuts: Array,
    documents: Array,
    chunk: Chunk,
    most: int,
    counts: Counts,
    rows: Rows,
    sums: Array,
) -> None:
    """Add to `sums` ln sum_k theta_k phi_kw, in units of 2^-24, and the number of words that were scored."""
    size = len(rows.alias)
    n_dk, shares = np.zeros(size, np.int64), np.empty(size, np.float64)
    alpha, alpha_sum, running = rows.link.alpha.copy(), rows.alpha_sum, np.empty(size, np.int64)
    logarithms, words = 0, 0
    for d in documents[cuts[task] : cuts[task + 1]]:
        first, last = chunk.starts[d], chunk.starts[d + 1]
        for i in range(first, last):
            n_dk[chunk.topics[U64(i)]] += 1
        if rows.link.kind != COMMON:
            alpha_sum = own_alpha(rows.link, chunk.features[d], alpha, running)
        smoothed = 0.0
        for k in range(size):
            shares[k] = (n_dk[k] + np.float64(alpha[k])) * rows.scales[k, 0]
            smoothed += shares[k] * rows.beta
            n_dk[k] = 0
        whole = last - first + np.float64(alpha_sum)
        for i in range(first, last, (last - first) // most + 1):
            p, row = smoothed, counts.starts[chunk.words[i]]
            for cell in range(row, row + counts.lengths[chunk.words[i]]):
                p += shares[counts.topics[U64(cell)]] * counts.counts[U64(cell)]
            logarithms += I64(np.rint(np.log(p / whole) * (1 << 24)))
            words += 1
    atomic_add(sums, 0, logarithms)
    atomic_add(sums, 1, words)
