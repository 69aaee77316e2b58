"""Word boundaries in the scripts that are written without spaces, by ICU's dictionaries."""

import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.scan import as_lines

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PIECES_AT_ONCE = 10_000  # ICU holds the GIL, and makes a Python string of each word.

# ICU cuts most Japanese verbs into one kanji and pieces of hiragana, such as 食 べら れ た. Such a kanji
# gets the first piece back. A lone kanji before a particle is a noun.
_PARTICLES = "の|は|が|を|に|で|と|も|へ|や|から|まで|より|など|には|では|とは|でも|にも|への|です|だ|たち"
_NOUN = rf"( \p{{Han}}) (?:{_PARTICLES}) "
_STEM = r"( \p{Han}) (\p{Hiragana})"
# ICU cuts a loanword that it lacks into syllables, such as ディス トリ ビュ ー ション.
_KATAKANA_CUT = r"([\p{Katakana}ー]) ([\p{Katakana}ー])"
# Thai consonants under the sign of silence end a loanword, and are no word alone.
_SILENT_ENDING = r" ([ก-ฮ]{1,2}[\x{e34}\x{e38}]?\x{e4c} )"


def insert_spaces(pieces: pa.Array) -> pa.Array:
    """The pieces of text, which hold no line break, with spaces between their words."""
    foreign = pc.invert(pc.string_is_ascii(pieces))
    unspaced = pc.replace_with_mask(
        foreign, foreign, pc.match_substring_regex(pieces.filter(foreign), _UNSPACED)
    )
    if not unspaced.true_count:
        return pieces
    chosen = pieces.filter(unspaced)
    starts = range(0, len(chosen), _PIECES_AT_ONCE)
    spaced = pa.concat_arrays([_segment(chosen[start : start + _PIECES_AT_ONCE]) for start in starts])
    for _ in range(2):  # Matches cannot overlap, as those on both sides of a lone character would.
        spaced = pc.replace_substring_regex(spaced, _KATAKANA_CUT, r"\1\2")
    spaced = pc.replace_substring_regex(spaced, _SILENT_ENDING, r"\1")
    spaced = pc.replace_substring_regex(spaced, _NOUN, r"\1  ")
    spaced = pc.replace_substring_regex(spaced, _STEM, r"\1\2")
    return pc.replace_with_mask(pieces, unspaced, spaced)


def _segment(pieces: pa.Array) -> pa.Array:
    """Each word gets a space on both sides."""
    from icu4py.breakers import WordBreaker

    return pc.split_pattern(f" {' '.join(WordBreaker(as_lines(pieces), ''))} ", "\n").values
