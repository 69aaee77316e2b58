"""What --strip removes, and what it must leave."""

import html
import json
import random
import shutil
import textwrap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._preparing.text import sample
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.boilerplate import Boilerplate, learn_boilerplate, strip_boilerplate
from gibbsflow._preparing.text.prefilter import Prefilter
from gibbsflow._settings.words import Words

REPLY = "It is all done now. " + "We changed the toner and cleaned the rollers. " * 2 + "Try it."
WROTE = "On Sat, 2 May 2020 at 9:15, Al <al@example.org> wrote:"
STRIPPED = {
    '<div class="x"><p>One <b>bo</b>ld</p><p>caf&eacute; &amp; tea</p></div>': "One bold café & tea",
    "<style>p {color: red}</style><script>if (a<b) go()</script><!-- note -->Seen<BR>too": "Seen too",
    "<p>if x<y and z>w, use List<T a</p>": "if x<y and z>w, use List<T a",
    "&lt;p&gt;Escaped &amp;amp; again&lt;/p&gt;": "Escaped & again",
    "<td>left</td><td>right</td><a href=x>Home</a><a href=y>Shop</a>": "left right Home Shop",
    "See https://a.example/b?c=d&e=f#g, WWW.example.org or t.co/Ab1 now": "See or now",
    "请看http://a.example/b然后回复": "请看 然后回复",
    "Ask jo.b+x@mail.example.org or josé@example.es today": "Ask or today",
    "RT @some_one: hello @José, u/poster and @a.b": ": hello , and",
    "\x1b[1;31mERROR\x1b[0m: disk \\033[32mfull": "ERROR: disk full",
    f"Yes.\n\n{WROTE}\n> Is it\n>> so?\n\n-- \nBo": "Yes. -- Bo",
    "Yes.\nOn 2 May 2020, Al <\nal@example.org> wrote:\n> Is it?": "Yes.",
    f"{WROTE}\n> Is it?\n\nYes.": "Yes.",
    f"Hi Al,\n{WROTE}\n> How?\nType\n> npm install": "Hi Al, Type > npm install",
    f"Hi Al,\n{REPLY}\n{WROTE}\n\n    Please do it": f"Hi Al, {REPLY}",
    f"Hi Al, {REPLY} {WROTE} > Please do it": f"Hi Al, {REPLY}",
    f"{REPLY}\nThanks,\nBo\nLe 2 mai 2020, Al <al@example.org> a écrit\xa0:\r\nOui": f"{REPLY} Thanks, Bo",
    "Ja.\r\nAm 2.5.2020 um 9:15 schrieb Al <al@example.org>:\r\n\r\n> Wirklich?\r\n": "Ja.",
    "al@example.org (Al) writes:\n> Do they?\nYes.\n> All?\nNo.": "Yes. No.",
    f"<p>Yes.</p>{html.escape(WROTE)}<blockquote>Is<blockquote>it</blockquote>so?</blockquote>": "Yes.",
    f"Hi Al,<blockquote>{html.escape(WROTE)}<br>Is it?</blockquote>/Yes.": "Hi Al, /Yes.",
    "<span>Home</span><span>Shop</span> \ufdd0&amp;": "Home Shop &",
    '<p>Look</p><div class="gmail_quote">Forwarded<br>It jams</div>': "Look Forwarded It jams",
    "[quote=The Times]Taxes rise[/quote]Again?": "Taxes rise Again?",
    f"{REPLY}\n-----Original Message-----\nFrom: Al\nSubject: RE: toner\n\nPlease do it": REPLY,
    f"Hallo,\n{REPLY}\nVon: Al\r\nGesendet: Montag\r\nBetreff: AW: Toner\r\n\r\nBitte": f"Hallo, {REPLY}",
    f"From: Al\nSent: Monday\nSubject: Re: toner\n\n{REPLY}\nFrom: Bo\nSent: Sunday\nSubject: Re:\nDo": (
        f"From: Al Sent: Monday Subject: Re: toner {REPLY}"
    ),
    "I open <script> and all is blank until </script> comes": "I open script and all is blank until comes",
    "<p>Put <code>&lt;style&gt;</code> first, &lt;/style&gt; last": "Put style first, last",
    "After <script> it calls go() and the page hangs for good</script>": (
        "After script it calls go() and the page hangs for good"
    ),
    "Seen <script>var a = 1</script> too<style>a, b {}</style>": "Seen too",
    "class A {\n  @Override\n  void run()\n@Test(timeout)": "class A { Override void run() Test(timeout)",
    "<p>if a<b then x=1 else c>d</p>": "if a<b then x=1 else c>d",
    '<div itemscope data-v-1 class="x"><b data-v-1>One</b><input required></div>': "One",
    '<script src="a.js"/>Seen<script>go()</script> <frameset cols="1"></frameset>too': "Seen too",
    '<frameset><frame src="a"></frameset>Seen': "Seen",
    '<video playsinline src="a.mp4"></video>Seen': "Seen",
    "Buy amzn.to/3xY or fb.me/a1": "Buy or",
    "@张三：你好 @محمد مرحبا": "你好 مرحبا",
    "My <script> and <svg> fail.<br>Does <!-- help?": "My script and svg fail. Does <!-- help?",
    "<p>I put &lt;b&gt;it&lt;/b&gt; in &lt;style&gt; in vain</p>": "I put it in style in vain",
    "<item><![CDATA[The story]]></item>": "The story",
    "[b]Bold[/b] [url=http://a.example]name[/url] [IMG]http://a.example/b.png[/IMG]": "Bold name",
    "[deleted]": "",
    "Ask a@163.com, b@vip.126.com, c@12.example.org or d@v.de": "Ask , , or",
    "<p>One<style>body, html, table, td, div, span, section { color: red }</style>two</p>": "One two",
    f"<p>One <script>\n{' ' * 40}var a = 1</script>two</p>": "One two",
    "<p><a title='a > b'>One</a>&nbsp two</p>": "One two",
    "<html><p>Cut</p><script>for (i = 0; i<n; i++) { send(": "Cut",
    "<pre>&lt;br&gt;&lt;script&gt;if (a) {}</pre><p>Why?</p>": "script if (a) {} Why?",
    '<p>Cut</p><a href="a.html" class="wide but': "Cut",
}
LEFT = [
    "a < b and c > d, a<b and c>d",
    "C++, C#, vector<int> and AT&T; R&D",
    "How to centre a <div>?",
    'It fails with <uses-permission name="CAMERA"/> <!-- too late --> or <timeout>30</timeout>',
    "5 @ 3 pence, tod@s, and/or node.js/express, ASP.NET/MVC, mu/sigma",
    "x[0] = y[1m]\n>= 5 passes\n>50% do",
    "> All of it is a quotation",
    "I [deleted] it",
    "Install pkg@1.2.beta, react@18.2.0-rc.one or tool@v1.2.final",
    "if a<b and x='1' then go while c>d",
    "This fails:\n>>> table.merge(other)\nKeyError",
    "Can you help this customer?\nFrom: al@\nDate: Monday\nSubject: printer\nTo: Bo\n\nIt is jammed",
    "Er setzte sich an die Arbeit.\nAm 4. Juli 1776 schrieb Jefferson:\nAlle Menschen sind gleich",
    "FYI\n-----Original Message-----\nFrom: Al\nSent: Monday\n\nThe printer is jammed again",
    "Subject: the printer is jammed\nFrom: Al\nSent: Monday\n\nIt needs toner",
    "He sat down to work.\nOn 4 July 1776, Jefferson wrote:\nWe hold these truths",
    "We asked them all.\n> 50% of them agreed",
    "Steps:\n> npm install left-pad\nThen the compiler stops.",
    "GOOD EVENING.\n>> The harvest is poor.\n>> So is the seed.",
    "We follow that ruling. On 3 March 1919, Justice Holmes wrote:\n\n> The question is one of degree.",
    "The box came broken, and its label read\nFrom: the warehouse\nSent: 3 March\nThe glass was in pieces.",
    f"{REPLY}\n-----Original Message-----\nFrom: Al\nSent: Monday\nSubject: Invoice\n\nThe tax is wrong",
    "Could somebody look at this one?\nFrom: Al\nSent: Monday\nSubject: RE: Invoice\n\nThe tax is wrong",
    f"I am forwarding another. {REPLY}\nFrom: Al\nSent: Monday\nSubject: RE: Invoice\n\nThe tax is wrong",
    "",
]
WORDS = [
    first + last
    for first in ("ba", "do", "fi", "gu", "ke", "lo")
    for last in ("lat", "mer", "nik", "pos", "rud")
]
FOOTER = "This note is private and meant for its addressee alone, so please tell us if it has gone astray"


