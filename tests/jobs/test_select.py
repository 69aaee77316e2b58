"""`select`: which records it takes, that they are whole, and what it never replaces."""

import json
import shutil
import sqlite3
from functools import partial

import numpy as np
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from upath import UPath

import gibbsflow as gf
from gibbsflow._analysis.selection import records
from gibbsflow._inference.held_out import held_out_draws
from gibbsflow._inference.labelled import LabelledRange
from gibbsflow._inference.scorer import Scorer
from gibbsflow._jobs import select as job
from gibbsflow._output.export import workbook

FRUIT, WAR, MONEY = range(3)


@pytest.fixture(scope="module")
def place(planted, client, tmp_path_factory):
    """A folder in which `infer` has left labels."""
    folder = tmp_path_factory.mktemp("select")
    gf.infer(planted.model, planted.source, folder / "labels", keep_column="theme", client=client)
    return folder


@pytest.fixture(scope="module")
def labels(place):
    return pandas.read_parquet(place / "labels")


@pytest.fixture
def select(planted, client, place):
    def run(name="subset", source=planted.source, model=planted.model, **settings):
        summary = gf.select(model, source, place / name, client=client, **settings)
        return summary, None if (place / name).suffix else pandas.read_parquet(place / name)

    return run


def weight_of(labels, topic):
    pairs = zip(labels["topics"], labels["weights"], strict=True)
    return np.array([weights[topics == topic].sum() for topics, weights in pairs])


def test_records_are_whole_and_in_order_beside_their_labels(planted, select, labels, place, monkeypatch):
    monkeypatch.setattr(records, "SHARD_BYTES", 1)
    summary, rows = select(topic=["=fruit", MONEY])
    wanted = labels["top_topic"].isin([FRUIT, MONEY]).to_numpy()
    written, ours = pq.read_table(place / "subset"), pq.read_table(place / "labels").drop_columns("theme")
    assert written.column_names == [*ours.column_names, "text", "theme", "-n"]
    assert written.select(ours.column_names).equals(ours.filter(wanted))
    assert written.select(planted.table.column_names).equals(planted.table.filter(wanted))
    assert len(list((place / "subset").glob("*.parquet"))) == 3

    assert (summary["documents"], summary["tokens"]) == (len(rows), rows["tokens"].sum())
    assert summary["topics"]["documents"].to_pylist() == list(rows.groupby("top_topic").size())
    assert summary["labels"] == str(place / "labels")


def test_a_shard_from_which_nothing_is_taken_is_not_read_again(
    planted, select, labels, tmp_path, monkeypatch
):
    for topic in range(3):
        shard = planted.table.filter((labels["top_topic"] == topic).to_numpy())
        pq.write_table(shard, tmp_path / f"{topic}.parquet")
    starts, read = [], LabelledRange.read
    monkeypatch.setattr(LabelledRange, "read", lambda self: starts.append(self.rows.start) or read(self))
    rows = select("last", source=tmp_path, topic=2)[1]
    assert list(rows["text"]) == shard["text"].to_pylist()
    assert sorted(starts) == [0, (labels["top_topic"] < 2).sum()]


def test_labels_outlast_a_new_name(planted, select, place, tmp_path):
    shutil.copytree(planted.model.path, tmp_path / "model")
    summary, rows = select(model=gf.edit(tmp_path / "model", name={WAR: "Arms"}), topic="Arms")
    assert summary["labels"] == str(place / "labels") and set(rows["name"]) == {"Arms"}


def test_exclusions_and_weights(select, labels):
    top, ids = labels["top_topic"], labels["id"]
    assert list(select(exclude=np.int32(WAR))[1]["id"]) == list(ids[top.isin([FRUIT, MONEY])])
    assert list(select(exclude="0, war")[1]["id"]) == list(ids[top == MONEY])
    is_pure = np.max([weight_of(labels, topic) for topic in range(3)], axis=0) >= 0.95
    assert list(select(min_weight=0.95)[1]["id"]) == list(ids[is_pure]) and 0 < is_pure.sum() < 299

    touches = weight_of(labels, MONEY) >= 0.06
    assert (touches & (top == WAR)).any()
    assert list(select(topic=MONEY, min_weight=0.06)[1]["id"]) == list(ids[touches])
    assert list(select(topic=MONEY, min_weight=0.06, exclude=WAR)[1]["id"]) == list(
        ids[touches & (top != WAR)]
    )
    assert list(select(topic=MONEY, min_weight=0.06, per_topic=999)[1]["id"]) == list(ids[top == MONEY])


