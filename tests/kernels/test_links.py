"""Documents with an alpha of their own: against float64, and on the GPU against the CPU's bits."""

import numpy as np
import pytest
from scipy.special import digamma

from gibbsflow_kernels.inference import Completion, inference_batch, mixtures
from gibbsflow_kernels.layout import LABELS, REGRESSION, SOFTMAX, SUM_UNITS
from gibbsflow_kernels.priors import Priors
from sampling import Chain, linked, own_alpha, zipf_words

KINDS = [REGRESSION, SOFTMAX, LABELS]
LENGTHS = np.array([*range(70), *[3] * 200, 130, 300, 700, 5000, 17000])
WORDS = zipf_words(LENGTHS, 200)


def swept(device, kind, size, sweeps=3):
    priors, features = linked(kind, size, len(LENGTHS))
    chain = Chain(device, LENGTHS, WORDS, 200, priors, features=features)
    for _ in range(sweeps):
        chain.sweep()
    return chain, features


def topic_counts(chain):
    n_dk = np.zeros((len(LENGTHS), chain.size))
    np.add.at(n_dk, (np.repeat(np.arange(len(LENGTHS)), LENGTHS), chain.batch.topics()), 1)
    return n_dk


def regression_sums(chain):
    device, sums = chain.device, chain.device.zeros((5, 6, chain.size), np.int64)
    for chunk in chain.batch.chunks:
        device.add_regression_sums(
            device.put(np.arange(len(chunk.numbers))), chunk, chain.table.rows.link, sums
        )
    return device.get(sums)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [2, 33, 1000])
def test_alphas_follow_the_link(device, kind, size):
    priors, features = linked(kind, size, 50)
    found = device.get(device.alphas(device.put(features), priors.link(device)))
    np.testing.assert_allclose(found, own_alpha(priors, features), rtol=2e-5)


def test_no_token_ever_leaves_its_documents_labels(device):
    for sweeps in 0, 5:
        chain, features = swept(device, LABELS, 12, sweeps)
        is_barred = own_alpha(chain.priors, features) == 0
        assert is_barred.mean() > 0.3 and not topic_counts(chain)[is_barred].any()


def test_a_regressions_gradient_is_that_of_the_dirichlet_multinomial(device):
    chain, features = swept(device, REGRESSION, 7)
    alpha = own_alpha(chain.priors, features)
    whole = alpha.sum(axis=1, keepdims=True)
    found = alpha * (digamma(alpha + topic_counts(chain)) - digamma(alpha))
    expected = alpha * (digamma(whole + LENGTHS[:, None]) - digamma(whole))

    sums = regression_sums(chain) / SUM_UNITS
    np.testing.assert_allclose(sums[:, -1], features.T @ (found - expected), atol=0.05)
    curvature = np.einsum("df,dg,dk->kfg", features, features, (found + expected) / 2)
    np.testing.assert_allclose(sums[:, :-1].transpose(2, 0, 1), np.tril(curvature), rtol=1e-3, atol=0.05)


def test_documents_without_labels_are_scored_as_under_a_common_alpha(device):
    plain = Priors(np.full(8, 0.125), 0.01)
    table = Chain(device, LENGTHS, WORDS, 200, plain).table
    completion = Completion(device, LENGTHS, WORDS, np.arange(len(LENGTHS)))
    expected = completion.score(table)
    table.build(Priors(plain.alpha, plain.beta, LABELS, np.zeros((1, 8))))
    assert np.array_equal(completion.score(table), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [3, 128, 700, 9000])
def test_both_devices_give_the_same_bits(cpu, gpu, kind, size):
    def results(device):
        chain, features = swept(device, kind, size)
        yield chain.batch.topics()
        yield device.get(device.alphas(device.put(features), chain.table.rows.link))
        yield from mixtures(chain.table, inference_batch(device, LENGTHS, WORDS, features))[0]
        if kind == REGRESSION:
            yield regression_sums(chain)
        yield Completion(device, LENGTHS, WORDS, np.arange(len(LENGTHS)), features).score(chain.table)

    for ours, theirs in zip(results(cpu), results(gpu), strict=True):
        assert np.array_equal(ours, theirs)
