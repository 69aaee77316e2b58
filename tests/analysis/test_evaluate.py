import importlib.util
import sys
from xml.etree import ElementTree

import matplotlib.style
import numba
import numpy as np
import pyarrow.parquet as pq
import pytest
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel

import gibbsflow as gf
from gibbsflow._analysis.evaluation import coherence
from gibbsflow._analysis.evaluation.quality import topic_quality
from gibbsflow._jobs.choose_k import recommend
from gibbsflow._output.figures.choose_k import plot

GONE = {"path": "/nowhere/corpus", "fingerprint": "", "settings": {}, "dropped": None}


@pytest.mark.parametrize(("ours", "theirs"), [("npmi", "c_npmi"), ("umass", "u_mass")])
def test_coherence_is_gensims(planted, altered, client, ours, theirs):
    counts = np.random.default_rng(1).permutation(108).reshape(36, 3) + 1  # Some pairs never meet.
    texts = [planted.corpus.decode(words) for words in planted.corpus]
    topics = [planted.corpus.decode(np.argsort(-column)[:12]) for column in counts.T]
    options = {"coherence": theirs, "topn": 12, "window_size": 1000, "processes": 1}
    expected = CoherenceModel(topics=topics, texts=texts, dictionary=Dictionary(texts), **options)
    found = gf.evaluate(altered(counts), planted.source, client=client, top_words=12)
    assert found["topics"][ours].to_numpy() == pytest.approx(expected.get_coherence_per_topic(), abs=1e-9)
    assert found[ours] == pytest.approx(expected.get_coherence(), abs=1e-9)
    assert found["diversity"] == len(set(sum(topics, []))) / 36


def test_pairs_are_counted_across_blocks_of_documents(monkeypatch):
    monkeypatch.setattr(coherence, "_FLAGS_AT_ONCE", 1)
    random = np.random.default_rng(0)
    lengths, grid = random.integers(0, 9, 200), np.array([[3, 0, 9], [9, 5, -1]])
    words = random.integers(0, 10, lengths.sum())
    texts = [set(each) for each in np.split(words, np.cumsum(lengths)[:-1])]
    pairs = list(zip(*np.tril_indices(3), strict=True))
    expected = [[sum({row[i], row[j]} <= text for text in texts) for i, j in pairs] for row in grid]
    assert coherence.count_together(grid, lengths, words, 10).tolist() == expected


def test_words_missing_from_the_reference_get_the_lowest_score(planted, client):
    found = gf.evaluate(planted.model, ["wara warb zebra"] * 2, client=client, top_words=2)
    assert found["topics"]["npmi"].to_pylist() == [-1, 1, -1]
    assert found["topics"]["umass"].to_numpy() == pytest.approx([np.log(1e-12), 0, np.log(1e-12)], abs=1e-9)
    assert found["unknown_tokens"] == 2
    assert gf.evaluate(planted.model, ["zebra"], client=client)["perplexity"] is None


def test_by_default_the_held_out_documents_are_scored(planted, command):
    found = command("evaluate", planted.model.path, "--json")
    assert (found["perplexity_on"], found["reference_documents"]) == ("held-out", 300)
    assert 0.4 < found["scored_tokens"] / (planted.corpus.tokens - planted.model.word_topic.sum()) < 0.55
    assert [topic["name"] for topic in found["topics"]] == ["=fruit", "war", None]
    assert f"Perplexity: {found['perplexity']:.1f}" in command(
        "evaluate", planted.model.path, planted.corpus.path
    )


def test_scores_do_not_depend_on_partitions_or_order(planted, client):
    assert gf.evaluate(planted.model, planted.source, client=client) == gf.evaluate(
        planted.model, planted.texts[::-1], client=client, workers=1
    )


def test_a_uniform_models_perplexity_is_the_vocabulary_size(planted, altered, client):
    found = gf.evaluate(altered(np.full((36, 3), 7)), planted.texts, client=client)
    assert found["perplexity"] == pytest.approx(36, rel=1e-5)


