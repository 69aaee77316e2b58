"""What --strip removes, and what it must leave."""

import json
import random
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._preparing import learning, sample
from gibbsflow._preparing.boilerplate import learn_boilerplate, strip_boilerplate
from gibbsflow._preparing.signs import Signs
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._settings.words import Words

STRIPPED = {
    '<div class="x"><p>One <b>bo</b>ld</p><p>caf&eacute; &amp; tea</p></div>': "One bold café & tea",
    "<style>p {color: red}</style><script>if (a<b) go()</script><!-- note -->Seen<BR>too": "Seen too",
    "<p>if x<y and z>w, use List<T a</p>": "if x<y and z>w, use List<T a",
    "&lt;p&gt;Escaped &amp;amp; again&lt;/p&gt;": "Escaped & again",
    '<p>Agreed</p><div class="gmail_quote">Earlier <blockquote type="cite">mail</blockquote></div>': "Agreed",
    "<td>left</td><td>right</td><a href=x>Home</a><a href=y>Shop</a>": "left right Home Shop",
    "See https://a.example/b?c=d&e=f#g, WWW.example.org or t.co/Ab1 now": "See or now",
    "请看http://a.example/b然后回复": "请看 然后回复",
    "Ask jo.b+x@mail.example.org or josé@example.es today": "Ask or today",
    "RT @some_one: hello @José, u/poster and @a.b": ": hello , and",
    "\x1b[1;31mERROR\x1b[0m: disk \\033[32mfull": "ERROR: disk full",
    "Yes.\n\nOn 2 May, Al <al@example.org> wrote:\n> Is it\n>> so?\nBye": "Yes. Bye",
    "> first\nAnswer": "Answer",
    "Ja.\r\nAm 2. Mai schrieb Al:\r\n\r\n> Wirklich?\r\n": "Ja.",
    "Yes.\nOn 2 May 2020, Al <\nal@example.org> wrote:\n> Is it?": "Yes.",
    "[quote=Al]Is it?[/quote]Yes.": "Yes.",
    "<p>Yes.</p>Al wrote:<blockquote>Is it?</blockquote>": "Yes.",
    '<div class="gmail_quote">Only forwarded</div>': "> Only forwarded",
    "It is all done now.\n-----Original Message-----\nFrom: Al\n\nPlease do it": "It is all done now.",
    "It is all done now.\nVon: Al\nGesendet: Montag\n\nBitte": "It is all done now.",
    "It is all done now.\nFrom: al@example.org\nDate: Monday\nTo: Bo\n\nPlease": "It is all done now.",
    "It is all done now.\nOn 2 May 2020 at 9:15, Al wrote:\nPlease do it": "It is all done now.",
    "It is all done now. On 2/5/20, Al <al@example.org> wrote: > Please do it": "It is all done now.",
    "To: Bo\nFrom: Al\nSent: Monday\n\nIt is all done now.\nFrom: Bo\nSent: Sunday\n\nPlease do it": (
        "To: Bo From: Al Sent: Monday It is all done now."
    ),
    "It is all done now.\nOn 2 May 2020 at 9:15, Al wrote:\n\n    Please do it": "It is all done now.",
    "It is all done now.\nAm 02.05.2020 um 09:15 schrieb Al <al@example.org>:\nBitte": "It is all done now.",
    "It is all done now.\nLe 2 mai 2020 à 09:15, Al a écrit :\r\n\r\nFaites-le": "It is all done now.",
    "It is all done now.\nFrom: al@example.org\nTo: Bo\nDate: Monday\n\nPlease": "It is all done now.",
    "Yes.\n> Is it\n>>> so?": "Yes.",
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
}
LEFT = [
    "a < b and c > d, a<b and c>d",
    "C++, C#, vector<int> and AT&T; R&D",
    "How to centre a <div>?",
    "5 @ 3 pence, tod@s, and/or node.js/express, ASP.NET/MVC, mu/sigma",
    "x[0] = y[1m]\n>= 5 passes\n>50% do",
    "> All of it is a quotation",
    "I [deleted] it",
    "if a<b and x='1' then go while c>d",
    "This fails:\n>>> table.merge(other)\nKeyError",
    "Can you help this customer?\nFrom: al@\nDate: Monday\nSubject: printer\nTo: Bo\n\nIt is jammed",
    "Er setzte sich an die Arbeit.\nAm 4. Juli 1776 schrieb Jefferson:\nAlle Menschen sind gleich",
    "FYI\n-----Original Message-----\nFrom: Al\nSent: Monday\n\nThe printer is jammed again",
    "Subject: the printer is jammed\nFrom: Al\nSent: Monday\n\nIt needs toner",
    "He sat down to work.\nOn 4 July 1776, Jefferson wrote:\nWe hold these truths",
    "",
]
WORDS = [
    first + last
    for first in ("ba", "do", "fi", "gu", "ke", "lo")
    for last in ("lat", "mer", "nik", "pos", "rud")
]
FOOTER = "This note is private and meant for its addressee alone, so please tell us if it has gone astray"


