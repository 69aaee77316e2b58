"""A job with --embed, from its first texts to new ones."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf

THEMES = [
    ["cat", "kitten", "puppy", "dog", "hamster", "rabbit"],
    ["tax", "loan", "budget", "debt", "mortgage", "salary"],
]
NEW = ["the puppy and the parrot", "my loan and my pension", ""]
JOB = {"topics": 2, "iterations": 30, "min_df": 0, "language": "en", "device": "cpu", "workers": 1}


def write_texts(path, count):
    """Each has one word, so the words alone cannot tell which go together."""
    rows = [{"text": f"my {THEMES[row % 2][row // 2 % 6]}", "half": str(row % 2)} for row in range(count)]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def rows_of(model):
    return pq.read_table(model.path / "document_topics")


@pytest.fixture(scope="module")
def job(client, minilm_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    source = write_texts(folder / "texts.jsonl", 48)
    return gf.run(source, folder / "job", embed=minilm_folder, keep_column="half", client=client, **JOB)


def test_vectors_join_words_that_never_meet(job):
    top = rows_of(job)["top_topic"].to_pylist()
    assert top == [top[0], 1 - top[0]] * 24


def test_new_texts_get_vectors(job, client, minilm, tmp_path):
    pets, money = rows_of(job)["top_topic"].to_pylist()[:2]
    mixtures = job.infer(NEW)
    assert mixtures[0, pets] > 0.8 and mixtures[1, money] > 0.8 and not mixtures[2].any()
    assert job.infer([]).shape == (0, 2)

    gf.infer(job, NEW, tmp_path / "new", client=client)
    rows = pq.read_table(tmp_path / "new")
    assert rows.column_names == ["id", "tokens", "top_topic", "fit", "topics", "weights", "unknown"]
    assert rows["top_topic"].to_pylist() == [pets, money, None]
    assert 1 < gf.evaluate(job, ["cat dog puppy rabbit tax debt loan"] * 5, client=client)["perplexity"] < 100

    tokens = {"tokens": [["puppy"]], "embedding": minilm.encode(NEW[:1]).tolist()}
    gf.infer(job, tokens, tmp_path / "tokens", keep_column="embedding", client=client)
    np.testing.assert_allclose(
        pq.read_table(tmp_path / "tokens")["weights"][0].as_py(), rows["weights"][0].as_py(), atol=0.01
    )
    with pytest.raises(gf.InputError, match="needs raw text"):
        job.infer([["puppy"]])


def test_its_own_corpus_brings_its_vectors(job, client, tmp_path):
    gf.infer(job, job.path.parent / "corpus", tmp_path / "again", client=client)
    assert pq.read_table(tmp_path / "again").drop_columns("unknown").equals(rows_of(job))


def test_vectors_stay_in_the_corpus(job, client, tmp_path):
    options = {"topics": 2, "iterations": 5, "label_column": "half", "workers": 1, "client": client}
    labelled = gf.train(job.path.parent / "corpus", tmp_path / "labelled", **options)
    for model in job, labelled:
        assert "embedding" not in rows_of(model).column_names
    assert labelled.infer([["puppy"]]).any()


def test_the_chain_goes_on_for_effects(job, client):
    effects = gf.effects(job, formula="half", client=client).to_pylist()
    estimates = sorted(row["estimate"] for row in effects if "half" in row["term"])
    np.testing.assert_allclose(estimates, [-1, 1], atol=0.2)


def test_nights_and_a_model_that_has_changed(client, minilm_folder, tmp_path):
    network = shutil.copytree(minilm_folder, tmp_path / "network")

    def night(number, **settings):
        source = write_texts(tmp_path / "in" / f"{number}.jsonl", 12 * (number + 1)).parent
        return gf.run(source, tmp_path / "job", incremental=True, client=client, **JOB, **settings)

    night(1, embed=network)
    model = night(2)
    top = rows_of(model)["top_topic"].to_pylist()
    assert top == [top[0], 1 - top[0]] * 30
    vectors = np.array(pq.read_table(tmp_path / "job/corpus/documents")["embedding"].to_pylist())
    np.testing.assert_allclose(vectors[24:48], vectors[:24], atol=1e-5)

    pooling = network / "1_Pooling" / "config.json"
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    for use in lambda: model.infer(NEW), lambda: night(3):
        with pytest.raises(gf.InputError, match="has changed since the corpus was prepared"):
            use()


def test_the_prompt_is_stored_for_nights_new_texts_and_later_jobs(client, minilm, minilm_folder, tmp_path):
    def run(name, folder, **settings):
        source = write_texts(tmp_path / "in" / f"{name}.jsonl", 12 * name).parent
        return gf.run(source, tmp_path / folder, client=client, **JOB, **settings)

    run(1, "job", incremental=True, embed=minilm_folder, embed_prompt="query: ")
    model = run(2, "job", incremental=True)
    run(2, "later", start_from=model.path)
    [expected] = minilm.encode(["query: my cat"])
    for folder in "job", "later":
        vectors = pq.read_table(tmp_path / folder / "corpus/documents")["embedding"].to_pylist()
        np.testing.assert_allclose([vectors[0], vectors[12]], [expected] * 2, atol=1e-5)

    tokens = {"tokens": [["cat"]], "embedding": [expected.tolist()]}
    gf.infer(model, tokens, tmp_path / "tokens", keep_column="embedding", client=client)
    [row] = pq.read_table(tmp_path / "tokens").to_pylist()
    np.testing.assert_allclose(model.infer(["my cat"])[0, row["topics"]], row["weights"], atol=1e-4)
    with pytest.raises(gf.InputError, match="embed.prompt"):
        run(3, "job", incremental=True, embed_prompt="passage: ")


def test_later_jobs_need_not_name_the_embedding_model(job, client, tmp_path):
    source, folder = write_texts(tmp_path / "texts.jsonl", 24), tmp_path / "job"
    later = gf.run(source, folder, start_from=job.path, client=client, **JOB)
    assert later._stored.manifest.source == job._stored.manifest.source
    named = gf.run(source, folder, topic_names={0: "One"}, iterations=31, client=client)
    assert len(named.history) == 31 and named._stored.manifest.source == job._stored.manifest.source

    plain = gf.prepare(source, tmp_path / "corpus", min_df=0, language="en", client=client)
    with pytest.raises(gf.InputError, match="was trained with --embed"):
        gf.train(plain, tmp_path / "model", start_from=job.path, client=client)
