"""What a word is, and which are kept."""

import re
import time
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import gibbsflow as gf
from gibbsflow._preparing.text import cuts, numbering, scan, spelling
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.batch import TokenBatch

FAULTS = Path(__file__).parents[1] / "faults"
SPLITS = {
    "किताब पानी தமிழ்": "किताब पानी தமிழ்",
    "猫 吃 鱼": "猫 吃 鱼",
    "café cafe\u0301 CAFÉ": "café café café",
    "Москва, ЁЛКА!": "москва ёлка",
    "الْعَرَبِيَّة، لغة؟": unicodedata.normalize("NFC", "الْعَرَبِيَّة لغة"),
    "ΟΔΟΣ οδός": "οδος οδός",
    "İstanbul ışık Çiğdem": "istanbul ışık çiğdem",
    unicodedata.normalize("NFD", "Tiếng Việt 한국어"): "tiếng việt 한국어",
    "می\u200cخواهم שָׁלוֹם": unicodedata.normalize("NFC", "می\u200cخواهم שָׁלוֹם"),
    "Straße\u00a0«groß»—klein…": "straße groß klein",
    "'quoted' __bold__ health_care well-known hy\u00adphen": "quoted bold health_care well known hyphen",
    "Anna’s don’t l'homme O'Neill": "anna don't homme o'neill",
    "a 1984 3.14 covid19 ١٢٣ 👩‍🔬 one\0two": "covid19 one two",
    "C/C++, c++11 F#. (C#) ab++ niño# a+b x#y #rust 用C++": "c++ c++ f# c# ab niño rust 用 c++",
    "Windows™ x² ⽔ น้ำ ｶﾞｽ ﻛﺘﺎﺏ": "windows x² 水 น้ำ ガス كتاب",
    "+": "",
}


def test_tokens_stay_whole_in_every_script(words):
    assert words(list(SPLITS), stop_words="none") == list(SPLITS.values())


@pytest.mark.parametrize("tokenizer", ["default", "whitespace", r"regex:\S+"])
def test_ligatures_and_styled_letters_are_plain_ones(tokenizer, words):
    plain, ligatures, styled = words(FAULTS / "pdf_ligatures.txt", tokenizer=tokenizer)
    assert ligatures == plain and styled.startswith("financial office")


PROSE = {
    "US GDP falls": "US gdp falls",
    "Who told us that it was the US’s, or “WHO”, in US-China talks?": "told US WHO US china talks",
    "WHO SENT IT TO US": "sent",
    "Note that THE PROGRAM IS PROVIDED AS IS, WITHOUT ANY WARRANTY": "note program provided warranty",
    "IT行业": "IT 行业",
}


def test_an_acronym_in_prose_is_no_stop_word(make, rows, words, encoder):
    corpus = make([*(FAULTS / "acronyms.txt").read_text().splitlines(), *PROSE])
    expected = ["WHO US signed deal IT theresa", "use c++ c# go tool vitamin hepatitis", *PROSE.values()]
    assert rows(corpus)["words"] == expected
    *seeds, stop_word = encoder(corpus).word_ids(["WHO", "C++", "who"])
    assert (corpus.decode(seeds), stop_word) == (["WHO", "c++"], None)
    assert words(["Tell us of the US"], vocabulary=corpus.path / "vocabulary.parquet") == ["US"]
    assert words(["The WHO and IT use C++"], extra_stop_words="it,c++") == ["WHO use"]


def test_a_cell_that_marks_a_missing_value_is_an_empty_document(words):
    texts = ["nan", " NA ", "NULL", "Nan bread", "a null pointer"]
    assert words(texts, strip="none") == ["", "", "", "nan bread", "null pointer"]


@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u0f73\u0f72", "\uff9e\u0301"])
def test_a_run_of_combining_marks_takes_linear_time(marks):
    start = time.thread_time()
    assert len(spelling.fold_text("a" + marks * 100_000, lower=True, variants=True)) < 100
    assert time.thread_time() - start < 2


def pieces_of(texts, cut):
    offsets, numbers, distinct = numbering.split_pieces(texts, cut(texts))
    assert len(distinct.unique()) == len(distinct)
    return pa.LargeListArray.from_arrays(offsets, distinct.take(numbers)).to_pylist()


@pytest.mark.parametrize("seed", range(3))
def test_the_compiled_split_agrees_with_python(seed):
    random = np.random.default_rng(seed)
    pieces = ["a", "b", "é", "猫", "\0", "longerthaneight", " ", "\n", "\t "]
    texts = ["".join(pieces[n] for n in random.integers(9, size=random.integers(40))) for _ in range(300)]
    texts.append(" ".join(f"w{number}" for number in range(300_000 * (seed == 0))))  # outgrows the table
    found = pieces_of(pa.array(["x", None, *texts])[1:], cuts.between_spaces)
    assert found == [[], *(text.split() for text in texts)]


