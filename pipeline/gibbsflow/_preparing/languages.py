"""Which languages a corpus is in, and the stop list of each."""

import copy
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._errors import InputError
from gibbsflow._preparing.batch import TokenBatch
from gibbsflow._preparing.stop_words import english

_JUDGED_TEXTS, _JUDGED_CHARACTERS = 1000, 400
_SURE_FROM = 0.7  # the detector's probability
_FEWEST_BYTES = 200  # of text that the detector is sure of
_MAIN_FROM = 0.04  # of that text
_ENGLISH = r"(?i)\b(?:the|and|that|with|this|you|have|from|they|our|which|would|what|it|be|not|can|been)\b"
_FOREIGN_LETTER = re.compile(r"[^\W\x00-\x7f]")
_loading = Lock()


@cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "languages.toml").read_text("utf-8"))


def names() -> dict[str, str]:
    """The name of each language that has a stop list, by its code."""
    return _table()["names"]


def parse_languages(choice: str) -> tuple[str, ...]:
    """The codes in a setting such as `de`, `pt-BR` or `English, French`."""
    known = {name.lower(): code for code, name in names().items()} | {code: code for code in names()}
    known |= _table()["varieties"]
    codes = []
    for name in map(str.strip, choice.split(",")):
        if (code := known.get(name.lower().replace("_", "-").partition("-")[0])) is None:
            raise InputError(
                f"language (--language) cannot be {name!r}: it should be auto, or among "
                f"{', '.join(names())}. For another language, give a file of its function words with "
                "--stop-words."
            )
        codes.append(code)
    return tuple(dict.fromkeys(codes))


def stop_words_of(code: str, segmented: bool = False) -> set[str]:
    """A language that has no list gets the English one. `segmented` says that ICU finds the words."""
    if code == "en" or code not in names():
        return set(english())
    import stopwordsiso

    added, content = (set(_table()[part].get(code, "").split()) for part in ("added", "content"))
    words = stopwordsiso.stopwords(code) - content | added
    # Text in any language quotes English titles. Only in another script is no English stop word its own word.
    is_latin = 10 * sum(map(str.isascii, words)) > len(words)
    words |= {"the", "of", "and", "to", "with"} if is_latin else set(english())
    if code == "ar":  # "And" is written as the first letter of the next word.
        words |= {f"و{word}" for word in words} - {"وقف", "وهم", "وحي", "وعدة"}
    if code == "zh" and segmented:  # ICU leaves names and other words that it lacks as single characters.
        words |= set(map(chr, range(0x4E00, 0xA000)))
    return words


def seems_english(sample: pa.Array, doubt: float = _MAIN_FROM) -> bool:
    """Whether at most `doubt` of the text could be in another language. It spares loading the detector."""
    pieces = _pieces(sample)
    others = pieces.filter(~_is_english(pieces)).to_pylist()
    suspects = (text for text in others if _may_be_foreign(text, _foreign_words()))
    return sum(len(text.encode()) for text in suspects) <= doubt * _sizes(pieces).sum()


def find_languages(sample: pa.Array) -> dict[str, float]:
    """The main languages with their shares, largest first. There are none if there is too little to tell."""
    pieces = _pieces(sample)
    if _sizes(pieces).sum() < _FEWEST_BYTES:
        return {}
    if seems_english(sample):
        return {"en": 1.0} if _is_english(pieces).mean() > 0.3 else {}
    sizes, lists = Counter[str](), cache(stop_words_of)
    for piece in pieces.to_pylist():
        code, probability = _detector().classify(piece)
        code = _table()["varieties"].get(code, code)
        # The detector takes a list of words such as "piano opera pasta" for Italian. zxx is no language.
        if (
            probability >= _SURE_FROM
            and code != "zxx"
            and (code == "en" or _may_be_foreign(piece, lists(code)))
        ):
            sizes[code] += len(piece.encode())
    if sizes.total() < _FEWEST_BYTES:
        return {}
    shares = {code: round(size / sizes.total(), 3) for code, size in sizes.most_common()}
    return {code: share for code, share in shares.items() if share >= _MAIN_FROM}


def _pieces(sample: pa.Array) -> pa.Array:
    """Of some texts the start, and of the others the end, since a text may be in two languages."""
    judged = sample[:_JUDGED_TEXTS]
    starts = pc.utf8_slice_codeunits(judged, 0, _JUDGED_CHARACTERS)
    ends = pc.utf8_slice_codeunits(judged, -_JUDGED_CHARACTERS)
    return pc.if_else(np.arange(len(judged)) % 2 == 0, starts, ends)


def _sizes(texts: pa.Array) -> np.ndarray:
    return pc.binary_length(texts).to_numpy()


def _is_english(texts: pa.Array) -> np.ndarray:
    return 100 * pc.count_substring_regex(texts, _ENGLISH).to_numpy() > _sizes(texts)


def _may_be_foreign(text: str, function_words: set[str]) -> bool:
    """Whether the text has letters beyond ASCII, or a fair number of these words."""
    words = text.lower().split()
    has_letters = not text.isascii() and bool(_FOREIGN_LETTER.search(text))
    return has_letters or 7 * len(function_words.intersection(words)) > len(words)


@cache
def _foreign_words() -> set[str]:
    import stopwordsiso

    listed = stopwordsiso.stopwords(set(names()) - {"en"}) - stopwordsiso.stopwords("en")
    return {word for word in listed if word.isalpha()}


def drop_by_language(
    batch: TokenBatch, texts: pa.Array, codes: Sequence[str], listed: np.ndarray
) -> TokenBatch:
    """Drop from each document the stop words of its own language, so that English keeps `war` and `die`.

    `listed[l, f]` says whether form f is on the list of language `codes[l]`.
    """
    detector = _detector_among(tuple(codes))
    starts = pc.utf8_slice_codeunits(texts, 0, _JUDGED_CHARACTERS).fill_null("").to_pylist()
    own = np.array([codes.index(detector.classify(start)[0]) for start in starts], np.int64)
    lengths = np.diff(batch.offsets)
    owners = np.repeat(np.arange(len(batch)), lengths)
    on_own_list = listed[own[owners], batch.tokens]
    unwanted = on_own_list.copy()
    for on_list in listed:  # A document with many different words of another list is in both languages.
        foreign = on_list[batch.tokens] & ~on_own_list
        pairs = np.unique(owners[foreign] << 32 | batch.tokens[foreign])
        varied = np.bincount(pairs >> 32, minlength=len(batch)) >= 8
        frequent = np.bincount(owners[foreign], minlength=len(batch)) >= 0.1 * lengths
        unwanted |= foreign & (varied & frequent)[owners]
    return batch.without_tokens(unwanted)


def _detector() -> Any:
    with _loading:  # Or else each thread would load its own.
        return _load_detector()


@cache
def _load_detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _detector_among(codes: tuple[str, ...]) -> Any:
    detector = copy.copy(_detector())
    detector.set_languages(codes)
    return detector