def cleaned(texts, **settings):
    treatment = Treatment.choose("text", Words(**settings), False)
    found = treatment.clean(pa.array(["x@example.org", *texts], pa.large_string())[1:])[0]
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
        (["cat"], "htm", "--strip.*html, links"),
        (["cat"], "none,html", "--strip.*html, links"),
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
    marks, words = Signs(groups).scan(pa.array(texts), wanted=0b101)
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
    footers = [" Sent from my phone", " https://example.org/a Read on", ""]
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


def test_a_text_with_nothing_of_its_own_keeps_its_rarest_sentence():
    texts = bodies(100) + [f"I am away until Monday. {name}" for name in WORDS[:6]]
    assert without_boilerplate([f"{text}\n{FOOTER}" for text in texts]) == texts


def test_the_hashes_that_models_store_never_change():
    found = learn_boilerplate(pa.array([f"{text}\nBest wishes, Zoë" for text in bodies(9)]))
    assert found == ((9118619977617470135,), (9,))


def test_quotes_that_are_answered_point_by_point_stay(words, caplog):
    caplog.set_level("INFO", "gibbsflow")
    texts = [
        f"> quoted {first}\n\n{second} ada@lovelace.example.org\n> {third}\n\nfine"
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
    assert cleaning["boilerplate"] == [{"text": FOOTER, "share": 1}]
    assert {each["kind"]: each["documents"] for each in cleaning["stripped"]} == dict.fromkeys(
        ["html", "links", "boilerplate"], 40
    )
    assert "(in 40 documents), links" in caplog.text and FOOTER in caplog.text
    assert "addressee" not in (make(noisy, no_excerpts=True).path / "corpus.json").read_text()


def test_only_a_partition_that_misled_is_tokenised_again(words, partition_size, monkeypatch):
    tokenised, tokenize = [], Treatment.tokenize
    monkeypatch.setattr(
        Treatment, "tokenize", lambda *given: tokenised.append(len(given[2])) or tokenize(*given)
    )
    texts = bodies(300)
    guess = learning._guess
    monkeypatch.setattr(
        learning, "_guess", lambda some, given: None if texts[0] in some.to_pylist() else guess(some, given)
    )
    partition_size(5000)
    assert words(texts) == texts
    assert len(tokenised) > 2 and sum(tokenised) == len(texts)


@pytest.mark.parametrize("limit", [None, 70])
def test_the_corpus_is_the_same_in_any_partitions(limit, make, rows, partition_size, monkeypatch):
    monkeypatch.setattr(sample, "MOST_TEXTS", 40)
    footers = [f"Regards from {name}" for name in WORDS[:5]]
    texts = [text if row < 30 else f"{text}\n{footers[row % 5]}" for row, text in enumerate(bodies(150))]
    whole = make(texts, limit=limit)
    partition_size(1000)
    parted = make(texts, limit=limit)
    assert rows(parted) == rows(whole)
    learned = [pq.read_table(each.path / "text/boilerplate.parquet") for each in (whole, parted)]
    assert len(learned[0]) and learned[0].equals(learned[1])


@pytest.mark.parametrize("footer", ["", FOOTER])
def test_one_guess_for_a_large_input_changes_nothing(footer, words, partition_size, monkeypatch):
    """The guess is made from the first partition, which alone has no footer."""
    texts = bodies(150)
    partition_size(3000)
    monkeypatch.setattr(learning, "_LARGE", 2)
    monkeypatch.setattr(learning, "_GUESSED_FROM", 1)
    assert words([text if row < 50 else f"{text}\n{footer}" for row, text in enumerate(texts)]) == texts
