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
    inline,
    kernel,
    random_bits,
)
from gibbsflow_kernels.layout import COMMON, Array, Chunk, Counts, Rows, Samples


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


@inline
def _count_samples(samples: Array, first: int, last: int, n_dk: Array, present: Array) -> int:
    """Count one document's topics into `n_dk`, list them in `present`, and return how many there are."""
    found = 0
    for s in range(len(samples)):
        for i in range(first, last):
            topic = samples[U64(s), U64(i)]
            present[U64(found)] = topic
            found += n_dk[topic] == 0
            n_dk[topic] += 1
    return found


@inline
def sort_falling(keys: Array, length: int) -> None:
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


@shared
def count_topics(task: int, cuts: Array, samples: Samples, size: int, out: Counts) -> None:
    """Write each chosen document's topics and their counts over the samples, the commonest first."""
    n_dk, keys = np.zeros(size, np.int64), np.empty(size + 1, np.int64)
    for c in range(cuts[task], cuts[task + 1]):
        d, row = samples.documents[c], samples.rows[c]
        length = _count_samples(samples.topics, samples.starts[d], samples.starts[d + 1], n_dk, keys)
        top = 0
        for j in range(length):
            top = max(top, n_dk[keys[j]])
        found, length = length, 0
        for j in range(found):
            topic = keys[j]
            count, n_dk[topic] = n_dk[topic], 0
            keys[length] = count << 16 | (0xFFFF - topic)
            length += (2 * count >= len(samples.topics)) | (20 * count >= top)
        sort_falling(keys, length)
        out.lengths[row] = length
        for j in range(length):
            out.topics[out.starts[row] + j] = 0xFFFF - (keys[j] & 0xFFFF)
            out.counts[out.starts[row] + j] = keys[j] >> 16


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
    starts: Array,
    samples: Array,
    scored: Chunk,
    most: int,
    counts: Counts,
    rows: Rows,
    sums: Array,
) -> None:
    """Add to `sums` ln sum_k theta_k phi_kw, in units of 2^-24, and the number of words that were scored."""
    size, depth = len(rows.alias), len(samples)
    n_dk, present, shares = np.zeros(size, np.int64), np.empty(size + 1, np.int64), np.empty(size, np.float64)
    alpha, alpha_sum, running = rows.link.alpha.copy(), rows.alpha_sum, np.empty(size, np.int64)
    logarithms, words = 0, 0
    for d in documents[cuts[task] : cuts[task + 1]]:
        _count_samples(samples, starts[d], starts[d + 1], n_dk, present)
        if rows.link.kind != COMMON:
            alpha_sum = own_alpha(rows.link, scored.features[d], alpha, running)
        smoothed = 0.0
        for k in range(size):
            shares[k] = (n_dk[k] + np.float64(alpha[k]) * depth) * rows.scales[k, 0]
            smoothed += shares[k] * rows.beta
            n_dk[k] = 0
        whole = (starts[d + 1] - starts[d] + np.float64(alpha_sum)) * depth
        first, last = scored.starts[d], scored.starts[d + 1]
        for i in range(first, last, (last - first) // most + 1):
            p, row = smoothed, counts.starts[scored.words[i]]
            for cell in range(row, row + counts.lengths[scored.words[i]]):
                p += shares[counts.topics[U64(cell)]] * counts.counts[U64(cell)]
            logarithms += I64(np.rint(np.log(p / whole) * (1 << 24)))
            words += 1
    atomic_add(sums, 0, logarithms)
    atomic_add(sums, 1, words)
