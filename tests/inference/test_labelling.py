"""`infer` as a job: parts that match their files, doing only what is new, and going on after a failure."""

import gc
import gzip
import json
import logging
import os
import pickle
import random
import re
import shutil
import signal
import sys
import weakref
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from prometheus_client import REGISTRY

import forked
import gibbsflow as gf
from gibbsflow._cluster.monitoring.runs import EVENTS
from gibbsflow._cluster.monitoring.view import view
from gibbsflow._formats.readers.versions import versions_of
from gibbsflow._inference import labelling
from gibbsflow._inference.labelled import labelled_ranges
from gibbsflow._inference.units import open_units
from gibbsflow._jobs import labelling as jobs
from gibbsflow._jobs.infer import current_labels
from gibbsflow._locations import locate
from gibbsflow._settings.reading import Reading
from gibbsflow._store.labels import StoredLabels, Unfinished

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and process groups")


@pytest.fixture
def write(planted, tmp_path):
    """Write a shard of so many planted texts, which its name chooses, into the folder `in`."""

    def write(name, rows=5, folder=tmp_path / "in", **columns):
        texts = random.Random(f"{name} {rows}").choices(planted.texts, k=rows)
        frame = pandas.DataFrame({"text": texts, "place": [f"{name}:{row}" for row in range(rows)]} | columns)
        if ".parquet" in name:
            data = frame.to_parquet(row_group_size=4)
        elif ".csv" in name:
            data = frame.to_csv(index=False).encode()
        else:
            data = frame.to_json(orient="records", lines=True).encode() * bool(rows)
        if isinstance(folder, Path):
            folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    return write


@pytest.fixture
def labelled(monkeypatch):
    """The number of rows in each table that a worker of this process labels."""
    counts, label = [], labelling._label

    def counting(loaded, job, batch):
        counts.append(sum(len(each.table) for each in batch))
        return label(loaded, job, batch)

    monkeypatch.setattr(labelling, "_label", counting)
    return counts


@pytest.fixture
def infer(planted, client, tmp_path, labelled):
    """Label the folder `in`, and return all the rows."""

    def infer(output="out", source=tmp_path / "in", **settings):
        labelled.clear()
        folder = locate(tmp_path / output if isinstance(output, str) else output)
        summary = gf.infer(
            planted.model, source, folder, client=client, **{"keep_column": "place"} | settings
        )
        rows = rows_in(folder)
        assert summary["documents"] == len(rows) and summary["tokens"] == sum(rows["tokens"].to_pylist())
        assert not list(folder.parent.glob(f".{folder.name}.*"))
        return rows

    return infer


def rows_in(folder):
    parts = sorted(folder.glob("*.parquet"), key=str)
    return pa.concat_tables(pq.read_table(pa.py_buffer(part.read_bytes())) for part in parts)


def places_by_the_manual(folder):
    manual = (Path(__file__).parents[2] / "docs" / "new-documents.md").read_text()
    query = re.search(r'duckdb.sql\("""(.*?)"""', manual, re.DOTALL)[1].replace("'scored/", f"'{folder}/")
    return duckdb.sql(query).select("input, input_row, place").fetchall()


@pytest.mark.parametrize(
    ("suffix", "seed"),
    [("parquet", 0), ("csv", 1), ("jsonl.gz", 2), pytest.param("jsonl", 3, marks=pytest.mark.slow)],
)
def test_any_history_of_shards_gives_the_fresh_result_and_repeats_nothing(
    suffix, seed, write, infer, labelled, partition_size, tmp_path
):
    partition_size(1500)
    draw, shards = random.Random(seed), {}
    for step in range(3):
        names = [f"s{number}.{suffix}" for number in draw.sample(range(8), 3)]
        new = {name: draw.choice([1, 3, 20] if index else [0, 7]) + step for index, name in enumerate(names)}
        for name, rows in new.items():
            write(name, rows)
        if step and (gone := sorted(shards.keys() - new.keys())):
            (tmp_path / "in" / gone[0]).unlink()
            del shards[gone[0]]
        shards |= new
        rows = infer(workers=1 + step)
        assert sum(labelled) == sum(new.values())
        places = [f"{name}:{row}" for name in sorted(shards) for row in range(shards[name])]
        assert (rows["place"].to_pylist(), rows["id"].to_pylist()) == (places, list(range(len(places))))
    assert rows.equals(infer("fresh"))
    found = places_by_the_manual(tmp_path / "out")
    assert [f"{Path(file).name}:{row}" for file, row, _ in found] == [place for *_, place in found] == places


