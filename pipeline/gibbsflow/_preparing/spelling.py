"""The rules for what a word is. They run on distinct pieces of text, not on every token."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.segments import insert_spaces

# ASCII bytes at which text is first cut. What is left to cut is found among the distinct pieces.
SPACES = np.array([code < 128 and chr(code).isspace() for code in range(256)])
PUNCTUATION = np.array([code < 128 and not (chr(code).isalnum() or chr(code) in "'_") for code in range(256)])

# Kept inside a word: don't, health_care, Catalan l·l, Persian and Indic joiners, Hebrew acronyms.
_JOINERS = "'_\u00b7\u200c\u200d\u05f3\u05f4"
_BETWEEN = rf"[^\pL\pM\pN{_JOINERS}]+|''+|__+"
_INVISIBLE = r"[\x{ad}\x{2060}\x{fe00}-\x{fe0f}\x{feff}]"
_POSSESSIVE = r"(?i)'s$"
_ELISION = r"(?i)^(?:[cdjlmnst]|(?:jus|lors|puis)?qu|(?:a|da|de|ne|su)ll|un)'"  # French and Italian


def fold_text(text: str, lower: bool) -> str:
    """NFC, and lower case if asked. Plain `lower` would give Turkish İ a second dot."""
    text = normalize("NFC", text)
    return normalize("NFC", text.replace("İ", "i").lower()) if lower else text


def fold(words: pa.Array, lower: bool) -> pa.Array:
    """`fold_text` on each string. Arrow's own lower-casing misses the Greek final sigma."""
    words = pc.ascii_lower(words) if lower else words
    foreign = pc.invert(pc.string_is_ascii(words))
    if not foreign.true_count:
        return words
    # As one text, since a Python call for each word would keep the GIL from the other threads.
    chosen = words.filter(foreign)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(chosen)], chosen), "\n")[0].as_py()
    folded = pc.split_pattern(fold_text(text, lower), "\n").values
    if len(folded) != len(chosen):  # A token that the user chose may hold a line break.
        folded = pa.array([fold_text(word, lower) for word in chosen.to_pylist()])
    return pc.replace_with_mask(words, foreign, folded)


def split_spaces(pieces: pa.Array, lower: bool) -> tuple[pa.Array, np.ndarray]:
    """The words in pieces that were cut at `SPACES`, and the piece that each came from."""
    lists = pc.utf8_split_whitespace(fold(pieces, lower))
    words = lists.flatten()
    return pc.if_else(pc.equal(words, ""), None, words), pc.list_parent_indices(lists).to_numpy()


def split_words(
    pieces: pa.Array, lower: bool, stop_words: pa.Array, segmented: bool
) -> tuple[pa.Array, np.ndarray]:
    """The words in pieces that were cut at `PUNCTUATION`, and the piece that each came from.

    A word is a run of letters, marks and digits. Numbers and single ASCII letters become null.
    If `segmented`, a run in a script without spaces is cut into its words.
    """
    is_plain = pc.ascii_is_alnum(pieces)  # Most pieces are, and need none of the slower rules.
    others = np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False))
    found, within = _split_others(pieces.take(others), lower, stop_words, segmented)
    words = pa.concat_arrays([pc.if_else(is_plain, pc.ascii_lower(pieces) if lower else pieces, None), found])
    dropped = pc.or_(pc.less(pc.binary_length(words), 2), pc.utf8_is_numeric(words))
    return pc.if_else(dropped, None, words), np.concatenate([np.arange(len(pieces)), others[within]])


def _split_others(
    pieces: pa.Array, lower: bool, stop_words: pa.Array, segmented: bool
) -> tuple[pa.Array, np.ndarray]:
    words = fold(pieces, lower)
    words = insert_spaces(words) if segmented else words
    is_word = pc.or_(pc.utf8_is_alpha(words), pc.ascii_is_alnum(words)).to_numpy(zero_copy_only=False)
    whole, mixed = np.flatnonzero(is_word), np.flatnonzero(~is_word)
    if not len(mixed):
        return words, whole
    found, within = _split_mixed(words.take(mixed), stop_words)
    return pa.concat_arrays([words.take(whole), found]), np.concatenate([whole, mixed[within]])


def _split_mixed(pieces: pa.Array, stop_words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    pieces = pc.replace_substring_regex(pc.replace_substring(pieces, "’", "'"), _INVISIBLE, "")
    lists = pc.split_pattern_regex(pieces, _BETWEEN)
    whole = pc.utf8_trim(lists.flatten(), _JOINERS)
    # A stop word such as "let's" stays as it is listed, so that it is still dropped.
    words = pc.if_else(pc.is_in(pc.utf8_lower(whole), stop_words), whole, _without_clitics(whole))
    words = pc.if_else(pc.match_substring_regex(words, r"\pL"), words, None)
    return words, pc.list_parent_indices(lists).to_numpy()


def _without_clitics(words: pa.Array) -> pa.Array:
    """A pattern with a group is slow, so it sees only the words that may match."""
    if (is_elided := pc.match_substring_regex(words, _ELISION)).true_count:
        rests = pc.replace_substring_regex(words.filter(is_elided), rf"{_ELISION}(\pL\pL)", r"\1")
        words = pc.replace_with_mask(words, is_elided, rests)
    return pc.replace_substring_regex(words, _POSSESSIVE, "")


def comparable(words: pa.Array) -> pa.Array:
    """Words as they are compared with a stop list: in lower case, with one kind of apostrophe."""
    return pc.replace_substring(fold(words, lower=True), "’", "'")


def is_listed(words: pa.Array, stop_words: pa.Array) -> pa.Array:
    """Whether each word's `comparable` form is a stop word. For ASCII, that form is quick to find."""
    listed = pc.is_in(pc.ascii_lower(words), stop_words)
    if not (foreign := pc.invert(pc.string_is_ascii(words))).true_count:
        return listed
    return pc.replace_with_mask(listed, foreign, pc.is_in(comparable(words.filter(foreign)), stop_words))
