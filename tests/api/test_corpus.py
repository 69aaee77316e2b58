"""Reading a corpus in Python, and arranging its documents."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._cli import main

LENGTHS = [0, 1, 2, 31, 32, 33, 0, 0, 5, 7, 40, 3, 0]
DOCUMENTS = [[(row + place) % 50 for place in range(length)] for row, length in enumerate(LENGTHS)]
NUMBERED = pa.table({"id": [f"d{n}" for n in range(200)], "text": [f"w{n} cat" for n in range(200)]})


@pytest.fixture
def corpus(make, partition_size):
    partition_size(200)
    corpus = make(DOCUMENTS)
    assert len(corpus._stored.parts) > 2
    return corpus


def lists(documents):
    return [words.tolist() for words in documents]


def test_a_corpus_is_a_sequence(corpus):
    assert (len(corpus), corpus.tokens, corpus.test) == (13, sum(LENGTHS), None)
    assert lists(corpus) == lists(corpus[np.int64(row)] for row in range(-13, 0)) == DOCUMENTS
    random = np.random.default_rng(0)
    for _ in range(100):
        rows = slice(*random.choice([None, *range(-15, 16)], 2), random.choice([None, 1, 2, 5, -1, -3]))
        assert lists(corpus[rows]) == DOCUMENTS[rows]
    for row in (13, -14):
        with pytest.raises(IndexError, match="has 13"):
            corpus[row]
    assert (corpus.decode(corpus[2]), corpus.decode([])) == (["2", "3"], [])
    for ids in ([-1], [50], ["cat"]):
        with pytest.raises(gf.InputError, match="from 0 to 49"):
            corpus.decode(ids)


def test_indexing_reads_only_its_part_and_names_a_damaged_one(corpus):
    last = corpus._stored.parts[-1].path
    last.write_bytes(last.read_bytes()[:-20])
    assert lists(corpus[:3]) == DOCUMENTS[:3]
    with pytest.raises(gf.InputError, match=f"{last.name} is missing or damaged"):
        corpus[-1]
    (corpus.path / "corpus.json").write_text('{"format_version": 999}')
    with pytest.raises(gf.InputError, match="format version 999"):
        gf.Corpus(corpus.path)


def test_batches_are_as_full_as_their_limits_allow(corpus):
    for size, tokens in [(1, None), (5, None), (99, None), (None, 1), (None, 33), (None, 70), (3, 40)]:
        expected = [[]]
        for row, length in enumerate(LENGTHS):
            held = expected[-1]
            if held and (len(held) == size or sum(LENGTHS[each] for each in held) + length > (tokens or 999)):
                expected.append([])
            expected[-1].append(row)
        assert [batch["id"].to_pylist() for batch in corpus.batches(size, tokens=tokens)] == expected
    for size in (None, 0):
        with pytest.raises(gf.InputError, match="1 or more"):
            corpus.batches(size)


def test_every_document_keeps_its_row_and_its_id(make, rows):
    table = pa.table({"id": list("abcde"), "text": ["cat dog", "", None, "the of", "dog fish"]})
    corpus = make(table)
    assert rows(corpus) == {"id": list("abcde"), "words": ["cat dog", "", "", "", "dog fish"]}
    assert pq.read_table(corpus.path / "documents").schema.types[1].value_type == pa.int32()
    assert (
        pq.read_table(corpus.path / "excerpts")["excerpt"].to_pylist()
        == table["text"].fill_null("").to_pylist()
    )
    assert not (make(table, no_excerpts=True).path / "excerpts").exists()


def test_nothing_wraps_at_16_bits(make):
    corpus = make(["cat " * 70_000, " ".join(f"w{n}" for n in range(65_536))])
    assert (len(corpus[0]), corpus.vocabulary["count"][0].as_py(), corpus[1].max()) == (
        70_000,
        70_000,
        65_536,
    )


def test_random_choices_depend_on_the_seed_and_not_on_partitions(make, rows, partition_size):
    settings = {"sample": 0.8, "group": 2, "shuffle": True, "limit": 70, "test_fraction": 0.3}
    results = []
    for size, seed in [(2**22, 0), (700, 0), (2**22, 1)]:
        partition_size(size)
        corpus = make(NUMBERED, sample_seed=seed, **settings)
        results.append((rows(corpus), rows(corpus.test)))
    assert results[0] == results[1] != results[2]
    assert len(corpus) + len(corpus.test) == 70


def test_sampling_shuffling_and_limits(make, rows, partition_size):
    partition_size(1000)
    texts = NUMBERED["text"].to_pylist()
    sampled, shuffled = rows(make(texts, sample=0.25)), rows(make(texts, shuffle=True))
    assert 30 < len(sampled["id"]) < 70 and sampled["id"] == sorted(sampled["id"])
    assert shuffled["id"] != sorted(shuffled["id"]) == list(range(200))
    for found in (sampled, shuffled):  # Ids are the input's row numbers, so rows can be joined back.
        assert found["words"] == [texts[row] for row in found["id"]]
    limited = make(texts, limit=90)
    assert (rows(limited)["words"], len(limited.vocabulary)) == (texts[:90], 91)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("files", [3, 100])
def test_a_sample_has_the_same_rows_however_the_input_is_cut(suffix, files, make, rows, tmp_path):
    texts = NUMBERED.select(["text"])
    (tmp_path / "in").mkdir()
    for number, some in enumerate(np.array_split(np.arange(len(texts)), files)):
        write = {"parquet": pq.write_table, "csv": pyarrow.csv.write_csv}[suffix]
        write(texts.take(some), tmp_path / "in" / f"{number:03}.{suffix}")
    corpus, whole = make(tmp_path / "in", sample=0.25), rows(make(texts, sample=0.25))
    assert rows(corpus) == whole and 30 < len(whole["id"]) < 70
    manifest = corpus._stored.manifest
    assert (manifest.dropped.documents_read, manifest.has_ids) == (200, False)
    assert rows(make(tmp_path / "in", sample=0.25, limit=9))["id"] == whole["id"][:9]


def test_a_sample_takes_any_kind_of_document(make, rows):
    expected = rows(make(NUMBERED, sample=0.25))
    views = NUMBERED.cast(pa.schema({"id": pa.string_view(), "text": pa.string_view()}))
    tokens = NUMBERED.set_column(1, "tokens", [[text.split() for text in NUMBERED["text"].to_pylist()]])
    assert rows(make(views, sample=0.25)) == rows(make(tokens, sample=0.25)) == expected


def test_the_language_is_that_of_the_sampled_rows(make, rows):
    english = [f"This is the house number {row}, and there is a garden behind it" for row in range(400)]
    chosen = set(rows(make(english, sample=0.1))["id"])
    german = "Das ist das Haus mit der Nummer {}, und hinter ihm liegt ein großer Garten"
    mixed = [german.format(row) if row in chosen else text for row, text in enumerate(english)]
    assert make(mixed, sample=0.1)._stored.manifest.text.languages == ["de"]


def test_the_test_split_has_the_words_of_the_rest(make, rows):
    corpus = make(NUMBERED, test_fraction=0.2)
    train, test = rows(corpus), rows(corpus.test)
    assert sorted(train["id"] + test["id"]) == sorted(NUMBERED["id"].to_pylist())
    assert 20 < len(test["id"]) < 60 and set(test["words"]) == {"cat"}
    assert corpus.test.vocabulary == corpus.vocabulary
    with pytest.raises(gf.InputError, match="leaves one side with no documents"):
        make(["cat"], test_fraction=0.5)


def test_groups_and_passages_can_be_joined_back(make, rows, partition_size):
    partition_size(30)
    assert rows(make(NUMBERED[:5], group=3)) == {
        "id": ["d0", "d3"],
        "words": ["w0 cat w1 cat w2 cat", "w3 cat w4 cat"],
        "members": [["d0", "d1", "d2"], ["d3", "d4"]],
    }
    assert rows(make([list("abcdefg"), [], ["h"]], passage_length=3)) == {
        "id": [0, 0, 0, 1, 2],
        "words": ["a b", "c d", "e f g", "", "h"],
        "passage": [0, 1, 2, 0, 0],
    }


def test_a_corpus_is_made_again_only_when_something_changed(client, tmp_path, caplog):
    caplog.set_level("INFO")
    text, stop = tmp_path / "in.txt", tmp_path / "stop"

    def remade(**settings):
        caplog.clear()
        gf.prepare(text, tmp_path / "corpus", client=client, stop_words=stop, **settings)
        return "up to date" not in caplog.text

    text.write_text("cat dog\n")
    stop.write_text("cat\n")
    assert [remade(), remade(), remade(force=True), remade(max_words=1), remade()] == [1, 0, 1, 1, 1]
    stop.write_text("dog\n")
    assert remade()
    text.write_text("cat dog fish\n")
    assert remade()
    text.write_bytes(b"caf\xe9")
    with pytest.raises(gf.InputError):
        remade()
    assert gf.Corpus(tmp_path / "corpus").tokens == 2


def test_the_command(client, tmp_path, capsys):
    (tmp_path / "in.csv").write_text("url,body,year\nx,The cat sat,2020\n")
    command = ["prepare", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out"), "--device", "cpu"]
    assert main([*command, "--text-column", "story"]) == 2
    assert "no column 'story'. Its columns are 'url', 'body', 'year'" in capsys.readouterr().err
    assert main([*command, "--id-column", "url", "--keep-column", "year", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "corpus": str(tmp_path / "out"),
        "documents": 1,
        "tokens": 2,
        "words": 2,
    }
    assert pq.read_table(tmp_path / "out/documents").to_pylist() == [
        {"id": "x", "words": [0, 1], "unknown": 0, "year": 2020}
    ]


def test_warnings_are_stored_with_the_corpus_and_carried_into_the_model(make, client, tmp_path):
    folder = tmp_path / "texts"
    folder.mkdir()
    (folder / "one.txt").write_text("இன்று நாங்கள் பூங்காவுக்குச் சென்றோம். " * 3, encoding="utf-8")
    (folder / "photo.png").write_bytes(b"")
    corpus = make(folder)
    gf.train(corpus, tmp_path / "model", topics=2, iterations=1, client=client)

    warnings = json.loads((corpus.path / "corpus.json").read_text())["warnings"]
    assert len(warnings) == 2
    assert "photo.png" in warnings[0]
    assert "no stop list" in warnings[1]
    assert json.loads((tmp_path / "model" / "model.json").read_text())["corpus"]["warnings"] == warnings
    assert make(["plain words"])._stored.manifest.warnings == []
