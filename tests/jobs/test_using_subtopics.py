"""Sub-topics in the commands that use a model."""

import csv
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from families import kinds_of
from gibbsflow._store.mixtures import weights
from gibbsflow._store.subtopics import SUBTOPICS
from naming import Scripted, excerpts_in, reply, words_in


@pytest.fixture
def numbers(divided):
    return kinds_of(gf.load(divided).document_topics)


def read_csv(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def by_kind(prompt):
    """A sub-topic is named after its kind, and a topic after its theme."""
    stems = {word.rstrip("0123456789") for word in words_in(prompt)[:9]}
    return reply((max if "sub-topics" in prompt else min)(stems, key=len).title())


def test_topics_lists_the_children_under_their_parent(divided, numbers, command):
    command("edit", divided, "--name-subtopic", f"{numbers['bankred']}=Loans")
    lines = command("topics", divided).splitlines()
    assert lines[0].split()[:2] == ["Topic", "Sub-topic"]
    [line] = [line for line in lines[1:10] if "Loans" in line]
    assert line.split()[0] == str(numbers["bankred"]) and line.split()[2] == "15"
    listed = command("topics", divided, "--relevance", 0, "--words", 3, "--json")["topics"]
    children = {each["subtopic"]: each["words"] for topic in listed for each in topic["subtopics"]}
    assert all(word.startswith(kind) for kind, number in numbers.items() for word in children[number])
    assert "There is no sub-topic 6" in command("edit", divided, "--name-subtopic", "6=X", status=2)


def test_python_gives_what_the_rows_hold(divided, numbers):
    model, texts = gf.load(divided), pq.read_table(divided.with_name("inbox"))["text"].to_pylist()
    stored = weights(model.document_topics, 6, SUBTOPICS).toarray()
    assert np.allclose(model.infer(texts, subtopics=True), stored, atol=1e-6)
    assert not model.infer(["zzz"], subtopics=True).any()
    assert set(model.top_documents(subtopic=numbers["armyblue"])["kind"].to_pylist()) == {"armyblue"}
    with pytest.raises(gf.InputError, match="either"):
        model.top_documents(0, subtopic=0)
    kept = gf.edit(model, drop=0).infer(["fruit1 army1 bank1 " * 5], subtopics=True)
    assert not kept[0, :2].any() and kept.sum() == pytest.approx(1)


def test_select(divided, numbers, client, command, tmp_path):
    model, inbox = gf.edit(divided, name_subtopic={numbers["bankred"]: "Loans"}), divided.with_name("inbox")
    text = command("select", divided, inbox, "-o", tmp_path / "loans.csv", "--subtopic", "Loans")
    assert text.split()[:6] == ["Sub-topic", "Documents", "Tokens", "About", str(numbers["bankred"]), "15"]
    rows = read_csv(tmp_path / "loans.csv")
    assert {(row["kind"], row["top_subtopic_name"]) for row in rows} == {("bankred", "Loans")}
    assert all(0.5 < float(row["top_subtopic_weight"]) <= 1 for row in rows)

    fruit = model.subtopics["topic"][numbers["fruitred"]].as_py()
    wanted = {"topic": fruit, "subtopic": numbers["armyred"], "per_topic": 4, "min_weight": 0.5}
    gf.select(model, inbox, tmp_path / "some", client=client, **wanted)
    assert sorted(pq.read_table(tmp_path / "some")["kind"].to_pylist()) == sorted(
        ["armyred", "fruitblue", "fruitred"] * 4
    )
    with pytest.raises(gf.InputError, match="No sub-topic is named 'Cards'"):
        gf.select(model, inbox, tmp_path / "none", subtopic="Cards", client=client)


def test_a_model_without_sub_topics_says_how_to_get_them(unnamed, tmp_path):
    for call in (
        lambda: gf.select(unnamed, ["text"], tmp_path / "out", subtopic=0),
        lambda: gf.edit(unnamed, name_subtopic={0: "X"}),
        lambda: gf.load(unnamed).infer(["text"], subtopics=True),
    ):
        with pytest.raises(gf.InputError, match="has no sub-topics"):
            call()


def test_name_asks_about_the_children_after_their_parents(divided, numbers):
    gf.edit(divided, name_subtopic={numbers["bankred"]: "Loans"})
    llm = Scripted(*[by_kind] * 8)
    model = gf.name(divided, llm)
    expected = {number: kind.title() for kind, number in numbers.items()} | {numbers["bankred"]: "Loans"}
    assert dict(enumerate(model.subtopics["name"].to_pylist())) == expected
    assert len(llm.prompts) == 8 and all(map(excerpts_in, llm.prompts))
    assert sum('sub-topics of "Army"' in prompt for prompt in llm.prompts[3:]) == 2
    assert "Armyblue" in (divided / "report.html").read_text()
    assert "6 sub-topics" in gf.methods(model) and "named 5 of the sub-topics" in gf.methods(model)

    gf.edit(divided, name_subtopic={0: ""})
    gf.report(divided, no_excerpts=True)
    llm = Scripted(by_kind)
    assert all(gf.name(divided, llm).subtopics["name"].to_pylist())
    assert len(llm.prompts) == 1 and not excerpts_in(llm.prompts[0])


def test_a_topic_without_a_name_does_not_hold_up_the_children(divided):
    with pytest.raises(gf.RunError):
        gf.name(divided, Scripted("no", "no", "no"))
    model = gf.load(divided)
    assert model.topics["name"].null_count == 1 and model.subtopics["name"].null_count == 0


def test_the_csv_export(divided, numbers, tmp_path):
    gf.export(gf.edit(divided, name_subtopic={2: "=1+1"}), tmp_path / "csv", format="csv")
    listed = read_csv(tmp_path / "csv/subtopics.csv")
    assert [(row["topic"], row["name"]) for row in listed][1:3] == [("0", ""), ("1", "'=1+1")]
    for row in read_csv(tmp_path / "csv/document_topics.csv"):
        own = listed[numbers[row["kind"]]]
        assert (row["top_subtopic"], row["top_subtopic_name"]) == (
            own["subtopic"],
            own["name"] or own["label"],
        )


def test_mallet_and_pyldavis_take_the_sub_topics(divided, numbers, command, tmp_path):
    model = gf.edit(divided, drop=0, name_subtopic={5: "Last"})
    for name, flags in {"topics": [], "children": ["--subtopics"]}.items():
        command("export", divided, "-o", tmp_path / f"{name}.json", "--format", "pyldavis", *flags)
    topics, children = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("topics", "children")
    )
    summed = np.reshape(children["doc_topic_dists"], (-1, 3, 2)).sum(axis=2)
    assert np.allclose(summed, topics["doc_topic_dists"], atol=1e-6)

    gf.export(model, tmp_path / "mallet", format="mallet", subtopics=True)
    assert json.loads((tmp_path / "mallet/export.json").read_text())["names"] == [None] * 5 + ["Last"]
    lines = gzip.decompress((tmp_path / "mallet/state.gz").read_bytes()).decode().splitlines()[3:]
    tokens = np.bincount([int(line.split()[-1]) for line in lines])
    assert np.allclose(tokens / tokens.sum(), [0, 0, *model.subtopics["share"].to_pylist()])
    with pytest.raises(gf.InputError, match="is a corpus"):
        gf.export(divided / "corpus", tmp_path / "corpus.mallet", format="mallet", subtopics=True)


