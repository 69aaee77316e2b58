"""Learned priors, held-out perplexity and stopping early."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import digamma

from gibbsflow._inference.priors.minka import _rises, histogram


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 10**7) | st.integers(1, 30), min_size=1), st.floats(1e-4, 10))
def test_the_histogram_gives_digamma_sums(counts, prior):
    exact = (digamma(np.add(counts, prior)) - digamma(prior)).sum()
    assert _rises(histogram(np.array(counts)))(prior).item() == pytest.approx(exact, rel=0.04)


def test_the_planted_alpha_is_learned(train):
    topics = train(iterations=200).topics.to_pylist()
    learned = {topic["words"][0][0]: topic["alpha"] for topic in topics}
    assert [learned[letter] for letter in "abcde"] == pytest.approx([0.3, 0.2, 0.2, 0.1, 0.1], rel=0.3)


def test_fixed_priors_stay(train):
    model = train(alpha=0.3, beta=0.02, fixed_priors=True)
    assert model.topics["alpha"].to_pylist() == [0.3] * 5
    assert model._stored.priors.beta == 0.02


def test_far_more_topics_than_documents(train, prepare, planted):
    model = train(prepare(planted(20, 0)), topics=500, iterations=100)
    alpha = model.topics["alpha"].to_numpy()
    assert np.isfinite(alpha).all() and (alpha > 0).all()
    assert np.isfinite(model.history["log_likelihood"].to_numpy()).all()
    assert 0 in model.topics["share"].to_pylist()


def test_held_out_documents_are_scored_and_not_trained_on(train, corpus):
    model = train(held_out=0.2, iterations=45)
    scores = {row["iteration"]: row["held_out_perplexity"] for row in model.history.to_pylist()}
    assert [iteration for iteration, score in scores.items() if score] == [1, 10, 20, 30, 40, 45]
    assert scores[45] < 0.7 * scores[1]
    assert 0.72 < model.word_topic.sum() / corpus.tokens < 0.88
    assert sum(pq.read_table(model.path / "document_topics")["tokens"].to_pylist()) == corpus.tokens


def test_stopping_early(train, same):
    settings = {"held_out": 0.2, "stop_early": True, "iterations": 1000, "no_merge": True}
    stopped = train(output="early", **settings)
    assert 40 <= len(stopped.history) < 300
    same(stopped, train(held_out=0.2, iterations=len(stopped.history)))
    assert len(train(output="early", **settings | {"iterations": 2000}).history) == len(stopped.history)
