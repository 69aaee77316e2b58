"""Covariates, labels and embeddings: one mechanism, through every way of training and using a model."""

import logging
import shutil
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import normalized_mutual_info_score

import gibbsflow as gf
from gibbsflow._inference.priors.sums import column_sums
from gibbsflow._inference.scorer import rows_of_each
from gibbsflow._store.corpus import read_encoded
from gibbsflow._training import capacity
from knowing import KEPT, ONE_QUICKLY, SOURCES, known_documents
from sampling import need_gpu

pytestmark = pytest.mark.usefixtures("early_learning")

every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
BRIEF = {"iterations": 7, "held_out": 0.1, "seed_words": {0: ["a1"]}}


@every_source
def test_any_number_of_workers_and_a_stop_give_one_model(train, known, same, schedule, source):
    alone = train(known, **BRIEF, **source)
    train(known, "stages", workers=3, **BRIEF | {"iterations": 5}, **source)
    staged = train(known, "stages", workers=3, **BRIEF, **source)
    same(alone, staged)
    assert np.array_equal(alone._stored.priors.weights, staged._stored.priors.weights)
    assert alone.history["held_out_perplexity"][-1] == staged.history["held_out_perplexity"][-1]


@every_source
def test_the_cutting_into_parts_does_not_matter(train, prepare, known, same, source):
    whole = prepare(known_documents(400), keep_column=KEPT)
    same(train(known, iterations=5, **source), train(whole, iterations=5, **source))


@pytest.mark.gpu
@every_source
@pytest.mark.parametrize("workers", [1, 3])
def test_the_gpu(train, known, same, schedule, source, workers):
    need_gpu()
    train(known, "gpu", device="gpu", workers=workers, **BRIEF | {"iterations": 5}, **source)
    on_gpu = train(known, "gpu", device="gpu", workers=workers, **BRIEF | {"iterations": 14}, **source)
    assert on_gpu._stored.manifest.hardware.device == "gpu"
    same(on_gpu, train(known, **BRIEF | {"iterations": 14}, **source))


@every_source
@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_streaming_from_an_earlier_model(train, known, same, source, device, monkeypatch):
    """The job does not name the source again: the earlier model's carries on."""
    if device == "gpu":
        need_gpu()
    earlier = train(known, iterations=5, **source)
    resident = train(known, iterations=22, start_from=earlier)  # It learns the priors once.
    assert resident._stored.manifest.source == earlier._stored.manifest.source

    share_of, streaming = capacity._rank_plan, {"slab_tokens": 2000, "resident_bytes": 0}
    monkeypatch.setattr(capacity, "_rank_plan", lambda *arguments: share_of(*arguments)._replace(**streaming))
    streamed = train(known, iterations=22, start_from=earlier, device=device)
    same(streamed, resident)
    np.testing.assert_allclose(streamed.history["log_likelihood"], resident.history["log_likelihood"], 1e-6)


@pytest.mark.parametrize("name", ["covariates", "embeddings"])
def test_infer_gives_training_documents_their_own_mixtures(train, known, client, tmp_path, name):
    model, documents = train(known, **SOURCES[name]), known_documents(400)
    np.testing.assert_allclose(model.infer(documents), model.mixtures.toarray(), atol=1e-6)
    pq.write_table(documents, tmp_path / "new.parquet")
    for source in tmp_path / "new.parquet", known:
        gf.infer(model, source, tmp_path / "inferred", client=client)
        rows = pq.read_table(tmp_path / "inferred")
        assert (
            rows["weights"].equals(model.document_topics["weights"]) and "vector" not in rows.column_names[:8]
        )

    with pytest.raises(gf.InputError, match="'(group|vector)'.*The model was trained with --(cov|emb)"):
        model.infer(documents.select(["text"]))
    with pytest.raises(gf.InputError, match="'(group|vector)'"):
        model.infer(["a1 a2"])


def test_what_is_known_helps_with_short_texts(train, prepare, client):
    documents, unseen = known_documents(1500, length=4), known_documents(1000, seed=1, length=4)
    corpus = prepare(documents, keep_column=KEPT)
    plain, regressed, embedded = (
        train(corpus, iterations=60, **each) for each in ({}, SOURCES["covariates"], SOURCES["embeddings"])
    )
    perplexity = [gf.evaluate(model, unseen, client=client)["perplexity"] for model in (plain, regressed)]
    assert perplexity[1] < 0.97 * perplexity[0]
    agreement = [
        normalized_mutual_info_score(documents["commonest"].to_numpy(), model.mixtures.argmax(axis=1))
        for model in (plain, embedded)
    ]
    assert agreement[1] > agreement[0] + 0.1