def test_small_shards_share_a_part_and_only_a_changed_one_is_labelled_again(write, infer, labelled, tmp_path):
    for number in range(96):
        write(f"s{number}.jsonl", 2)
    infer()
    assert labelled == [6] * 32
    write("s40.jsonl", 3)
    write("s96.jsonl", 4)
    first = (tmp_path / "out" / "part-000000.parquet").stat().st_ino
    rows = infer()
    assert sorted(labelled) == [3, 4] and (tmp_path / "out" / "part-000000.parquet").stat().st_ino == first
    assert rows.equals(infer("fresh"))
    assert all(
        f"{Path(file).name}:{row}" == place for file, row, place in places_by_the_manual(tmp_path / "out")
    )
    assert (
        len(polars.read_parquet(f"{tmp_path}/out/*.parquet"))
        == len(pandas.read_parquet(tmp_path / "out"))
        == 197
    )


def test_another_model_or_other_settings_label_everything(planted, client, write, infer, labelled, tmp_path):
    write("a.jsonl")
    for settings, expected in [({}, 5), ({}, 0), ({"force": True}, 5), ({"keep_column": ()}, 5)]:
        infer(**settings)
        assert sum(labelled) == expected
    edited = gf.edit(planted.model, tmp_path / "edited", merge=[[0, 1]])
    gf.infer(edited, tmp_path / "in", tmp_path / "out", client=client)
    assert sum(labelled) == 10 and 1 not in rows_in(tmp_path / "out")["top_topic"].to_pylist()


