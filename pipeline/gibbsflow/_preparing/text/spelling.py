"""The rules for what a word is. They run on distinct pieces of text, not on every token."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.scan import (
    CAPITAL,
    DIGIT,
    FOREIGN,
    SMALL,
    SYMBOL,
    as_lines,
    kinds_in,
    replace_rows,
    sizes_of,
)
from gibbsflow._preparing.text.segments import insert_spaces

# Kept inside a word: don't, health_care, Catalan l·l, Persian and Indic joiners, Hebrew acronyms.
_JOINERS = "'_\u00b7\u200c\u200d\u05f3\u05f4"
_BETWEEN = rf"[^\pL\pM\pN{_JOINERS}]"
_SIMPLE = r"^'?(?:[A-Za-z0-9]+['_]?)+$"  # It has nothing to split at.
_INVISIBLE = r"[\x{ad}\x{2060}\x{fe00}-\x{fe0f}\x{feff}]"
_POSSESSIVE = r"(?i)'s$"
_ELISION = r"(?i)^(?:[cdjlmnst]|(?:jus|lors|puis)?qu|(?:a|da|de|ne|su)ll|un)'"  # French and Italian

# While text is split, the signs of C++ and C# are written as letters that no language of today has.
_SIGNS = {"++": "ᚠ", "#": "ᚢ"}
# Ligatures, wide and styled letters, and Han radicals. NFKC on all else would join ™ or a footnote's mark to
# its word, and would split a Thai vowel that ICU's dictionary has whole.
_VARIANTS = (
    r"[[\p{L}\p{Nd}\p{Han}\p{dt=wide}]--[\p{dt=none}\p{dt=canonical}\p{dt=super}\p{Thai}\p{Lao}\p{Hangul}]]+"
)
_MANY_MARKS = r"(\p{M}{30})\p{M}+"  # Normalising sorts a run of marks in quadratic time.


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.VERSION1)


def fold_text(text: str, lower: bool, variants: bool = False) -> str:
    """NFC. If asked, also lower case, and plain letters for their `variants`, such as fi for ﬁ."""
    if not text.isascii():
        if variants:
            text = _compiled(_VARIANTS).sub(lambda run: "".join(normalize("NFKC", c) for c in run[0]), text)
        text = normalize("NFC", _compiled(_MANY_MARKS).sub(r"\1", text))
    return _lower_text(text) if lower else text


def _lower_text(text: str) -> str:
    """Plain `lower` would give Turkish İ a second dot, and Arrow's misses the Greek final sigma."""
    return normalize("NFC", text.replace("İ", "i").lower())


def fold(words: pa.Array, lower: bool, variants: bool = False) -> pa.Array:
    """`fold_text` on each string."""
    words = pc.ascii_lower(words) if lower else words
    return _change(words, _foreign(words), lambda text: fold_text(text, lower, variants))


def lowered(words: pa.Array) -> pa.Array:
    """Words that are in NFC already, in lower case."""
    words = pc.ascii_lower(words)
    foreign = _foreign(words)
    return _change(words, foreign[~np.array(pc.utf8_is_lower(words.take(foreign)), bool)], _lower_text)


def _foreign(words: pa.Array) -> np.ndarray:
    """The rows that are not ASCII."""
    return np.flatnonzero(kinds_in(words) >= FOREIGN)


def _change(words: pa.Array, rows: np.ndarray, change: Callable[[str], str]) -> pa.Array:
    if not len(rows):
        return words
    chosen = words.take(rows)
    changed = pc.split_pattern(change(as_lines(chosen)), "\n").values
    if len(changed) != len(chosen):  # A token that the user chose may hold a line break.
        changed = pa.array(list(map(change, chosen.to_pylist())))
    return replace_rows(words, rows, changed)


def split_spaces(pieces: pa.Array, lower: bool) -> tuple[pa.Array, np.ndarray]:
    """The words in pieces that were cut at spaces, and the piece that each came from."""
    lists = pc.utf8_split_whitespace(fold(pieces, lower, variants=True))
    words = lists.flatten()
    return pc.if_else(pc.equal(words, ""), None, words), pc.list_parent_indices(lists).to_numpy()


class PieceWords(NamedTuple):
    words: pa.Array
    parents: np.ndarray  # the piece that each word came from
    left_out: np.ndarray  # the piece of each number or single ASCII letter, as those are no words


def split_words(pieces: pa.Array, stop_words: pa.Array, segmented: bool) -> PieceWords:
    """The words in pieces that were cut at punctuation.

    A word is a run of letters, marks and digits, or a letter with ++ or #. If `segmented`, a run in a script
    without spaces is cut into its words. Letter case is kept.
    """
    kinds = kinds_in(pieces)
    is_plain = kinds < SYMBOL  # Most pieces are, and need none of the slower rules.
    is_word = is_plain & (kinds != DIGIT) & (sizes_of(pieces) > 1)
    others = np.flatnonzero(~is_plain)
    found, within = _split_others(pieces.take(others), stop_words, segmented)
    is_found = (sizes_of(found) > 1) & ~np.array(pc.utf8_is_numeric(found))
    words = pa.concat_arrays([pieces.filter(is_word), found.filter(is_found)])
    parents = np.append(np.flatnonzero(is_word), others[within[is_found]])
    left_out = others[within[~is_found & (sizes_of(found) > 0)]]
    return PieceWords(words, parents, np.append(np.flatnonzero(is_plain & ~is_word), left_out))