def cleaned(texts, **settings):
    analyzer = Analyzer.choose("text", Words(**settings), False)
    found = analyzer.clean(pa.array(["x@example.org", *texts], pa.large_string())[1:])[0]
    return [text or "" for text in found.to_pylist()]


def without_boilerplate(texts):
    texts = pa.array(texts, pa.large_string())
    return [" ".join(text.split()) for text in strip_boilerplate(texts, learn_boilerplate(texts)).to_pylist()]


def bodies(count, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=9)) for _ in range(count)]


def test_noise_goes_and_the_rest_stays_as_it_was():
    assert [" ".join(text.split()) for text in cleaned(STRIPPED)] == list(STRIPPED.values())
    assert cleaned([*LEFT, None, "me@example.org"]) == [*LEFT, "", " "]


@pytest.mark.parametrize("below", ["", "\n\nWe find that the valve was known to leak."])
@pytest.mark.parametrize("mark", ["\n> ", "\n\n", " "])
@pytest.mark.parametrize(
    "heading",
    [
        "On 3 March 2019 at 10:30, the witness wrote:",
        "On 3/3/2019 10:30, Mr Vale wrote:",
        "In her log of 3 March 2019, at 10:30, the nurse writes:",
        "Am 3. März 2019 um 10:30 schrieb der Zeuge:",
        "[2019-03-03 10:30] robin wrote:",
        "The customer (robin@example.org) wrote:",
        "In exhibit 4, Robin <robin@example.org> wrote:",
        f"See below.\n{WROTE}",
        f"The mail read:\n{WROTE}",
    ],
)
def test_a_quotation_that_a_writer_presents_stays(heading, mark, below):
    text = f"{REPLY}\n{heading}{mark}The valve leaks.{below}"
    assert cleaned([text], strip="quotes") == [text]


