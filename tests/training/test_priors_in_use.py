"""What users do with a model whose documents have their own priors: edit it, export it, and go on from it."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from knowing import SOURCES, known_documents

WORDS = {"stop_words": "none", "max_df": 1.0}


def coded(codes):
    return known_documents(60).append_column("code", pa.array(np.resize(codes, 60)))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_run_keeps_the_columns_of_the_model_that_it_starts_from(train, known, client, source):
    earlier = train(known, iterations=2, **source)
    later = gf.run(known_documents(60), start_from=earlier.path, iterations=2, client=client, **WORDS)
    assert later._stored.manifest.source == earlier._stored.manifest.source
    assert later.infer(known_documents(1)[:0]).shape == (0, 5)


def test_vectors_keep_their_weight_whatever_the_earlier_model_learned(train, known):
    later = train(known, iterations=2, start_from=train(known, iterations=2), **SOURCES["embeddings"])
    assert later.topics["alpha"].to_numpy().sum() == pytest.approx(4)


def test_predicted_labels_follow_merges_and_drops(train, known, client, tmp_path):
    model = train(known, iterations=5, label_column="theme", topics=6)
    edited = gf.edit(model, merge=[[1, 0], [5, 3]], drop=[2])
    gf.infer(edited, known_documents(50), tmp_path / "inferred", client=client)
    for rows in edited.document_topics, pq.read_table(tmp_path / "inferred"):
        pairs = zip(rows["top_topic"].to_pylist(), rows["predicted_label"].to_pylist(), strict=True)
        assert set(pairs) - {(None, None)} == {(1, "b"), (4, "e"), (5, "d")}


def test_a_document_without_words_keeps_the_topics_of_its_vector(train, known, tmp_path):
    model = train(known, iterations=5, **SOURCES["embeddings"])
    is_wordless = model.document_topics["tokens"].to_numpy() == 0
    [path] = gf.export(model, tmp_path / "vis.json", format="pyldavis")
    np.testing.assert_allclose(
        json.loads(path.read_text())["doc_topic_dists"], model.mixtures.toarray(), 1e-6
    )

    rows = gf.edit(model, merge=[[0, 1]]).document_topics.filter(is_wordless)
    assert set(rows["tokens"].to_pylist()) == {0} and not rows["top_topic"].null_count


def test_seed_words_under_a_number_go_to_the_label(train, prepare):
    corpus = prepare(coded([1, 2, 5]), keep_column=["code"])
    model = train(corpus, iterations=2, label_column="code", seed_words={1: ["a0"], 5: ["b0"], 4: ["c0"]})
    assert model._stored.manifest.seeded == {"1": 0, "5": 2, "4": 4}


def test_a_column_of_earlier_predictions_is_refused(train, known, prepare, client, tmp_path):
    documents = known_documents(60).append_column("predicted_label", pa.repeat("a", 60))
    with pytest.raises(gf.InputError, match="adds its own"):
        train(prepare(documents, keep_column=["theme", "predicted_label"]), label_column="theme")
    model = train(known, iterations=2, label_column="theme")
    with pytest.raises(gf.InputError, match="adds its own"):
        gf.infer(model, documents, tmp_path / "inferred", keep_column=["predicted_label"], client=client)


@pytest.mark.parametrize("written", ["['a', 'b']", '["a"]', "[1, 2]", "[]", 'c("a", "b")'])
def test_lists_that_were_written_as_text_are_refused(train, prepare, written):
    with pytest.raises(gf.InputError, match="lists as text"):
        train(prepare(coded(["[deleted]", written]), keep_column=["code"]), label_column="code")


def test_what_may_be_misread_gets_a_warning(train, prepare, caplog):
    corpus = prepare(coded(["a", "b", "a, b", "B", "c, d"]), keep_column=["code"], group=2)
    train(corpus, iterations=1, label_column="code")
    for message in (
        "'a, b' counts as one",
        "'B' and 'b' count as two",
        "only the first document of each group",
    ):
        assert message in caplog.text


def test_covariates_that_were_not_learned_or_not_given_get_a_warning(train, known, client, caplog):
    model = train(known, iterations=2, covariates="group")
    assert "need --iterations 200" in caplog.text
    gf.evaluate(model, pa.table({"text": [["a1", "a2"]], "group": ["unheard of"]}), client=client)
    assert "1 of the documents lack a covariate" in caplog.text


def test_a_nights_new_label_takes_the_topic_of_its_name(client, tmp_path):
    (tmp_path / "in").mkdir()
    settings = {"incremental": True, "label_column": "code", "topics": 3, "iterations": 2, "client": client}
    for night, codes in enumerate([["a", "b"], ["c"]]):
        pq.write_table(coded(codes), tmp_path / f"in/{night}.parquet")
        model = gf.run(tmp_path / "in", tmp_path / "job", topic_names={2: "c"}, **settings, **WORDS)
    assert set(model.document_topics["predicted_label"][60:].drop_null().to_pylist()) == {"c"}
