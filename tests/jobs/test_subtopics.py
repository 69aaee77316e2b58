"""Sub-topics share out their topics' tokens and weights, and leave the topics as they are."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from families import KINDS, SETTINGS, check_sums, kinds_of, write_families
from gibbsflow._cluster.connect import connect
from gibbsflow._inference.priors.children import Children
from gibbsflow._settings.machine import Machine
from gibbsflow._store.files import kept_columns
from gibbsflow._store.subtopics import COLUMNS
from gibbsflow._training import attempt
from gibbsflow._training.subtopics import count_children
from nights import essence, stamps
from sampling import need_gpu


@pytest.fixture
def run(client, tmp_path):
    def run(out="out", source=None, **settings):
        settings = {name: value for name, value in (SETTINGS | settings).items() if value is not None}
        settings = {"workers": 1, "keep_column": ["kind", "date"], "client": client} | settings
        return gf.run(source or tmp_path / "inbox", tmp_path / out, **settings)

    write_families(tmp_path / "inbox", 1)
    return run


def files_of(model):
    names = [
        name
        for name in model._stored.manifest.files
        if name.endswith(".parquet") and name != "history.parquet"
    ]
    return {name: pq.read_table(model.path / name) for name in names}


def test_children_find_the_kinds_and_leave_the_topics_alone(run, client, tmp_path):
    whole, plain = run("whole"), run(subtopics=None)
    check_sums(whole)
    assert len(kinds_of(whole.document_topics)) == 6
    before = files_of(plain)
    assert whole.topics.equals(plain.topics)
    assert whole.document_topics.drop_columns(list(COLUMNS)).equals(plain.document_topics)

    history = plain.history
    added = run(workers=3)
    assert added.history.equals(history)  # Its timings would differ if it had been trained again.
    assert files_of(added) == files_of(whole)
    unchanged = stamps(tmp_path / "out")
    run()
    assert stamps(tmp_path / "out") == unchanged
    assert len(run(subtopics=3)._stored.subtopics) == 9
    removed = run(subtopics=None)
    assert files_of(removed) == before and removed.history.equals(history)
    assert removed._stored.manifest.fingerprint == plain._stored.manifest.fingerprint


def test_new_documents_get_what_the_training_documents_got(run, client, tmp_path):
    model = run(held_out=0.2)
    texts = pq.read_table(tmp_path / "inbox").select(["id", "text"])[::-1]
    texts = pa.concat_tables(
        [pa.table({"id": ["mixed", "empty"], "text": ["fruitred1 bank2 army3 " * 3, "zzz"]}), texts]
    )
    gf.infer(model, texts, tmp_path / "labels", client=client)
    rows = pq.read_table(tmp_path / "labels")
    check_sums(model, rows)
    assert rows.select(COLUMNS)[2:][::-1].equals(model.document_topics.select(COLUMNS))
    assert rows["subtopics"][1].as_py() == []

    gf.infer(run(held_out=0.2, subtopics=None), texts, tmp_path / "labels", client=client)
    assert "top_subtopic" not in pq.read_table(tmp_path / "labels").column_names


def test_merged_topics_pool_their_children_and_dropped_ones_lose_them(run, client, tmp_path):
    before = files_of(run())
    edited = gf.edit(tmp_path / "out", merge=[2, 0], drop=1)
    assert edited._stored.subtopics.select(["subtopic", "topic"]).to_pydict() == {
        "subtopic": [0, 1, 4, 5],
        "topic": [2, 2, 2, 2],
    }
    check_sums(edited)
    gf.infer(
        edited, ["fruitred1 bank2 army3 " * 3, "fruit1", "bank1", "army1"], tmp_path / "labels", client=client
    )
    check_sums(edited, pq.read_table(tmp_path / "labels"))
    check_sums(run(subtopics=3))
    assert run().topics["topic"].to_pylist() == [2]
    assert files_of(gf.edit(tmp_path / "out", undo=True)) == before


@pytest.mark.slow
def test_nights_keep_the_numbers_and_the_sums(run, tmp_path):
    settings = {"incremental": True, "window": "25d", "time_column": "date", "dedupe": True}
    first = kinds_of(run(**settings).document_topics)
    write_families(tmp_path / "inbox", 2, KINDS * 200)
    run(**settings | {"subtopics": None})
    for night, kinds in enumerate(
        [KINDS * 2, KINDS * 5 + [("cloud", "cloudred"), ("cloud", "cloudblue")] * 30], 3
    ):
        write_families(tmp_path / "inbox", night, kinds)
        model = run(**settings, add_topics=1)
        check_sums(model)
    found = kinds_of(model.document_topics)
    assert first.items() <= found.items() and {found["cloudred"], found["cloudblue"]} == {6, 7}

    _, nights, _ = essence(tmp_path / "out")
    other = run(**settings | {"subtopics": 3})
    check_sums(other)
    assert len(other._stored.subtopics) == 12 and essence(tmp_path / "out")[1] == nights


@pytest.mark.slow
def test_a_night_of_copies_has_nothing_to_sample(run, tmp_path):
    write_families(tmp_path / "inbox", 1, KINDS * 200)
    counts = run(incremental=True, dedupe=True, iterations=12)._stored.subtopics["share"]
    copies = pq.read_table(tmp_path / "inbox")[:5].set_column(0, "id", [list("abcde")])
    pq.write_table(copies, tmp_path / "inbox" / "night-2.parquet")
    model = run(incremental=True, dedupe=True, iterations=12)
    check_sums(model)
    assert model._stored.subtopics["share"].equals(counts) and len(model.document_topics) == 1205


@pytest.mark.slow
def test_a_run_that_starts_from_a_model_keeps_its_numbers(run, tmp_path):
    first = run()
    source = write_families(tmp_path / "other", 2)
    later = run("later", source, start_from=first.path, seed=5)
    check_sums(later)
    assert kinds_of(later.document_topics) == kinds_of(first.document_topics)


@pytest.mark.slow
def test_neither_level_is_trained_again_if_a_run_stops_after_both(run, monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    whole = files_of(run("whole"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gibbsflow._jobs.subtopics.map_with_model", stop)
        run()
    with caplog.at_level("INFO", "gibbsflow"):
        model = run()
    assert files_of(model) == whole and len(model.history) == 30
    assert caplog.text.count("Resuming from iteration 30") == 2
    assert not list(model.path.parent.glob("*checkpoint"))


@pytest.mark.slow
def test_training_that_is_cut_short_resumes_to_the_same_bits(run, tmp_path, monkeypatch, caplog):
    whole = files_of(run("whole"))
    run(subtopics=None)
    save = attempt.Attempt._save_checkpoint

    def save_and_stop(self):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(attempt.Attempt, "_save_checkpoint", save_and_stop)
        run(checkpoint_every=25)
    assert gf.load(tmp_path / "out")._stored.subtopics is None
    with caplog.at_level("INFO", "gibbsflow"):
        assert files_of(run()) == whole
    assert "Resuming from iteration 25" in caplog.text
    assert not (tmp_path / "out" / "model.subtopics.checkpoint").exists()


@pytest.mark.slow
def test_the_names_of_sub_topics_last_until_they_are_discarded(run, tmp_path):
    number = kinds_of(run().document_topics)["bankred"]
    gf.edit(tmp_path / "out", name_subtopic={number: "Loans"})
    write_families(tmp_path / "inbox", 2)
    model = run()
    assert model.subtopics["name"][kinds_of(model.document_topics)["bankred"]].as_py() == "Loans"
    before = stamps(tmp_path / "out")
    for settings in ({"subtopics": None}, {"subtopics": 3}, {"seed": 1}):
        with pytest.raises(gf.InputError, match="would lose .*'Loans'"):
            run(**settings)
    assert stamps(tmp_path / "out") == before
    assert not hasattr(run(subtopics=0), "subtopics")


@pytest.mark.slow
def test_a_nightly_report_adds_up_as_one_that_reads_every_row(run, tmp_path, data_of):
    run(incremental=True, time_column="date")
    write_families(tmp_path / "inbox", 2)
    model = run(incremental=True)
    nightly = data_of(tmp_path / "out/report.html")["subtopics"]
    whole = data_of(gf.report(model, tmp_path / "whole.html", time_column="date"))["subtopics"]
    assert nightly == whole and sum(each["leads"] for each in whole["topics"]) == 180
    run(incremental=True, no_excerpts=True)
    for digest in (tmp_path / "out").glob(".*digest"):
        assert "fruitred1 " not in pq.read_table(digest)["json"][0].as_py()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subtopics": 1}, "2 or more"),
        ({"subtopics": 11_000}, "at most 32,768"),
        ({"keep_column": "subtopics"}, "kept_subtopics"),
    ],
)
def test_refusals(run, tmp_path, settings, message):
    with pytest.raises(gf.InputError, match=message):
        run(
            source=pa.table({"text": ["one two", "two one"] * 5, "subtopics": range(10)}),
            min_df=1,
            **settings | {"keep_column": settings.get("keep_column", [])},
        )
    assert not (tmp_path / "out" / "model").exists()


def test_a_model_without_sub_topics_may_keep_columns_of_their_names(run):
    """As one that is trained on what `select` wrote."""
    table = pa.table({"text": ["one two", "two one"] * 5} | dict.fromkeys(COLUMNS, ["a", "b"] * 5))
    model = run(source=table, min_df=1, subtopics=None, keep_column=COLUMNS, group_column="top_subtopic")
    assert model.document_topics.select(COLUMNS).equals(table.select(COLUMNS))
    assert list(kept_columns(model._stored.part_file(model._stored.manifest.parts[0]))) == ["id", *COLUMNS]


@pytest.mark.parametrize("seed", range(20))
def test_larger_topics_get_more_children(seed):
    draw = np.random.default_rng(seed)
    tokens, each = np.sort(draw.geometric(0.01, draw.integers(1, 40)) ** 2 - 1) + 1, int(draw.integers(2, 12))
    counts = count_children(tokens, each)
    assert counts.sum() == each * len(tokens) and counts.min() >= 2
    assert (np.diff(counts) >= -1).all()


@pytest.mark.gpu
def test_a_gpu_gives_the_same_bits(run, tmp_path):
    need_gpu()
    with connect(Machine(device="gpu")) as gpus:
        for night in (1, 2):
            write_families(tmp_path / "inbox", night)
            on_gpu, on_cpu = run("gpu", device="gpu", client=gpus, incremental=True), run(incremental=True)
            assert on_gpu.subtopics.equals(on_cpu.subtopics)
            assert on_gpu.document_topics.equals(on_cpu.document_topics)


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior",
    [{"label_column": "theme"}, {"covariates": "theme"}, {"embedding_column": "vector"}, {"topics": 40}],
)
def test_any_model_can_have_sub_topics(client, tmp_path, prior):
    """With 40 topics, some are empty. The results lie on a filesystem that is not the machine's."""
    table = pq.read_table(write_families(tmp_path, 1))
    themes = [theme for theme, _ in KINDS * 15]
    vectors = [[float(theme == each) for each in ("fruit", "army", "bank")] for theme in themes]
    table = table.append_column("theme", [themes]).append_column("vector", [vectors])
    out = f"memory://{tmp_path.name}/out"
    gf.run(table, out, client=client, workers=1, **SETTINGS | prior | {"subtopics": 3})
    model = gf.run(table, out, client=client, workers=1, **SETTINGS | prior)
    check_sums(model)
    for words_only in (False, True):
        gf.infer(model, table, tmp_path / "labels", client=client, words_only=words_only)
        check_sums(model, pq.read_table(tmp_path / "labels"))


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, "35d"])
def test_shares_follow_the_documents_as_nights_replay_and_expire_them(run, tmp_path, window):
    """Red kinds give way to blue ones. They share most of their words, so those do not tell who leaves."""
    for night, kinds in enumerate([KINDS * 15, KINDS[::2] * 180, KINDS[1::2] * 180, KINDS, KINDS], 1):
        write_families(tmp_path / "inbox", night, kinds)
        model = run(incremental=True, time_column="date", window=window)
        check_sums(model)
        documents = model.subtopics["documents"].to_numpy()
        assert model.subtopics["share"].to_numpy() == pytest.approx(documents / documents.sum(), abs=0.01)


def test_memory_is_planned_for_each_piece_s_list_of_children():
    children = Children([0, 0, 1, 1, 1, 1, 1])
    features = children.features(pa.table({"topic": [0]})).values
    assert children.feature_count(children.priors([0.1] * 7, 0.01)) == features.shape[1] == 5