@pytest.mark.parametrize("heading", [f"{WROTE}\n> ", f"{WROTE}\n", "From: Al\nSent: May\nSubject: RE: it\n"])
def test_a_mail_within_a_report_stays(heading):
    text = f"{REPLY}\n\n{heading}The valve leaks.\n\nWe find that the firm knew."
    assert cleaned([text], strip="quotes") == [text]


def test_deeply_nested_html_is_read_whole():
    assert cleaned(["<div>deep " * 25_000 + "</div>"])[0].split() == ["deep"] * 25_000


def test_each_kind_can_be_chosen():
    attachment = "M" + "AX>'" * 15
    text = f"<b>bold</b> www.example.org me@example.org @name\n{attachment}"
    assert cleaned([text], strip="none") == [text]
    assert cleaned([text], strip="links, EMAILS")[0].split() == ["<b>bold</b>", "@name", attachment]
    assert cleaned([text])[0].split() == ["bold", attachment]
    assert cleaned([text], strip="all")[0].split() == ["bold"]
    assert cleaned([text], tokenizer=str.split) == [text]


@pytest.mark.parametrize(
    ("source", "strip", "message"),
    [
        (["cat"], "htm", "strip: .*html, links"),
        (["cat"], "none,html", "strip: .*html, links"),
        ([["cat"]], "html", "applies to raw text"),
        (["https://example.org"], None, "Try --strip none"),
    ],
)
def test_a_strip_that_cannot_work_is_refused(source, strip, message, make):
    with pytest.raises(gf.InputError, match=message):
        make(source, strip=strip)


def test_the_scan_for_signs_agrees_with_python():
    chance, groups = random.Random(0), [["@"], ["\n>", "ab@é"], ["aa>"]]
    texts = ["".join(chance.choices("aaab@>é \n", k=chance.randrange(25))) for _ in range(2000)]
    expected = [
        sum(any(sign in f"\n{text}" for sign in group) << bit for bit, group in enumerate(groups))
        for text in texts
    ]
    marks, words = Prefilter(groups).scan(pa.array(texts), wanted=0b101)
    assert marks.tolist() == expected
    assert [
        (row, texts[row].encode()[start:end].decode()) for row, start, end in zip(*words, strict=True)
    ] == [
        (row, word) for row, text in enumerate(texts) for word in text.split() if "@" in word or "aa>" in word
    ]


def test_boilerplate_goes_however_it_is_wrapped_or_joined():
    texts = bodies(60)
    noisy = [
        f"Dear all,\n{text} {textwrap.fill(FOOTER, 30 + row)}\nTel: {row} 谢谢。"
        for row, text in enumerate(texts)
    ]
    assert without_boilerplate(noisy) == texts