def test_without_its_corpus_a_model_is_judged_by_its_counts(altered, command):
    folder = altered(corpus=GONE)
    found = command("evaluate", folder, "--json")
    assert (found["perplexity"], found["npmi"], found["diversity"]) == (None, None, 1)
    assert all(topic["exclusivity"] > 0.9 for topic in found["topics"])
    assert "Diversity: 1.000" in command("evaluate", folder)


def test_flags_and_exclusivity(altered):
    counts = np.zeros((36, 7), int)
    counts[:12, 0], counts[:12, 1], counts[12:24, 2], counts[24:, 3] = 400, 500, 900, 900
    counts[:, 4], counts[0, 5] = 100, 3
    model = gf.load(altered(counts, topics=7, priors={"alpha": [0.1] * 7, "beta": 0.01}))
    found, phi = topic_quality(model._stored), model.word_probabilities
    assert found["flags"].to_pylist() == [["duplicate"], [], [], [], ["junk"], ["dead"], ["dead"]]
    assert found["duplicate_of"].to_pylist() == [1, *[None] * 6]
    assert found["exclusivity"][2].as_py() == pytest.approx((phi[2] / phi[:6].sum(axis=0))[12:22].mean())


def test_a_topic_of_stop_words_and_numbers_is_junk(client, tmp_path):
    texts = ["the of and to 1 2 3 cat"] * 3
    model = gf.run(
        texts,
        tmp_path,
        client=client,
        workers=1,
        topics=1,
        iterations=1,
        stop_words="none",
        tokenizer="whitespace",
    )
    assert topic_quality(model._stored)["flags"].to_pylist() == [["junk"]]


def test_a_junk_topic_names_the_flag_that_would_remove_it(client, tmp_path, command):
    texts = ["der und wurde nicht eine", "https www nbsp href page", "apple pear plum grape melon"]
    seeds = {text.split()[0]: text.split() for text in texts}
    settings = {"topics": 3, "iterations": 10, "alpha": 0.01, "strip": "none", "language": "en"}
    gf.run(texts * 40, tmp_path, seed_words=seeds, client=client, workers=1, **settings)
    lines = [line for line in command("evaluate", tmp_path / "model").splitlines() if "To remove" in line]
    assert lines == [
        "To remove junk topic 0, prepare the corpus with --language en,de",
        "To remove junk topic 1, prepare the corpus with --strip all",
    ]


def test_500_topics_on_20_documents(planted, client, tmp_path, caplog):
    model = gf.run(planted.texts[:20], tmp_path, client=client, workers=1, topics=500, iterations=40)
    found = gf.evaluate(model, client=client)
    topics = found["topics"].to_pandas()
    assert np.isfinite(topics[["share", "npmi", "umass", "exclusivity"]]).all(axis=None)
    assert np.isfinite([found[name] for name in ("perplexity", "npmi", "umass", "diversity")]).all()
    assert ["dead" in flags for flags in topics["flags"]] == list(topics["share"] == 0)
    assert (topics["share"] == 0).sum() > 100
    assert found["perplexity_on"] == "training" and "flatters" in caplog.text


