"""Mixtures under fixed counts: against float64, against exact posteriors, and the GPU against the CPU."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import gammaln

from gibbsflow_kernels.inference import SPARE_TOPICS, Completion, inference_batch, mixtures, warm_start
from gibbsflow_kernels.layout import COMMON, LABELS, REGRESSION, SOFTMAX, SparseCounts, offsets, uniform
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table
from sampling import Chain, dense, linked, own_alpha, zipf_words

VOCABULARY = 300
LENGTHS = np.array([1, 0, 2, 3, 4, 7, 8, 31, 32, 33, 100, 257, 2049, 4500])
WORDS = zipf_words(LENGTHS, VOCABULARY)
DOCUMENTS = np.split(WORDS, offsets(LENGTHS)[1:-1])
KINDS = [COMMON, REGRESSION, SOFTMAX, LABELS]


def random_counts(size):
    """The first words are in every topic but the second, which is empty. The last ones are in none."""
    rng, reach = np.random.default_rng(size), np.linspace(1.02, -0.02, VOCABULARY).clip(0)[:, None] ** 6
    n_wk = rng.geometric(0.05, (VOCABULARY, size)) * (rng.random((VOCABULARY, size)) < reach)
    n_wk[:, 1:2] = 0
    return n_wk


def table_of(device, n_wk, priors):
    cells = csr_array(n_wk)
    sparse = SparseCounts(np.diff(cells.indptr), cells.indices.astype("u2"), cells.data.astype("i4"))
    return Table(device, sparse, priors)


def priors_of(kind, size):
    """With the documents' features, and their alphas."""
    if kind == COMMON:
        priors = Priors(np.random.default_rng(size).gamma(2, 1 / size, size), 0.01)
        return priors, None, np.tile(priors.alpha, (len(LENGTHS), 1))
    priors, features = linked(kind, size, len(LENGTHS))
    return priors, features, own_alpha(priors, features)


def infer(table, lengths, words, features=None):
    batch = inference_batch(table.device, np.asarray(lengths), np.asarray(words, "i4"), features)
    return mixtures(table, batch)


def in_float64(n_wk, priors, alpha, words):
    """The passes of docs/sampler.md, if alpha is uneven. Returns n_dk and the log-likelihood."""
    beta, totals = priors.beta, n_wk.sum(axis=0) + len(n_wk) * priors.beta
    e, b = n_wk[words] / totals, beta / totals * np.where(n_wk.any(axis=0), 1, 2.0**-50)
    first = alpha if priors.kind == LABELS else alpha / priors.alpha * totals
    likelihoods = (e + b) @ first / first.sum()
    n_dk = assumed = ((e + b) * first / first.sum() / likelihoods[:, None]).sum(axis=0)
    for _ in range(len(words).bit_length() - 1):
        z = likelihoods[:, None] * ((assumed + alpha).sum() - 1)
        weights = (assumed + alpha) * (e / (z + e) + b / z)
        likelihoods = likelihoods * weights.sum(axis=1)
        n_dk = (weights / weights.sum(axis=1, keepdims=True)).sum(axis=0)
        assumed = np.maximum(2 * n_dk - assumed, n_dk / 4)
    return n_dk, np.log(likelihoods).sum()


@pytest.mark.parametrize(("kind", "size"), [*product(KINDS, [5, 100]), (COMMON, 1), (COMMON, 17)])
def test_the_passes_follow_their_formula(device, kind, size):
    n_wk, (priors, features, alphas) = random_counts(size), priors_of(kind, size)
    counts, log_likelihoods = infer(table_of(device, n_wk, priors), LENGTHS, WORDS, features)
    for words, alpha, found, logarithm in zip(
        DOCUMENTS, alphas, dense(counts, size), log_likelihoods, strict=True
    ):
        n_dk, expected = in_float64(n_wk, priors, alpha, words)
        is_listed = n_dk > min(0.5, n_dk.max() / 20)
        np.testing.assert_allclose(found, n_dk * is_listed, rtol=2e-3, atol=1e-5 * len(words))
        assert logarithm == pytest.approx(expected, rel=1e-4)
    for row in np.split(counts.counts, offsets(counts.lengths)[1:-1]):
        assert (np.diff(row) <= 0).all()


def test_completion_scores_one_half_by_the_mixture_of_the_other(device):
    n_wk, (priors, _, _), words = random_counts(40), priors_of(COMMON, 40), DOCUMENTS[10]
    is_seen = (uniform(np.arange(100), 0) < 0.5) | (np.arange(100) == 0)
    theta = in_float64(n_wk, priors, priors.alpha, words[is_seen])[0] + priors.alpha
    phi = (n_wk + priors.beta) / (n_wk + priors.beta).sum(axis=0)
    expected = np.log(phi[words[~is_seen]] @ theta / theta.sum())
    halves = Completion(device, np.array([100]), words, np.zeros(1, np.int64))
    total, tokens = halves.score(table_of(device, n_wk, priors))
    assert (total / 2**24, tokens) == (pytest.approx(expected.sum(), rel=1e-5), len(expected))