def test_a_short_footer_goes_though_no_punctuation_sets_it_apart():
    texts = [f"{first} {second}" for first, second in zip(bodies(90), bodies(90, seed=1), strict=True)]
    footers = [" Sent from my phone", " https://example.org/a All rights reserved", ""]
    noisy = cleaned([text + footers[row % 3] for row, text in enumerate(texts)])
    assert without_boilerplate(noisy) == texts


def test_a_long_footer_goes_though_few_documents_have_it():
    texts = bodies(1000)
    noisy = [f"{text} {textwrap.fill(FOOTER * 2, 30 + row)}" for row, text in enumerate(texts[:9])]
    assert without_boilerplate(noisy + texts[9:]) == texts


def test_words_with_digits_can_be_a_text_of_its_own():
    chance = random.Random(0)
    texts = [" ".join(f"w{chance.randrange(99)}" for _ in range(15)) for _ in range(30)]
    assert without_boilerplate([f"{text}\n{FOOTER}" for text in texts]) == texts


def test_repeated_short_or_stock_texts_are_not_boilerplate():
    chance = random.Random(0)
    stock = [f"{text}." for text in bodies(30)]
    for texts in (
        ["The printer is jammed again."] * 50 + ["Cannot log in."] * 50,
        [f"Order {row} is late." for row in range(100)],
        [f"{stock[row % 3]} Ticket AB{row}X" for row in range(100)],
        [f"{' '.join(chance.sample(WORDS, 6))} cannot reset the password" for _ in range(100)],
        [" ".join(chance.sample(stock, 3)) for _ in range(300)],
        [f"{stock[row % 5]} {' '.join(chance.sample(WORDS, 3))}" for row in range(100)],
        [
            "\n".join(
                [*chance.sample(WORDS, 6), f"rare{'abcdefghij'[row % 10]}{'klmnopqrst'[row // 10]}tagname"]
            )
            for row in range(100)
        ],
    ):
        assert without_boilerplate(texts) == [" ".join(text.split()) for text in texts]


ERROR = "TypeError: cannot read the properties of an undefined value while saving the draft."
STORY = "The river rose by two metres overnight. Crews closed the bridge.\nMore rain is due on Friday."


@pytest.mark.parametrize("passage", [ERROR, STORY, "Too expensive.", "Thanks, great service."])
@pytest.mark.parametrize(
    "form",
    [
        "{passage} {own}.",
        "{own}.\n{passage}",
        "{own}. {passage} {own}",
        "{own}\nPhone: 555 0100\n{passage}",
        "{own}. Any ideas? Thanks.\n{passage}",
    ],
)
def test_a_passage_that_recurs_may_be_the_subject_wherever_it_stands(passage, form):
    texts = [form.format(own=own, passage=passage) if row % 3 else own for row, own in enumerate(bodies(60))]
    assert without_boilerplate(texts) == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize(
    ("above", "prose"),
    [
        ("\nThanks\n\n", ERROR),
        ("\n--\n", ERROR),
        ("\nRegards,\nRobin\n", ERROR),
        (". ", "Disclaimer: the seller gives no warranty of fitness."),
        (". ", "This letter agreement is confidential and binds the employee."),
        (". ", "This message says my private key is invalid."),
        (". ", "I have tried to unsubscribe from this newsletter three times."),
        (". ", "Photos sent from my iPhone arrive upside down."),
        ("\n", "Cannot port my mobile 0712345678 to the new network"),
        ("\n", "Piano Lessons, Tel. 555 0100"),
        ("\nThank you\n", "Motion Carried"),
        (". Thank you, ", "Madam Speaker"),
        ("\nBest\n", "Served Warm With Custard"),
        ("\nCheers,\n", "Old Moon Above The Harbour"),
        ("\n--\n", "Connection Refused"),
        ("\nRegards,\nRobin\n", "Category: Billing"),
        ("\nRegards,\nRobin\n", "PS Refund Wanted"),
        ("\nRegards,\nRobin\n", "Still no refund."),
        ("\nRegards,\n", "printer offline again"),
        ("\nSincerely\n", "The rain keeps falling"),
        ("\nBest wishes\n", "Bake 20 minutes"),
        ("\nRegards,\nRobin\n", "silver under stone"),
        (". ", "We use cookies for the crust."),
        (". ", "This message is intended for patients who take warfarin."),
        (". ", "If you are not the named driver the policy pays nothing."),
        (". ", "To unsubscribe, I had to ring them twice."),
        (". ", "Please consider the environment before approving the quarry."),
        (". ", "Get Outlook for Mac working again."),
        (". ", "The confidentiality notice was missing from the report."),
        (". ", "All rights reserved under the lease pass to the tenant."),
        (". ", "You are receiving this notice because your mortgage is in arrears."),
        ("\n", "Sent from my phone the form fails with a timeout"),
        ("\nError: ", "This message is private and cannot be displayed"),
        (". This letter is confidential. ", "Your tenancy ends in May."),
    ],
)
def test_prose_is_no_closing_though_it_follows_one_or_has_its_words(above, prose):
    assert all(
        text.endswith(prose) for text in without_boilerplate([own + above + prose for own in bodies(60)])
    )


