"""The page in each browser, with the network off. Any console error fails a test."""

import codecs
import csv
import io
import re
import shutil
import tracemalloc
from functools import cache
from itertools import permutations
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.ndimage import gaussian_filter1d

import gibbsflow as gf
from families import kinds_of
from gibbsflow._api.demo import SPEECHES
from gibbsflow._output.export.spreadsheet import _escape_formulas
from gibbsflow._output.report import topics as report_topics
from naming import reply

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

ROWS, WORDS = ".list tbody tr", ".words bdi"

# For tests of sums and wording, which hardly depend on the browser.
firefox_only_if_slow = pytest.mark.parametrize(
    "browser", ["chromium", pytest.param("firefox", marks=pytest.mark.slow)], indirect=True
)
# Firefox saves files too, but Playwright does not hear of it.
only_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@pytest.fixture
def show(page):
    """Open a report. It may ask for nothing but itself, and nothing in it may open a dialog."""
    strays = []
    page.context.set_offline(True)
    page.on("request", lambda request: request.is_navigation_request() or strays.append(request.url))
    page.on("dialog", lambda dialog: (strays.append(dialog.message), dialog.dismiss()))
    yield lambda path, view="": page.goto(f"file://{path}#{view}")
    page.context.set_offline(False)
    assert not strays


BROKEN_WORDS = r"""() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/[A-Za-z]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (range.getClientRects().length > 1) broken.push(word);
    }
  }
  return broken;
}"""


def visit_every_view(page):
    """Each draws its charts, fits the screen, cuts no name, and shows no failed sum or user's markup."""
    for link in page.locator("nav a").all():
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        expect(page.locator(".chart:empty")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
        assert page.locator(".label, nav").evaluate_all(
            "all => all.every(e => e.scrollWidth <= e.clientWidth)"
        )
        markup = page.inner_html("main")
        assert not [word for word in ("NaN", "undefined", "Infinity", "[object", ">null") if word in markup]
        assert not page.locator("body :is(img, b, i)").count()


def numbers_by_name(rows):
    pairs = rows.evaluate_all("all => all.map(row => [row.firstChild.innerText, row.lastChild.innerText])")
    return {name: int(number.replace(",", "")) for name, number in pairs}


def totals(page):
    return numbers_by_name(page.locator(".facts div"))


def fates(page):
    return numbers_by_name(page.locator(".fates li"))


def number_of(job, word):
    topics = gf.load(job / "model").topics.to_pylist()
    return next(topic["topic"] for topic in topics if word in topic["words"][:2])


def test_clicking_through(show, page, job):
    show(job / "report.html")
    fruit, arabic, markup = (number_of(job, word) for word in ("apple", "كتاب", "</script>"))
    assert page.title() == page.inner_text("h1") == "</title><i>Title</i>"
    chips = page.locator(f"{ROWS} .chip")
    expect(chips).to_have_text([str(fruit), str(arabic), str(markup)])
    page.click("th >> text=Share")
    expect(chips).to_have_text([str(markup), str(arabic), str(fruit)])
    page.fill("[type=search]", "CAFE")
    expect(chips).to_have_text([str(fruit)])
    expect(page.locator(f"{ROWS} mark")).to_have_text("café")
    expect(page.locator(".dots circle:not(.faded)")).to_have_count(1)
    page.fill("[type=search]", "zebra (")
    expect(page.get_by_role("status")).to_contain_text("No topic")

    page.click(f".dots [*|href='#topic-{markup}']")
    expect(page.locator(WORDS).first).to_have_text("</script>")
    expect(page.locator("blockquote").first).to_contain_text("<img/src=x/onerror=alert(1)>")
    assert 180 <= int(page.inner_text(".id")) - 2**60 < 200
    page.click(f".nearest [href='#topic-{fruit}']")
    page.click(".words >> text=the")
    expect(chips).to_have_count(3)
    page.go_back()
    expect(page.locator(".topic-head .chip")).to_have_text(str(fruit))

    page.click("nav >> text=Over time")
    expect(page.locator(".multiples .chip")).to_have_text([str(fruit), str(arabic), str(markup)])
    expect(page.locator("main")).to_contain_text("1 document without a date; 1 document with a value that")
    page.select_option("select", "Latest first")
    expect(page.locator(".multiples .chip").first).to_have_text(str(markup))
    page.click("nav >> text=By group")
    page.click("th >> text=<b>markup</b>")
    expect(page.locator("tbody .chip").first).to_have_text(str(markup))
    page.click("nav >> text=The run")
    expect(page.locator(".card:has(svg) h3")).to_have_text(["Convergence", "Held-out perplexity", "Speed"])
    visit_every_view(page)


@firefox_only_if_slow
def test_the_merges_and_the_topics_that_would_do(show, page, client, tmp_path):
    texts = [["army", "navy", "war"] * 4, ["bank", "money", "tax"] * 4] * 50
    gf.run(texts, tmp_path, topics=6, workers=1, client=client)
    show(tmp_path / "report.html")
    expect(page.locator(".list")).to_contain_text(
        "Only 2 of the 6 topics are distinct, so --topics 2 would do."
    )
    page.click("nav >> text=The run")
    convergence = page.locator(".card:has-text('Convergence')")
    expect(convergence).to_contain_text(re.compile(r"began with \d+ topics and merged them in the shaded"))
    assert convergence.locator("[aria-label=rect] rect").bounding_box()["height"] > 100
    page.set_viewport_size({"width": 390, "height": 700})
    page.reload()
    expect(convergence.locator("[aria-label=rect] rect")).to_be_visible()
    visit_every_view(page)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_overview_has_labels_counts_and_changes(show, page, job, width):
    page.set_viewport_size({"width": width, "height": 800})
    show(job / "report.html")
    topics = gf.load(job).topics.sort_by([("share", "descending")])
    expect(page.locator(f"{ROWS} .label")).to_have_text(topics["label"].to_pylist())
    expect(page.locator(f"{ROWS} .share + .number")).to_have_text(["121", "60", "20"])
    expect(page.locator(f"{ROWS} .change")).to_have_text(
        [re.compile(rf"{each} [\d.]+ pts") for each in "▼▲▲"]
    )
    fruit, arabic, markup = (str(number_of(job, word)) for word in ("apple", "كتاب", "</script>"))
    expect(page.locator(".growth .chip")).to_have_text([arabic, markup, fruit])
    expect(page.locator(".growth")).to_contain_text("before 2010")
    assert page.locator(".list :is(th, td), .growth li").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth + 1)"
    )
    page.click(f".growth [href='#topic-{fruit}']")
    expect(page.locator(".topic-head")).to_contain_text(
        re.compile(r"It is shrinking: \d+.\d% of the tokens before")
    )
    visit_every_view(page)


