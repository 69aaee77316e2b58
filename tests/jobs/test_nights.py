"""Nights add to what is there, and give the same model however they are run."""

import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._store import state
from gibbsflow._store.files import fingerprint
from gibbsflow._training import config, replay
from nights import THEMES, check_counts, essence, stamps
from sampling import need_gpu


@pytest.fixture
def little_replay(monkeypatch):
    """A night replays one earlier night, so that the others' counts stand."""
    monkeypatch.setattr(replay, "REPLAYED", 1)
    monkeypatch.setattr(replay, "_FEWEST_TOKENS", 0)


def test_a_night_appends(job, little_replay):
    first = job.night(topic_names={1: "Second"}, keep_column="theme")
    rows, words = first.document_topics, first.vocabulary["word"].to_pylist()
    published = {name: stamp for name, stamp in stamps(job.out).items() if "document" in name}
    job.night()
    job.bring([*THEMES * 15, *["moon"] * 15])
    model = job.run()

    assert published.items() <= stamps(job.out).items()
    assert model.document_topics[:60] == rows
    assert model.document_topics["id"].to_pylist() == [f"{n}-{row}" for n in (1, 2, 3) for row in range(60)]
    assert model.topics["name"].to_pylist() == [None, "Second", None]
    assert [each[0][:3] for each in model.topics["words"].to_pylist()] == [
        each[0][:3] for each in first.topics["words"].to_pylist()
    ]
    grown = model.vocabulary["word"].to_pylist()
    assert grown[: len(words)] == words and set(grown[len(words) :]) == {f"moon{n}" for n in range(25)}
    assert model.infer(["moon1 moon2"]).sum() == pytest.approx(1)
    assert check_counts(job.out).all()
    assert [age.sampled for age in model._stored.manifest.nights.ages] == [3, 2, 3]

    before = stamps(job.out)
    job.run()
    assert stamps(job.out) == before


def test_the_first_night_is_an_ordinary_run(job):
    job.night(incremental=None)
    ordinary = essence(job.out)
    job.run(force=True)
    assert essence(job.out) == ordinary


def test_rows_without_ids_are_numbered_on(job):
    for _ in range(3):
        job.bring(id=None)
        model = job.run(passage_length=20)
    assert model.document_topics["id"].to_pylist() == np.repeat(range(180), 2).tolist()


def four_nights(job, **machine):
    """With all that a night can do: a window, held-out documents, seed words and a new theme."""
    shutil.rmtree(job.out, ignore_errors=True)
    files = sorted(job.inbox.glob("*")) or [
        job.bring(THEMES * 20 + ["moon"] * 40 * (night == 3), days=3) for night in range(4)
    ]
    settings = {
        "time_column": "date",
        "window": "7d",
        "held_out": 0.1,
        "seed_words": {0: ["bank1"]},
        "add_topics": 1,
    }
    for count in range(1, 5):
        model = job.run(files[:count], **settings | machine)
    check_counts(job.out)
    assert len(model.topics) == 4
    return essence(job.out)