@pytest.mark.parametrize(
    "closing",
    [
        "\nKind regards,\n\nDr. Robin Vale\nWard nine\n555 0100",
        "\n-- \nRobin Vale, keeper of the keys",
        "\nThanks,\nRobin van Vale\nHead of Keys",
        "\nMit freundlichen Grüßen\nRobin Vale",
        " Sent from my iPhone",
        "\nGet Outlook for Android",
        "\nPlease consider the environment before printing this email.",
        f" {FOOTER}. Do not copy it.",
    ],
)
def test_a_closing_goes_and_the_recurring_text_above_it_stays(closing):
    texts = [f"{own}. {ERROR}" if row % 2 else f"{own}." for row, own in enumerate(bodies(60))] + ["Broken."]
    assert [text.rstrip(" -") for text in without_boilerplate([text + closing for text in texts])] == texts


@pytest.mark.parametrize("goodbye", ["Thanks, ", "Cheers,\n", "Best\n", "--\n"])
def test_below_a_greeting_any_goodbye_starts_a_signature(goodbye):
    found = without_boilerplate([f"Hi team,\n{own}\n{goodbye}Robin Vale\nWard Nine" for own in bodies(30)])
    assert [text.rstrip(" -") for text in found] == bodies(30)


def test_contracts_keep_their_clauses(words):
    clauses = ["The tenant shall pay rent monthly.", "The employee shall keep all secrets confidential."]
    texts = [f"Agreement of {own}. {clauses[row % 2]} Signed by {own}." for row, own in enumerate(bodies(40))]
    assert all({"rent", "secrets"}.intersection(text.split()) for text in words(texts))


def test_names_go_only_from_posts(words):
    assert all("override" in text for text in words([f"Use @Override on {own}" for own in bodies(30)]))
    texts = bodies(30)
    assert words([f"@user{row} {own} @someone" for row, own in enumerate(texts)]) == texts


def test_repeats_go_if_asked_for_but_a_text_with_nothing_else_keeps_its_rarest(words):
    texts = bodies(100) + [f"summer holiday. {name}" for name in WORDS[:6]]
    noisy = [f"{text}\n{ERROR}" for text in texts]
    assert words(noisy, strip="repeats") == [text.replace(".", "") for text in texts]
    assert all("typeerror" in text for text in words(noisy, strip="all"))


def test_a_repeated_passage_that_stays_is_flagged_with_a_remedy_that_works(client, tmp_path, command, caplog):
    caplog.set_level("INFO", "gibbsflow")
    texts = [f"{own}. {STORY * (row % 2)}" for row, own in enumerate(bodies(80))]
    settings = {"topics": 2, "iterations": 30, "client": client, "workers": 1}
    model = gf.run(texts, tmp_path, seed_words={"story": ["river", "bridge"]}, **settings)
    story, other = gf.evaluate(model, client=client)["topics"].to_pylist()
    assert "repeated" in story["flags"] and "repeated" not in other["flags"]
    assert "Mostly repeated text: topic 0." in caplog.text
    assert story["remedy"] in command("evaluate", tmp_path / "model")
    gf.prepare(texts, tmp_path / "again", strip=story["remedy"].removeprefix("--strip "), client=client)
    assert set(pq.read_table(tmp_path / "again/vocabulary.parquet")["word"].to_pylist()) == set(WORDS)


