"""The gains of merging two topics follow their formula, and have the same bits on both devices."""

import numpy as np
import pytest
from scipy.special import gammaln

from gibbsflow_kernels.layout import GAIN_UNITS, NO_PAIR
from gibbsflow_kernels.priors import Priors
from sampling import Chain, recount, zipf_words

VOCABULARY, BETA, WEIGHT = 300, 0.02, 2.5
LENGTHS = np.array([1, 2, 7, 40, 41, 300, 5000] * 6)


def state(size):
    """Topics of very different sizes, of which the last two are empty."""
    rng = np.random.default_rng(size)
    topics = ((size - 2) * rng.random(LENGTHS.sum()) ** 3).astype(int)
    return zipf_words(LENGTHS, VOCABULARY), topics, rng.gamma(1, 0.1, size)


def gains_on(device, size):
    words, topics, alpha = state(size)
    chain = Chain(device, LENGTHS, words, VOCABULARY, Priors(alpha, BETA), topics)
    table = chain.table
    gains = device.word_gains(table.counts, table.totals, BETA)
    for chunk in chain.batch.chunks:
        everyone = device.put(np.arange(len(chunk.numbers)))
        device.add_document_gains(everyone, chunk, table.totals, device.put(alpha), WEIGHT, gains)
    return device.get(gains)


def pooled(counts, prior):
    x, y = counts[:, :, None], counts[:, None, :]
    return (gammaln(x + y + prior) - gammaln(x + prior) - gammaln(y + prior) + gammaln(prior)).sum(axis=0)


@pytest.mark.parametrize("size", [3, 12, 70])
def test_gains_follow_the_formula(device, size):
    words, topics, alpha = state(size)
    n_wk = recount(words, topics, VOCABULARY, size)
    n_dk = recount(np.repeat(np.arange(len(LENGTHS)), LENGTHS), topics, len(LENGTHS), size)
    totals = n_wk.sum(axis=0)
    expected = pooled(n_wk, BETA) - pooled(totals[None], VOCABULARY * BETA)
    expected += WEIGHT * pooled(n_dk, alpha[:, None] + alpha)

    gains, places = gains_on(device, size), np.argsort(np.argsort(totals, kind="stable"))
    is_pair = places[:, None] < places
    assert (gains[~is_pair] == NO_PAIR).all()
    assert gains[is_pair] / GAIN_UNITS == pytest.approx(expected[is_pair], abs=0.1)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [3, 70, 2048, 6000])
def test_both_devices_give_the_same_gains(cpu, gpu, size):
    assert np.array_equal(gains_on(gpu, size), gains_on(cpu, size))


def test_renumbering(device):
    rng = np.random.default_rng(0)
    topics, numbers = (
        rng.integers(500, size=10_001, dtype=np.uint16),
        rng.integers(9, size=500, dtype=np.uint16),
    )
    on_device = device.put(topics.copy())
    device.renumber(on_device, device.put(numbers))
    assert np.array_equal(device.get(on_device), numbers[topics])