def test_a_sample_depends_on_the_seed_and_not_on_files_or_workers(planted, select, labels, tmp_path, caplog):
    summary, rows = select(per_topic=50)
    fruit = (labels["top_topic"] == FRUIT).sum()
    assert list(rows.groupby("top_topic").size()) == [fruit, 50, 50]
    assert summary["topics"]["shortfall"].to_pylist() == [50 - fruit, 0, 0]
    assert f"fall short by {50 - fruit} documents, as these topics ran out: 0." in caplog.text
    assert list(select(per_topic=50, seed=1)[1]["id"]) != list(rows["id"])
    assert set(select(per_topic=20)[1]["id"]) < set(rows["id"])

    frame = planted.table.to_pandas()
    frame[:7].to_csv(tmp_path / "a.csv", index=False)
    frame[7:].to_csv(tmp_path / "b.csv", index=False)
    for source in str(tmp_path / "*.csv"), frame:
        assert select(tmp_path / "out", source, per_topic=50, workers=1)[1].equals(rows)


def test_a_sample_is_not_the_documents_that_training_holds_out(select, labels):
    is_taken = labels["id"].isin(select(per_topic=30)[1]["id"])
    assert 0.4 < held_out_draws(np.flatnonzero(is_taken), seed=0).mean() < 0.6


@pytest.mark.parametrize("text", ["topic,share\nwar,1\n0,0\n2,3\n", '{"war": 0.25, "2": 0.75}'])
def test_a_budget_in_a_mix(text, planted, command, place, tmp_path):
    mix = tmp_path / ("mix.json" if "{" in text else "mix.csv")
    mix.write_text(text)
    arguments = "select", planted.model.path, planted.source, "-o", place / "subset", "--tokens", 2000
    summary = command(*arguments, "--mix", mix, "--json")
    tokens = pandas.read_parquet(place / "subset").groupby("top_topic")["tokens"].sum()
    assert tokens.to_dict() == {WAR: pytest.approx(500, abs=30), MONEY: pytest.approx(1500, abs=30)}
    assert 2000 - 30 < summary["tokens"] == tokens.sum() <= 2000
    assert [(row["quota"], row["tokens"]) for row in summary["topics"]] == list(
        zip([500, 1500], tokens, strict=True)
    )


def test_a_uniform_mix_leaves_out_empty_topics(planted, client, tmp_path):
    model = gf.run(planted.texts[:20], tmp_path, client=client, workers=1, topics=300, iterations=20)
    found = gf.select(model, planted.source, tmp_path / "subset", tokens=900, mix="uniform", client=client)
    topics = model.topics.to_pandas()
    assert found["topics"]["topic"].to_pylist() == topics["topic"][topics["share"] > 0].tolist()
    assert len(found["topics"]) < 300 and sum(found["topics"]["quota"].to_pylist()) == 900


def test_labels_are_made_once_and_then_only_for_new_files(planted, select, tmp_path, monkeypatch):
    labelled, rows = [], Scorer.rows
    monkeypatch.setattr(
        Scorer, "rows", lambda self, table, *rest: labelled.append(len(table)) or rows(self, table, *rest)
    )
    pq.write_table(planted.table[:200], tmp_path / "1.parquet")
    # The results lie inside the input, and are not taken for a part of it.
    select(tmp_path / "a", tmp_path, topic=WAR)
    select(tmp_path / "b", tmp_path, topic=FRUIT)
    assert labelled == [200]
    pq.write_table(planted.table[200:], tmp_path / "2.parquet")
    summary, everything = select(tmp_path / "b", tmp_path)
    assert labelled == [200, 100] and (summary["input_documents"], len(everything)) == (300, 299)
    assert select(tmp_path / "c", tmp_path / "b")[1]["kept_top_topic"].equals(everything["top_topic"])


def test_its_own_labels_are_hidden_and_a_crowded_folder_is_not_searched(
    planted, select, client, tmp_path, monkeypatch
):
    gf.infer(planted.model, ["wara"], tmp_path / "labels", client=client)
    assert select(tmp_path / "a", ["wara"])[0]["labels"] == str(tmp_path / "labels")
    monkeypatch.setattr(job, "_MOST_NEIGHBOURS", 1)
    assert UPath(select(tmp_path / "a", ["wara"])[0]["labels"]).parent.name == ".gibbsflow-labels"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".gibbsflow-labels", "a", "labels"]


def test_an_edited_model(planted, select, labels, tmp_path):
    shutil.copytree(planted.model.path, tmp_path / "model")
    edited = gf.edit(tmp_path / "model", merge=[MONEY, FRUIT], drop=WAR, name={MONEY: "Goods, money"})
    table = planted.table.append_column("dropped", planted.table["theme"])
    _, rows = select(tmp_path / "out", table, edited, topic="Goods, money", min_weight=0.5)
    assert list(rows["id"]) == list(labels["id"][(weight_of(labels, WAR) <= 0.8) & (labels["tokens"] > 0)])
    assert set(rows["name"]) == {"Goods, money"} and rows["kept_dropped"].equals(rows["theme"])
    for topic, fate in (FRUIT, "merged into topic 2"), (WAR, "dropped"):
        with pytest.raises(gf.InputError, match=f"topic: Topic {topic} is {fate}"):
            select(tmp_path / "out", table, edited, topic=topic)