def test_planted_coefficients_are_recovered(train, prepare):
    """The seed words only fix which topic takes which number."""
    corpus = prepare(known_documents(3000, length=30), keep_column=KEPT)
    seeds = {topic: [f"{letter}0"] for topic, letter in enumerate("abcde")}
    model = train(corpus, iterations=100, covariates="group + x", seed_words=seeds)
    table = pq.read_table(model.path / "coefficients.parquet")
    assert table.equals(model.coefficients)
    assert table["term"].to_pylist()[:3] == ["Intercept", "group[T.treated]", "x"]
    found = table["coefficient"].to_numpy().reshape(5, 3)
    np.testing.assert_allclose(found[:, 1], [2, -2, 0, 0, 0], atol=0.25)
    np.testing.assert_allclose(found[:, 2], [0, 0, 0.1, -0.1, 0], atol=0.015)
    np.testing.assert_allclose(found[:, 0] + 50 * found[:, 2], -2, atol=0.25)
    edited = gf.edit(model, merge=[[0, 1]], drop=[3])
    assert edited.coefficients["topic"].unique().to_pylist() == [2, 4]


def test_missing_values_and_new_levels_get_the_average_prior(train, prepare, caplog):
    documents = known_documents(300)
    gaps = documents.set_column(2, "x", pa.array(documents["x"].to_numpy(), mask=np.arange(300) < 7))
    model = train(prepare(gaps, keep_column=KEPT), **SOURCES["covariates"])
    assert "7 of the documents lack a covariate" in caplog.text

    new = pa.table({"text": [["a1", "b1"]] * 2, "group": ["unheard of", "treated"], "x": [50, None]})
    features = model._scorer.features(new).values
    np.testing.assert_allclose(
        np.exp(features @ model._stored.priors.weights), [model.topics["alpha"]] * 2, 1e-5
    )
    model.infer(new)
    assert "2 of the documents lack a covariate" in caplog.text


def test_documents_keep_to_their_labels_and_the_free_topics(train, known):
    model = train(known, label_column="theme", topics=6)
    assert model.topics["name"].to_pylist() == [*"abcde", None]
    rows = model.document_topics.to_pylist()
    labelled = [row for row in rows if row["theme"] and row["tokens"]]
    assert any(";" in row["theme"] for row in labelled)
    for row in labelled:
        assert set(row["topics"]) <= {5, *map("abcde".index, row["theme"].split("; "))}


def test_parts_with_more_labels_and_with_none_are_scored_together(train, known):
    model = train(known, iterations=1, label_column="theme")
    first = read_encoded(known._stored.parts[0])[:50]
    tables = [first, first.filter(first["theme"].is_null())]
    features = [model._scorer.prior.features(table).values for table in tables]
    together = rows_of_each(model._scorer, tables, "", features)
    assert list(together) == [
        model._scorer.rows(table, "", each) for table, each in zip(tables, features, strict=True)
    ]


def test_a_few_labels_code_the_rest(prepare, client, tmp_path):
    documents = known_documents(1000)
    truth = documents["commonest"].to_numpy()
    coded = documents.append_column("code", pa.array(truth, pa.string(), mask=np.arange(1000) >= 40))
    model = gf.train(
        prepare(coded, keep_column=["code"]),
        tmp_path / "model",
        label_column="code",
        iterations=30,
        client=client,
    )
    assert len(model.topics) == 5 + 3
    assert np.mean(model.document_topics["predicted_label"].to_numpy() == truth) > 0.85

    wrong = documents.append_column("code", pa.repeat("e", 1000))
    gf.infer(model, wrong, tmp_path / "inferred", client=client)
    assert np.mean(pq.read_table(tmp_path / "inferred")["predicted_label"].to_numpy() == truth) > 0.85


def test_a_held_out_documents_label_is_predicted_and_not_copied(train, prepare):
    documents = known_documents(400)
    random = documents.append_column("code", pa.array(np.arange(400) % 5))
    rows = train(prepare(random, keep_column=["code"]), label_column="code", held_out=0.5).document_topics
    assert 0.45 < np.mean(rows["top_topic"].to_numpy() == rows["code"].to_numpy()) < 0.75