def test_columns_of_the_input_that_have_our_names_are_kept(divided, client, tmp_path):
    ours = [*SUBTOPICS[1:], "top_subtopic_name", "top_subtopic_weight"]
    names = [*ours, "kept_subtopics"]
    table = pa.table({"text": ["bank1 army1 fruit1"]} | {name: [f"my {name}"] for name in names})
    model = gf.edit(divided, merge=[0, 1])
    gf.infer(model, table, tmp_path / "labels.csv", keep_all_columns=True, client=client)
    [row] = read_csv(tmp_path / "labels.csv")
    assert {f"my {name}" for name in names} == {row[name] for name in row if name.startswith("kept_")}
    assert row["top_subtopic"].isdecimal()


def test_reports_without_excerpts_and_of_labels(divided, numbers, client, data_of, tmp_path):
    children = data_of(divided / "report.html")["subtopics"]["topics"]
    assert all(each["text"] and each["marks"] for child in children for each in child["documents"])
    children = data_of(gf.report(divided, no_excerpts=True))["subtopics"]["topics"]
    assert not any(each["text"] for child in children for each in child["documents"])
    assert all(" " not in term for child in children for term in child["label"].split(", "))

    gf.infer(divided, ["bankred1 bankred2 bankred3"] * 3 + ["zzz"], tmp_path / "labels", client=client)
    child = data_of(gf.report(tmp_path / "labels"))["subtopics"]["topics"][numbers["bankred"]]
    assert child["leads"] == 3 and child["share"] > 0.9