def test_a_shard_that_changes_a_columns_type_leaves_the_earlier_values_as_they_were_written(write, infer):
    write("a.csv", 2, id=["1", "2"], code=["1.0", "2.5"])
    write("b.csv", 1, id=["3"], code=[None])
    assert infer(keep_column="code").select(["id", "code"]).to_pydict() == {
        "id": [1, 2, 3],
        "code": [1.0, 2.5, None],
    }
    write("c.csv", 1, id=["007"], code=["x"])
    rows = infer(keep_column="code")
    assert rows.select(["id", "code"]).to_pydict() == {
        "id": ["1", "2", "3", "007"],
        "code": ["1.0", "2.5", None, "x"],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"id": range(5)}, "Some input files have an id"), ({"body": "a b"}, "The text would be")],
)
def test_shards_that_disagree_are_refused(columns, message, planted, client, write, tmp_path):
    for name in "ab":
        write(f"{name}.jsonl.gz")
    frame = pandas.DataFrame({"text": ["wara"] * 5} | columns)
    frame.drop(columns=["text"] * ("body" in columns)).to_json(
        tmp_path / "in" / "c.jsonl.gz", orient="records", lines=True
    )
    with pytest.raises(gf.InputError, match=message):
        gf.infer(planted.model, tmp_path / "in", tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


def test_a_damaged_shard_is_named_and_loses_no_finished_work(write, infer, labelled, caplog, tmp_path):
    caplog.set_level(logging.INFO, "gibbsflow")
    write("s0.jsonl.gz")
    before = infer()
    for number in range(1, 7):
        write(f"s{number}.jsonl.gz")
    damaged = tmp_path / "in" / "s5.jsonl.gz"
    damaged.write_bytes(damaged.read_bytes()[:-30])
    with pytest.raises(gf.InputError, match=r"s5\.jsonl\.gz"):
        infer()
    assert rows_in(tmp_path / "out").equals(before) and f"kept in {tmp_path}/.out.unfinished" in caplog.text
    damaged.unlink()
    rows = infer()
    assert sum(labelled) <= 5  # Only the shard after it may have been left.
    assert rows.equals(infer("fresh"))


def test_one_compressed_file_goes_on_after_an_outage(
    write, infer, labelled, partition_size, monkeypatch, tmp_path
):
    partition_size(1000)
    write("all.jsonl.gz", 100)
    whole, add, added = infer("whole"), Unfinished.add, []
    tables = len(labelled)

    def add_until_the_outage(*arguments):
        if len(added) >= tables // 2:
            raise ConnectionError("no route")
        added.append(segments := add(*arguments))
        return segments

    with monkeypatch.context() as patch, pytest.raises(gf.RunError, match="Run the same command again"):
        patch.setattr(Unfinished, "add", add_until_the_outage)
        infer()
    assert not (tmp_path / "out").exists() and tables > len(labelled) > 8
    with pytest.raises(gf.InputError, match="GPU"):
        infer(device="gpu")
    next((tmp_path / ".out.unfinished").glob("*/*.marker")).write_bytes(b"PAR1")  # As a kill may leave one.
    assert infer().equals(whole)
    assert len(labelled) == tables - len(added) + 1


@needs_fork
@pytest.mark.parametrize(
    ("store", "pattern", "operation"),
    [
        ("disk", r"\.marker", 5),
        pytest.param("s3", r"\.marker", 5, marks=pytest.mark.slow),
        *(
            pytest.param(store, pattern, operation, marks=pytest.mark.slow)
            for store in ("disk", "s3")
            for pattern, operation in [
                (r"\.rows", 4),
                (r"\.journal", 0),
                (r"partial.*part-", 1),
                (r"partial.*json", 0),
            ]
        ),
        pytest.param("s3", r"/?out/part-", 1, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_ends_with_the_unbroken_result(
    store, pattern, operation, planted, write, infer, labelled, start, request, tmp_path
):
    root = locate(request.getfixturevalue("bucket")) if store == "s3" else tmp_path
    write("s9.jsonl", folder=root / "in")
    before = infer(root / "out", root / "in")
    for number in range(8):
        write(f"s{number}.jsonl", folder=root / "in")
    job = "infer", planted.model.path, str(root / "in"), "-o", str(root / "out"), "--keep-column", "place"
    killed = start(forked.command, *job, "--device", "cpu", fate=forked.Fate(pattern, operation))
    assert killed.status() == -signal.SIGKILL
    if (root / "out" / "_inference.json").exists():
        assert rows_in(root / "out").equals(before)
    rows = infer(root / "out", root / "in")
    if "rows" not in pattern:
        assert len(labelled) <= (4 if "marker" in pattern else 0)
    assert rows.equals(infer("whole", root / "in"))


@needs_fork
def test_a_lost_worker_is_made_up_for(planted, write, infer, start, tmp_path):
    for number in range(12):
        write(f"s{number}.jsonl.gz")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": False}
    with (
        LocalCluster(0, protocol="tcp", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        doomed = start(forked.worker, cluster.scheduler_address, fate=forked.Fate(r"\.marker", 1))
        start(forked.worker, cluster.scheduler_address)
        client.wait_for_workers(2)
        gf.infer(planted.model, tmp_path / "in", tmp_path / "out", client=client, keep_column="place")
    assert doomed.status() == -signal.SIGKILL
    assert rows_in(tmp_path / "out").equals(infer("whole"))


def test_a_result_of_an_earlier_release_is_replaced(write, infer, labelled, tmp_path):
    write("a.jsonl")
    rows = infer()
    path = tmp_path / "out" / "_inference.json"
    fields = {
        name: value for name, value in json.loads(path.read_text()).items() if name not in ("method", "rows")
    }
    path.write_text(
        json.dumps(
            fields | {"format_version": 2, "fingerprint": "0", "files": [path.name, "part-000000.parquet"]}
        )
    )
    (tmp_path / "out" / "_inputs").unlink()
    assert infer().equals(rows) and sum(labelled) == 5


def test_every_column_is_kept_whatever_its_shape(planted, command, partition_size, monkeypatch, tmp_path):
    partition_size(100)
    monkeypatch.setattr("gibbsflow._formats.readers.records.SAMPLE_BYTES", 200)
    records = [
        {
            "id": "a",
            "text": "wara  warb ",
            "name": "N",
            "kept_name": "K",
            "meta": {"n": 1, "none": {}},
            "tags": ["x"],
        },
        {"id": "b", "text": "fruita " * 30, "meta": {"source": "web"}, "tags": {"y": 1}},
        {"id": "c", "text": "moneya " * 30, "late": 7},
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    command("infer", planted.model.path, tmp_path / "a.jsonl", "-o", tmp_path / "out", "--keep-all-columns")
    rows = rows_in(tmp_path / "out")
    assert rows["top_topic"].to_pylist() == [1, 0, 2]
    assert rows.select(rows.column_names[8:]).to_pydict() == {
        "text": [record["text"] for record in records],
        "kept_name": ["N", None, None],
        "kept_kept_name": ["K", None, None],
        "meta": [{"n": 1, "none": None, "source": None}, {"n": None, "none": None, "source": "web"}, None],
        "tags": ['["x"]', '{"y": 1}', None],
        "late": [None, None, 7],
    }


def test_a_shard_with_a_further_column_adds_it_to_every_part(write, infer, labelled):
    write("a.parquet", 3, scores=[[1.5], [], None])
    infer(keep_all_columns=True)
    write("b.parquet", 2, extra=[1, 2])
    rows = infer(keep_all_columns=True)
    assert labelled == [2] and rows.column_names[8:] == ["text", "place", "scores", "extra"]
    assert rows["extra"].to_pylist() == [None, None, None, 1, 2]
    assert rows["scores"].to_pylist() == [[1.5], [], None, None, None]


@pytest.mark.parametrize("kind", ["parquet", "jsonl.gz", "frame"])
def test_an_input_is_read_beside_its_labels(kind, planted, write, infer, partition_size, tmp_path):
    partition_size(1500)
    source = planted.table.rename_columns({"theme": "place"}) if kind == "frame" else tmp_path / "in"
    for number, rows in enumerate([30, 0, 1, 12] * (kind != "frame")):
        write(f"s{number}.{kind}", rows)
    expected, model = infer(source=source), planted.model._stored
    units = open_units(model, source, Reading().keeping_all())
    labels = StoredLabels.open(locate(tmp_path / "out"))
    assert current_labels(model, units, labels.path) == (None if kind == "frame" else labels)
    seen = [
        each for some in pickle.loads(pickle.dumps(labelled_ranges(units, labels))) for each in some.read()
    ]
    assert len(seen) > 4 and pa.concat_tables(each.labels for each in seen).equals(expected)
    for first, records, rows in seen:
        assert records["place"].equals(rows["place"]) and rows["id"][0] == expected["id"][first]


def test_progress_counts_bytes_also_within_one_compressed_file(
    write, infer, partition_size, monkeypatch, caplog, tmp_path
):
    caplog.set_level(logging.INFO, "gibbsflow")
    partition_size(2**17)
    monkeypatch.setattr("gibbsflow._progress.SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(labelling, "_SECONDS_BETWEEN_REPORTS", 0)
    write("all.jsonl.gz", 600, noise=[random.Random(row).randbytes(500).hex() for row in range(600)])
    infer()
    lines = [record.fields for record in caplog.records if "total_bytes" in getattr(record, "fields", {})]
    size, read = (tmp_path / "in" / "all.jsonl.gz").stat().st_size, [line["bytes"] for line in lines]
    assert read == sorted(read) and 0 < read[0] < size == read[-1] == lines[-1]["total_bytes"]
    assert lines[-1]["documents"] == 600 and "600 documents" in caplog.text
    write("more.jsonl.gz", 7)
    infer()
    assert "607 documents" in caplog.text


@pytest.mark.parametrize("others", [0, 64])  # Among many, the two share a file of labels.
def test_a_shard_that_was_swapped_during_a_run_leaves_no_labels_behind(
    others, write, infer, labelled, monkeypatch, tmp_path
):
    for name in "a", "b", *(f"c{number}" for number in range(others)):
        write(f"{name}.jsonl.gz")
    whole, shard, label = infer("whole"), tmp_path / "in" / "b.jsonl.gz", jobs._label

    def label_another_version(*arguments):
        shard.rename(tmp_path / "original")
        shutil.copy(shard.with_name("a.jsonl.gz"), shard)
        return label(*arguments)

    with monkeypatch.context() as patch, pytest.raises(gf.RunError, match=r"b\.jsonl\.gz changed"):
        patch.setattr(jobs, "_label", label_another_version)
        infer()
    os.replace(tmp_path / "original", shard)
    assert infer().equals(whole) and labelled == [10 if others else 5]


def test_many_shards_on_s3_are_known_from_a_listing(planted, bucket, monkeypatch):
    root, heads = locate(bucket) / "in", []
    root.fs.pipe({f"{root.path}/s{number}.jsonl": b'{"text": "wara"}\n' for number in range(40)})
    one_by_one = {path: versions_of([path])[path] for path in root.iterdir()}
    call = type(root.fs)._call_s3

    def noting(fs, method, *arguments, **named):
        heads.append(named.get("Key"))
        return call(fs, method, *arguments, **named)

    monkeypatch.setattr(type(root.fs), "_call_s3", noting)
    assert open_units(planted.model._stored, f"{root}/*.jsonl", Reading()).input.versions == one_by_one
    assert "in/s0.jsonl" in heads and "in/s9.jsonl" not in heads


def test_the_scheduler_holds_few_tasks_and_shows_the_job(write, infer, client, monkeypatch, tmp_path):
    for number in range(30):
        write(f"s{number}.jsonl.gz", 1)
    scheduler, label, held = client.cluster.scheduler, labelling._label, []

    def watching(*arguments):
        gauges = [
            REGISTRY.get_sample_value(f"gibbsflow_{name}", labels) for name in ("labelling", "training")
        ]
        held.append((sum("label_files" in str(key) for key in list(scheduler.tasks)), *gauges))
        return label(*arguments)

    labels = {"model": str(tmp_path / "out")}
    monkeypatch.setattr(labelling, "_label", watching)
    infer(workers=1)
    assert max(tasks for tasks, *_ in held) < 15 and held[-1][1:] == (1, 0)
    runs = scheduler.plugins[EVENTS].runs
    forked.eventually(lambda: not runs[labels["model"]].live)
    shown = view(runs, labels["model"], has_workers=True)["run"]
    assert re.fullmatch(r"Finished: (.*B) of \1, 30 documents", shown["status"] + shown["progress"])
    size = sum(path.stat().st_size for path in (tmp_path / "in").iterdir())
    assert REGISTRY.get_sample_value("gibbsflow_labelled_bytes", labels) == size


def test_the_one_at_fault_is_named_among_small_shards(planted, client, tmp_path):
    for number in range(64):
        pq.write_table(pa.table({"text": [[-1 if number == 3 else 0]]}), tmp_path / f"s{number}.parquet")
    with pytest.raises(gf.InputError, match=r"s3\.parquet: The input has a negative"):
        gf.infer(planted.model, tmp_path / "s*.parquet", tmp_path / "out", client=client, workers=1)


def test_a_damaged_index_and_a_missing_part_are_made_again(write, infer, labelled, tmp_path):
    for name, size in ("a.jsonl", 2), ("b.jsonl", 3), ("c.jsonl", 4):
        write(name, size)
    rows = infer()
    (tmp_path / "out" / "_inputs").write_bytes(b"PAR1")
    assert infer().equals(rows) and sum(labelled) == 9
    (tmp_path / "out" / "part-000001.parquet").unlink()
    assert infer().equals(rows) and labelled == [3]
    assert not json.loads((tmp_path / "out" / "_inference.json").read_text())["settings"]["words_only"]


def test_bad_input_frees_the_model_at_once_and_leaves_no_useless_work(
    write, infer, labelled, partition_size, monkeypatch, tmp_path
):
    partition_size(1000)
    write("all.jsonl.gz", 100)
    shard, label, models = tmp_path / "in" / "all.jsonl.gz", labelling._label, weakref.WeakSet()
    shard.write_bytes(gzip.compress(gzip.decompress(shard.read_bytes()) + b'{"text": "wara"} junk\n'))
    monkeypatch.setattr("gibbsflow._formats.readers.records.SAMPLE_BYTES", 200)
    monkeypatch.setattr(labelling, "_label", lambda loaded, *rest: models.add(loaded) or label(loaded, *rest))
    gc.disable()
    try:
        with pytest.raises(gf.InputError, match=r"all\.jsonl\.gz"):
            infer(keep_all_columns=True)
        forked.eventually(lambda: not models)
    finally:
        gc.enable()
    assert labelled and [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_result_with_its_text_is_an_input_but_not_its_own(write, infer, tmp_path):
    write("a.jsonl")
    infer(keep_all_columns=True)
    assert infer("again", tmp_path / "out").equals(infer("fresh"))
    with pytest.raises(gf.InputError, match="holds one of the inputs"):
        infer("out", tmp_path / "out")