def test_a_document_without_known_words_has_no_topics_whatever_its_vector(train, known, caplog):
    model = train(known, **SOURCES["embeddings"])
    assert "vector" not in model.document_topics.column_names
    vector = np.eye(8)[2].tolist()
    mixtures = model.infer(
        pa.table({"text": [[], ["zebra"], ["c0", "c1"]], "vector": [vector, vector, None]})
    )
    assert mixtures.sum(axis=1).round(6).tolist() == [0, 0, 1]
    assert "1 of the documents have no vector" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": "group + year"}, r"covariates: .*no column 'year'.*--keep-column year"),
        ({"covariates": "C(id)"}, "400"),
        ({"covariates": "open('file')"}, "not allowed"),
        ({"covariates": "group", "label_column": "theme"}, "give only one"),
        ({"label_column": "x"}, "400 labels for 400 documents"),
        ({"label_column": "theme", "topics": 4}, "Give --topics 5 or more"),
        ({"embedding_column": "group"}, "not lists of numbers"),
    ],
)
def test_bad_settings(train, known, settings, message):
    with pytest.raises(gf.InputError, match=message):
        train(known, **settings)


@pytest.mark.parametrize(
    ("vector", "message"), [([1.0], "document 3 does not have 8"), ([np.nan] * 8, "document 3 has a missing")]
)
def test_bad_vectors(train, prepare, vector, message):
    documents = known_documents(20)
    vectors = documents["vector"].to_pylist()
    faulty = documents.select(["text"]).append_column("vector", [[*vectors[:3], vector, *vectors[4:]]])
    with pytest.raises(gf.InputError, match=message):
        train(prepare(faulty, keep_column=["vector"]), embedding_column="vector")


def test_a_stored_formula_cannot_run_code(train, known, tmp_path):
    model = train(known, iterations=1, covariates="group + x")
    manifest, trace = model.path / "model.json", tmp_path / "ran"
    manifest.write_text(manifest.read_text().replace("group + x", f"group + open('{trace}', 'w')"))
    with pytest.raises(gf.InputError, match="not allowed"):
        gf.load(model.path).infer(known_documents(3))
    assert not trace.exists()


@pytest.mark.parametrize("source", ONE_QUICKLY, ids=SOURCES)
def test_nights(client, tmp_path, source, caplog):
    """`run` keeps the columns by itself, and a later night need not name the source."""
    (tmp_path / "in").mkdir()
    settings = {"incremental": True, "iterations": 40, "stop_words": "none", "max_df": 1.0, "client": client}
    pq.write_table(known_documents(300), tmp_path / "in/1.parquet")
    first = gf.run(tmp_path / "in", tmp_path / "job", topics=5, **settings, **source)
    before = gf.load(shutil.copytree(first.path, tmp_path / "before"))

    pq.write_table(known_documents(100, seed=1), tmp_path / "in/2.parquet")
    with caplog.at_level(logging.INFO):
        second = gf.run(tmp_path / "in", tmp_path / "job", **settings)
    assert "Night 2" in caplog.text and (tmp_path / "job/report.html").exists()
    assert second._stored.manifest.source == before._stored.manifest.source
    assert second.word_topic.sum() == second._stored.manifest.tokens
    assert second.topics["moved"].to_numpy().max() < 0.3
    if "label_column" not in source:
        np.testing.assert_allclose(
            second.infer(known_documents(100, seed=1)), second.mixtures[300:].toarray(), atol=1e-6
        )


@pytest.mark.parametrize("columns", [1, 256, 257])
def test_columns_are_summed_from_the_first_row_to_the_last(columns):
    values = np.random.default_rng(columns).normal(size=(columns, 200)).T.astype(np.float32)
    assert column_sums(values).tolist() == [reduce(add, column) for column in values.T.tolist()]


def test_a_formula_matches_columns_as_other_settings_do(train, known):
    model = train(known, covariates="GROUP")
    counts, stored = model.word_topic.toarray(), model._stored.manifest.source.design
    assert stored.columns == ["group"] and list(stored.codings) == ["GROUP"]
    rows = pa.table({"text": [["c0", "c1"]], "Group": model.document_topics["group"][:1]})
    assert model.infer(rows).sum() == pytest.approx(1)
    assert np.array_equal(counts, train(known, covariates="group").word_topic.toarray())