def test_json_records_keep_their_keys_and_values(select, tmp_path):
    first = {"text": " wara\n", "name": "Ann", "meta": {"tags": ["é"]}, "n": 2**62, "day": "2026-01-02"}
    second = {"n": 1, "text": "warb", "late": True}
    (tmp_path / "a.jsonl").write_text(json.dumps(first))
    (tmp_path / "b.jsonl").write_text(json.dumps({"text": "fruita"}) + "\n" + json.dumps(second))
    for _ in range(2):
        select(tmp_path / "out" / "war.jsonl", str(tmp_path / "*.jsonl"), topic="war")
    rows = list(map(json.loads, (tmp_path / "out" / "war.jsonl").read_text().splitlines()))
    assert [(row["id"], row["name"]) for row in rows] == [(0, "war"), (2, "war")]
    first["kept_name"] = first.pop("name")
    assert rows[0].items() > first.items() and rows[1].items() > second.items()


def test_spreadsheets_hold_the_texts_as_text(planted, command, tmp_path):
    (tmp_path / "in.csv").write_text(
        'id,zip,year,body\n007,01234,2020,"=wara(1) "\n8,99999,2021," warb\nwarc"\n'
    )
    for name in ["war.csv", "war.xlsx"] * 2:
        shown = command(
            "select", planted.model.path, tmp_path / "in.csv", "-o", tmp_path / name, "--topic", 1
        )
        assert "Documents: 2 of 2" in shown
    expected = {"id": ["007", "8"], "zip": ["01234", "99999"], "body": ["=wara(1) ", " warb\nwarc"]}
    header, *rows = openpyxl.load_workbook(tmp_path / "war.xlsx").active.values
    sheet = pandas.DataFrame(rows, columns=header)
    assert sheet[[*expected, "year"]].to_dict("list") == expected | {"year": [2020, 2021]}
    assert sheet["topic_1 war"].min() > 0.5
    expected["body"][0] = "'=wara(1) "
    assert pandas.read_csv(tmp_path / "war.csv", dtype=str)[list(expected)].to_dict("list") == expected


def test_csv_cells_keep_their_spelling(select, tmp_path):
    (tmp_path / "in.csv").write_text(
        "text,amount,whole,small,when,sum\nwara,-12.50,1.0,2e-07,2026-01-02T10:11,-1+1\nwarb,,-2.0,1e+05,2026-01-03,-\n"
    )
    select(tmp_path / "out.csv", tmp_path / "in.csv")
    given, written = (pandas.read_csv(tmp_path / name, dtype=str) for name in ("in.csv", "out.csv"))
    assert written[given.columns].equals(given.assign(sum="'" + given["sum"]))


def test_documents_that_can_be_read_only_once(select, tmp_path):
    texts = ["wara", "fruita", "warb"]
    cursor = sqlite3.connect(":memory:").execute("select column1 as text from (values (?), (?), (?))", texts)
    for source in iter(texts), cursor, pa.table({"text": texts}).to_reader():
        assert list(select(tmp_path / "out", source, topic=WAR)[1]["text"]) == ["wara", "warb"]


def test_an_empty_selection_still_has_its_columns(select, tmp_path, caplog):
    assert "text" in select(tmp_path / "out", ["wara"], topic=FRUIT)[1].columns
    select(tmp_path / "out.xlsx", ["wara"], topic=FRUIT)
    [header] = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert "text" in header and "No document was selected" in caplog.text


def test_excels_limits_leave_the_earlier_workbook(select, tmp_path, monkeypatch):
    select(tmp_path / "a.xlsx", ["wara"])
    before, names = (tmp_path / "a.xlsx").read_bytes(), sorted(tmp_path.iterdir())
    with pytest.raises(gf.InputError, match="Document 1 has 35,000 characters"):
        select(tmp_path / "a.xlsx", ["wara", "warb " * 7000])
    monkeypatch.setattr(workbook, "MOST_ROWS", 2)
    with pytest.raises(gf.InputError, match="These are 3 documents"):
        select(tmp_path / "a.xlsx", ["wara"] * 3)
    assert (tmp_path / "a.xlsx").read_bytes() == before and sorted(tmp_path.iterdir()) == names


def test_a_date_that_python_cannot_hold_is_refused(select, tmp_path):
    table = pa.table({"text": ["wara"], "until": pa.array([2**31 - 1], pa.date32())})
    with pytest.raises(gf.InputError, match="Write a folder of Parquet"):
        select(tmp_path / "a.jsonl", table)


