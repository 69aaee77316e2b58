"""What training does, and says, when the job leaves it the choice."""

import logging
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gibbsflow as gf
from gibbsflow._analysis.evaluation.quality import topic_quality
from gibbsflow._inference.priors import labels
from gibbsflow._jobs import checkpoint
from gibbsflow._settings.training import Training
from gibbsflow._training import config
from gibbsflow._training.config import SamplerConfig

UNCODED = Path(__file__).parents[1] / "faults" / "labels_uncoded_theme.csv"


@pytest.fixture(scope="module")
def partly_coded(prepare):
    return prepare(UNCODED, keep_column=["theme", "code"])


def test_a_theme_that_no_one_coded_gets_no_label(partly_coded, client, tmp_path):
    model = gf.train(partly_coded, tmp_path, label_column="code", iterations=100, client=client, workers=1)
    rows = model.document_topics.to_pandas()
    is_uncoded = rows.theme == "space"
    assert rows.predicted_label[is_uncoded].isna().mean() > 0.85
    assert (rows.predicted_label == rows.theme)[~is_uncoded].mean() > 0.9


def test_a_job_that_began_without_spare_topics_goes_on_so(
    partly_coded, client, tmp_path, monkeypatch, caplog
):
    def run():
        settings = {"label_column": "code", "iterations": 4, "checkpoint_every": 2, "workers": 1}
        return gf.train(partly_coded, tmp_path / "model", client=client, **settings)

    def save_and_stop(*arguments, save=checkpoint.CheckpointFolder.save):
        save(*arguments)
        raise ZeroDivisionError

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(labels, "_spare_for", lambda *_: 0)
        patch.setattr(checkpoint.CheckpointFolder, "save", save_and_stop)
        run()
    with caplog.at_level(logging.INFO):
        assert not run().topics["name"].null_count and "Resuming from iteration 2" in caplog.text
        assert not run().topics["name"].null_count and "up to date" in caplog.text


@pytest.mark.parametrize(
    ("documents", "tokens", "fixed", "waves"),
    [(1000, 6000, False, 8), (1000, 6000, True, 2), (1000, 43_000, False, 2), (10**6, 6 * 10**6, False, 2)],
)
def test_only_a_small_corpus_of_short_texts_has_more_waves(documents, tokens, fixed, waves):
    assert SamplerConfig.of(Training(fixed_priors=fixed), documents, tokens, 100).waves == waves


def test_short_texts_learn_the_alpha_of_a_chain_with_fresh_counts(monkeypatch):
    rng = np.random.default_rng(0)
    phi = np.kron(np.eye(5), rng.dirichlet(np.full(20, 3.0)))
    counts = csr_array(rng.multinomial(4, rng.dirichlet(np.full(5, 0.3), 1500) @ phi))

    def alpha():
        return np.sum(gf.LDA(5, max_iter=300, random_state=0).fit(counts).doc_topic_prior_)

    learned = alpha()
    monkeypatch.setattr(config, "_FINE_WAVES", 2)
    with_two = alpha()
    monkeypatch.setattr(config, "_FINE_WAVES", 16)
    assert with_two < 0.95 * learned and learned == pytest.approx(alpha(), rel=0.07)


def test_a_run_ends_by_naming_its_flagged_topics(client, tmp_path, caplog):
    rng = np.random.default_rng(0)
    themes = [
        ["apple", "pear", "plum", "fig"],
        ["the", "of", "and", "it", "is", "to", "in", "that", "was", "he"],
    ]
    texts = [" ".join(rng.choice(themes[row % 2], 20)) for row in range(200)]
    settings = {"topics": 12, "iterations": 150, "stop_words": "none", "max_df": 1.0, "workers": 1}
    with caplog.at_level(logging.INFO, "gibbsflow"):
        gf.run(texts, tmp_path, client=client, **settings)
        for part in "empty: topic", "Duplicates: topic", "--merge", "Junk: topic", "--drop":
            assert part in caplog.text
        flags = topic_quality(gf.load(tmp_path / "model")._stored)["flags"].to_pylist()
        distinct = sum("dead" not in each and "duplicate" not in each for each in flags)
        assert f"Only {distinct} of the 12 topics are distinct, so --topics {distinct} would" in caplog.text
        caplog.clear()
        gf.run(texts, tmp_path, client=client, **settings)
        gf.train(tmp_path / "corpus", tmp_path / "model", client=client, topics=12, iterations=150)
    assert "up to date" in caplog.text and " topics: " not in caplog.text


@pytest.mark.parametrize(("workers", "expected"), [(None, 1), (2, 2)])
def test_a_small_corpus_of_short_texts_trains_on_one_cpu_worker(client, tmp_path, workers, expected):
    settings = {"topics": 2, "iterations": 2, "device": "cpu", "workers": workers}
    model = gf.run(["army navy war", "bank money tax"] * 10, tmp_path, client=client, **settings)
    assert len(model._stored.manifest.hardware.workers) == expected
