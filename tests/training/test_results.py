"""What training writes, and that it finds what was planted."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from sampling import recount


def rows_of(model):
    return pq.read_table(model.path / "document_topics").to_pylist()


def test_planted_topics_are_recovered(train):
    """A chain can settle with two topics merged, so this takes the likeliest of three, as a user would."""
    models = [train(iterations=100, seed=seed) for seed in range(3)]
    model = max(models, key=lambda each: each.history["log_likelihood"][-1].as_py())
    letters = [{word[0] for word in words[:15]} for words in model.topics["words"].to_pylist()]
    assert sorted(map(sorted, letters)) == [["a"], ["b"], ["c"], ["d"], ["e"]]
    scores = model.history["log_likelihood"].to_numpy()
    assert scores[-1] > scores[0] + 0.5


def test_the_files_agree_with_each_other(train, corpus):
    model = train(workers=2, iterations=3)
    words = pq.read_table(corpus.path / "documents")["words"].combine_chunks().flatten().to_numpy()
    topics = pq.read_table(model.path / "assignments")["topics"].combine_chunks().flatten().to_numpy()
    counts = recount(words, topics, 100, 5)
    cells = pq.read_table(model.path / "word_topic.parquet").to_pydict()
    assert (cells["word_id"], cells["topic"]) == tuple(each.tolist() for each in counts.nonzero())
    assert cells["count"] == counts[counts > 0].tolist()
    assert model.topics["share"].to_pylist() == pytest.approx(counts.sum(0) / counts.sum())
    best = model.vocabulary["word"].take(counts.argmax(0)).to_pylist()
    assert [words[0] for words in model.topics["words"].to_pylist()] == best
    assert model.history.column_names == [
        "iteration", "seconds", "tokens_per_second", "log_likelihood", "held_out_perplexity", "topics",
    ]  # fmt: skip
    assert sorted(path.name for path in model.path.parent.iterdir()) == [model.path.name]


def test_every_document_keeps_its_row(train, prepare):
    table = pa.table(
        {"id": list("vwxyz"), "text": ["cat dog", "", None, "the of", "dog fish"], "n": range(5)}
    )
    rows = rows_of(train(prepare(table, stop_words="english", keep_column="n"), workers=3, iterations=2))
    assert [(row["id"], row["tokens"], row["n"]) for row in rows] == list(
        zip("vwxyz", [2, 0, 0, 0, 2], range(5), strict=True)
    )
    for row in rows:
        assert row["top_topic"] == (row["topics"][0] if row["tokens"] else None)
        assert sum(row["weights"]) == pytest.approx(1 if row["tokens"] else 0)
        assert row["weights"] == sorted(row["weights"], reverse=True)


@pytest.mark.parametrize("documents", [[["a"], ["b", "c"]], [[], [], [], ["a"]], [["a"] * 9, [], []]])
def test_more_workers_than_documents(train, prepare, same, documents):
    corpus = prepare(documents)
    same(train(corpus, workers=3, iterations=2), train(corpus, iterations=2))


def test_one_topic(train):
    model = train(topics=1)
    assert model.word_topic.toarray()[:, 0].tolist() == model.vocabulary["count"].to_pylist()


def test_mixtures_are_averages_and_agree_with_infer(train, planted):
    model = train(iterations=60)
    rows, inferred = rows_of(model), model.infer(planted(600, 0))
    for row, mixture in zip(rows, inferred, strict=True):
        assert mixture[row["topics"]].astype(np.float32).tolist() == row["weights"]
    in_tokens = np.concatenate([np.multiply(row["weights"], row["tokens"]) for row in rows])
    assert (abs(in_tokens - in_tokens.round()) > 0.01).mean() > 0.3

    sampled = pq.read_table(model.path / "assignments")["topics"].to_pylist()
    agree = [np.bincount(z).argmax() == row["top_topic"] for z, row in zip(sampled, rows, strict=True) if z]
    assert np.mean(agree) > 0.9


def test_a_documents_mixture_ignores_its_batch(train, planted):
    model, documents = train(), planted(600, 5)
    assert np.array_equal(model.infer([documents[500]])[0], model.infer(documents)[500])


def test_an_unchanged_job_touches_nothing(train):
    model = train(output="model")
    before = {path: path.stat().st_mtime_ns for path in model.path.parent.rglob("*")}
    train(output="model", workers=3)
    assert before == {path: path.stat().st_mtime_ns for path in model.path.parent.rglob("*")}
    assert len(train(output="model", iterations=7).history) == 7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topics": 0}, "topics: .*at least 1"),
        ({"topics": 32_769}, "at most 32,768"),
        ({"alpha": 0}, "alpha: "),
        ({"beta": 101}, "beta: "),
        ({"stop_early": True}, "add --held-out"),
        ({"topic_names": {5: "x"}}, "no topic 5"),
        ({"seed_words": {-1: ["a1"]}}, "no topic -1"),
        ({"topics": 1, "seed_words": {"x": ["a1"], "y": ["b1"]}}, "No topic is left"),
        ({"iteration": 5}, "Did you mean 'iterations'"),
        ({"start_from": "nowhere"}, "not a gibbsflow model"),
    ],
)
def test_bad_settings_are_refused(train, tmp_path, settings, message):
    with pytest.raises(gf.InputError, match=message):
        train(**settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("word", "message"), [(100, "word id 100"), (-1, "word id -1"), (None, "word id -1")]
)
def test_a_word_beyond_the_vocabulary_reaches_no_kernel(train, corpus, tmp_path, word, message):
    shutil.copytree(corpus.path, tmp_path / "corpus")
    part = next((tmp_path / "corpus/documents").iterdir())
    rows = pq.read_table(part).to_pylist()
    rows[3]["words"][0] = word
    pq.write_table(pa.Table.from_pylist(rows, pq.read_schema(part)), part)
    with pytest.raises(gf.InputError, match=f"{part.name} holds {message}"):
        train(tmp_path / "corpus", workers=2)
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_damaged_assignments_are_refused(train):
    model = train(output="model", iterations=2)
    part = next((model.path / "assignments").iterdir())
    pq.write_table(pq.read_table(part).slice(1), part)
    with pytest.raises(gf.InputError, match="does not match the corpus.*--force"):
        train(output="model", iterations=3)
    assert json.loads((model.path / "model.json").read_text())["iterations"] == 2
    assert len(train(output="model", iterations=3, force=True).history) == 3


def test_mixtures_come_in_pieces_unchanged(train, planted, monkeypatch):
    model, documents = train(), planted(300, 5)
    whole = model.infer(documents)
    monkeypatch.setattr("gibbsflow._inference.scorer._PIECE_TOKENS", 500)
    assert np.array_equal(model.infer(documents), whole)