@pytest.mark.parametrize("name", ["a.jsonl", "a.xlsx"])
def test_infer_writes_and_replaces_the_same_kinds_of_file(name, planted, client, tmp_path):
    for texts in ["fruita"], ["wara", ""]:
        gf.infer(planted.model, texts, tmp_path / name, client=client)
    read_sheet = partial(pandas.read_excel, engine="openpyxl")
    read = partial(pandas.read_json, lines=True) if name == "a.jsonl" else read_sheet
    assert list(read(tmp_path / name)["top_topic"].fillna(-1)) == [WAR, -1]


def test_an_input_that_changes_after_it_was_labelled_gives_no_output(select, tmp_path, monkeypatch):
    def change_the_input(model):
        (tmp_path / "a.csv").write_text("text\nfruita\n")
        return columns(model)

    (tmp_path / "a.csv").write_text("text\nwara wara\n")
    columns = records.label_columns
    monkeypatch.setattr(records, "label_columns", change_the_input)
    with pytest.raises(gf.RunError, match="a.csv"):
        select(tmp_path / "out", tmp_path / "a.csv", topic=WAR)
    assert not (tmp_path / "out").exists()


def test_nothing_foreign_is_replaced(planted, select, place, tmp_path):
    select(tmp_path / "noted.xlsx", ["wara"])
    book = openpyxl.load_workbook(tmp_path / "noted.xlsx")
    book.active["Z2"] = "A note"
    book.save(tmp_path / "noted.xlsx")
    select(tmp_path / "ours.csv", ["wara"])
    select(tmp_path / "ours", ["wara"])
    (tmp_path / "theirs").mkdir()
    for name in "a.csv", "a.jsonl", "a.xlsx", "theirs/a.txt":
        (tmp_path / name).write_text('{"id":1}')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for output, source, message in [
        *((name, ["wara"], "Move it") for name in ("noted.xlsx", "a.csv", "a.jsonl", "a.xlsx")),
        ("theirs", ["wara"], "not a gibbsflow selection"),
        (place / "labels", ["wara"], "not a gibbsflow selection"),
        ("ours.csv", tmp_path / "ours.csv", "one of the inputs"),
        ("ours", tmp_path / "ours", "holds one of the inputs"),
        (planted.model.path / "subset", ["wara"], "is inside"),
        ("ours/again.csv", tmp_path / "ours", "would become part of the input"),
        ("a.tsv", ["wara"], "Name a .csv"),
    ]:
        with pytest.raises(gf.InputError, match=message):
            select(tmp_path / output, source, force=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--topic 3", "--topic: There is no topic 3"),
        ("--exclude peace", "--exclude: No topic is named 'peace'. Give a number, or one of '=fruit', 'war'"),
        ("--topic 1 --exclude war", "No topic is left"),
        ("--per-topic 1 --tokens 5", "not both"),
        ("--mix uniform", "give --tokens too"),
        ("--min-weight 30", "--min-weight: The value cannot be 30"),
        ("--tokens 5 --mix even", "--mix: Cannot read"),
        ("--tokens 5 --mix topic,size|1,2", "its columns are topic, size"),
        ("--tokens 5 --mix topic,share|1,-2", "Give 0 or more"),
        ("--tokens 5 --mix topic,share|1,2|war,2", "Topic 1 is listed twice"),
    ],
)
def test_bad_settings_are_refused_before_any_work(flags, message, planted, command, tmp_path):
    *flags, last = flags.split()
    if "|" in last:
        (tmp_path / "mix.csv").write_text(last.replace("|", "\n"))
        last = tmp_path / "mix.csv"
    output = tmp_path / "new" / "out"
    assert message in command(
        "select", planted.model.path, planted.source, "-o", output, *flags, last, status=2
    )
    assert not output.parent.exists()


def test_a_corpus_has_no_records(planted, select):
    with pytest.raises(gf.InputError, match="Give the raw documents"):
        select(source=planted.corpus)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["subset", "subset.xlsx"])
def test_a_bucket_holds_the_same_selection(name, planted, select, client, bucket):
    read = partial(pandas.read_excel, engine="calamine") if "." in name else pandas.read_parquet
    local, _ = select(name, per_topic=5)
    for topic in WAR, None:
        remote = gf.select(
            planted.model, planted.source, f"{bucket}/{name}", topic=topic, per_topic=5, client=client
        )
    assert read(remote["output"]).equals(read(local["output"]))
    assert {path.name for path in UPath(bucket).iterdir()} == {name, ".gibbsflow-labels"}
    gf.infer(planted.model, planted.source, f"{bucket}/new/labels", client=client)
    remote = gf.select(planted.model, planted.source, f"{bucket}/new/{name}", client=client)
    assert remote["labels"] == f"{bucket}/new/labels"