def _split_others(pieces: pa.Array, stop_words: pa.Array, segmented: bool) -> tuple[pa.Array, np.ndarray]:
    pieces = pc.replace_substring(pieces, "’", "'")  # Most are then ASCII, which needs no folding.
    for sign, letter in _SIGNS.items():
        pieces = pc.replace_substring(pieces, sign, f"{letter} ")
    words = fold(pieces, False, variants=True)
    words = insert_spaces(words) if segmented else words
    is_word = pc.or_(pc.utf8_is_alpha(words), pc.ascii_is_alnum(words)).to_numpy(zero_copy_only=False)
    whole, mixed = np.flatnonzero(is_word), np.flatnonzero(~is_word)
    found, within = _split_mixed(words.take(mixed), stop_words) if len(mixed) else (words[:0], mixed)
    words = pa.concat_arrays([words.take(whole), found])
    for sign, letter in _SIGNS.items():
        signed = np.flatnonzero(pc.ends_with(words, letter))
        words = _change(words, signed, partial(re.sub, f"(?<=[A-Za-z]){letter}", sign))
    return words, np.concatenate([whole, mixed[within]])


def _split_mixed(pieces: pa.Array, stop_words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    is_simple = np.array(pc.match_substring_regex(pieces, _SIMPLE))  # Most are, and splitting is slow.
    simple, others = np.flatnonzero(is_simple), np.flatnonzero(~is_simple)
    lists = _cut_between_words(pc.replace_substring_regex(pieces.take(others), _INVISIBLE, ""))
    whole = pc.utf8_trim(pa.concat_arrays([pieces.take(simple), lists.flatten()]), _JOINERS)
    if (has_apostrophe := pc.match_substring(whole, "'")).true_count:
        whole = pc.replace_with_mask(
            whole, has_apostrophe, _without_clitics(whole.filter(has_apostrophe), stop_words)
        )
    return _without_letterless(whole), np.append(simple, others[pc.list_parent_indices(lists)])


def _cut_between_words(pieces: pa.Array) -> pa.Array:
    """The pattern lists only the characters that occur, as each match costs in step with its size."""
    characters = pa.array({" ", *as_lines(pieces)})
    between = characters.filter(pc.match_substring_regex(characters, _BETWEEN)).to_pylist()
    escaped = "".join(f"\\x{{{ord(character):x}}}" for character in between)
    return pc.split_pattern_regex(pieces, f"[{escaped}]+|''+|__+")


def _without_letterless(words: pa.Array) -> pa.Array:
    """A number such as 1'000 becomes 0, and any other word without a letter becomes empty."""
    kinds = kinds_in(words)
    if not (unsure := pa.array((kinds & (SMALL | CAPITAL) == 0) & (kinds > DIGIT))).true_count:
        return words
    odd = words.filter(unsure)
    is_number = pc.or_(pc.utf8_is_numeric(odd), pc.match_substring_regex(odd, "[0-9]"))
    new = pc.if_else(pc.match_substring_regex(odd, r"\pL"), odd, pc.if_else(is_number, "0", ""))
    return pc.replace_with_mask(words, unsure, new)


def _without_clitics(whole: pa.Array, stop_words: pa.Array) -> pa.Array:
    """A stop word such as "let's" stays as it is listed, so that it is still dropped."""
    without_elision = partial(re.sub, rf"(?m){_ELISION}(?=[^\W\d_]{{2}})", "")
    words = _change(whole, np.flatnonzero(pc.match_substring_regex(whole, _ELISION)), without_elision)
    words = pc.replace_substring_regex(words, _POSSESSIVE, "")
    return pc.if_else(pc.is_in(pc.utf8_lower(whole), stop_words), whole, words)


def comparable(words: pa.Array) -> pa.Array:
    """Words as they are compared with a stop list: in lower case, with one kind of apostrophe."""
    return pc.replace_substring(fold(words, lower=True), "’", "'")


def comparable_set(words: Sequence[str]) -> set[str]:
    return set(comparable(pa.array(words, pa.string())).to_pylist())


def is_listed(words: pa.Array, stop_words: pa.Array) -> np.ndarray:
    """Whether each word's `comparable` form is a stop word. For ASCII, that form is quick to find."""
    listed, foreign = np.array(pc.is_in(pc.ascii_lower(words), stop_words), bool), _foreign(words)
    listed[foreign] = pc.is_in(pc.replace_substring(lowered(words.take(foreign)), "’", "'"), stop_words)
    return listed