@firefox_only_if_slow
def test_a_junk_topic_does_not_head_the_growing_ones(show, page, job, tmp_path, monkeypatch):
    arabic, markup = (number_of(job, word) for word in ("كتاب", "</script>"))
    judged = report_topics.topic_quality(gf.load(job)._stored)
    flags = pa.array([["junk"] * (topic == arabic) for topic in judged["topic"].to_pylist()])
    judged = judged.set_column(judged.column_names.index("flags"), "flags", flags)
    monkeypatch.setattr(report_topics, "topic_quality", lambda model: judged)
    show(gf.report(job, tmp_path / "junk.html", time_column="when"))
    expect(page.locator(".growth ol").first.locator(".chip")).to_have_text([str(markup), str(arabic)])


def test_the_run_lists_the_worst_fits_as_text(show, page, job, data_of):
    page.set_viewport_size({"width": 390, "height": 700})
    show(job / "report.html", "run")
    card, worst = page.locator(".card:has-text('Worst fits')"), data_of(job / "report.html")["fits"]["worst"]
    expect(card.locator(".id")).to_have_text([each["id"] for each in worst])
    expect(card.locator("blockquote")).to_have_text([each["text"] for each in worst])
    expect(card.locator(".value").first).to_have_text(f"fit −{-worst[0]['fit']:.1f}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@firefox_only_if_slow
def test_the_run_tells_how_the_text_was_cleaned(show, page, client, tmp_path):
    footer = "This message is confidential, for you & for no one else, <3"
    fruit = ["apple", "pear", "plum", "grape"]
    texts = [f"The harvest of {first} and {second}<br>{footer}" for first, second in permutations(fruit, 2)]
    gf.run(texts * 2, tmp_path, topics=2, iterations=2, dedupe=True, client=client, workers=1)
    show(tmp_path / "report.html", "run")
    cleaned = page.locator(".card:has-text('How the text was cleaned')")
    expect(cleaned).to_contain_text(re.compile(r"English \(100%\).*html.*in 24 documents.*boilerplate"))
    expect(page.locator("main")).not_to_contain_text("no one else")
    expect(page.locator(".pairs div:has-text('Copies, left out') dd")).to_have_text("12")
    expect(page.locator("body")).not_to_contain_text(re.compile("held.out documents"))
    assert fates(page)["In copies"] == fates(page)["In the topics"] == totals(page)["tokens"]


@pytest.mark.slow
def test_by_keyboard_at_phone_width(show, page, job):
    page.set_viewport_size({"width": 390, "height": 700})
    show(job / "report.html", "run")
    arabic, press = number_of(job, "كتاب"), page.keyboard.press
    press("/")
    page.keyboard.type("مدرس")
    for _ in range(7):
        press("Tab")
    first, second = (word.bounding_box()["x"] for word in page.locator(".others .word").all()[:2])
    assert first > second
    press("Enter")
    expect(page.locator(".topic-head .chip")).to_have_text(str(arabic))
    assert page.locator("blockquote", has_text="كتاب").evaluate_all(
        "all => all.some(q => q.matches(':dir(rtl)'))"
    )
    press("ArrowRight")
    expect(page.locator(".topic-head .chip")).to_have_text(str((arabic + 1) % 3))
    for key in ("Tab", "Tab", "Tab", "Home", "ArrowRight"):
        press(key)
    expect(page.locator("output")).to_have_text("λ = 0.1")
    expect(page.locator(".topic-head .chip")).to_have_text(str((arabic + 1) % 3))
    visit_every_view(page)


@pytest.fixture(scope="session")
def many(synthetic):
    return gf.report(synthetic, time_column="date", group_column="source")


@pytest.mark.slow
def test_many_topics_and_groups(show, page, synthetic, many):
    show(many)
    expect(page.locator(".dots circle")).to_have_count(130)
    page.click(".list .more")
    left_at = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator(".topic-head")).to_be_visible()
    number, model = int(page.inner_text(".topic-head .chip")), gf.load(synthetic)
    assert number == model.topics.sort_by([("share", "descending")])["topic"][60].as_py()
    for relevance in (0.6, 1, 0.3):
        page.fill("[type=range]", str(relevance))
        expected = model.top_words(number, 20, relevance=relevance)["word"].to_pylist()
        expect(page.locator(WORDS)).to_have_text(expected)

    link = page.url
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(120)
    expect(page.locator(".topic-cell").nth(60)).to_be_focused()
    assert page.evaluate("scrollY") == left_at > 0
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(WORDS)).to_have_text(expected)
    expect(page.locator("output")).to_have_text("λ = 0.3")
    page.set_viewport_size({"width": 390, "height": 800})
    visit_every_view(page)