@pytest.mark.slow
def test_perplexity_agrees_with_the_yardstick(shared, client, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("yardstick", shared / "study" / "yardstick.py")
    monkeypatch.setitem(sys.modules, "yardstick", yardstick := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(yardstick)
    yardstick._complete = numba.njit(yardstick._complete.py_func)  # Quicker to compile, and leaves no cache.
    train, test = yardstick.wiki(documents=2000)
    documents = [np.split(each.words, each.starts[1:-1]) for each in (train, test)]
    settings = {"topics": 32, "iterations": 50, "alpha": 0.1, "fixed_priors": True, "workers": 1}
    names = [str(word) for word in range(train.vocabulary_size)]
    model = gf.run(documents[0], tmp_path / "out", client=client, vocabulary=names, **settings)
    expected = yardstick.held_out_perplexity(test, model.word_topic.toarray(), 0.1, 0.01)
    assert gf.evaluate(model, documents[1], client=client)["perplexity"] == pytest.approx(expected, rel=0.04)


def test_choose_k_finds_five_planted_topics(draw, client, command, tmp_path):
    corpus, out = gf.prepare(draw(5), tmp_path / "corpus", client=client), tmp_path / "out"
    arguments = (
        "choose-k",
        corpus.path,
        "-o",
        out,
        "-k",
        "20,1,3",
        "-k",
        5,
        "--iterations",
        80,
        "--workers",
        1,
    )
    found = command(*arguments, "--json")
    perplexity = {row["topics"]: row["perplexity"] for row in found["candidates"]}
    assert list(perplexity) == [1, 3, 5, 20] and perplexity[5] < perplexity[3] < perplexity[1]
    assert found["recommended"] == len(gf.load(found["model"]).topics) == 5
    assert perplexity[5] == gf.load(found["model"]).history["held_out_perplexity"][-1].as_py()
    assert pq.read_table(out / "choose-k.parquet").to_pylist() == found["candidates"]
    picture = ElementTree.parse(found["plot"])
    for name in "perplexity", "npmi":
        assert len(picture.findall(f".//*[@id='{name}']//{{*}}use")) == 4
    assert "5 is recommended" in "".join(picture.getroot().itertext())

    trained = (out / "k-20" / "model.json").stat().st_mtime_ns
    assert "Recommended: 5 topics" in command(*arguments)
    assert (out / "k-20" / "model.json").stat().st_mtime_ns == trained


@pytest.mark.parametrize("sizes", [[7], [10, 20, 40], range(2, 200)], ids=len)
def test_the_plot_neither_follows_nor_changes_the_users_style(sizes):
    rows = [{"topics": size, "perplexity": 1000 / size, "npmi": 0.1} for size in sizes]
    plain = plot(rows, sizes[0])
    with matplotlib.style.context("ggplot"):
        theirs = matplotlib.rcParams.find_all("axes|svg")
        assert plot(rows, sizes[0]) == plain
        assert matplotlib.rcParams.find_all("axes|svg") == theirs


def test_choose_k_scores_a_corpuss_own_test_set(draw, client, tmp_path, caplog):
    corpus = gf.prepare(draw(5), tmp_path / "corpus", client=client, test_fraction=0.2)
    found = gf.choose_k(corpus, tmp_path / "out", topics=range(1, 3), iterations=20, client=client, workers=1)
    model = gf.load(found["model"])
    assert model.word_topic.sum() == corpus.tokens and "more may be better" in caplog.text
    assert (
        found["candidates"]["perplexity"][1].as_py()
        == gf.evaluate(model, corpus.test, client=client)["perplexity"]
    )


@pytest.mark.parametrize(
    ("perplexities", "npmis", "expected"),
    [
        ([900, 805, 800], [0.1, 0.1, 0.1], 10),
        ([900, 820, 800], [0.1, 0.2, 0.16], 20),
        ([900, 820, 700], [0.1, 0.2, 0.14], 10),
    ],
)
def test_the_rule(perplexities, npmis, expected):
    rows = zip([5, 10, 20], perplexities, npmis, strict=True)
    assert (
        recommend([dict(zip(("topics", "perplexity", "npmi"), row, strict=True)) for row in rows]) == expected
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-k", "5"], "at least two"),
        (["-k", "0,5"], "--topics"),
        (["-k", "a,b"], "--topics"),
        (["--held-out", "0"], "unseen"),
    ],
)
def test_choose_k_refuses_before_training(planted, command, tmp_path, flags, message):
    assert message in command("choose-k", planted.corpus.path, "-o", tmp_path / "out", *flags, status=2)
    assert not (tmp_path / "out").exists()
