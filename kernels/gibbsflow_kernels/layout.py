"""The shapes and constants that both devices share. With the draw itself, they define a model's bits.

A cell is one entry of a sparse row: a topic and its count. docs/sampler.md explains heads, tails and cuts.
"""

from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy or a CuPy array, as the device has it

MAX_TOPICS = 1 << 15
MAX_WORD_COUNT = (1 << 31) - 1
SLOT_GROUP = 4  # slots in a bucket of a word's hash table
LISTED_COUNT = (1 << 15) - 1  # the largest change, up or down, that a listed cell can hold
HEADER = 2  # a head starts with its cut (the regions' sizes in the low byte) and its region's start

# A document of at least LENGTHS[i] tokens draws WIDTHS[i] of them at a time: never more than an eighth.
LENGTHS = np.array([0, 16, 32, 64, 128, 256, 4096, 16384])
WIDTHS = np.array([1, 2, 4, 8, 16, 32, 256, 1024])
WARP = 32  # a GPU's lanes that run in step. A chunk that is wider has long documents.

COMMON, REGRESSION, SOFTMAX, LABELS = range(4)  # the kinds of Link
MOST_OWN_ALPHAS = 1 << 24  # values that a GPU kernel may hold at once, at 12 bytes each
STREAMS = 6  # chunks that a GPU samples at once: half of long documents, and half of the others
BUFFERS_IN_TRANSIT = 4  # pinned buffers of offloaded chunks that a GPU holds copies of at once
SUM_UNITS = 1 << 20  # a regression's sums are fixed-point numbers, in which this stands for 1
GAIN_UNITS = 1 << 12  # and so are the gains of merging two topics
NO_PAIR = -(1 << 62)  # below any gain


class SparseCounts(NamedTuple):
    """Sparse rows: row r holds the next `lengths[r]` of `topics` and `counts`."""

    lengths: Array  # int32
    topics: Array  # uint16
    counts: Array  # int32, or narrower on the wire

    def negated(self) -> "SparseCounts":
        return self._replace(counts=-self.counts.astype(np.int32))


class Chunk(NamedTuple):
    """Documents of one width, the longest first."""

    starts: Array  # int64, one more than there are documents
    words: Array  # int32
    topics: Array  # uint16
    numbers: Array  # int64: with the sweep's key, a document's number seeds its random numbers
    features: Array  # float32 (documents, any): what a Link makes each document's own alpha from
    width: int


class OffloadedChunk(Chunk):
    """A chunk in host memory, which is streamed through the device."""


class Counts(NamedTuple):
    """The exact word-topic counts: word w has `lengths[w]` cells from `starts[w]`, in no set order."""

    starts: Array  # int64
    lengths: Array  # int32
    topics: Array  # uint16
    counts: Array  # int32


class Changes(NamedTuple):
    """Where changes to the counts are added up: a region of `slots` for each word."""

    regions: Array  # uint32 (words, 2), as `regions` gives them
    slots: Array  # int32
    size: int  # K
    indexed: int  # how many slots, at the front, are indexed by topic; the others are in hash tables


class Link(NamedTuple):
    """How a document's features x give its alpha. With s_k = x . weights[:, k], alpha_dk is, by kind:

    COMMON      alpha_k
    REGRESSION  2^s_k. The first feature is 1, for the intercept.
    SOFTMAX     K alpha_k 2^s_k / sum_j 2^s_j, and a little more
    LABELS      alpha_k if x lists topic k or lists none, else alpha_k weights[0, k]. Lists end in -1s.
    """

    kind: int
    weights: Array  # float32 (features, K)
    alpha: Array  # float32 (K,)


class Rows(NamedTuple):
    """What a draw reads. An entry is the float n_wk / (n_k + V beta), with k in its lowest bits."""

    heads: Array  # uint32 (words, head size): the header, then the word's largest entries
    tails: Array  # uint32: each word's entries, in a hash table within its region
    scales: Array  # float32 (K, 4): 1 / D, 1 / (D - 1), D and alpha, where D = n_k + V beta
    floor: Array  # float32 (1,): no topic's beta / D is above this
    alias: Array  # uint32 (K, 2): Walker's table for drawing a topic in proportion to alpha
    link: Link
    final_size: int  # K once any merges are done. It sets the head size, and which CUDA kernel draws.
    alpha_sum: np.float32
    beta: np.float32
    same_alpha: np.float32  # alpha if all topics share one, else 0


class Topics(NamedTuple):
    """What a mixture is worked out from."""

    counts: Counts
    totals: Array  # int64 (K,): n_k
    rows: Rows
    by_size: int  # 1 if the first pass has the topics' sizes in place of the common alpha, or else 0


class Mixtures(NamedTuple):
    """Where documents' mixtures are written."""

    counts: Counts  # a row for each document, as long as its start leaves room for. Its counts are float32.
    log_likelihoods: Array  # int64, in units of 2^-24


def head_size(topics: int) -> int:
    """Words in a head, header included. Longer heads cost reads and save trials."""
    return 16 if topics <= 256 else 32 if topics <= 2048 else 64


def no_features(documents: int) -> np.ndarray:
    return np.empty((documents, 0), np.float32)


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where each of these runs starts when they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def regions(sizes: np.ndarray, topics: int) -> tuple[np.ndarray, int, int]:
    """Each word's region, the number of slots, and the number of those that are indexed by topic.

    `sizes` has the most cells that each word can have.
    A region is (start / SLOT_GROUP, log2 of its slots). It is a hash table, for which twice the word's tokens
    is enough to hold its old and its new topics together. A region that would reach K slots is indexed by
    topic instead. Those come first, so that workers can sum them as one array.
    """
    powers = 1 << np.arange(16)
    bits = np.searchsorted(powers, np.minimum(np.maximum(2 * sizes, SLOT_GROUP), topics))
    groups = -(-np.minimum(powers[bits], topics) // SLOT_GROUP)
    is_indexed = powers[bits] >= topics
    indexed, hashed = offsets(groups * is_indexed), offsets(groups * ~is_indexed)
    starts = np.where(is_indexed, indexed[:-1], indexed[-1] + hashed[:-1])
    indexed_slots = int(indexed[-1]) * SLOT_GROUP
    all_slots = indexed_slots + int(hashed[-1]) * SLOT_GROUP
    return np.stack([starts, bits], 1).astype(np.uint32), all_slots, indexed_slots


def sweep_key(seed: int, sweep: int) -> np.uint64:
    """The key of one sweep's random numbers."""
    return np.random.SeedSequence(seed, spawn_key=(sweep,)).generate_state(1, np.uint64)[0]


def uniform(numbers: np.ndarray, salt: int | np.uint64) -> np.ndarray:
    """Hash each whole number to a pseudo-random fraction, which is the same on every machine."""
    x = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(salt)
    for _ in range(2):
        x = (x ^ (x >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (x >> np.uint64(11)) * 2.0**-53
