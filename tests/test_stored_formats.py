"""What a release has stored opens, whole, in every later one. Add fixtures; never remake them."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._locations import locate
from gibbsflow._preparing.encode import Encoder
from gibbsflow._store.manifests import CheckpointManifest, CorpusManifest, ModelManifest
from gibbsflow._training import recipe

SETTINGS = {"topics": 3, "held_out": 0.2, "topic_names": {0: "First"}, "device": "cpu", "workers": 1}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "fixtures/format-1", tmp_path, dirs_exist_ok=True)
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
    monkeypatch.setattr(recipe, "LAGGING_TOKENS", 0)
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
def test_a_manifest_is_written_as_it_was_read(stored, folder, schema):
    path = stored / folder / f"{schema.kind}.json"
    before = path.read_bytes()
    schema.read(locate(folder)).write(locate(folder))
    assert path.read_bytes() == before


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


def test_a_pickled_corpus_and_model_keep_their_manifests_as_plain_json(stored):
    corpus, model = gf.Corpus("corpus"), gf.load("model")
    for opened, kind in ((corpus, "corpus"), (model, "model")):
        manifest = json.loads((stored / kind / f"{kind}.json").read_text())
        assert json.loads(json.dumps(opened.__getstate__()["_manifest"])) == manifest
        assert repr(pickle.loads(pickle.dumps(opened))) == repr(opened)


def test_a_model_is_named_without_training(stored):
    before = gf.load("model")
    counts = before.word_topic
    named = gf.train("corpus", "model", topic_names={2: "Third"})
    assert named.topics["name"].to_pylist() == ["First", None, "Third"]
    assert named.history.equals(before.history) and not (named.word_topic != counts).nnz
    assert named.document_topics["name"].to_pylist()[:5] == [None, None, "Third", "Third", "First"]


@pytest.fixture
def second_format(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "fixtures/format-2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["covariates", "embeddings"])
def test_a_model_with_a_prior_for_each_document(second_format, name):
    model = gf.load(name)
    inferred = model.infer(pq.read_table("documents.parquet"))
    assert inferred.any() and inferred == pytest.approx(model.mixtures.toarray(), abs=1e-6)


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