@pytest.mark.parametrize("seed", range(3))
def test_punctuation_cuts_at_any_place_in_a_block_of_bytes(seed):
    random = np.random.default_rng(seed)
    signs = [*map(chr, range(128)), *map(chr, range(0x200E, 0x2029)), *"\xa0\xa1à€猫" * 9, *"aZ5" * 40]
    signs = [sign for sign in signs if sign not in "+#"]
    texts = ["".join(signs[n] for n in random.integers(len(signs), size=size)) for size in range(200)]
    piece = re.compile("(?:[A-Za-z0-9'_’]|[^\\0-\\x7f\\xa0\\u2010-\\u2026])+")
    for some in texts, *([text] for text in texts):
        assert pieces_of(pa.array(some), cuts.between_punctuation) == list(map(piece.findall, some))


def test_the_kinds_of_bytes_are_found_in_strings_of_any_length():
    kinds = {"a": scan.SMALL, "Z": scan.CAPITAL, "0": scan.DIGIT, "_": scan.SYMBOL, "é": scan.FOREIGN}
    pairs = [(first * size, last) for size in range(140) for first in kinds for last in ["", *kinds]]
    found = scan.kinds_in(pa.array(map("".join, pairs)))
    assert found.tolist() == [kinds.get(first[:1], 0) | kinds.get(last, 0) for first, last in pairs]


def test_long_pieces_that_differ_in_one_byte_are_told_apart():
    pieces = [
        "a" * at + "b" + "a" * (size - at) for size in (*range(30), 254, 255, 300) for at in range(size)
    ]
    assert pieces_of(pa.array([" ".join(pieces)] * 2), cuts.between_spaces) == [pieces] * 2


@pytest.mark.parametrize("count", [0, 1, 3, 5000])
def test_strings_are_numbered_as_arrow_numbers_them(count):
    random = np.random.default_rng(count)
    parts = ["", "\0", " ", "é", "longerthaneight"]
    strings = ["".join(parts[n] for n in random.integers(5, size=random.integers(5))) for _ in range(count)]
    values = pa.array([*strings, ""])
    numbers, distinct = numbering.number_values(values)
    assert pa.DictionaryArray.from_arrays(numbers, distinct).equals(values.dictionary_encode())
    assert numbering.places_among(values, distinct[1::2]).equals(pc.index_in(values, distinct[1::2]))


@pytest.mark.parametrize("most", [1, 2, 40])
def test_a_form_may_become_any_number_of_words(most):
    random = np.random.default_rng(most)
    documents = [list(map(str, random.integers(9, size=random.integers(9)))) for _ in range(50)]
    batch = TokenBatch.from_lists(pa.array(documents), {})
    parents = random.permutation(np.repeat(np.arange(9), random.integers(most + 1, size=9)))
    words = [["a", "b", "c", None][n] for n in random.integers(4, size=len(parents))]
    pairs = list(zip(batch.word_types.take(parents).to_pylist(), words, strict=True))
    renamed = batch.rename(pa.array(words, pa.string()), parents)
    assert renamed.lists(renamed.word_types.take(renamed.tokens)).to_pylist() == [
        [word for token in document for form, word in pairs if word and form == token]
        for document in documents
    ]


@pytest.mark.parametrize("language", ["de", "hi", "ru", "zh"])
def test_real_text_loses_no_letter(language, shared, words):
    path = shared / f"data/languages/xquad_{language}.parquet"
    found = words(path, stop_words="none", min_df=1, max_df=1)
    for text, tokens in zip(pq.read_table(path)["text"].to_pylist(), found, strict=True):
        text = unicodedata.normalize("NFC", text.replace("İ", "i").lower())
        letters = [
            [c for c in each if not c.isascii() and unicodedata.category(c)[0] in "LM"]
            for each in (text, tokens)
        ]
        assert letters[0] == letters[1]


def test_stop_lists_match_whatever_the_case_or_apostrophe(words, tmp_path):
    (tmp_path / "stop.txt").write_text("Don't\r\nTHE\r\n", encoding="utf-8-sig")
    assert words(["don’t stop the system"], stop_words=tmp_path / "stop.txt") == ["stop system"]
    assert words(["don’t stop the system"]) == ["stop system"]
    assert words(["Let’s let The cat's"], stop_words={"let's", "the"}, keep_case=True) == ["let cat"]
    assert words(["der Hund и кошка the cat"], stop_words="german, ru") == ["hund кошка the cat"]


