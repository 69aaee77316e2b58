"""The text of HTML. Only what is written as a tag counts as one, so `a < b` and `List<T>` stay."""

import html

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NAME = r"[a-z][a-z0-9:-]*"
_FLAG = (
    r"(?:allowfullscreen|alt|amp|async|autofocus|autoplay|checked|class|controls|crossorigin|defer|disabled"
    r"|download|hidden|itemscope|loop|multiple|muted|nomodule|noshade|novalidate|nowrap|open|readonly"
    r"|required|selected|style|title|_\w+|\w+[:-][\w:-]+)"
)
_FLAGS = rf"(?:\s+{_FLAG})*"  # attributes without a value
_QUOTED = r"""\s*(?:"[^"]*"|'[^']*')"""
# Other words before the first value make it prose, as in "a<b and x=1 or c>d", unless a value ends the tag.
_WITH_VALUES = rf"{_FLAGS}\s+[^\s<>=]+\s*=(?:{_QUOTED})?(?:={_QUOTED}|[^<>])*"
_ENDING_IN_VALUE = r'(?:\s+[\w:-]+){1,4}="[^<>]*"'
_ATTRIBUTES = f"(?:{_WITH_VALUES}|{_ENDING_IN_VALUE}|{_FLAGS})"

_INLINE = "a|abbr|b|big|cite|code|em|font|i|mark|s|small|span|strong|sub|sup|tt|u|wbr"
_COMMON = f"{_INLINE}|blockquote|body|div|h[1-6]|html|iframe|img|li|[ou]l|p|pre|script|style|t[dhr]|table"
# "Centre a <div>" is not HTML, for it has none of these. Nor is a bug report that shows some XML.
_SURE_TAG = (
    rf"(?i)</(?:{_COMMON})\s*>|<(?:{_COMMON}){_FLAGS}\s+[\w:-]+=[^<]*>|<(?:br|hr|p|li)\s*/?>|<!doctype html"
    rf"|^\s*<(?s:.*)(?:</{_NAME}\s*>|/>|-->|\]\]>)"
)
_ENTITY = r"&(?:[a-zA-Z]{2,8}[0-9]{0,2}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});|&nbsp\b"
HAS_HTML = f"{_ENTITY}|{_SURE_TAG}"

_UNSEEN = ("script", "style", "noscript", "template", "svg")
_OPENS_UNSEEN = rf"<({'|'.join(_UNSEEN)})(?:\s[^<>]*)?>"
_WORD = r"(?:[a-z]|[^\0-\x7f])+"  # With \pL, compiling the pattern would take longer than using it.
# Five plain words in a row; a sentence that goes on without the signs of code; or words and then an end tag
_NO_CODE = r'[^<{;"/]*?' + f"(?: {_WORD}){{5}} " + r"|(?:,? [^\s<{=(/.#]|[^\s -~])[^<{=(/]{28}|[^<{=(/]+</"
_CUT = "\ufdd0"  # A code point that Unicode keeps for a program's own use

_WITHOUT_ELEMENTS = [
    # In "my <script> does not load", the tag is only mentioned, and prose follows.
    (rf"((?:^|[^>\s])\s*){_OPENS_UNSEEN}({_NO_CODE})", r"\1 \2 \3"),
    # These go first. As one pattern with the next, each would be sought as far as the text's end.
    (rf"<(?:{'|'.join(_UNSEEN)})(?:\s[^<>]*)?/>", "\n"),
    *((rf"<{name}(?:\s[^<>]*)?>(?s:.*?)</{name}\s*>", "\n") for name in _UNSEEN),
]
_WITHOUT_REMAINS = [
    (r"<!--(?s:.*?)-->", ""),
    # A page that was cut short may end within code, or within a tag.
    (rf"^(\s*<(?:!doctype|html)(?s:.*)>)\s*{_OPENS_UNSEEN}(?:[^<]|<[^/])*$", r"\1"),
    (rf'<{_NAME}\s+[\w:-]+="[^<>]*$', ""),
    (_OPENS_UNSEEN, r" \1 "),
]
_WITHOUT_TAGS = [
    (r"(</\w+>)(<\w)", r"\1 \2"),  # Elements side by side are different words.
    (rf"</?(?:{_INLINE}){_ATTRIBUTES}\s*/?>|<!\[CDATA\[|\]\]>", ""),
    (rf"</?{_NAME}{_ATTRIBUTES}\s*/?>|<[!?][^<>-][^<>]*>", "\n"),
]
_SPACING = [(r"[ \t\x{a0}]{2,}|\x{a0}", " "), (r"(?: \r?|\r)\n\s*|\n\s+", "\n")]


def html_to_text(texts: pa.Array, marks_quotes: bool) -> pa.Array:
    """Each block becomes a line. `marks_quotes` puts `>` before the lines of a block quotation."""
    texts = pc.replace_substring_regex(texts, _CUT, "")
    has_tags = pc.match_substring_regex(texts, _SURE_TAG)
    pages = texts.filter(has_tags)
    if pc.match_substring_regex(pages, f"(?i)<(?:{'|'.join(_UNSEEN)})").true_count:
        pages = _replaced(pages, _WITHOUT_ELEMENTS)
    pages = _replaced(pages, _WITHOUT_REMAINS)
    if marks_quotes:
        pages = _replaced(pages, [(r"<(/?)blockquote(?:\s[^<>]*)?>", f"{_CUT}\\1\n")])
    plain = _with_quotes_marked(_replaced(pages, _WITHOUT_TAGS))
    return _replaced(_unescaped(pc.replace_with_mask(texts, has_tags, plain)), _SPACING)


def _replaced(texts: pa.Array, rules: list[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in rules:
        texts = pc.replace_substring_regex(texts, f"(?i){pattern}", replacement)
    return texts


def _with_quotes_marked(texts: pa.Array) -> pa.Array:
    """The texts are cut where a quotation starts, and before a slash where one ends."""
    lists, places = _cut(texts)
    ends = np.array(pc.starts_with(lists.values, "/"), bool) & (places > 0)
    depths = np.cumsum(np.where(ends, -1, 1))
    is_quoted = depths > depths[np.arange(len(places)) - places]
    pieces = pc.replace_with_mask(lists.values, ends, pc.utf8_ltrim(lists.values.filter(ends), "/"))
    quoted = pc.replace_substring_regex(pieces.filter(is_quoted), r"\n\s*(\S)", "\n> \\1")
    return _joined(lists, pc.replace_with_mask(pieces, is_quoted, quoted))


def _unescaped(texts: pa.Array) -> pa.Array:
    """Python sees each different entity only once."""
    lists, places = _cut(pc.replace_substring_regex(texts, _ENTITY, rf"{_CUT}\0{_CUT}"))
    entities = lists.values.filter(places % 2 == 1).dictionary_encode()
    characters = pa.array(map(html.unescape, entities.dictionary.to_pylist()), texts.type)
    return _joined(
        lists, pc.replace_with_mask(lists.values, places % 2 == 1, characters.take(entities.indices))
    )


def _cut(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The pieces of each text, and the place of each piece in its text."""
    lists = pc.split_pattern_regex(texts, _CUT)
    offsets = lists.offsets.to_numpy()
    return lists, np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def _joined(lists: pa.Array, pieces: pa.Array) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, pieces), pa.scalar("", pieces.type))
