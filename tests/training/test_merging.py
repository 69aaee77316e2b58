"""Merging down: its schedule, its choice of pairs, and one model however a chain is run."""

import json
import logging
from contextlib import contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array

import gibbsflow as gf
from gibbsflow._jobs.checkpoint import CheckpointFolder
from gibbsflow._output.methods import methods_paragraph
from gibbsflow._settings.training import Training
from gibbsflow._training import capacity, merging
from gibbsflow._training.merging import START_FACTOR, MergeSchedule, choose_pairs, new_numbers
from gibbsflow_kernels.layout import MAX_TOPICS, NO_PAIR
from gibbsflow_kernels.priors import Priors
from knowing import SOURCES
from sampling import need_gpu, recount

MERGING = {"iterations": 10, "held_out": 0.1, "seed_words": {3: ["a1"]}}
DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


def topics_by_iteration(model):
    return model.history["topics"].to_pylist()


@contextmanager
def stopped_at_a_checkpoint():
    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    save = CheckpointFolder.save
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointFolder, "save", save_and_stop)
        yield


@pytest.mark.parametrize(
    ("settings", "tokens", "beta"),
    [
        ({}, 10**6, 0.2),
        ({}, 9000, 0.05),
        ({}, 900, 0.01),
        ({"beta": 0.5}, 10**6, 0.5),
        ({"fixed_priors": True}, 10**6, 0.01),
        ({"no_merge": True}, 10**6, 0.01),
    ],
)
def test_a_chain_that_merges_and_learns_starts_smooth(settings, tokens, beta):
    training = Training(topics=20, **settings)
    priors = MergeSchedule.of(training).smoothed(Priors(np.ones(60), training.beta), tokens, words=1000)
    assert priors.beta == pytest.approx(beta)


def test_every_schedule_ends_at_the_topics_asked_for():
    for topics in [*range(1, 300), *range(300, MAX_TOPICS, 211), MAX_TOPICS]:
        schedule = MergeSchedule.of(Training(topics=topics))
        assert sum(schedule.merges.values()) == schedule.surplus
        assert schedule.surplus == (topics > 1) * min(
            (START_FACTOR - 1) * topics, 1000, max(6000 - topics, 0)
        )
        size = topics + schedule.surplus
        for pairs in schedule.merges.values():
            assert 0 < 2 * pairs <= size
            size -= pairs
        assert schedule == MergeSchedule.of(Training(topics=topics, iterations=5000))


