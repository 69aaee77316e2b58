"""Whole jobs, through the command line."""

import json
import os
import shutil

import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._cli import main
from gibbsflow._locations import locate
from gibbsflow._store.publish import publish
from gibbsflow._store.swap import files_in


@pytest.fixture
def gibbsflow(client, capsys, tmp_path, monkeypatch):
    """Run a command line with --json on the shared cluster. Returns its summary, or its status and error."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        joined = [] if line.startswith("topics") else ["--scheduler", client.scheduler.address]
        status = main([*line.split(), "--json", *joined])
        out, err = capsys.readouterr()
        run.log = [json.loads(line) for line in err.splitlines()]
        run.used_cluster = any("dashboard" in line for line in run.log)
        if status:
            assert out == "" and [line["level"] for line in run.log].count("error") == 1
            return status, run.log[-1]["message"]
        return json.loads(out)

    return run


def snapshot(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in [folder, *folder.rglob("*")]}


def test_stage_by_stage(gibbsflow, documents, tmp_path, capsys):
    shutil.copy(documents, "more.csv")
    corpus = gibbsflow(f"prepare {documents} more.csv -o corpus --keep-column theme")
    assert corpus == {"corpus": str(tmp_path / "corpus"), "documents": 120, "tokens": 2400, "words": 12}
    model = gibbsflow("train corpus -o model -k 3 --iterations 30")
    assert (model["topics"], model["iterations"], model["tokens"]) == (3, 30, 2400)
    assert [line for line in gibbsflow.log if line.get("event") == "progress"][-1]["iteration"] == 30
    topics = gibbsflow("topics model --words 4")["topics"]
    assert sorted(min(topic["words"]) for topic in topics) == ["apple", "army", "bank"]
    assert main(["topics", "model", "--words", "4"]) == 0
    assert capsys.readouterr().out.splitlines()[1].endswith(" ".join(topics[0]["words"]))
    gibbsflow(f"infer model {documents} -o new")
    assert sum(pq.read_metadata(part).num_rows for part in (tmp_path / "new").rglob("*.parquet")) == 60


def test_a_nightly_job_redoes_only_what_changed(gibbsflow, documents, tmp_path):
    job = documents.with_name("pipeline.toml")
    job.write_text(f"input = '{documents.name}'\noutput = 'out'\ntopics = 3\niterations = 5\n")
    out = job.with_name("out")

    def redone(flags=""):
        before = {kind: snapshot(out / kind) for kind in ("corpus", "model")}
        summary = gibbsflow(f"run --config {job} {flags}")
        return summary["topics"], [kind for kind in before if snapshot(out / kind) != before[kind]]

    assert gibbsflow(f"run --config {job}")["model"] == str(out / "model")
    assert sum("dashboard" in line for line in gibbsflow.log) == 1
    (out / "notes.txt").write_text("mine")
    before = snapshot(out)
    assert redone("--workers 2") == (3, []) and snapshot(out) == before and not gibbsflow.used_cluster
    assert redone("-k 4") == (4, ["model"])
    assert redone("-k 4 --force") == (4, ["corpus", "model"])
    with documents.open("a") as file:
        file.write("fruit,apple pear\n")
    assert redone("-k 4") == (4, ["corpus", "model"])
    assert (out / "notes.txt").read_text() == "mine"
    assert not [name for name in os.listdir(out) if name.startswith(".")]

    with publish(locate(out / "model"), "model"):
        status, message = gibbsflow(f"run --config {job}")
        assert status == 2 and "another gibbsflow run" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.csv -o out", "absent.csv"),
        ("run {} -o out --text-column body", "body"),
        ("run {} -o out -k 0", "--topics"),
        ("run {} -o theirs", "notes.txt"),
        ("run {} -o theirs/notes.txt", "is a file"),
        ("run {} -o theirs/notes.txt/out", "Cannot write"),
        ("run {} -o half", "not a gibbsflow model"),
        ("prepare {} -o theirs", "notes.txt"),
        ("train theirs -o model", "not a gibbsflow corpus"),
        ("infer theirs {} -o out", "not a gibbsflow model"),
        ("topics absent", "not a gibbsflow model"),
    ],
)
def test_bad_input_is_refused_before_any_work(gibbsflow, documents, tmp_path, line, message):
    for folder in ("theirs", "half/model"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "notes.txt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    status, said = gibbsflow(line.format(documents))
    assert status == 2 and message in said
    assert set(tmp_path.rglob("*")) == before and not gibbsflow.used_cluster


def test_an_empty_corpus_keeps_the_earlier_result(gibbsflow, documents, tmp_path):
    gibbsflow(f"run {documents} -o out -k 2 --iterations 2")
    before = files_in(locate(tmp_path / "out")), snapshot(tmp_path / "out" / "corpus")
    status, message = gibbsflow(f"run {documents} -o out --min-df 1000")
    assert status == 2 and "--min-df" in message
    assert (files_in(locate(tmp_path / "out")), snapshot(tmp_path / "out" / "corpus")) == before


def test_python_callers_get_the_same_checks(documents, tmp_path):
    with pytest.raises(gf.InputError, match="Did you mean 'iterations'"):
        gf.run(documents, tmp_path / "out", iteratons=3)


def test_demo(client, tmp_path, capsys):
    options = ["-o", str(tmp_path), "-k", "10", "--iterations", "40", "--scheduler", client.scheduler.address]
    assert main(["demo", *options, "--workers", "1"]) == 0
    out = capsys.readouterr().out
    assert "The American Presidency Project" in out
    assert {"war", "tax", "peace"} <= set(out.split())
    table = pq.read_table(tmp_path / "model" / "document_topics")
    assert table.num_rows == 5573 and {"year", "party", "president", "date"} <= set(table.column_names)


def test_a_job_on_s3(gibbsflow, documents, bucket, tmp_path):
    locate(f"{bucket}/in/documents.csv").write_bytes(documents.read_bytes())
    flags = "-k 3 --iterations 4 --checkpoint-every 2"
    line = f"run {bucket}/in/*.csv -o {bucket}/out {flags}"
    assert gibbsflow(line)["model"] == f"{bucket}/out/model"
    assert gibbsflow(line)["documents"] == 60 and not gibbsflow.used_cluster
    gibbsflow(f"run {documents} -o out {flags}")
    assert gibbsflow(f"topics {bucket}/out/model") == gibbsflow("topics out/model")
    assert files_in(locate(f"{bucket}/out")) == files_in(locate(tmp_path / "out"))


def test_naming_through_run_repeats_no_setting(gibbsflow, documents, tmp_path):
    others = "--extra-stop-words pear --group-column theme --title Fruit"
    gibbsflow(f"run {documents} -o out -k 3 --iterations 5 {others}")
    history, corpus = gf.load("out").history, snapshot(tmp_path / "out/corpus")
    for flags in "--topic-name 1=One", "--topic-name 1=One", "-k 3 --topic-name 2=Two":
        gibbsflow(f"run {documents} -o out {flags}")
        assert "warning" not in [line["level"] for line in gibbsflow.log]
    assert [topic["name"] for topic in gibbsflow("topics out")["topics"]] == [None, "One", "Two"]
    assert gf.load("out").history.equals(history) and snapshot(tmp_path / "out/corpus") == corpus
    assert "Fruit" in (tmp_path / "out/report.html").read_text()


def test_naming_through_run_keeps_the_corpus_of_an_earlier_release(gibbsflow, documents, monkeypatch):
    job = f"run {documents} -o out -k 3 --iterations 5"
    with monkeypatch.context() as patch:
        patch.setattr("gibbsflow._preparing.preparation.__version__", "0.1.0")
        patch.setattr("gibbsflow._preparing.build.__version__", "0.1.0")
        gibbsflow(job)
    history = gf.load("out").history
    gibbsflow(f"{job} --topic-name 1=One")
    assert gf.load("out").history.equals(history) and gf.load("out").topics["name"][1].as_py() == "One"


def test_naming_through_run_needs_no_python_value_again(client, documents, tmp_path):
    settings = {"stop_words": ["apple"], "tokenizer": str.split, "topics": 3, "iterations": 5}
    first = gf.run(documents, tmp_path / "out", client=client, **settings)
    for _ in range(2):
        named = gf.run(documents, tmp_path / "out", topic_names={0: "Zero"})
        assert named.history.equals(first.history) and named.topics["name"][0].as_py() == "Zero"


def test_a_scheduled_job_with_names_trains_again_once_its_list_is_gone(client, documents, tmp_path):
    job = {"client": client, "topics": 3, "iterations": 5, "topic_names": {0: "Zero"}}
    assert len(gf.run(documents, tmp_path / "out", stop_words=["apple"], **job).vocabulary) == 11
    assert len(gf.run(documents, tmp_path / "out", **job).vocabulary) == 12


def test_a_setting_that_is_taken_out_of_a_job_with_names_is_not_kept_silently(gibbsflow, documents, tmp_path):
    job = f"input = '{documents}'\noutput = 'out'\ntopics = 3\niterations = 5\ntopic_name = ['0=A']\n"
    (tmp_path / "job.toml").write_text(job + "limit = 10")
    assert gibbsflow("run --config job.toml")["documents"] == 10
    assert gibbsflow(f"run {documents} -o out -k 3 --topic-name 0=A")["documents"] == 10
    assert any(line["level"] == "warning" and "limit = 10" in line["message"] for line in gibbsflow.log)
    (tmp_path / "job.toml").write_text(job)
    assert gibbsflow("run --config job.toml")["documents"] == 60


def test_naming_neither_adds_a_column_nor_hides_the_settings(gibbsflow, documents, tmp_path):
    gibbsflow(f"run {documents} -o out -k 3 --iterations 5 --max-words 10")
    before = snapshot(tmp_path / "out/model")
    status, message = gibbsflow(f"run {documents} -o out -k 3 --topic-name 0=A --group-column theme")
    assert status == 2 and "without --topic-name" in message and snapshot(tmp_path / "out/model") == before
    os.utime(documents, (0, 0))
    gibbsflow(f"run {documents} -o out --topic-name 0=A")
    [advice] = [line["message"] for line in gibbsflow.log if line["level"] == "warning"]
    assert "topics = 3, iterations = 5, no_merge = True, max_words = 10" in advice


def test_the_folder_of_a_run_stands_for_its_model(gibbsflow, documents, tmp_path):
    gibbsflow(f"run {documents} -o out -k 3 --iterations 5")
    assert gf.load("out").path == tmp_path / "out/model"
    assert len(gibbsflow("evaluate out")["topics"]) == 3
    assert gibbsflow(f"infer out {documents} -o new")["documents"] == 60
    assert gibbsflow("train out/corpus -o next --iterations 2 --start-from out")["topics"] == 3
    assert gf.report("out") == tmp_path / "out/report.html"
    assert main(["export", "out", "-o", "tables", "--format", "csv"]) == 0
