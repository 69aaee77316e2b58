"""The figures hold the model's own numbers, and users' text as it was written."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from matplotlib import dates

import gibbsflow as gf
from gibbsflow._output.figures.paper import clipped

EFFECTS = {"topic": [3, 1], "term": ["a", "b"]}
EFFECTS |= {name: [0.5, 0.25] for name in ("estimate", "low", "high", "q_value")}

SHARES = {"topic": [0, 0], "x": [1, 2]} | {name: [0.5, 0.25] for name in ("share", "low", "high")}


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    """Topic 0 has 1 document in 4 in 2000, 2 in 2001 and 3 in 2005. Topic 1 is dropped."""
    money, trees = ["$a^$", "$a^$", "cash"] * 5, ["oak", "oak", "elm"] * 5
    years = np.repeat([2000, 2001, 2005], 40)
    texts = [money if each else trees for each in np.arange(120) % 4 < np.repeat([1, 2, 3], 40)]
    texts, years = texts + [["um", "er"] * 5] * 40, np.append(years, [2000] * 40)
    table = pa.table({"tokens": texts, "year": years})
    table = table.append_column("chapter", pa.array(years - 1999))
    settings = {"text_column": "tokens", "keep_column": ["year", "chapter"], "max_df": 1.0, "iterations": 20}
    settings |= {
        "seed_words": {0: ["$a^$", "cash"], 1: ["um", "er"], 2: ["oak", "elm"]},
        "alpha": 0.01,
        "fixed_priors": True,
    }
    trained = gf.run(
        table, tmp_path_factory.mktemp("figures"), topics=3, client=client, workers=1, **settings
    )
    return gf.edit(trained, name={0: "$5 or $6^"}, drop=[1])


def test_topics_have_their_words_and_probabilities(model):
    figure = gf.plot_topics(model, [2, "$5 or $6^"])
    assert [axes.get_title() for axes in figure.axes] == ["2: oak, elm (50.0%)", "0: $5 or $6^ (50.0%)"]
    money, words = figure.axes[1], model.top_words(0)
    assert [label.get_text() for label in money.get_yticklabels()] == ["$a^$", "cash"]
    assert [bar.get_width() for bar in money.patches] == words["probability"].to_pylist()
    paper = io.BytesIO()
    figure.savefig(paper, format="pdf")  # As mathematics, those dollar signs would be an error.
    assert b"/Type3" not in paper.getvalue() and b"/FontFile2" in paper.getvalue()


def test_control_characters_do_not_break_an_svg_file(model, tmp_path):
    effects = {"topic": [0], "term": ["a\x02"], "estimate": [0], "low": [0], "high": [1], "q_value": [1]}
    named = gf.edit(model, tmp_path / "named", name={0: "a\x01b"})
    for figure in (gf.plot_topics(named, 0), gf.plot_effects(effects)):
        figure.savefig(tmp_path / "figure.svg")
        assert ElementTree.parse(tmp_path / "figure.svg").getroot().tag.endswith("svg")


def test_a_trend_has_the_reports_shares_and_intervals_and_skips_gaps(model):
    [axes] = gf.plot_trends(model, "year", 0).axes
    assert axes.lines[0].get_ydata() == pytest.approx([0.25, 0.5, *[np.nan] * 3, 0.75], nan_ok=True, abs=0.01)
    band, lone = axes.collections
    assert [dates.num2date(x).year for x in np.unique(band.get_paths()[0].vertices[:, 0])] == [2000, 2001]
    # Wilson's interval for 30 of 40.
    assert lone.get_segments()[0][:, 1] == pytest.approx([0.598, 0.858], abs=0.01)
    assert gf.plot_trends(model.path, "chapter").axes[1].lines[0].get_xdata().tolist() == [1, 2, 3, 4, 5, 6]


def test_effects_are_sorted_and_labelled(model, client):
    effects = gf.effects(model, "year", draws=0, client=client)
    slopes = effects.filter(pc.field("term") == "year").sort_by("estimate").to_pylist()
    before = dict(matplotlib.rcParams)
    [axes] = (figure := gf.plot_effects(effects)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["2: oak, elm", "0: $5 or $6^"]
    for (low, place), (high, _) in axes.collections[0].get_segments():
        assert (low / 100, high / 100) == pytest.approx(
            (slopes[int(place)]["low"], slopes[int(place)]["high"])
        )
    assert figure._repr_png_()[0].startswith(b"\x89PNG") and dict(matplotlib.rcParams) == before
    from_pandas = gf.plot_effects(effects.to_pandas(), ["year", "Intercept"])
    assert from_pandas.axes[0].get_yticklabels()[0].get_text() == "Topic 2" and len(from_pandas.axes) == 2
    with pytest.raises(gf.InputError, match="It has: 'Intercept', 'year'"):
        gf.plot_effects(effects, "party")


def test_predicted_shares_are_dots_for_a_few_values_from_a_model_or_its_table(model, client):
    table = gf.predicted_shares(model, "year", draws=0, client=client)
    own = table.filter(pc.field("topic") == 0).to_pandas()
    from_model = gf.plot_predicted(model.path, over="year", topics="$5 or $6^", draws=0, client=client)
    for figure in (from_model, gf.plot_predicted(table, topics="$5 or $6^")):
        [axes] = figure.axes
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2000", "2001", "2005"]
        assert axes.lines[0].get_ydata() == pytest.approx([0.25, 0.5, 0.75], abs=0.01)
        np.testing.assert_allclose(
            np.array(axes.collections[0].get_segments())[:, :, 1], own[["low", "high"]]
        )


def test_predicted_shares_are_a_curve_for_each_group():
    days, share = np.arange(8)[::-1].astype("datetime64[D]"), np.arange(16) / 20 - 0.1
    keys = {"topic": [4] * 16, "day": np.tile(days, 2), "$": ["_a"] * 8 + ["$b^$\x01"] * 8}
    figure = gf.plot_predicted(keys | {"share": share, "low": share - 1, "high": share + 1})
    assert [text.get_text() for text in figure.legends[0].texts] == ["_a", "$b^$ "]
    assert figure.axes[0].lines[1].get_ydata() == pytest.approx(share[:7:-1])
    assert figure.axes[0].get_ylim() == pytest.approx((-0.11, 1.03))
    assert figure._repr_png_()[0].startswith(b"\x89PNG")


def test_an_estimate_without_an_interval_does_not_look_certain():
    known = {"low": [0.1, None], "high": [0.3, None]}
    shares = {"topic": [0, 0], "speaker": ["a", "b"], "share": [0.2, 0.2]} | known
    effects = {"topic": [0, 1], "term": ["x", "x"], "estimate": [0.2, 0.25], "q_value": [0.1, None]} | known
    [axes] = gf.plot_predicted(shares).axes
    assert [list(line.get_xdata()) for line in axes.lines if line.get_linestyle() == ":"] == [[1, 1]]
    [axes] = gf.plot_effects(effects).axes
    assert [list(line.get_ydata()) for line in axes.lines if line.get_linestyle() == ":"] == [[1, 1]]


def test_a_topic_that_only_a_later_term_has_is_drawn():
    first, second = gf.plot_effects(EFFECTS).axes
    assert [label.get_text() for label in first.get_yticklabels()] == ["Topic 3", "Topic 1"]
    assert second.collections[1].get_offsets().tolist() == [[25, 1]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model: gf.plot_topics(model, 1), "Topic 1 is dropped"),
        (lambda model: gf.plot_topics(model, []), "1 to 60 topics"),
        (lambda model: gf.plot_topics(model, 1.5), "its number or its name, not by a float"),
        (lambda model: gf.plot_topics(model, [True, False]), "not by a bool"),
        (lambda model: gf.plot_topics(model, n=2.5), "n cannot be 2.5"),
        (lambda model: gf.plot_topics(model, relevance="low"), "relevance cannot be 'low'"),
        (lambda model: gf.plot_trends(model, "year", [0, None]), "not by a NoneType"),
        (lambda model: gf.plot_trends(model, "year", client="here"), "not str"),
        (lambda model: gf.plot_trends(model, "day"), "no column 'day'"),
        (lambda model: gf.plot_trends(model, ""), "needs the name"),
        (lambda model: gf.plot_trends(model, "year", periods=2), "from 3 to"),
        (lambda model: gf.plot_predicted(model), "Give over"),
        (lambda model: gf.plot_predicted(model, "year", topics=1), "Topic 1 is dropped"),
        (lambda model: gf.plot_predicted(EFFECTS), "needs rows of topic"),
        (lambda model: gf.plot_predicted(SHARES, topics="Tax"), "no topic 'Tax'"),
        (lambda model: gf.plot_predicted(SHARES, "year"), "already worked out"),
        (lambda model: gf.plot_predicted(SHARES | {"x": [1, 1]}), "no two the same"),
        (lambda model: gf.plot_effects(model), "not a Model"),
        (lambda model: gf.plot_effects(model.topics), "no column 'term'"),
        (lambda model: gf.plot_effects(EFFECTS, 1), "It has: 'a', 'b'"),
        (lambda model: gf.plot_effects(EFFECTS | {"low": ["-", "-"]}), "'low' holds string"),
        (lambda model: gf.plot_effects(EFFECTS | {"term": ["a", None]}), "needs a topic and a term"),
        (lambda model: gf.plot_effects(EFFECTS | {"term": ["a", "a"], "topic": [0, 0]}), "no two the same"),
    ],
)
def test_refusals(model, draw, message):
    with pytest.raises(gf.InputError, match=message):
        draw(model)


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        ("war, peace", "war, peace"),
        ("war, peace, treaty", "war, peace…"),
        ("a " + "x" * 20, "a xxxxxxxxxxx…"),
    ],
)
def test_a_long_label_is_cut_between_words(label, shown):
    assert clipped(label, 14) == shown
