"""Single draws against the collapsed conditional, worked out in float64."""

import numpy as np
import pytest
from scipy.stats import chi2

from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.layout import LABELS, REGRESSION, SOFTMAX, sweep_key
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import LiveTable
from sampling import Chain, linked, own_alpha, recount, zipf_words

VOCABULARY = 30


def fit_of(seen, weights):
    """The p-value of a chi-square test. Rare topics are pooled, in order of their probability."""
    order = np.argsort(weights)
    expected = weights[order] / weights.sum() * seen.sum()
    pools = np.unique(np.maximum(np.cumsum(expected) // 25, 1), return_inverse=True)[1]
    seen, expected = np.bincount(pools, seen[order]), np.bincount(pools, expected)
    return chi2.sf(((seen - expected) ** 2 / expected).sum(), len(seen) - 1) if len(seen) > 1 else 1.0


def first_draws(device, size, length, word, priors, counted, copies, features=None):
    """Many copies of one document, each with its own random numbers: where their first token goes, and the
    conditional that it should follow."""
    rng = np.random.default_rng(size + length)
    lengths = [length, *[50] * 200]
    words = zipf_words(lengths, VOCABULARY)
    words[0] = word
    topics = (size * rng.random(len(words)) ** 3).astype(int)
    topics[1:length:3] = topics[0]
    rest = slice(0 if counted else length, None)
    chain = Chain(
        device,
        lengths[not counted :],
        words[rest],
        VOCABULARY,
        Priors(priors.alpha, priors.beta),
        topics[rest],
    )
    chain.table.build(priors)

    n_wk = recount(words[length:], topics[length:], VOCABULARY, size)
    if counted:
        n_wk += recount(words[1:length], topics[1:length], VOCABULARY, size)
    n_dk = np.bincount(topics[1:length], minlength=size)
    alpha = priors.alpha if features is None else own_alpha(priors, features)[0]
    weights = (n_dk + alpha) * (n_wk[word] + priors.beta) / (n_wk.sum(0) + VOCABULARY * priors.beta)

    numbers = np.arange(copies)
    features = None if features is None else np.repeat(features, copies, axis=0)
    batch = Batch(
        device, np.full(copies, length), [np.tile(words[:length], copies)], numbers, 0 * numbers, features
    )
    batch.set_topics(np.tile(topics[:length], copies).astype(np.uint16))
    if counted:  # The copies' moves need a table with room for them.
        roomy = LiveTable(device, np.full(VOCABULARY, size), size)
        changes = roomy.new_changes()
        roomy.add(chain.table.sparse_counts(), changes)
        roomy.merge(changes)
        roomy.build(priors)
        device.sample(batch.chunks, roomy.rows, sweep_key(1, 1), changes)
    else:
        device.fit(batch.chunks, chain.table.rows, sweep_key(1, 1), 1)
    return np.bincount(batch.topics()[::length], minlength=size), weights


@pytest.mark.parametrize(
    ("size", "length", "word", "alpha", "beta", "counted"),
    [
        (2, 2, 0, 0.5, 0.01, True),
        (5, 1, 29, 0.1, 0.5, True),
        (33, 9, 0, "uneven", 0.01, True),
        (33, 9, 3, "uneven", 0.01, False),
        (200, 20, 0, 0.05, 0.01, True),
        (200, 5, 29, "uneven", 1.0, True),
        (1000, 12, 0, "uneven", 0.01, True),
        (1000, 12, 1, 0.01, 0.01, False),
        (1000, 3, 20, 100, 100, True),
        (1000, 6, 2, 1e-8, 1e-8, True),
        (5000, 10, 0, 0.01, 0.01, True),
        (40, 300, 0, "uneven", 0.01, True),
    ],
)
def test_a_draw_follows_the_collapsed_conditional(device, size, length, word, alpha, beta, counted):
    alphas = (
        np.random.default_rng(1).gamma(0.5, 0.2, size) + 1e-4 if alpha == "uneven" else np.full(size, alpha)
    )
    copies = min(40_000, 400_000 // length)
    seen, weights = first_draws(
        device, size, length, word, Priors(alphas.astype(float), beta), counted, copies
    )
    assert seen.sum() == copies
    assert fit_of(seen, weights) > 1e-4


@pytest.mark.parametrize("kind", [REGRESSION, SOFTMAX, LABELS])
@pytest.mark.parametrize(("size", "length", "counted"), [(5, 1, True), (70, 9, False), (300, 40, True)])
def test_a_draw_follows_the_documents_own_alpha(device, kind, size, length, counted):
    priors, features = linked(kind, size, 1)
    seen, weights = first_draws(device, size, length, 3, priors, counted, 10_000, features)
    assert not seen[weights == 0].any() and fit_of(seen[weights > 0], weights[weights > 0]) > 1e-4


def test_the_test_notices_a_token_that_keeps_its_own_count(cpu):
    priors = Priors(np.full(33, 0.1), 0.01)
    seen, weights = first_draws(cpu, 33, 9, 25, priors, True, 40_000)
    assert fit_of(seen, weights) > 1e-4
    weights[seen.argmax()] *= 1.15
    assert fit_of(seen, weights) < 1e-6


def test_a_token_that_runs_out_of_trials_is_still_exact(device):
    """The document's one other topic lacks the word, whose tail is high, so nearly every trial fails."""
    size, copies = 60, 20_000
    priors = Priors(np.full(size, 1e-4), 1e-4)
    words = np.array([0] * 40 + [1] * 200, np.int32)
    topics = np.concatenate([np.arange(40), np.arange(200) % size])
    chain = Chain(device, [240], words, 2, priors, topics)
    numbers = np.arange(copies)
    batch = Batch(device, np.full(copies, 2), [np.tile([0, 1], copies).astype("i4")], numbers, 0 * numbers)
    batch.set_topics(np.full(2 * copies, 50, np.uint16))
    device.fit(batch.chunks, chain.table.rows, sweep_key(1, 1), 1)

    n_wk = recount(words, topics, 2, size)
    weights = ((np.arange(size) == 50) + priors.alpha) * (n_wk[0] + 1e-4) / (n_wk.sum(0) + 2e-4)
    assert fit_of(np.bincount(batch.topics()[::2], minlength=size), weights) > 1e-4