def test_other_tokenizers(words):
    text = ["C++ and\u00a0#Rust, 42"]
    assert words(text, tokenizer="whitespace") == ["c++ #rust, 42"]
    assert words(text, tokenizer=r"regex:(#)?\p{L}+") == ["c #rust"]
    assert words(text, tokenizer=lambda text: iter(text.split(", ")), keep_case=True) == [
        "C++ and\u00a0#Rust 42"
    ]


def test_tokens_that_the_user_chose_are_only_normalised(make):
    corpus = make([["The", "a", "New York", "cafe\u0301", "é\nb", "", None], None])
    assert [corpus.decode(words) for words in corpus] == [["The", "a", "New York", "café", "é\nb"], []]


def test_a_subword_tokenizer_is_trained_stored_and_loaded(make, rows, encoder, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    corpus = make(["我们喜欢公园"] * 5 + ["公园我们"], tokenizer="bpe")
    assert rows(corpus)["words"][-2].replace(" ", "") == "我们喜欢公园"
    assert encoder(corpus).encode(["公园我们"])["words"].to_pylist() == [corpus[-1].tolist()]

    theirs = tokenizers.ByteLevelBPETokenizer()
    theirs.train_from_iterator(["Big cats"] * 3, show_progress=False)
    theirs.save(str(tmp_path / "tokenizer.json"))
    corpus = make(["Big cats"], tokenizer=tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer.json").unlink()
    assert corpus.decode(encoder(corpus).encode(["Big cats"])["words"][0].as_py()) == ["Big", "Ġcats"]


def test_a_stem_is_shown_as_its_commonest_word(make, rows):
    corpus = make(["studies studying studies", "study cats"], stem="english")
    assert rows(corpus)["words"] == ["studies studies studies", "studies cats"]
    assert corpus.vocabulary.to_pylist()[0] == {"word_id": 0, "word": "studies", "count": 4, "documents": 2}


def test_phrases_join_only_within_a_document(make, rows, encoder, partition_size):
    partition_size(100)
    corpus = make([f"w{n} health care v{n}" for n in range(8)] + ["ill health", "care home"], phrases=True)
    assert rows(corpus)["words"][-3:] == ["w7 health_care v7", "ill health", "care home"]
    assert corpus.decode(encoder(corpus).encode(["Health care home"])["words"][0].as_py()) == [
        "health_care",
        "home",
    ]


def test_hashing_caps_the_vocabulary_and_loses_no_token(make, encoder):
    corpus = make([f"w{n} cat" for n in range(200)], hash_words=8)
    assert (len(corpus.vocabulary), corpus.tokens, corpus.decode([0])) == (8, 400, ["cat"])
    assert encoder(corpus).encode(["never-seen zebra"])["unknown"].to_pylist() == [0]


def test_a_vocabulary_fixes_the_words_of_text_and_names_ids(make, rows, tmp_path):
    (tmp_path / "words").write_text("Zebra\nthe\ncat\n")
    corpus = make(["the cat, the dog"], vocabulary=tmp_path / "words")
    assert (corpus[0].tolist(), corpus.vocabulary["word"].to_pylist()) == ([1, 2, 1], ["Zebra", "the", "cat"])
    assert rows(make([[2, 1], [1]], vocabulary=corpus.path / "vocabulary.parquet"))["words"] == [
        "cat the",
        "the",
    ]
    assert rows(make([[2, 1]], vocabulary=tmp_path / "words", stop_words="en"))["words"] == ["cat"]


@pytest.mark.parametrize("size", [300, 2**22])
def test_pruning_agrees_with_a_plain_count_at_any_partition_size(size, make, rows, partition_size, caplog):
    random = np.random.default_rng(0)
    documents = [[f"w{n}" for n in random.zipf(1.3, random.integers(30)) % 90] for _ in range(60)]
    counts = Counter(word for document in documents for word in document)
    spread = Counter(word for document in documents for word in set(document))
    allowed = [word for word in counts if 3 <= spread[word] <= 30]
    ranked = sorted(allowed, key=lambda word: (-counts[word], word))
    cap = next(n for n in range(20, len(ranked)) if counts[ranked[n - 1]] == counts[ranked[n]])  # a tie
    kept = ranked[:cap]

    partition_size(size)
    caplog.set_level("INFO")
    corpus = make([" ".join(["the", *each]) for each in documents], min_df=3, max_df=0.5, max_words=cap)
    expected = [
        {"word_id": n, "word": w, "count": counts[w], "documents": spread[w]} for n, w in enumerate(kept)
    ]
    assert corpus.vocabulary.to_pylist() == expected
    assert rows(corpus)["words"] == [" ".join(word for word in each if word in kept) for each in documents]

    dropped = corpus._stored.manifest.dropped.model_dump()
    assert (dropped["documents_read"], dropped["stop_word_tokens"]) == (60, 60)
    assert [each["filter"] for each in dropped["filters"]] == [
        "--min-df 3",
        "--max-df 0.5",
        f"--max-words {cap}",
    ]
    assert sum(each["words"] for each in dropped["filters"]) == len(counts) - cap
    assert sum(each["tokens"] for each in dropped["filters"]) == counts.total() - corpus.tokens
    assert f"Kept 60 documents, {corpus.tokens} tokens and {cap} words. Dropped 60 stop-word" in caplog.text


def test_only_sizeable_raw_text_is_pruned_by_default(make):
    documents = [["always", f"rare{n}", *[f"usual{n % 100}"] * 3] for n in range(1000)]
    assert len(make([" ".join(each) for each in documents]).vocabulary) == 100
    assert len(make(documents).vocabulary) == 1101


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ([], {}, "no documents"),
        (["", None, "1 2 3"], {}, "hold no words"),
        (["the of"], {}, "every word is a stop word.*--stop-words none"),
        (["cat", "dog"], {"min_df": 2}, "--min-df 2 dropped every word"),
        (["cat", "cat"], {"max_df": 0.5}, "--max-df 0.5 dropped every word"),
        (["cat"], {"vocabulary": ["dog"]}, "--vocabulary dropped every word"),
        (["cat"], {"vocabulary": ["Cat", "cat"]}, "more than once"),
        (["cat"], {"stop_words": "klingon"}, "stop_words: .*german"),
        (["cat"], {"stem": "klingon"}, "stem: .*english"),
        (["cat"], {"tokenizer": "spacy"}, "tokenizer: .*whitespace"),
        (["cat"], {"tokenizer": "regex:("}, "bad regular expression"),
        (["cat"], {"tokenizer": "missing.json"}, "missing.json cannot be read"),
        (["cat"], {"tokenizer": str.upper}, "list of strings"),
        ([["cat"]], {"tokenizer": "whitespace"}, "applies to raw text"),
        ([[0]], {"stem": "english"}, "changes the vocabulary"),
        ([[0, 2]], {"vocabulary": ["a", "b"]}, "word ids up to 2"),
        ([[-1]], {}, "negative"),
        ([[2_000_000_000]], {}, "above the limit"),
        (["cat"], {"min_count": 2}, "Unknown setting"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(source, settings, message, make, tmp_path):
    with pytest.raises(gf.InputError, match=message):
        make(source, **settings)
    assert not list(tmp_path.iterdir())


def test_pieces_are_those_of_pythons_split():
    """Few letters make long pieces that differ in one byte, and the last ones end where the data does."""
    generator = np.random.default_rng(0)
    for size in range(60):
        letters = generator.choice(["a", "a", "a", "a", "\0", "é", " "], (size % 7, size**2 // 10))
        texts = ["".join(letter or "\0" for letter in row) for row in letters]  # NumPy drops a zero.
        assert pieces_of(pa.array(texts, pa.string()), cuts.between_spaces) == list(map(str.split, texts))


def test_every_token_is_accounted_for_with_copies_and_test_documents(client, tmp_path):
    texts = [f"the apple pear kind{row % 9} rare{row}" for row in range(40)]
    settings = {"dedupe": True, "test_fraction": 0.2, "min_df": 3, "language": "en", "strip": "none"}
    manifest = gf.prepare(texts * 2, tmp_path / "corpus", client=client, **settings)._stored.manifest
    dropped = manifest.dropped
    lost = dropped.stop_word_tokens + dropped.unfiltered_tokens + sum(each.tokens for each in dropped.filters)
    assert manifest.tokens + lost == 80 * 5


def test_numbers_beside_a_shouted_acronym_are_counted():
    analyzer = Analyzer("text").in_languages(("en",))
    dropped = Counter()
    batch = analyzer.content_words(
        "text", pa.array(["PLEASE RESTART IT°5 TODAY", "the IT°5 desk"]), {}, dropped
    )
    assert batch.word_types.take(batch.tokens).to_pylist()[-2:] == ["IT", "desk"]
    assert dropped == {"non_words": 2, "stop_words": 7 - len(batch.tokens)}