@firefox_only_if_slow
def test_printing_shows_every_row_in_legible_colours(show, page, many):
    show(many)
    # A browser sends these events around printing. Sending them here lets the test look in between.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(ROWS)).to_have_count(130)
    colours = page.locator(".chip").evaluate_all("all => all.map(e => getComputedStyle(e).backgroundColor)")
    levels = np.array([re.findall(r"\d+", colour) for colour in set(colours)], float) / 255
    luminances = ((levels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    assert len(levels) > 4 and (1.05 / (luminances + 0.05)).min() >= 4.5
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator(ROWS)).to_have_count(60)

    for wrong in ("130", "x", ""):
        show(many, f"topic-{wrong}")
        expect(page.get_by_role("alert")).to_contain_text(
            f"no topic {wrong}. Its topics are numbered 0 to 129"
        )


@pytest.fixture(scope="session")
def degenerate(client, tmp_path_factory):
    """The report of a model of three tokens with so many topics. Both browsers share it."""
    table = pa.table({"tokens": [["cat", "dog"], [], ["dog"]], "day": ["2020-01-01"] * 3, "kind": [None] * 3})
    settings = {"time_column": "day", "group_column": "kind", "topic_names": {0: "<b>Pets</b>"}}
    settings |= {"text_column": "tokens", "iterations": 1, "client": client, "workers": 1}

    @cache
    def report(topics):
        folder = tmp_path_factory.mktemp("degenerate")
        gf.run(table, folder, topics=topics, **settings)
        return folder / "report.html"

    return report


@firefox_only_if_slow
@pytest.mark.parametrize("topics", [1, 40])
def test_a_degenerate_model(show, page, degenerate, topics):
    show(degenerate(topics))
    expect(page.locator(ROWS, has_text="<b>Pets</b>")).to_have_count(1)
    if topics > 1:
        page.click("th >> text=Flags")
        flagged = page.locator(ROWS).evaluate_all("rows => rows.map(row => !!row.querySelector('.flag'))")
        assert flagged == sorted(flagged, reverse=True)
        page.check("[type=checkbox]")
        assert page.locator(ROWS).count() == page.locator(f"{ROWS}:has(.flag)").count() >= 37
        page.locator(ROWS, has_text="dead").last.locator("a").click()
        expect(page.locator(".topic-head")).to_contain_text("Almost no text")
        page.go_back()
        expect(page.locator("[type=checkbox]")).to_be_checked()
        expect(page.locator("[aria-sort]")).to_have_text("Flags")
    visit_every_view(page)


@firefox_only_if_slow
def test_the_search_treats_a_query_as_the_text_was(show, page, awkward):
    show(awkward)
    found = {
        "Conflict": ["the war", "War, of 1917", "war's", "wars zebra", "batt", "us", "US, zebra"],
        "Medicine": [
            "health-care",
            "health care.",
            "“Health”",
            "family",
            "family’s health",
            "tell us of (C++)",
        ],
        "Tweets": ["اسلام", "إِسْلَام", "مدرسه"],
    }
    for name, queries in found.items():
        for query in queries:
            page.fill("[type=search]", query)
            assert page.locator(f"{ROWS} .label").all_inner_texts() == [name], query
    page.fill("[type=search]", "war zebra")
    expect(page.get_by_role("status")).to_contain_text(re.compile("1 of 3 topics. Left out.*zebra"))
    page.fill("[type=search]", "war family")
    expect(page.get_by_role("status")).to_contain_text("No topic")


def test_a_phone_shows_warnings_gaps_and_every_name(show, page, awkward):
    page.set_viewport_size({"width": 390, "height": 500})
    show(awkward)
    expect(page.locator(".warnings li")).to_contain_text(["book.xlsx has 2 sheets"])
    assert str(awkward.parents[1]) not in awkward.read_text("utf-8")
    heads = page.locator("th button")
    assert heads.all_inner_texts() == ["Topic", "Share", "Documents", "Trend", "Exclusivity", "Flags"]
    assert all(0 < head.bounding_box()["x"] < 360 for head in heads.all())

    page.click(".topic-cell >> text=Tweets")
    expect(page.locator("blockquote").first).to_contain_text("RT @user")
    expect(page.locator("blockquote").first).to_have_css("direction", "rtl")
    expect(page.locator("blockquote").first).to_have_css("text-align", "start")
    expect(page.locator("main")).to_contain_text("share of each period’s tokens. The highest bar is")

    page.click("nav >> text=Over time")
    expect(page.locator(".legend .label")).to_have_count(3)
    expect(page.locator("main")).to_contain_text("read as a spreadsheet’s dates")
    # The axis runs from January to April, so its middle third lies in February and March.
    chart = page.locator(".chart").first.bounding_box()
    bands = [band.bounding_box() for band in page.locator(".bands path").all()]
    spans = (np.array([[box["x"], box["x"] + box["width"]] for box in bands]) - chart["x"]) / chart["width"]
    assert len(spans) == 6 and ((spans[:, 1] < 0.45) | (spans[:, 0] > 0.7)).all()

    page.click("nav >> text=By group")
    expect(page.locator("th.heated").first).to_be_visible()  # The view is drawn after the click returns.
    names = page.locator("th.heated").all_inner_texts()
    assert len(set(names)) == 20 and max(map(len, names)) < 60


def test_the_heads_of_the_groups_stay_in_view(show, page, many):
    page.set_viewport_size({"width": 390, "height": 800})
    show(many, "groups")
    page.locator("tbody tr").last.scroll_into_view_if_needed()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    head, nav = page.locator("th.heated").first.bounding_box(), page.locator("nav").bounding_box()
    assert nav["y"] + nav["height"] <= head["y"] < 400
    assert page.locator("td.named").last.bounding_box()["width"] > 120

    page.locator("td.named a").last.focus()
    for _ in range(15):
        page.keyboard.press("Shift+Tab")
        head = page.locator("th.named").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= head["y"] + head["height"]
    page.locator("th button").last.focus()
    for _ in range(15):
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").bounding_box()["x"] >= head["x"] + head["width"]


@firefox_only_if_slow
def test_the_bars_and_the_line_each_have_their_peak(show, page, many, data_of):
    """A topic whose highest month is far from its highest stretch of months."""
    shares = np.array(data_of(many)["time"]["perMillion"])
    smooth = gaussian_filter1d(shares, 2.0, axis=1)
    number = abs(shares.argmax(axis=1) - smooth.argmax(axis=1)).argmax()
    month = (np.datetime64("2015-01") + shares[number].argmax()).item()
    show(many, f"topic-{number}")
    expect(page.locator("main")).to_contain_text(re.compile(f"highest bar is {month:%B %Y}, .* line peaks"))
    highs = np.array(data_of(many)["time"]["intervals"][str(number)][1])
    assert page.locator(".arrows path").count() == (highs > 1.5 * shares[number].max()).sum() > 0
    expect(page.locator(".assumed").first).to_contain_text("ends in an arrow")
    page.locator(".chart").hover()
    expect(page.locator("[aria-label=tip]")).to_contain_text(re.compile(r"% of the tokens.*in \d+ documents"))


def save(page, name):
    """Press the button that saves this file. Returns an SVG's root, or a CSV's rows."""
    page.wait_for_timeout(100)  # Chromium drops a page's downloads beyond ten in a second.
    with page.expect_download() as download:
        page.click(f".save [title$=' {name}']")
    assert download.value.suggested_filename == name
    content = download.value.path().read_bytes()
    if name.endswith(".csv"):
        assert content.startswith(codecs.BOM_UTF8)
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert not re.search(rb"var\(|currentColor|NaN|undefined|href=|<style", content)
    return ElementTree.fromstring(content)


def texts_of(svg):
    return ["".join(text.itertext()) for text in svg.iterfind(".//{*}text")]


@only_chromium
def test_every_chart_can_be_saved(show, page, job):
    saved = {}
    for view in ("overview", f"topic-{number_of(job, '</script>')}", "time", "groups", "run"):
        show(job / "report.html", view)
        expect(page.locator(f"nav [href^='#{view}']")).to_have_attribute("aria-current", "page")
        expect(page.locator(":is(.chart, .bars, table):not(.card:has(.save) *)")).to_have_count(0)
        titles = page.locator(".save button").evaluate_all("all => all.map(button => button.title)")
        saved |= {name: save(page, name) for *_, name in map(str.split, titles) if name not in saved}
    assert len(saved) == 2 * 14 and all(len(each) for each in saved.values())
    assert "<img/src=x/onerror=alert(1)>" in texts_of(saved[f"topic-{number_of(job, '</script>')}-words.svg"])
    assert "documents as independent" in " ".join(texts_of(saved["topics-by-group.svg"]))
    assert float(saved["log-likelihood.csv"][0]["log_likelihood"]) < 0


@only_chromium
def test_intervals_are_drawn_and_saved_as_they_were_computed(show, page, many, data_of):
    time, group = data_of(many)["time"], data_of(many)["group"]
    show(many, "topic-7")
    expect(page.locator(".intervals line")).to_have_count(120)
    expect(page.locator(".interval")).to_have_count(10)
    expect(page.locator(".assumed")).to_contain_text(["effects --cluster"] * 2)
    rows = save(page, "topic-7-over-time.csv")
    assert (rows[1]["period"], rows[1]["start"], rows[1]["end"]) == (
        "February 2015",
        "2015-02-01",
        "2015-03-01",
    )
    found = [[round(1e6 * float(row[name])) for row in rows] for name in ("share", "low", "high")]
    assert found == [time["perMillion"][7], *time["intervals"]["7"]]

    page.click("nav >> text=By group")
    rows = [row for row in save(page, "topics-by-group.csv") if row["topic"] == "7"]
    assert [round(1e6 * float(row["high"])) for row in rows] == group["intervals"]["7"][1]
    texts = texts_of(save(page, "topics-by-group.svg"))
    assert set(group["names"]) < set(texts) and "It shows 60 of the 130 topics." in " ".join(texts)

    show(many, "overview?search=zebra")
    with page.expect_download() as download:
        page.click(".save [title$=' topics.csv']")
    assert download.value.path().read_text("utf-8-sig").startswith('"topic","label","share"')


@only_chromium
def test_saved_text_stays_text(show, page, client, tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t\t=2", "'=1", "＝1", 'say "a,b"\r\n=1', "bell\a", "plain"]
    table = pa.table({"tokens": [["=cmd", "pear"]] * len(names), "kind": names})
    settings = {"text_column": "tokens", "group_column": "kind", "min_df": 1, "max_df": 1.0}
    gf.run(table, tmp_path, topics=2, iterations=1, client=client, workers=1, **settings)
    show(tmp_path / "report.html", "groups")
    found = {row["group"] for row in save(page, "topics-by-group.csv")}
    trimmed = pa.chunked_array([[" ".join(name.split()) for name in names]])
    assert found == set(_escape_formulas(trimmed).to_pylist()) and {"'=1+1", "'=2", "plain"} < found
    assert {"=1+1", "bell\ufffd"} < set(texts_of(save(page, "topics-by-group.svg")))


ARABIC = ["مدرسة", "كتاب", "طالب", "قلم", "معلم", "درس", "امتحان", "جامعة"]
LONG = "Telecommunications and Infrastructure Administration of the Northwestern Region"


@pytest.fixture(scope="session")
def edited(client, tmp_path_factory):
    """Three days, then a night with a new theme in Arabic, a window, a merge, a drop and stability.

    One office has seven of the ten themes, in different measure.
    """
    folder, draw = tmp_path_factory.mktemp("edited"), np.random.default_rng(0)
    themes = [f"telecommunication{letter}" for letter in "abcdefghij"]
    settings = {"topics": 10, "iterations": 20, "seed_words": {name: [f"{name}s"] for name in themes}}
    settings |= {"incremental": True, "window": "2d", "add_topics": 1, "held_out": 0.05, "min_df": 2}
    settings |= {"time_column": "day", "group_column": "office", "language": "en", "strip": "none"}

    def day(number):
        return [
            {
                "text": " ".join(name + end for end in draw.choice(list("sxyz"), 20))
                + f" the rare{number}d{place}r{row}",
                "office": f"{LONG} {int(place < 7 and row < 30 - 2 * place)}" if row else LONG.split()[0],
                "day": f"2024-01-0{number}",
            }
            for place, name in enumerate(themes)
            for row in range(30 if place < 7 else 60)
        ]

    tweets = [
        {"text": " ".join(["RT", *draw.choice(ARABIC, 40)]), "office": f"{LONG} 0", "day": "2024-01-04"}
        for _ in range(60)
    ]
    for night, rows in enumerate([day(1) + day(2) + day(3), day(4) + tweets]):
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{night}.parquet")
        gf.run(folder / f"{night}.parquet", folder / "out", client=client, workers=1, **settings)
    gf.edit(folder / "out", merge=[9, 10], drop=8)
    gf.stability(folder / "out", runs=1, client=client, workers=1)
    return folder / "out"


@firefox_only_if_slow
def test_the_page_after_nights_a_window_and_edits(show, page, edited, data_of):
    model, data = gf.load(edited), data_of(edited / "report.html")
    show(edited / "report.html", "run")
    assert totals(page) == {"topics": 9, "documents": 1230, "tokens": model.word_topic.sum(), "words": 45}
    assert sum(topic["leads"] for topic in data["topics"]) <= 1230
    stated = page.inner_text(".masthead")
    assert "window of 2d, which starts on 2024-01-02" in stated and "390 older documents" in stated
    assert "Topic 10 was merged into topic 9. Topic 8 was dropped" in stated
    found = fates(page)
    assert (found["Before the window"], found["Stop words"], found["--min-df"]) == (390 * 20, 1560, 1560)
    assert 0 < found["In held-out documents"] < 390 * 20 / 2
    assert sum(found.values()) == 1560 * 22 + 60 * 41
    assert "Those still count in the documents that a topic leads, over time and by group" in stated
    for ticks in page.locator("[aria-label='y-axis tick label']").all():
        labels = ticks.locator("text").all_text_contents()
        assert len(set(labels)) == len(labels)
    in_notebook = " ".join(model._repr_html_().split())
    assert "after 2 nights" in in_notebook and "window of 2d" in in_notebook
    assert "Topic 10 was merged into topic 9. Topic 8 was dropped." in in_notebook

    show(edited / "report.html", "topic-8")
    expect(page.get_by_role("alert")).to_have_text("Topic 8 was dropped from this model.")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    [rising] = data["news"]["rising"]
    expect(page.locator(".news summary").first).to_contain_text(f"{rising['share']:.1%} of the night")
    assert (rising["topic"], rising["added"]) == (9, False)
    arabic = page.locator(".news blockquote", has_text="RT").first
    expect(arabic).to_have_css("direction", "rtl")
    show(edited / "report.html", "topic-10")
    expect(page.locator(".topic-head .chip")).to_have_text("9")
    expect(page.locator("main")).to_contain_text(f"highest bar is 4 Jan 2024, with {rising['share']:.1%}")

    show(edited / "report.html", "groups")
    card = page.locator(".groups > div", has_text=f"{LONG} 1")
    assert card.locator(".chip").all_inner_texts() == list("01234") and "And 2 more" in card.inner_text()


@firefox_only_if_slow
def test_a_language_of_a_later_night_is_not_called_assumed(show, page, client, tmp_path):
    english = (
        "The farmers have sold their harvest, which was larger than they had hoped. "
        "In the winter the school is closed, because there is too much snow in the mountains."
    )
    german = (
        "Die Bauern haben das Recht, ihre Ernte auf dem Markt zu verkaufen. Im Winter bleibt die Schule "
        "geschlossen, weil es in den Bergen zu viel Schnee gibt. "
        "Der Krieg wurde von dem König beendet, und er war darüber sehr froh."
    )
    for night, text in enumerate([english, german]):
        (tmp_path / f"{night}.txt").write_text(f"{text} " * 2, "utf-8")
        settings = {"topics": 2, "iterations": 2, "incremental": True, "workers": 1}
        gf.run(tmp_path / f"{night}.txt", tmp_path / "out", client=client, **settings)
    show(tmp_path / "out/report.html", "run")
    expect(page.locator("main")).to_contain_text(
        "English (100% of the first night), German (from a later night)"
    )


@firefox_only_if_slow
def test_the_first_topics_that_mark_a_group_are_shown(show, page, many, data_of):
    group = data_of(many)["group"]
    shares, tokens = np.array(group["perMillion"]), np.array(group["tokens"])
    overall = shares @ tokens / tokens.sum()
    lows = np.array([group["intervals"][str(topic)][0] for topic in range(len(shares))])
    show(many, "groups")
    cards = page.locator(".groups > div")
    expect(cards).to_have_count(12)
    for place, card in enumerate(cards.all()):
        marking = [k for k in np.argsort(-shares[:, place] / overall) if lows[k, place] > overall[k]]
        assert card.locator(".chip").all_inner_texts() == list(map(str, marking[:3]))


@firefox_only_if_slow
@pytest.mark.parametrize("width", [1024, 390])
def test_views_open_at_their_top_and_break_no_word(show, page, edited, width):
    page.set_viewport_size({"width": width, "height": 500})
    show(edited / "report.html")
    assert not page.evaluate(BROKEN_WORDS)
    heads, cells = (page.locator(f"{row} .number").all() for row in ("thead", f"{ROWS}:first-child"))
    assert len({head.bounding_box()["y"] for head in heads[1:]}) == 1  # "Documents" is beside "Topic".
    assert [each.bounding_box()["x"] for each in heads] == [each.bounding_box()["x"] for each in cells]

    def is_below_the_navigation(selector):
        nav = page.locator("nav").bounding_box()
        return nav["y"] + nav["height"] <= page.locator(selector).bounding_box()["y"] < 400

    page.locator(".topic-cell").last.click()
    assert is_below_the_navigation(".topic-head") and not page.evaluate(BROKEN_WORDS)
    page.locator(".words a").first.click()
    assert is_below_the_navigation("[type=search]")
    page.click("nav >> text=By group")
    assert is_below_the_navigation(".card:has(.groups)") and not page.evaluate(BROKEN_WORDS)
    tracks = page.locator("tbody tr:first-child .track").all()
    assert len(tracks) == 3 and len({round(track.bounding_box()["width"]) for track in tracks}) == 1


@only_chromium
def test_stability_is_saved(show, page, edited):
    show(edited / "report.html")
    saved = {int(row["topic"]): float(row["stability"]) for row in save(page, "topics.csv")}
    assert saved == pytest.approx(gf.load(edited)._stored.manifest.stability.scores, abs=1e-4)


@firefox_only_if_slow
def test_without_scripts_the_topics_still_show(browser, job):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto((job / "report.html").as_uri())
        assert page.locator("tbody tr").count() == 3 and "</script>" in page.inner_text("main")


@pytest.mark.slow
@only_chromium
def test_the_most_topics_that_train(show, page, client, tmp_path):
    model = gf.run(
        SPEECHES, tmp_path, topics=32_768, iterations=3, keep_column=["year", "president"], client=client
    )
    tracemalloc.start()
    try:
        path = gf.report(model, time_column="year", group_column="president")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32_768**2  # Not even a byte for each pair of topics.
    show(path)
    expect(page.get_by_role("status")).to_have_text("32,768 topics")
    visit_every_view(page)
    smallest = model.topics.filter(pc.field("share") > 0).sort_by("share")["topic"][0]
    show(path, f"topic-{smallest}")
    expect(page.locator(".assumed").first).to_contain_text("Only the 2,048 largest")
    assert {row["low"] for row in save(page, f"topic-{smallest}-over-time.csv")} == {""}
    assert len(save(page, f"topic-{smallest}-over-time.svg"))


@firefox_only_if_slow
def test_a_topics_page_shows_its_description_as_text(page, show, job, tmp_path):
    description = "</script><img/src=x/onerror=alert(1)> " + "long" * 50
    copy = shutil.copytree(job, tmp_path / "out")
    gf.name(copy, lambda prompt: reply("<b>Name</b>", description))
    page.set_viewport_size({"width": 390, "height": 800})
    show(copy / "report.html", "topic-0")
    expect(page.locator(".topic-head h2")).to_have_text("<b>Name</b>")
    expect(page.locator(".description")).to_have_text(description)
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


@pytest.mark.parametrize("width", [pytest.param(1280, marks=pytest.mark.slow), 390])
def test_a_topic_opens_into_its_sub_topics(show, page, divided, width):
    number = kinds_of(gf.load(divided).document_topics)["bankred"]
    model = gf.edit(divided, name_subtopic={number: "<b>Loans</b>"})
    topic = model.subtopics["topic"][number].as_py()
    page.set_viewport_size({"width": width, "height": 700})
    show(divided / "report.html")
    expect(page.locator(".facts")).to_contain_text("sub-topics")
    expect(page.locator(".children li")).to_have_count(0)
    page.locator(f"tr:has([href='#topic-{topic}']) summary").click()
    expect(page.locator(".children li")).to_have_count(2)
    page.click(".children >> text=<b>Loans</b>")

    expect(page.locator("h2")).to_have_text("<b>Loans</b>")
    expect(page.locator(".topic-head")).to_contain_text("leads in 15 documents")
    expect(page.locator(WORDS, has_text="bankred")).to_have_count(6)
    expect(page.locator(".documents .source", has_text="bankred")).to_have_count(8)
    expect(page.locator("blockquote mark", has_text="bankred").first).to_be_visible()
    expect(page.locator("[aria-label^='Share of sub-topic']")).to_be_visible()
    page.go_back()
    expect(page.locator(".children li")).to_have_count(2)  # It is open still.
    visit_every_view(page)

    page.click("nav >> text=Topic")
    page.click("#Next")
    expect(page.locator(WORDS, has_text="bankblue")).to_have_count(6)
    page.click(".above a")
    expect(page.locator(".family tbody tr")).to_have_count(2)
    expect(page.locator(".family .spark")).to_have_count(2)
    visit_every_view(page)

    page.click("nav >> text=Overview")
    page.fill("input[type=search]", "loans")
    expect(page.locator(ROWS)).to_have_count(1)
    expect(page.locator(".children li .label")).to_have_text(["<b>Loans</b>"])
    show(divided / "report.html", "subtopic-6")
    expect(page.locator(".notice")).to_have_text("This report has no sub-topic 6.")