@pytest.mark.parametrize("lagging_tokens", [config.LAGGING_TOKENS, pytest.param(0, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_any_number_of_workers(job, little_replay, lagging_tokens, monkeypatch):
    monkeypatch.setattr(config, "LAGGING_TOKENS", lagging_tokens)
    alone = four_nights(job, iterations=3)
    monkeypatch.setattr(state, "_FILE_TOKENS", 700)  # Files of assignments then straddle the parts.
    assert four_nights(job, iterations=3, workers=3) == alone


@pytest.mark.gpu
@pytest.mark.parametrize("lagging_tokens", [config.LAGGING_TOKENS, 0])
@pytest.mark.parametrize(("workers", "exchange"), [(1, "auto"), (2, "nccl"), (2, "dask")])
def test_gpus(job, little_replay, workers, exchange, lagging_tokens, monkeypatch):
    from gibbsflow._cluster.connect import connect
    from gibbsflow._settings.machine import Machine

    need_gpu()
    monkeypatch.setattr(config, "LAGGING_TOKENS", lagging_tokens)
    on_cpu = four_nights(job, iterations=60)
    with connect(Machine(device="gpu", workers=workers)) as job.client:
        assert four_nights(job, iterations=60, device="gpu", workers=workers, exchange=exchange) == on_cpu
    assert gf.load(job.out)._stored.manifest.hardware.device == "gpu"


def test_the_window(job, little_replay, client):
    """Each night has three days. The window holds its first moment too."""
    for night in range(1, 5):
        job.bring(days=3)
        model = job.run(time_column="date", window="1d" if night == 1 else "4d" if night == 2 else None)
        dates = model.document_topics["date"].to_numpy()
        start = max(dates.max() - 4, np.datetime64("2024-01-05"))  # What has left does not come back.
        assert np.array_equal(check_counts(job.out), dates >= start)
        assert len(dates) == 60 * night and model.document_topics["top_topic"].null_count == 0
    assert gf.evaluate(model, client=client)["perplexity_on"] == "training"

    (job.inbox / "night-1.parquet").unlink()
    model = job.run(window="24h")
    assert np.array_equal(check_counts(job.out), dates >= dates.max() - 1)
    assert len(model.document_topics) == 240


def test_nights_with_little_in_them(job, caplog):
    job.night(time_column="date", window="30d")
    job.bring(["army"], text=[""])
    assert job.run().document_topics["top_topic"][-1].as_py() is None
    job.bring(["army", "bank"], date=np.array(["1999-01-01", "NaT"], "datetime64[D]"))
    job.run()
    assert check_counts(job.out)[-3:].tolist() == [False, False, True]
    assert "1 documents have no date" in caplog.text

    before = essence(job.out)
    job.bring([], id=None, theme=None, text=np.array([], str))
    job.run()
    assert essence(job.out) == before


def test_a_night_without_words_does_not_move_the_window(job):
    job.night(time_column="date", window="1d")
    job.bring(["army"] * 3, text=[""] * 3, date=np.array(["2024-01-09"] * 3, "datetime64[D]"))
    job.run()
    assert check_counts(job.out).sum() == 60


def test_word_lists_from_another_working_folder(job, tmp_path, monkeypatch):
    (tmp_path / "words.txt").write_text("army1\nbank1\nfruit1\nmoon1\n")
    (tmp_path / "stop.txt").write_text("fruit1\n")
    monkeypatch.chdir(tmp_path)
    words = job.night(vocabulary="words.txt", stop_words="stop.txt").vocabulary["word"]
    monkeypatch.chdir(job.inbox)
    job.night()
    assert job.night(vocabulary="../words.txt", stop_words="../stop.txt").vocabulary["word"] == words

    (tmp_path / "words.txt").write_text("army1\narmy2\nbank1\nfruit1\nmoon1\n")
    with pytest.raises(gf.InputError, match="has other words now"):
        job.run(vocabulary="../words.txt")


def test_a_sample_may_keep_nothing_of_a_night(job):
    rows = job.night(sample=0.3).document_topics
    job.bring(["army"])
    assert job.run().document_topics == rows
    assert len(job.night().document_topics) > len(rows)


def test_whole_numbers_that_a_night_writes_with_a_point(job):
    job.inbox.mkdir()
    for night, stars in enumerate(("4", "5.0")):
        (job.inbox / f"{night}.csv").write_text(f"text,stars\narmy bank,{stars}\nbank fruit,\n")
        model = job.run(keep_column="stars")
    assert model.document_topics["stars"].to_pylist() == [4, None, 5, None]


def test_a_rebuild_keeps_the_added_topics(job):
    """The job goes on saying that it has three topics."""
    for night in range(3):
        job.bring(THEMES * 20 + ["moon"] * 70 * (night == 2))
        job.run(add_topics=1)
    job.run(force=True, start_from=job.out / "model")
    assert job.night().topics["words"][3][0].as_py().startswith("moon") and check_counts(job.out).all()


def test_rare_words_wait_and_common_ones_stay_out(job):
    def night(rare, common):
        texts = [
            f"army{row % 5} bank{row % 7}" + " rare" * (row < rare) + " all" * (row < common)
            for row in range(60)
        ]
        job.bring(text=[text.replace("all", "everywhere") for text in texts])
        table = job.run(min_df=3, max_df=0.5).vocabulary
        return dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True))

    assert not {"rare", "everywhere"} & night(1, 60).keys()
    assert not {"rare", "everywhere"} & night(1, 5).keys()
    counts = night(1, 5)
    assert counts["rare"] == 1 and "everywhere" not in counts


def report_data(out):
    return json.loads(re.search(r'id="data">(.*?)</script>', (out / "report.html").read_text())[1])


def test_the_report_reads_only_the_new_mixtures(job, client, tmp_path):
    for night in range(3):
        job.bring(THEMES * 20 + ["aardvark"] * 70 * (night == 2))
        job.run(time_column="date", group_column="theme", add_topics=1)
    job.bring(days=2)
    old_rows = job.out / "model" / "document_topics" / "part-000001.parquet"
    whole = old_rows.read_bytes()
    pq.write_table(pq.read_table(old_rows).drop_columns(["topics", "weights"]), old_rows)
    job.run()
    from_digest = report_data(job.out)

    old_rows.write_bytes(whole)
    (job.out / ".report.html.digest").unlink()
    gf.report(job.out / "model", job.out / "report.html", force=True)
    assert report_data(job.out) == from_digest
    assert from_digest["group"]["documents"] == [80, 80, 80, 70, 0]


def test_clusters_that_span_nights_are_joined(job):
    for night in range(3):
        job.bring(author=[f"a{row % 12 if night else row}" for row in range(60)])
        job.run(group_column="theme", keep_column="author")
    from_digest = report_data(job.out)["group"]
    (job.out / ".report.html.digest").unlink()
    gf.report(job.out / "model", force=True)
    assert report_data(job.out)["group"] == from_digest and from_digest["cluster"] == "author"


def test_a_digest_without_the_sums_for_intervals_is_made_again(job):
    for _ in range(2):
        job.bring()
        job.run(time_column="date", group_column="theme")
    model = gf.load(job.out)._stored.unnamed_fingerprint
    key = fingerprint(gf.__version__, model, ["date", None, "theme"], True)
    earlier = json.dumps([key, [1, None, None], None, [1], [[1]], [[[1.0]]], {}])
    pq.write_table(pa.table({"json": [earlier]}), job.out / ".report.html.digest")
    job.bring()
    job.run()
    after_a_night = report_data(job.out)
    (job.out / ".report.html.digest").unlink()
    gf.report(job.out / "model", force=True)
    assert report_data(job.out) == after_a_night and after_a_night["group"]["intervals"]


def test_counts_that_do_not_match_the_assignments_are_refused(job):
    path = job.night().path / "word_topic.parquet"
    pq.write_table(pq.read_table(path)[1:], path)
    with pytest.raises(gf.InputError, match="do not match its counts.*--force"):
        job.night()


def test_each_filter_counts_the_tokens_of_all_nights(job):
    def night(number, new):
        texts = [f"common kept{row % 4} {new}{row % 2} rare{number}n{row}" for row in range(20)]
        return job.run(job.bring(THEMES[:1] * 20, text=texts), min_df=2, max_df=0.9, max_words=6)

    night(1, "early")
    filters = night(2, "late")._stored.manifest.corpus.dropped.filters
    assert {each.filter: each.tokens for each in filters} == {
        "--min-df": 40,
        "--max-df": 40,
        "--max-words": 20,
    }
