"""Counts stay exact, and both devices give the same bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gibbsflow_kernels.backends import open_device
from gibbsflow_kernels.cpu.sparse_counts import sum_sparse_counts
from gibbsflow_kernels.inference import EVERY_WORD, Completion, inference_batch, mean_log, mixtures
from gibbsflow_kernels.layout import SparseCounts
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table
from sampling import Chain, dense, recount, zipf_words

LENGTHS = [0, 1, 2, 31, 32, 33, 0, 15, 16, 64, 127, 128, 255, 256, 257, 700, *range(3, 60)]
LONG = [4095, 4096, 17_000]


def priors_for(size, uneven=False, alpha=0.1, beta=0.01):
    return Priors(np.linspace(0.01, 0.3, size) if uneven else np.full(size, float(alpha)), beta)


@pytest.mark.parametrize(
    ("size", "prior"),
    [(1, 0.1), (2, 0.1), (33, 1e-8), (33, 100), (257, 0.1), (1000, 1e-8), (1000, 100), (3000, 0.1)],
)
def test_counts_equal_a_recount_after_every_sweep(device, size, prior):
    words = zipf_words(LENGTHS, 300)
    chain = Chain(device, LENGTHS, words, 300, priors_for(size, alpha=prior, beta=prior))
    for _ in range(3):
        chain.sweep()
        topics = chain.batch.topics()
        assert topics.max() < size
        counts = recount(words, topics, 300, size)
        assert np.array_equal(dense(chain.table.sparse_counts(), size), counts)
        assert np.array_equal(device.get(chain.table.totals), counts.sum(0))


def test_nothing_wraps(device):
    """One word 70,000 times in a document, and a word id past 65,536."""
    lengths, words = [70_000, 3], np.array([65_537] * 70_000 + [0, 65_536, 65_537], np.int32)
    chain = Chain(device, lengths, words, 65_538, priors_for(257, alpha=1e-8), np.full(70_003, 256))
    chain.sweep()
    counts = dense(chain.table.sparse_counts(), 257)
    assert np.array_equal(counts, recount(words, chain.batch.topics(), 65_538, 257))
    assert counts[65_537, 256] >= 70_000


def outcome(device, size, uneven, lengths, offloaded=False):
    words = zipf_words(lengths, 400)
    chain = Chain(device, lengths, words, 400, priors_for(size, uneven))
    if offloaded:
        chain.batch.offload()
    for _ in range(2):
        chain.sweep()
    frozen = Table(device, chain.table.sparse_counts(), chain.priors)
    few = np.array([300, 0, 1, 20, 40]), words[:361]
    score = Completion(device, *few, np.arange(5)).score(frozen)
    return [
        chain.batch.topics(),
        *mixtures(frozen, inference_batch(device, *few))[0],
        score,
    ]


def assert_same(one, other):
    for mine, theirs in zip(one, other, strict=True):
        np.testing.assert_array_equal(mine, theirs)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 20, 200, 1024, 10_000, 32_768])
@pytest.mark.parametrize("uneven", [False, True])
def test_the_gpu_gives_the_cpus_bits(cpu, gpu, size, uneven):
    assert_same(
        outcome(gpu, size, uneven, LENGTHS + LONG, offloaded=uneven),
        outcome(cpu, size, uneven, LENGTHS + LONG),
    )


@pytest.mark.gpu
def test_large_arrays_reach_the_gpu_and_come_back_whole(gpu):
    values = np.random.default_rng(0).integers(0, 2**31, 20_000_001, np.int32)
    pieces = np.split(values, [0, 3, 2**21 + 3, 9_000_000])
    assert np.array_equal(gpu.get(gpu.join(pieces)), values)
    assert np.array_equal(gpu.get(gpu.put(values.reshape(3, -1))), values.reshape(3, -1))


def test_any_number_of_threads_gives_the_same_bits():
    lengths = LENGTHS * 8 + LONG
    one, *others = (outcome(open_device("cpu", threads), 70, True, lengths) for threads in (1, 2, 5))
    for other in others:
        assert_same(one, other)


def test_identical_documents_get_different_random_numbers(device):
    chain = Chain(device, [40] * 4, np.tile(np.arange(40, dtype=np.int32), 4), 40, priors_for(50))
    assert len(np.unique(chain.batch.topics().reshape(4, 40), axis=0)) == 4


def test_each_documents_counts_sum_to_its_length(device):
    chain = Chain(device, LENGTHS, zipf_words(LENGTHS, 300), 300, priors_for(33))
    chain.sweep()
    for chunk, members in zip(chain.batch.chunks, chain.batch.members, strict=True):
        everyone = device.put(np.arange(len(members)))
        found = device.count_topics(everyone, chunk, 33)
        assert dense(found, 33).sum(1).tolist() == [LENGTHS[member] for member in members]


def test_the_score_is_the_log_of_theta_times_phi(device):
    size, lengths = 40, LENGTHS[:16]
    words, priors = zipf_words(lengths, 100), priors_for(size, uneven=True)
    chain = Chain(device, lengths, words, 100, priors)
    chain.sweep()
    sums, table = device.zeros(2, np.int64), chain.table
    for chunk in chain.batch.chunks:
        everyone = device.put(np.arange(len(chunk.numbers)))
        device.score(everyone, chunk, EVERY_WORD, table.counts, table.rows, sums)

    topics, owners = chain.batch.topics(), np.repeat(np.arange(len(lengths)), lengths)
    theta = recount(owners, topics, len(lengths), size) + priors.alpha
    phi = recount(words, topics, 100, size) + priors.beta
    likelihoods = (theta / theta.sum(1, keepdims=True))[owners] * (phi / phi.sum(0))[words]
    assert mean_log([device.get(sums)]) == pytest.approx(np.log(likelihoods.sum(1)).mean(), abs=1e-5)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 70))
def test_deltas_add_up_like_matrices(seed, terms, size):
    rng = np.random.default_rng(seed)
    matrices = rng.integers(-2, 3, (terms, 7, size)) * (rng.random((terms, 7, size)) < 0.4)
    deltas = [
        SparseCounts((m != 0).sum(1), m.nonzero()[1].astype("u2"), m[m != 0].astype("i1")) for m in matrices
    ]
    total = sum_sparse_counts(deltas, size)
    assert np.array_equal(dense(total, size), matrices.sum(0))
    assert total.counts.all()


def test_a_tally_of_the_chosen_documents_topics_and_lengths(device):
    lengths, bounds, chosen = [300] * 9, np.array([0, 1, 2, 5, 30, 1000]), np.array([0, 3])
    chunk = Chain(device, lengths, zipf_words(lengths, 50), 50, Priors(np.ones(70), 0.1)).batch.chunks[0]
    tallies, expected = device.zeros((71, 6), np.int64), np.zeros((71, 6), int)
    device.tally_topics(device.put(chosen), chunk, device.put(bounds), tallies)
    for topics in device.get(chunk.topics).reshape(-1, 300)[chosen]:
        counts = np.append(np.bincount(topics, minlength=70), 300)
        expected[np.arange(71), np.searchsorted(bounds, counts)] += counts > 0
    assert np.array_equal(device.get(tallies), expected)


def test_a_tally_puts_each_cell_under_the_first_bound_that_reaches_it(device):
    lengths = [900] * 20
    table = Chain(device, lengths, zipf_words(lengths, 300), 300, Priors(np.ones(40), 0.1)).table
    bounds = np.array([0, 1, 2, 5, 30, 2**31 - 1])
    expected = np.bincount(np.searchsorted(bounds, table.sparse_counts().counts), minlength=len(bounds))
    assert expected[1:].all() and np.array_equal(
        device.get(device.tally(table.counts, device.put(bounds))), expected
    )
