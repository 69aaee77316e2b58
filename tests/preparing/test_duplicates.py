"""Counting the documents that repeat an earlier one, and training on each text once."""

import random

import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._cluster.partitions import FAN_IN
from gibbsflow._preparing import duplicates, parts


def texts_with_copies(seed):
    chance = random.Random(seed)
    words = ["tax", "war", "bank", "navy", "loan"]
    return [" ".join(chance.choices(words, k=chance.randint(0, 4))) for _ in range(200)]


def marked(corpus):
    return [
        flag
        for part in corpus._stored.parts
        for flag in (
            pq.read_table(part.copies)["copy"].to_pylist() if part.copies else [False] * part.documents
        )
    ]


@pytest.mark.parametrize(("size", "bucket"), [(10**6, 10**6), (600, 3)])
def test_each_copy_but_the_first_is_marked(size, bucket, make, rows, partition_size, monkeypatch):
    partition_size(size)
    monkeypatch.setattr(duplicates, "BUCKET_DOCUMENTS", bucket * 10)
    texts = texts_with_copies(size)
    expected = [bool(text) and text in texts[:row] for row, text in enumerate(texts)]
    corpus = make(texts, dedupe=True)
    assert marked(corpus) == expected
    assert rows(corpus) == {"id": list(range(200)), "words": texts}
    assert sum(corpus.vocabulary["count"].to_pylist()) == len(" ".join(set(texts)).split())


def test_copies_are_counted_without_the_flag(make, caplog):
    caplog.set_level("INFO", "gibbsflow")
    corpus = make(["The tax.", "tax", "war tax", "tax war", "", ""])
    assert corpus._stored.manifest.dropped.duplicates == 1
    assert not any(marked(corpus))
    assert "1 of the documents (16.7%) repeat the words of an earlier one. To train" in caplog.text
    assert marked(make([[1, 2], [2, 1], [1, 2]], dedupe=True)) == [False, False, True]


def test_a_text_trains_once_and_every_copy_gets_its_row(make, client, tmp_path):
    texts = texts_with_copies(0) * 3  # The second worker has nothing but copies.
    corpus = make(texts, dedupe=True, phrases=True, stem="english")
    model = gf.train(corpus, tmp_path / "model", topics=3, iterations=2, workers=2, client=client)
    assert model.word_topic.sum() == sum(corpus.vocabulary["count"].to_pylist()) < corpus.tokens
    results = pq.read_table(tmp_path / "model/document_topics").to_pylist()
    assert [row["tokens"] > 0 for row in results] == list(map(bool, texts))
    assert all(row["weights"] == results[texts.index(texts[row["id"]])]["weights"] for row in results)
    assert gf.evaluate(model, client=client)["perplexity_on"] == "training"
    gf.export(model, tmp_path / "mallet", format="mallet")
    lines = (tmp_path / "mallet/corpus.txt").read_text().splitlines()
    assert sum(len(line.split()[2:]) for line in lines) == model.word_topic.sum()


def test_ids_that_repeat_in_distant_parts_are_counted(make, partition_size, monkeypatch, caplog):
    partition_size(30)
    monkeypatch.setattr(parts, "PART_DOCUMENTS", 1)
    ids = [*range(100, 136), 103, 136, 120, 103]
    corpus = make({"id": ids, "text": ["tax war bank navy"] * len(ids)})
    assert len(corpus._stored.parts) > FAN_IN
    assert "3 of the documents repeat an id, such as 103." in caplog.text
