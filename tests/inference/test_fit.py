"""The column `fit`: its value, its use by `select` and the report, and rows that lack it."""

import json
import re
import shutil

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import gibbsflow as gf
from gibbsflow._api.demo import SPEECHES

RECIPE = "Whisk the eggs with sugar and butter, fold in the flour, and bake the cake for forty minutes."
ODD = [RECIPE, RECIPE, "qwzx vbnm", "the of", ""]


@pytest.fixture(scope="module")
def speeches():
    return pandas.read_csv(SPEECHES)["text"].tolist()


@pytest.fixture(scope="module")
def job(speeches, client, tmp_path_factory):
    """It keeps a column of its own that is called `fit`."""
    folder, texts = tmp_path_factory.mktemp("fit"), speeches[::5] + ODD
    sizes = np.resize(["small", "large"], len(texts))
    pq.write_table(pa.table({"text": texts, "fit": sizes}), folder / "in.parquet")
    settings = {"topics": 10, "iterations": 40, "group_column": "fit", "min_df": 3, "phrases": True}
    gf.run(folder / "in.parquet", folder / "out", client=client, workers=1, **settings)
    return folder


def labelled(job, source, output, client, **settings):
    gf.infer(job / "out", source, output, client=client, workers=1, **settings)
    return pq.read_table(output)


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(), re.DOTALL)[1])


def test_training_and_infer_give_the_same_fit(job, client, tmp_path):
    model = gf.load(job / "out")
    own = model.document_topics
    assert own.column_names == ["id", "tokens", "top_topic", "fit", "topics", "weights", "kept_fit"]
    for source, settings in (job / "in.parquet", {"keep_column": "fit"}), (job / "out/corpus", {}):
        rows = labelled(job, source, tmp_path / source.name, client, **settings)
        assert rows["unknown"].to_numpy().mean() > 1
        assert rows.drop_columns("unknown").equals(own)
    assert own["fit"][-3:].to_pylist() == [pytest.approx(-np.log(model.word_topic.sum())), None, None]


@pytest.mark.parametrize("settings", [{"keep_column": "fit"}, {"keep_all_columns": True}])
def test_prepared_corpora_keep_their_unknown_words_however_they_are_read(job, client, tmp_path, settings):
    shutil.copytree(job / "out/corpus", tmp_path / "copy")
    raw = labelled(job, job / "in.parquet", tmp_path / "raw", client, keep_column="fit")
    both = labelled(job, [job / "out/corpus", tmp_path / "copy"], tmp_path / "both", client, **settings)
    assert both.select(raw.column_names).equals(pa.concat_tables([raw, raw]))
    assert set(both.column_names) <= {*raw.column_names, "kept_words"}


@pytest.mark.slow
def test_evaluate_counts_the_unknown_words_of_the_scored_documents(job, speeches, client, tmp_path):
    def unknown(model, *source):
        return gf.evaluate(model, *source, client=client, workers=1)["unknown_tokens"]

    assert unknown(job / "out") == unknown(job / "out", job / "in.parquet") > 1000
    settings = {"topics": 3, "iterations": 2, "min_df": 3, "client": client, "workers": 1}
    model = gf.run(speeches[:200], tmp_path / "split", test_fraction=0.2, **settings)
    test = pq.read_table(tmp_path / "split/corpus/test/documents")
    assert unknown(model) == test["unknown"].to_numpy().sum() > 0
    model = gf.run(speeches[:200], tmp_path / "held", held_out=0.2, **settings)
    assert 0.1 < unknown(model) / unknown(model, speeches[:200]) < 0.3