def test_stripped_text_is_in_no_file(client, tmp_path, caplog):
    caplog.set_level("INFO", "gibbsflow")
    texts = [f"{own}\nKind regards, Robin, door code swordfish\n555 0100 77" for own in [*bodies(30), "Ok"]]
    gf.run(texts, tmp_path, topics=2, iterations=2, client=client, workers=1)
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        text = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else str(path.read_bytes())
        assert "swordfish" not in text + caplog.text and "555 0100 77" not in text, path


def test_the_passages_that_release_0_2_stored_as_text_are_not_copied(client, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2", tmp_path, dirs_exist_ok=True)
    for path in tmp_path / "corpus/corpus.json", tmp_path / "labels/model.json":
        fields = json.loads(path.read_text())
        cleaning = {"bytes_read": 9, "languages": [], "stripped": [], "boilerplate": [{"text": "swordfish"}]}
        fields.get("corpus", fields)["dropped"]["cleaning"] = cleaning
        path.write_text(json.dumps(fields))
    gf.train(tmp_path / "corpus", tmp_path / "new", topics=2, iterations=2, client=client)
    assert "swordfish" not in (tmp_path / "new/model.json").read_text()
    gf.report(tmp_path / "labels", tmp_path / "report.html", client=client)
    assert "swordfish" not in (tmp_path / "report.html").read_text()


def test_the_hashes_that_models_store_never_change():
    found = learn_boilerplate(pa.array([f"{text}\nBest wishes, Zoë" for text in bodies(9)]))
    assert found.hashes == (9118619977617470135,)
    stored = Boilerplate(found.hashes, (9,))  # as release 0.2 wrote it
    texts = pa.array(["Best wishes, Zoë\nThe printer is jammed", "Best wishes, Zoë"])
    assert strip_boilerplate(texts, stored).to_pylist() == ["The printer is jammed", "Best wishes, Zoë"]


def test_quotes_that_are_answered_point_by_point_stay(words, caplog):
    caplog.set_level("INFO", "gibbsflow")
    texts = [
        f"bo@example.org writes:\n> quoted {first}\n\n{second} ada@lovelace.example.org\n> {third}\n\nfine"
        for first, second, third in zip(*[iter(bodies(36))] * 3, strict=True)
    ]
    assert {"quoted", "ada", "lovelace"}.intersection(words(texts)[0].split()) == {"quoted", "ada"}
    assert "Quoted lines stay" in caplog.text
    assert not {"quoted", "ada", "lovelace"}.intersection(words(texts, strip="all")[0].split())


def test_what_was_learned_is_told_stored_and_applied_to_new_text(make, rows, encoder, caplog):
    caplog.set_level("INFO", "gibbsflow")
    texts = bodies(40)
    noisy = [f"<p>{text}</p>{FOOTER}<br>www.example.org" for text in texts]
    corpus = make(noisy)
    assert rows(corpus)["words"] == texts
    assert [text.strip() for text in pq.read_table(corpus.path / "excerpts")["excerpt"].to_pylist()] == texts
    new = encoder(corpus).encode([f"<b>{texts[0]}</b>\n{FOOTER.upper()}"]).to_pylist()[0]
    assert (new["words"], new["unknown"]) == (corpus[0].tolist(), 0)

    cleaning = json.loads((corpus.path / "corpus.json").read_text())["dropped"]["cleaning"]
    assert cleaning["bytes_read"] == len("".join(noisy))
    assert {each["kind"]: each["documents"] for each in cleaning["stripped"]} == dict.fromkeys(
        ["html", "links", "boilerplate"], 40
    )
    assert "(in 40 documents), links" in caplog.text


@pytest.mark.parametrize("limit", [None, 70])
def test_the_corpus_is_the_same_in_any_partitions(limit, make, rows, partition_size, monkeypatch):
    monkeypatch.setattr(sample, "MOST_TEXTS", 40)
    footers = [f"Regards,\n{name}" for name in WORDS[:5]]
    texts = [text if row < 30 else f"{text}\n{footers[row % 5]}" for row, text in enumerate(bodies(150))]
    whole = make(texts, limit=limit)
    partition_size(1000)
    parted = make(texts, limit=limit)
    assert rows(parted) == rows(whole)
    learned = [pq.read_table(each.path / "text/boilerplate.parquet") for each in (whole, parted)]
    assert len(learned[0]) and learned[0].equals(learned[1])


def test_a_footer_that_the_first_partitions_lack_is_stripped(words, partition_size):
    texts = bodies(150)
    partition_size(3000)
    assert words([text if row < 50 else f"{text}\n{FOOTER}" for row, text in enumerate(texts)]) == texts