@pytest.mark.parametrize("seed", range(40))
def test_the_best_pairs_merge_and_seeded_topics_keep_their_places(seed):
    rng = np.random.default_rng(seed)
    final = int(rng.integers(4, 30))
    seeded = rng.permutation(final)[: rng.choice([0, 3, final])]
    wanted = int(rng.integers(1, final + 1))
    size = final + wanted
    gains = np.where(np.tri(size, dtype=bool), NO_PAIR, -rng.integers(1 << 40, size=(size, size)))
    is_seeded = np.isin(np.arange(size), seeded)
    losses = -gains * np.where(is_seeded | is_seeded[:, None], 8 / 7, 1)

    expected, used, free = set(), set(), set(range(size)) - set(seeded)
    for place in np.argsort(losses, axis=None)[: size * (size - 1) // 2]:
        pair, left = set(divmod(place, size)), wanted - len(expected)
        if left and not pair & used and pair & free and len(free - used - pair) >= left - 1:
            expected.add(frozenset(pair))
            used |= pair
    pairs = choose_pairs(gains, wanted, seeded)
    assert set(map(frozenset, pairs)) == expected

    numbers = new_numbers(pairs, size)
    assert set(numbers) == set(range(final)) and np.array_equal(numbers[seeded], seeded)
    assert (numbers[pairs[:, 0]] == numbers[pairs[:, 1]]).all()


@pytest.mark.parametrize("device", DEVICES)
def test_one_model_on_any_workers_streamed_and_resumed(
    early_merging, early_learning, train, in_parts, same, schedule, device, monkeypatch, caplog
):
    """A lone worker stops after a merge, and then three go on."""
    if device == "gpu":
        need_gpu()
    whole = train(in_parts, **MERGING)
    assert topics_by_iteration(whole) == [10, 10, 10, 8, 6, 5, 5, 5, 5, 5]

    plan = capacity._rank_plan
    streaming = {"slab_tokens": 4000, "resident_bytes": 25_000}
    monkeypatch.setattr(capacity, "_rank_plan", lambda *arguments: plan(*arguments)._replace(**streaming))
    with stopped_at_a_checkpoint():
        train(in_parts, "stages", device=device, checkpoint_every=3, **MERGING)
    with caplog.at_level(logging.INFO):
        resumed = train(in_parts, "stages", device=device, workers=3, **MERGING)
    assert "Resuming from iteration 3" in caplog.text
    same(resumed, whole)
    assert topics_by_iteration(resumed) == topics_by_iteration(whole)


def test_the_counts_equal_a_recount(early_merging, train, corpus, schedule):
    model = train(topics=40, iterations=9, seed_words={3: ["a1"]})
    topics = np.concatenate(pq.read_table(model.path / "assignments")["topics"].to_numpy())
    expected = recount(np.concatenate(list(corpus)), topics, len(corpus.vocabulary), 40)
    assert np.array_equal(model.word_topic.toarray(), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_covariates_merge_but_labels_and_embeddings_do_not(
    early_merging, early_learning, train, known, same, source, device
):
    if device == "gpu":
        need_gpu()
    settings = {"topics": 9, "iterations": 9, "held_out": 0.1, "seed_words": {6: ["a1"]}, **source}
    model = train(known, **settings)
    assert model._stored.manifest.merged_from == (
        None if {"label_column", "embedding_column"} & set(source) else 18
    )
    assert model._stored.priors.weights.shape[1] == topics_by_iteration(model)[-1] == 9
    same(train(known, device=device, workers=2, **settings), model)


@pytest.mark.gpu
@pytest.mark.parametrize("topics", [200, 1024, 3000])
def test_the_gpu_with_the_kernel_of_fewer_topics(
    early_merging, early_learning, train, prepare, planted, same, topics
):
    """Documents of every width, with twice the topics that their kernels were chosen for."""
    need_gpu()
    documents = [*planted(300, 0), *planted(20, 1, length=400), *planted(4, 2, length=15_000)]
    corpus, settings = prepare(documents), {"topics": topics, "iterations": 9, "held_out": 0.1}
    same(train(corpus, device="gpu", **settings), train(corpus, **settings))


def test_a_fixed_alpha_ends_as_it_was_given(early_merging, train):
    model = train(iterations=9, alpha=0.3, fixed_priors=True)
    assert model.topics["alpha"].to_pylist() == [0.3] * 5 and topics_by_iteration(model)[0] == 10


def test_a_continued_run_equals_a_longer_one(early_merging, early_learning, train, same):
    train(output="model", iterations=9)
    continued = train(output="model", iterations=13)
    same(continued, train(iterations=13))
    assert "It started with 10 topics" in methods_paragraph(continued._stored)


def test_a_short_run_is_plain_and_stays_so(early_merging, train, same, caplog):
    short = train(output="model", iterations=8)
    assert short._stored.manifest.settings["no_merge"] and set(topics_by_iteration(short)) == {5}
    caplog.set_level(logging.INFO)
    continued = train(output="model", iterations=12)
    assert "began without merging" in caplog.text and "Resuming from iteration 8" in caplog.text
    assert continued._stored.manifest.settings["no_merge"]
    same(continued, train(iterations=12, no_merge=True))
    assert train(output="model", iterations=12, no_merge=True).history.equals(continued.history)
    assert topics_by_iteration(train(output="model", iterations=12, force=True))[0] == 10


def test_a_short_run_says_that_it_cannot_resume_one_that_merges(early_merging, train, same, caplog):
    with stopped_at_a_checkpoint():
        train(output="model", iterations=20, checkpoint_every=4)
    short = train(output="model", iterations=6)
    assert "only --iterations 9 or more resumes that" in caplog.text
    same(short, train(iterations=6))


def test_a_shorter_run_is_not_said_to_have_given_no_merge(early_merging, train, caplog):
    train(output="model", iterations=9)
    caplog.set_level(logging.INFO)
    train(output="model", iterations=8)
    assert "iterations was 9, and is now 8." in caplog.text and "no_merge" not in caplog.text


@pytest.mark.parametrize(("before", "after"), [(8, 9), (9, 8)])
def test_edits_outlast_a_change_between_short_and_merging(early_merging, train, before, after):
    edited = gf.edit(train(output="model", iterations=before), name={1: "One"}, drop=[2])
    start = edited._stored.unnamed_fingerprint
    again = train(output="model", iterations=after)
    assert again.topics["topic"].to_pylist() == [0, 1, 3, 4] and again.topics["name"][1].as_py() == "One"
    assert again._stored.manifest.started_from == (start if after < before else None)
    assert set(topics_by_iteration(again)) == {5}


def test_giving_or_dropping_no_merge_trains_again(early_merging, train):
    for no_merge, first in (True, 5), (False, 10), (True, 5):
        model = train(output="model", iterations=9, no_merge=no_merge)
        assert topics_by_iteration(model)[0] == first
        assert json.loads((model.path / "model.json").read_text())["settings"]["no_merge"] == no_merge


def test_a_warm_start_does_not_merge(early_merging, train):
    assert set(topics_by_iteration(train(iterations=9, start_from=train(iterations=9)))) == {5}


def test_stopping_early_waits_for_the_merges(train, monkeypatch):
    """A plain chain would have stopped before the first."""
    monkeypatch.setattr(merging, "ROUNDS", range(150, 200, 10))
    model = train(iterations=400, held_out=0.2, stop_early=True)
    assert topics_by_iteration(model)[-40:] == [5] * 40 and len(model.history) < 400


def planted_counts(seed, topics, documents, length):
    """Each topic owns 20 words. The topics differ in size, and most documents have one or two."""
    rng = np.random.default_rng(seed)
    mixtures = rng.dirichlet(np.linspace(0.04, 0.12, topics), documents)
    within = 1 / np.arange(2, 22)
    chances = np.einsum("dt,w->dtw", mixtures, within / within.sum()).reshape(documents, -1)
    return csr_array(rng.multinomial(length, chances))


def test_the_estimator_merges_as_train_does(early_merging, train, client, tmp_path):
    counts = planted_counts(0, 5, 200, 30)
    corpus = gf.prepare(counts, tmp_path / "corpus", client=client)
    for no_merge in False, True:
        lda = gf.LDA(5, max_iter=9, random_state=1, no_merge=no_merge, device="cpu").fit(counts)
        expected = train(corpus, iterations=9, no_merge=no_merge).word_topic.toarray()
        assert np.allclose(lda.components_.T - lda.topic_word_prior_, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("documents", "length"), [(2000, 8), (500, 60)])
def test_nineteen_of_twenty_seeds_find_every_planted_topic(documents, length):
    def finds_all(seed):
        lda = gf.LDA(10, random_state=seed, n_jobs=1, device="cpu").fit(
            planted_counts(seed, 10, documents, length)
        )
        owned = lda.components_.reshape(10, 10, 20).sum(axis=2)
        is_pure = owned.max(axis=1) > 0.8 * owned.sum(axis=1)
        return is_pure.all() and len(set(owned.argmax(axis=1))) == 10

    assert sum(map(finds_all, range(20))) >= 19
