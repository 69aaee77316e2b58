"""What a release has stored opens, whole, in every later one. Add fixtures; never remake them."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._locations import locate
from gibbsflow._preparing.encode import Encoder
from gibbsflow._store.manifests import FORMAT_VERSION, CheckpointManifest, CorpusManifest, ModelManifest
from gibbsflow._training import config

SETTINGS = {"topics": 3, "held_out": 0.2, "topic_names": {0: "First"}, "device": "cpu", "workers": 1}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_corpus(stored):
    corpus = gf.Corpus("corpus")
    assert (len(corpus), corpus.tokens, len(corpus.vocabulary)) == (20, 260, 60)
    assert corpus.decode(corpus[0])[:4] == ["congress", "constitute", "give", "congress"]
    assert sum(map(len, corpus)) == 260


def test_a_model(stored, client):
    model = gf.load("model")
    assert (model.word_topic.sum(), model.word_topic.nnz, len(model.history)) == (220, 84, 25)
    first = model.topics.to_pylist()[0]
    assert (first["name"], first["words"][:3]) == ("First", ["nation", "people", "use"])
    assert model.document_topics["top_topic"].to_pylist()[:5] == [1, 1, 2, 2, 0]
    assert model.infer(["Nations and peoples"])[0].argmax() == 0  # Its text is still stemmed.
    gf.report(model, "report.html", time_column="year", client=client)
    assert "First" in Path("report.html").read_text()


def test_a_model_of_the_first_release_neither_strips_nor_segments(stored):
    encoder = Encoder(locate("model"), gf.load("model")._stored.manifest.text)
    found = encoder.encode(["<b>@nation</b>", "我们今天去公园散步"]).to_pydict()
    assert (list(map(len, found["words"])), found["unknown"]) == ([1, 0], [0, 1])


def test_a_model_goes_on(stored, client, caplog):
    with caplog.at_level(logging.INFO):
        model = gf.train("corpus", "model", client=client, iterations=27, **SETTINGS)
    assert "Resuming from iteration 25" in caplog.text
    assert (len(model.history), model.word_topic.sum()) == (27, 220)


def test_a_checkpoint_with_changes_on_their_way(stored, client, caplog, monkeypatch):
    monkeypatch.setattr(config, "LAGGING_TOKENS", 0)
    saved = pq.read_table("late.checkpoint/assignments")
    with caplog.at_level(logging.INFO):
        model = gf.train("corpus", "late", client=client, iterations=5, **SETTINGS)
    assert "Resuming from iteration 5" in caplog.text
    assert pq.read_table(model.path / "assignments").equals(saved)
    assert model.word_topic.sum() == 220 and (model.word_topic.data > 0).all()


@pytest.mark.parametrize(("kind", "open_it"), [("corpus", "Corpus"), ("model", "load")])
def test_a_format_from_the_future_is_refused(stored, kind, open_it):
    manifest = stored / kind / f"{kind}.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 999}))
    with pytest.raises(gf.InputError, match="format version 999.*Upgrade gibbsflow"):
        getattr(gf, open_it)(kind)


MANIFESTS = [("corpus", CorpusManifest), ("model", ModelManifest), ("late.checkpoint", CheckpointManifest)]


@pytest.mark.parametrize(("folder", "schema"), MANIFESTS)
def test_a_manifest_of_format_1_is_written_again_as_the_newest_and_loses_nothing(stored, folder, schema):
    path = stored / folder / f"{schema.kind}.json"
    before, manifest = json.loads(path.read_text()), schema.read(locate(folder))
    manifest.write(locate(folder))
    after = json.loads(path.read_text())
    assert after["format_version"] == FORMAT_VERSION and schema.read(locate(folder)) == manifest
    for settings in (after.get("settings", {}), after.get("corpus", {}).get("settings", {})):
        if "tokenizer" in settings:
            assert (settings.pop("strip"), settings.pop("language")) == (["none"], "en")
    assert before.items() <= (after | {"format_version": 1}).items()


@pytest.mark.parametrize(("folder", "schema"), MANIFESTS)
def test_a_missing_or_mistyped_field_is_damage(stored, folder, schema):
    path = stored / folder / f"{schema.kind}.json"
    fields = json.loads(path.read_text())
    for name in fields:
        without = {key: value for key, value in fields.items() if key != name}
        mistyped = fields | {name: [[None]]}
        for damaged in [mistyped] if name == "files" else [mistyped, without]:
            path.write_text(json.dumps(damaged))
            with pytest.raises(gf.InputError, match=f"{path.name} is damaged .{name}"):
                schema.read(locate(folder))


def without_field(path, name):
    fields = json.loads(path.read_text())
    del fields[name]
    path.write_text(json.dumps(fields))


def test_a_damaged_checkpoint_is_not_passed_over(stored, client):
    without_field(stored / "late.checkpoint/checkpoint.json", "priors")
    with pytest.raises(gf.InputError, match="checkpoint.json is damaged"):
        gf.train("corpus", "late", client=client, iterations=5, **SETTINGS)
    assert len(gf.train("corpus", "late", client=client, iterations=5, force=True, **SETTINGS).history) == 5


def test_training_again_mends_a_damaged_model(stored, client):
    without_field(stored / "model/model.json", "priors")
    with pytest.raises(gf.InputError, match="model.json is damaged"):
        gf.train("corpus", "model", client=client, start_from="model", **SETTINGS)
    assert len(gf.train("corpus", "model", client=client, iterations=2, **SETTINGS).history) == 2


def test_a_pickle_names_only_public_classes(stored):
    for opened in (gf.Corpus("corpus"), gf.load("model")):
        pickled = pickle.dumps(opened)
        assert b"gibbsflow._" not in pickled and repr(pickle.loads(pickled)) == repr(opened)


def test_a_model_is_named_without_training(stored):
    before = gf.load("model")
    counts = before.word_topic
    named = gf.train("corpus", "model", topic_names={2: "Third"})
    assert named.topics["name"].to_pylist() == ["First", None, "Third"]
    assert named.history.equals(before.history) and not (named.word_topic != counts).nnz
    assert named.document_topics["name"].to_pylist()[:5] == [None, None, "Third", "Third", "First"]


@pytest.fixture
def second_format(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["covariates", "embeddings"])
def test_a_model_with_a_prior_for_each_document(second_format, name):
    model = gf.load(name)
    inferred = model.infer(pq.read_table("documents.parquet"))
    has_words = model.document_topics["tokens"].to_numpy() > 0
    distances = np.abs(inferred - model.mixtures.toarray())[has_words].sum(axis=1) / 2
    assert distances.mean() < 0.05  # An earlier release's chains drew the stored ones.


def test_an_edited_model_with_labels(second_format):
    model = gf.load("labels")
    assert model.topics.select(["topic", "name"]).to_pydict() == {
        "topic": [1, 3, 4, 5],
        "name": ["b", "d", "e", "Free"],
    }
    assert not model.infer(pq.read_table("documents.parquet"))[:, [0, 2]].any()
    assert gf.edit(model, undo=True).word_topic.sum() == gf.Corpus("corpus").tokens


def test_a_checkpoint_with_coefficients(second_format, client, caplog):
    settings = {"topics": 6, "iterations": 25, "covariates": "group + bs(x, df=4)", "device": "cpu"}
    with caplog.at_level(logging.INFO):
        model = gf.train("corpus", "stopped", client=client, **settings)
    assert "Resuming from iteration 22" in caplog.text
    assert model.coefficients.equals(gf.load("covariates").coefficients)


def test_a_checkpoint_from_before_merging_goes_on_as_a_plain_chain(second_format, client, caplog):
    settings = {"topics": 6, "iterations": 500, "covariates": "group + bs(x, df=4)", "device": "cpu"}
    with caplog.at_level(logging.INFO):
        model = gf.train("corpus", "stopped", client=client, workers=1, **settings)
    assert "Resuming from iteration 22" in caplog.text
    assert model.history["topics"].to_pylist() == [6] * 500 and model._stored.is_plain


@pytest.fixture
def third_format(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-3", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_model_with_acronyms_boilerplate_and_a_drop(third_format):
    model, texts = gf.load("model"), pq.read_table("documents.parquet")["text"].to_pylist()
    rows = model.document_topics.slice(0, 3).to_pydict()
    assert (rows["name"], np.round(rows["dropped"]).tolist()) == (["fruit", None, "bank"], [0, 1, 0])
    assert model.infer(texts[:3]).round().tolist() == model.mixtures[:3].toarray().round().tolist()
    encoded = Encoder(model.path, model._stored.manifest.text).encode(texts[:1])
    words = model.vocabulary["word"].take(encoded["words"][0].values).to_pylist()
    assert (words[0], len(words), encoded["unknown"].to_pylist()) == ("WHO", 14, [0])


def test_a_corpus_with_unknown_words_and_the_hashes_of_its_texts(third_format, client):
    assert gf.infer("divided", "corpus", "labels", client=client)["unknown_tokens"] == 1
    hashes = pq.read_table("corpus/hashes")
    gf.prepare(
        "documents.parquet", "again", keep_column=["theme"], min_df=2, max_df=1.0, dedupe=True, client=client
    )
    assert pq.read_table("again/hashes").equals(hashes)  # Or a later night would not know its copies.


def test_a_merged_model_with_labels_fits_and_sub_topics(third_format):
    model, texts = gf.load("divided"), pq.read_table("documents.parquet")["text"].to_pylist()
    assert model.history["topics"].to_pylist()[::449] == [9, 3]
    assert model.topics["documents"].to_pylist() == [22, 22, 22]
    assert model.subtopics.select(["topic", "name", "documents"]).to_pydict() == {
        "topic": [0, 0, 1, 1, 2, 2],
        "name": [None, "Second", None, None, None, None],
        "documents": [15, 7, 22, 0, 22, 0],
    }
    rows = model.document_topics
    assert rows["fit"].to_pylist()[:2] == pytest.approx([-2.735, -2.717], abs=1e-3)
    assert model.infer(texts, subtopics=True).argmax(axis=1).tolist() == rows["top_subtopic"].to_pylist()

    edited = gf.edit(model, drop=[1])  # It labels the topics again, from the stored spellings.
    assert "town help desk" in edited.topics["label"][0].as_py()
    assert edited.subtopics["subtopic"].to_pylist() == [0, 1, 4, 5]
    assert "Second" in gf.report(edited, "report.html").read_text()


def test_sub_topics_go_on_in_a_warm_start(third_format, client):
    settings = {"start_from": "divided", "subtopics": 2, "iterations": 5, "device": "cpu", "workers": 1}
    assert gf.train("corpus", "next", client=client, **settings).subtopics["name"][1].as_py() == "Second"


def test_a_checkpoint_between_merges(third_format, client, caplog):
    """It has 7 of its first 12 topics. A change to the schedule would leave such checkpoints behind."""
    settings = {"topics": 4, "device": "cpu", "workers": 1, "client": client}
    with caplog.at_level(logging.INFO):
        model = gf.train("corpus", "merging", **settings)
    assert "Resuming from iteration 280" in caplog.text
    assert not (model.word_topic != gf.train("corpus", "whole", **settings).word_topic).nnz


def test_a_checkpoint_with_spare_topics_and_the_labels_of_copies(third_format, client, caplog):
    with caplog.at_level(logging.INFO):
        model = gf.train(
            "corpus", "stopped", client=client, label_column="theme", iterations=25, device="cpu"
        )
    assert "Resuming from iteration 10" in caplog.text
    assert not (model.word_topic != gf.edit("model", undo=True).word_topic).nnz