def test_short_documents_are_near_their_exact_posterior(device):
    rng, alpha, beta = np.random.default_rng(0), np.array([0.05, 0.1, 0.3, 0.6]), 0.05
    n_wk = (2000 * alpha * rng.dirichlet(np.full(20, 0.3), 4).T).astype(int)
    phi, table = (n_wk + beta) / (n_wk + beta).sum(axis=0), table_of(device, n_wk, Priors(alpha, beta))
    for length in 1, 2, 4, 6:
        documents, topics = (
            rng.integers(0, 20, (40, length)),
            np.array(list(product(range(4), repeat=length))),
        )
        n_dk = (topics[:, :, None] == np.arange(4)).sum(axis=1)
        joint = phi[documents[:, None], topics].prod(axis=2) * np.exp(gammaln(n_dk + alpha).sum(axis=1))
        exact = joint @ n_dk / joint.sum(axis=1, keepdims=True)
        found = dense(infer(table, [length] * 40, documents.ravel())[0], 4)
        assert np.abs(found - exact).sum(axis=1).mean() / 2 / length < (0.02 if length == 1 else 0.08)


def test_like_topics_share_a_document_as_their_alphas_do(device):
    """A chain would stay in the one that it settled in."""
    n_wk, alpha = np.outer(np.arange(1, 13), [100, 200, 700]), np.array([1e-5, 2e-5, 7e-5])
    found = dense(infer(table_of(device, n_wk, Priors(alpha, 0.01)), [12], range(12))[0], 3)
    np.testing.assert_allclose(found / 12, [[0.1, 0.2, 0.7]], atol=0.03)


def test_a_mixture_depends_on_neither_the_batch_nor_the_order_of_a_short_text(device):
    table = table_of(device, random_counts(70), priors_of(COMMON, 70)[0])
    together, log_likelihoods = infer(table, LENGTHS, WORDS)
    for row, words in enumerate(DOCUMENTS):
        alone, [logarithm] = infer(table, [len(words)], words[::-1] if len(words) <= 2048 else words)
        assert np.array_equal(dense(alone, 70)[0], dense(together, 70)[row])
        assert logarithm == log_likelihoods[row]


def test_the_table_of_training_gives_the_same_bits_as_a_stored_one(device):
    """Its cells are in another order, and its tails have other sizes."""
    chain = Chain(device, LENGTHS, WORDS, VOCABULARY, priors_of(COMMON, 40)[0])
    chain.sweep()
    stored = table_of(device, dense(chain.table.sparse_counts(), 40), chain.priors)
    for ours, theirs in zip(
        infer(chain.table, LENGTHS, WORDS)[0], infer(stored, LENGTHS, WORDS)[0], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_a_topic_without_alpha_gets_nothing_and_an_empty_one_only_what_no_other_can_take(device):
    table = table_of(device, random_counts(6), Priors(np.full(6, 0.1), 1e-8, LABELS, np.zeros((1, 6))))
    for labels, expected in ([4, -1], {4}), ([1, 3], {3}), ([1, -1], {1}), ([-1, -1], {0, 2, 3, 4, 5}):
        features = np.tile(np.float32(labels), (len(LENGTHS), 1))
        counts, log_likelihoods = infer(table, LENGTHS, WORDS, features)
        assert set(counts.topics) == expected and np.isfinite(log_likelihoods).all()
        assert np.array_equal(counts.lengths > 0, LENGTHS > 0)

    batch = inference_batch(device, LENGTHS, WORDS, np.tile(np.float32([2, 5]), (len(LENGTHS), 1)))
    warm_start(table, batch.chunks)
    assert set(batch.topics()) == {2, 5}


def test_a_vague_document_lists_only_its_largest_topics(device):
    n_wk = np.tile(np.arange(1000, 2000), (2, 1))
    counts, _ = infer(table_of(device, n_wk, Priors(np.full(1000, 0.01), 0.01)), [1], [0])
    assert set(counts.topics) == set(range(998 - SPARE_TOPICS, 1000))


def test_a_million_tokens_of_one_word_do_not_wrap(device):
    table = table_of(device, np.array([[10**9, 0], [0, 3]]), Priors(np.full(2, 1e-8), 1e-8))
    counts, [logarithm] = infer(table, [10**6], np.zeros(10**6))
    assert counts.topics.tolist() == [0] and counts.counts[0] == pytest.approx(10**6)
    assert abs(logarithm) < 10


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [2, 23, 100, 1024, 4096, 4097, 32_768])
def test_both_devices_give_the_same_bits(cpu, gpu, kind, size):
    """There are more short documents than the GPU has blocks, so that each takes several."""
    copies = np.repeat(np.arange(len(LENGTHS)), np.where(LENGTHS < 9, 2**21 // max(size, 300), 1))
    lengths, words = LENGTHS[copies], zipf_words(LENGTHS[copies], VOCABULARY)
    n_wk, (priors, features, _) = random_counts(size), priors_of(kind, size)
    features = None if features is None else features[copies]

    def results(device):
        table = table_of(device, n_wk, priors)
        counts, log_likelihoods = infer(table, lengths, words, features)
        score = Completion(device, lengths, words, np.arange(len(lengths)), features).score(table)
        return *counts, log_likelihoods, score

    for ours, theirs in zip(results(cpu), results(gpu), strict=True):
        np.testing.assert_array_equal(ours, theirs)
