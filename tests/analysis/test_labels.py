"""Labels, the counts of documents, and the flags that go with them."""

import csv
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array

import gibbsflow as gf
from gibbsflow._analysis.evaluation.quality import topic_quality
from gibbsflow._analysis.labels import spellings
from gibbsflow._analysis.labels.choice import choose_labels
from naming import Scripted
from nights import SETTINGS, write_night

THEMES = [
    ["New York", "subways", "Statue of Liberty"],
    ["NASA", "rockets", "solar panels"],
    ["Wi-Fi", "passwords", "iPhone"],
]
SEEDS = {
    "a": ["york", "subways", "statue"],
    "b": ["nasa", "rockets", "solar"],
    "c": ["wi", "passwords", "iphone"],
}
LINKS = ["and then the", "but also some", "or even the", ", as with the"]


def texts_of(themes, count=180):
    draw = random.Random(0)
    return [
        "So the " + " ".join(f"{term} {draw.choice(LINKS)}" for term in draw.choices(theme, k=8))
        for theme in themes * (count // len(themes))
    ]


def run(client, texts, folder, **settings):
    usual = {"topics": 3, "iterations": 40, "language": "en", "strip": "none", "workers": 1}
    usual |= {"alpha": 0.01, "fixed_priors": True}
    return gf.run(texts, folder, client=client, **usual | settings)


def terms(model):
    return sorted(sorted(label.split(", ")) for label in model.topics["label"].to_pylist())


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    return run(client, texts_of(THEMES), tmp_path_factory.mktemp("labels"), stem="en", seed_words=SEEDS)


def test_labels_are_phrases_in_the_spelling_of_the_text(model):
    assert terms(model) == sorted(map(sorted, THEMES))
    stored = pq.read_table(model.path / "topics.parquet")
    assert stored.equals(model.topics) and stored["documents"].to_pylist() == [60, 60, 60]


@pytest.mark.parametrize(
    ("themes", "settings"),
    [
        (THEMES[:2], {"phrases": True, "workers": 2}),
        ([["亚马逊雨林", "气温", "森林"], ["欧洲议会", "条约", "法律"]], {"language": "zh,en"}),
    ],
)
def test_joined_and_unspaced_words(client, tmp_path, themes, settings):
    assert terms(run(client, texts_of(themes), tmp_path, topics=2, **settings)) == sorted(map(sorted, themes))


def test_an_edit_labels_and_counts_again_without_the_corpus(model, tmp_path):
    shutil.copytree(model.path, tmp_path / "alone")
    merged = gf.edit(tmp_path / "alone", merge=[[0, 1]], name={2: "Mine"})
    own = [set(label.split(", ")) for label in model.topics["label"].to_pylist()]
    assert set(merged.topics["label"][0].as_py().split(", ")) < own[0] | own[1]
    assert merged.topics["documents"].to_pylist() == [120, 60]
    assert gf.plot_topics(merged, [2]).axes[0].get_title().startswith("2: Mine")
    columns = ["documents", "label"]
    assert gf.edit(merged, undo=True).topics.select(columns).equals(model.topics.select(columns))


def test_no_excerpts_leaves_only_words(client, model, data_of, tmp_path):
    page = gf.report(model, tmp_path / "private.html", no_excerpts=True)
    assert not any(text in page.read_text("utf-8") for text in ("New York", "of Liberty", "solar panels"))
    private = run(client, texts_of(THEMES), tmp_path / "out", stem="en", seed_words=SEEDS, no_excerpts=True)
    assert not (private.path / spellings.FILE).exists()
    assert {term for each in terms(private) for term in each} <= set(private.vocabulary["word"].to_pylist())
    assert [topic["label"] for topic in data_of(page)["topics"]] == private.topics["label"].to_pylist()


@pytest.mark.parametrize("no_excerpts", [False, True])
def test_a_prompt_has_phrases_only_with_excerpts(model, tmp_path, no_excerpts):
    llm = Scripted()
    gf.name(gf.edit(model.save(tmp_path), name={0: ""}), llm, no_excerpts=no_excerpts)
    [prompt] = llm.prompts
    assert ('"New York"' in prompt) == ("Liberty" in prompt) == (not no_excerpts)


def test_a_phrase_quotes_no_single_text_and_no_stop_word_of_the_user(client, tmp_path):
    texts = ["call Smith today " + each for each in texts_of(THEMES, 30)] + ["So NASA passwords leak"] * 9
    model = run(client, texts, tmp_path, iterations=2, extra_stop_words=["smith"], max_df=1.0)
    stored = pq.read_table(model.path / spellings.FILE)["text"].to_pylist()
    assert "New York" in stored and not [text for text in stored if "Smith" in text or "NASA pass" in text]


def test_the_sample_is_bounded_and_reaches_the_last_rows(model, monkeypatch):
    monkeypatch.setattr(spellings, "_STRETCHES", 3)
    monkeypatch.setattr(spellings, "_STRETCH", 4)
    corpus = model._stored.training_corpus()
    parts = [part._replace(expired=part.first + np.arange(part.documents) < 20) for part in corpus.parts]
    assert spellings.sample_excerpts(corpus, parts, 3).to_pylist() == [
        texts_of(THEMES)[first + row] for first in (20, 98, 176) for row in range(4)
    ]


def test_labels_depend_neither_on_the_workers_nor_on_the_parts(client, tmp_path, monkeypatch, partition_size):
    monkeypatch.setattr(spellings, "_STRETCHES", 4)
    monkeypatch.setattr(spellings, "_STRETCH", 25)
    monkeypatch.setattr(spellings, "_MOST_EXCERPTS", 40)
    whole = run(client, texts_of(THEMES), tmp_path / "whole")
    partition_size(2000)
    cut = run(client, texts_of(THEMES), tmp_path / "cut", workers=3)
    assert len(whole._stored.manifest.parts) == 1 < len(cut._stored.manifest.parts)
    assert cut.topics.equals(whole.topics) and any("New York" in each for each in terms(cut))
    assert pq.read_table(cut.path / spellings.FILE).equals(pq.read_table(whole.path / spellings.FILE))


def test_text_that_has_left_the_window_gives_no_phrases(client, tmp_path):
    texts = texts_of(THEMES[:1], 30) + texts_of(THEMES[1:], 60)
    dates = np.arange("2024-01-01", "2024-01-04", dtype="M8[D]").repeat(30)
    write_night(tmp_path / "in", 0, ["any"] * 90, text=texts, date=dates)
    model = run(client, tmp_path / "in", tmp_path / "out", incremental=True, time_column="date", window="1d")
    stored = pq.read_table(model.path / spellings.FILE)["text"].to_pylist()
    assert "solar panels" in stored and not {"New York", "Statue of Liberty"} & set(stored)


def test_topics_with_the_same_words_have_different_labels(model):
    words = ["apple", "apples", "pear", "plum", "fig"]
    counts = np.array([[9, 8, 7, 6, 5]] * 9 + [[0] * 5]).T
    topics = pa.table({"topic": np.arange(10), "share": counts.sum(axis=0), "words": [words] * 9 + [[]]})
    labels = choose_labels(
        topics, csr_array(counts), pa.table({"word": words}), model._stored.manifest.text, None
    )
    assert len(set(labels)) == 10 and (labels[0], labels[-1]) == ("apple, pear, plum", "no words")


@pytest.mark.parametrize("name", ["format-1/model", "format-1-run/model", "format-2/labels"])
def test_a_model_of_an_earlier_release_has_titles_and_counts(command, name):
    folder = Path(__file__).parents[1] / "fixtures" / name
    leading = gf.load(folder).document_topics["top_topic"].to_pylist()
    for topic in command("topics", folder, "--json")["topics"]:
        assert topic["label"] == (", ".join(topic["words"][:3]) or "no words")
        assert topic["documents"] == leading.count(topic["topic"])


def test_no_excerpts_takes_the_phrases_out_though_no_file_is_new(client, tmp_path):
    write_night(tmp_path / "in", 0, ["any"] * 60, text=texts_of(THEMES, 60))
    before = run(client, tmp_path / "in", tmp_path / "out", incremental=True)
    assert "New York" in str(terms(before))
    after = run(client, tmp_path / "in", tmp_path / "out", incremental=True, no_excerpts=True)
    assert not (after.path / spellings.FILE).exists()
    assert {term for each in terms(after) for term in each} <= set(after.vocabulary["word"].to_pylist())


def test_nights_add_to_the_counts(client, tmp_path):
    for night in range(3):
        write_night(tmp_path / "in", night)
        model = gf.run(tmp_path / "in", tmp_path / "out", client=client, workers=1, **SETTINGS)
        if night == 1:
            gf.edit(model, merge=[[2, 0]])
    leading = np.bincount(model.document_topics["top_topic"].to_numpy())
    assert model.topics["documents"].to_pylist() == leading[1:].tolist() and leading.sum() == 180


def test_copies_and_passages_count_alike_everywhere(client, command, data_of, tmp_path):
    out, texts = tmp_path / "out", [*texts_of(THEMES, 60), *texts_of(THEMES, 12), ""]
    model = gf.edit(run(client, texts, out, dedupe=True, passage_length=6, seed_words=SEEDS), drop=[1])
    leading = model.document_topics["top_topic"].to_pylist()
    expected = [leading.count(0), leading.count(2)]
    assert len(leading) > len(texts) and all(expected)
    assert [topic["documents"] for topic in command("topics", out, "--json")["topics"]] == expected
    assert [topic["leads"] for topic in data_of(out / "report.html")["topics"]] == expected
    gf.export(model, tmp_path / "csv", format="csv")
    rows = csv.DictReader((tmp_path / "csv/topics.csv").read_text("utf-8-sig").splitlines())
    assert [int(row["documents"]) for row in rows] == expected


def test_a_topic_of_fillers_is_junk_and_one_of_copies_is_not_dead(client, tmp_path):
    fillers = ["think", "know", "people", "time", "good", "way", "want", "see", "make", "go"]
    texts = texts_of([THEMES[0], fillers], 1500) + ["Out of office until Monday"] * 52
    seeds = {"a": SEEDS["a"], "b": fillers, "c": ["office", "monday"]}
    model = run(client, texts, tmp_path, dedupe=True, min_df=1, max_df=1.0, seed_words=seeds)
    found = topic_quality(model._stored).to_pydict()
    assert model.topics["share"][2].as_py() < 0.02 / 3 and model.topics["documents"][2].as_py() == 52
    assert found["flags"] == [[], ["junk"], []]
    assert sorted(found["remedy"][1].removeprefix("--extra-stop-words ").split(",")) == sorted(fillers)