def test_it_tells_unseen_speeches_from_other_text_at_any_length(job, speeches, shared, client, tmp_path):
    posts = pq.read_table(shared / "data/20news.parquet")["text"].to_pylist()[::90]
    long = [" ".join(speeches[start : start + 50 : 5]) for start in range(1, 5500, 50)]
    groups = speeches[1::25], long, posts, [RECIPE]
    fits = labelled(job, pa.table({"text": sum(groups, [])}), tmp_path / "labels", client)["fit"].to_numpy()
    short, long, posts, recipe = np.split(fits, np.cumsum(list(map(len, groups)))[:-1])
    posts = posts[~np.isnan(posts)]
    for own in short, long:
        assert roc_auc_score([1] * len(own) + [0] * len(posts), [*own, *posts]) > 0.95
    assert abs(short.mean() - long.mean()) < 0.2
    assert recipe < short.min()


def test_select_takes_the_documents_that_fit(job, client, tmp_path):
    own = gf.load(job / "out").document_topics.to_pandas()
    least = float(own["fit"].sort_values().iloc[500])
    arguments = job / "out", job / "in.parquet"
    gf.select(*arguments, tmp_path / "taken", min_fit=least, client=client, workers=1)
    taken = pandas.read_parquet(tmp_path / "taken")
    assert taken[["id", "fit", "kept_fit"]].equals(
        own.loc[own["fit"] >= least, ["id", "fit", "kept_fit"]].reset_index(drop=True)
    )
    gf.select(*arguments, tmp_path / "few", min_fit=least, per_topic=3, client=client, workers=1)
    assert set(pandas.read_parquet(tmp_path / "few")["id"]) < set(taken["id"])
    with pytest.raises(gf.InputError, match="min_fit"):
        gf.select(*arguments, tmp_path / "none", min_fit=0.5)


def test_the_report_lists_the_worst_fits_once(job, tmp_path):
    own = gf.load(job / "out").document_topics.to_pandas().dropna(subset="fit")
    expected = own.drop_duplicates("fit").nsmallest(10, "fit")["id"].astype(str).tolist()
    fits = page_data(job / "out/report.html")["fits"]
    assert [each["id"] for each in fits["worst"]] == expected
    assert [each["text"] for each in fits["worst"]].count(RECIPE) == 1
    assert fits["mean"] == pytest.approx(own["fit"].mean(), abs=1e-4)

    gf.report(job / "out", tmp_path / "bare.html", no_excerpts=True)
    assert [each["id"] for each in page_data(tmp_path / "bare.html")["fits"]["worst"]] == expected
    assert "Whisk the eggs" not in (tmp_path / "bare.html").read_text()


@pytest.mark.parametrize("is_edited", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_night_gives_the_rows_of_an_earlier_release_a_null_fit(speeches, client, tmp_path, is_edited):
    out, files = tmp_path / "out", [tmp_path / f"{night}.parquet" for night in range(2)]
    for night, path in enumerate(files):
        pq.write_table(pa.table({"text": speeches[night:2000:10], "fit": ["small", "large"] * 100}), path)
    job = {"incremental": True, "topics": 4, "iterations": 20, "group_column": "fit", "workers": 1}
    gf.run(files[:1], out, client=client, **job)
    if is_edited:
        gf.edit(out, merge=[[0, 1]])
    for path in out.rglob("document_topics/*.parquet"):
        pq.write_table(pq.read_table(path).drop_columns("fit").rename_columns({"kept_fit": "fit"}), path)
    for path in out.glob("corpus/documents/*.parquet"):
        pq.write_table(pq.read_table(path).drop_columns("unknown"), path)
    before = gf.load(out).document_topics
    gf.report(out, tmp_path / "old.html", group_column="fit")
    assert page_data(tmp_path / "old.html")["fits"] is None

    rows = gf.run(files, out, client=client, **job).document_topics
    assert rows["fit"].is_valid().to_pylist() == [False] * 200 + [True] * 200
    assert rows[:200].drop_columns("fit").equals(before.rename_columns({"fit": "kept_fit"}))
    data = page_data(out / "report.html")
    assert data["group"]["documents"][:2] == [200, 200]
    assert min(int(each["id"]) for each in data["fits"]["worst"]) >= 200
