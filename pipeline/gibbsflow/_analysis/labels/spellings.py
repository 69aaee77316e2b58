"""How the text spells the vocabulary's words, and which phrases they form, by a sample of the excerpts.

The result knows nothing of topics. A model stores it, so an edit can label its topics without the corpus.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.batch import EXCERPT_LENGTH
from gibbsflow._preparing.text.languages import stop_words_of
from gibbsflow._preparing.text.segments import insert_spaces
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.files import read_table
from gibbsflow_kernels.layout import offsets

FILE = "spellings.parquet"
SCHEMA = pa.schema({"text": pa.string(), "words": pa.list_(pa.int32()), "share": pa.float32()})
"""`words` are the ids of a phrase's words, the rarest first. The phrase has `share` of that word's uses."""

_EXCERPTS_A_TOPIC, _FEWEST_EXCERPTS, _MOST_EXCERPTS = 200, 6000, 40_000
_STRETCHES, _STRETCH = 16, 8192
"""The sample comes from so many stretches of so many rows, so that a large corpus is not read whole."""
_LONGEST = 4  # pieces
_FEWEST_USES = 3
"""A phrase is in so many different excerpts, so it never quotes a single document."""
_LEAST_SHARE = 0.08
_FRAGMENT_FROM = 0.75
"""A phrase is a fragment if one longer phrase has this share of its uses, as "State of the Union" does."""
_LOWER_CASE_VOTES = 3
"""Headings give any word a capital, so its spelling without one counts so many times."""
_PIECE = r"([\pL\pM\pN]+(?:['’_][\pL\pM\pN]+)*(?:\+\+|#)?)"
_NONE = -1


class _Pieces(NamedTuple):
    """Excerpts end to end, cut into words and the marks between them."""

    forms: pa.Array
    """The distinct pieces, as they are written."""
    has_capital: np.ndarray
    """For each of `forms`."""
    form: np.ndarray
    """For each piece, its place in `forms`."""
    is_spaced: np.ndarray
    """Whether a space comes before the piece."""
    excerpt: np.ndarray


def sample_excerpts(corpus: StoredCorpus, parts: list[Part], topics: int) -> pa.Array:
    """Distinct excerpts of the documents of `parts` that have not expired, however those are cut."""
    live = [part.documents if part.expired is None else (~part.expired).sum() for part in parts]
    starts = offsets(np.array(live))
    chosen = _sample(int(starts[-1]), topics)
    places = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    tables: list[pa.Table] = []
    for part, start, own in zip(parts, starts, places, strict=False):
        if len(own):
            rows = own - start if part.expired is None else np.flatnonzero(~part.expired)[own - start]
            tables += corpus.read_excerpts(part, rows)
    return pa.concat_tables(tables)["excerpt"].unique()


def _sample(documents: int, topics: int) -> np.ndarray:
    """Ascending places among so many documents."""
    wanted = int(np.clip(_EXCERPTS_A_TOPIC * topics, _FEWEST_EXCERPTS, _MOST_EXCERPTS))
    step = -(-min(documents, _STRETCHES * _STRETCH) // wanted)
    if documents <= _STRETCHES * _STRETCH:
        return np.arange(0, documents, step)
    starts = np.linspace(0, documents - _STRETCH, _STRETCHES).astype(int)
    return np.add.outer(starts, np.arange(0, _STRETCH, step)).ravel()


def find_spellings(corpus: StoredCorpus, excerpts: pa.Array) -> pa.Table:
    """A row for each word and phrase of the excerpts, in its commonest spelling."""
    analyzer = Analyzer.load(corpus.path / "text", corpus.manifest.text)
    vocabulary = read_table(corpus.path / "text" / "keys.parquet")["key"].combine_chunks()
    pieces = _cut(excerpts)
    folded = analyzer.fold(pieces.forms)
    is_word = np.array(pc.match_substring_regex(pieces.forms, r"^\pL|\pL$"))
    is_stop_word = analyzer.is_stop_word(folded)
    # The user's own stop words may be names that are to stay out of sight, so no phrase holds one.
    joiners = ["-", *(word for code in analyzer.languages for word in stop_words_of(code))]
    is_joiner = np.array(pc.is_in(folded, pa.array(joiners)))
    keys = analyzer.keys(folded)
    ids = np.where(is_stop_word, _NONE, _ids(keys, vocabulary))
    is_content = is_word & ~is_stop_word if analyzer.phrases else ids != _NONE
    key = keys.dictionary_encode().indices.to_numpy().astype(np.int64)

    # A capital at the start of a sentence says nothing of the word.
    continues = is_word | np.array(pc.is_in(pieces.forms, pa.array([",", "，"])))
    is_inside = np.roll(continues[pieces.form], 1) & (np.diff(pieces.excerpt, prepend=_NONE) == 0)
    word = ids[pieces.form]
    places = np.flatnonzero((word != _NONE) & is_inside)
    places = _commonest(pieces, places, word[places], 1)
    tables = [_table(pieces, places, 1, word[places, None], np.ones(len(places)))]

    uses = np.bincount(word[word != _NONE], minlength=len(vocabulary))
    content = is_content[pieces.form]
    sequence = np.where((is_content | is_joiner)[pieces.form], key[pieces.form], _NONE)
    for length, places, counts in _phrases(pieces, sequence, content):
        spans = places[:, None] + np.arange(length)
        words = word[spans]
        is_known = (content[spans] == (words != _NONE)).all(axis=1)
        if analyzer.phrases:  # The vocabulary has "new_york", and may lack "york".
            ends = (keys.take(pieces.form[spans[:, end]]) for end in (0, -1))
            joined = _ids(pc.binary_join_element_wise(*ends, "_"), vocabulary)
            is_joined = (joined != _NONE) & (content[spans].sum(axis=1) == 2)
            ones = np.ones(is_joined.sum())
            tables.append(_table(pieces, places[is_joined], length, joined[is_joined, None], ones))
            is_known &= ~is_joined
        order = np.argsort(np.where(words == _NONE, np.inf, uses[words]), axis=1, kind="stable")
        words = np.take_along_axis(words, order, axis=1)
        shares = counts / uses[words[:, 0]].clip(1)
        kept = is_known & (shares >= _LEAST_SHARE)
        tables.append(_table(pieces, places[kept], length, words[kept], shares[kept]))
    return pa.concat_tables(tables)


def _ids(keys: pa.Array, vocabulary: pa.Array) -> np.ndarray:
    return pc.index_in(keys, vocabulary).fill_null(_NONE).to_numpy()


def _cut(excerpts: pa.Array) -> _Pieces:
    """The slow rules see only the distinct stretches between spaces. A broken last word is left out."""
    lists = pc.utf8_split_whitespace(excerpts)
    stretches = lists.values.dictionary_encode()
    spaced = insert_spaces(stretches.dictionary)
    has_marks = pc.invert(pc.utf8_is_alnum(spaced))
    apart = pc.replace_substring_regex(spaced.filter(has_marks), _PIECE, r" \1 ")
    spaced = pc.replace_with_mask(spaced, has_marks, apart)
    inner = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    forms = inner.values.dictionary_encode()
    pieces = pa.ListArray.from_arrays(inner.offsets, forms.indices).take(stretches.indices)
    owners = pieces.value_parent_indices().to_numpy()
    form, is_spaced = pieces.values.to_numpy(), np.diff(owners, prepend=_NONE) != 0
    has_capital = np.array(pc.not_equal(forms.dictionary, pc.utf8_lower(forms.dictionary)))
    excerpt = lists.value_parent_indices().to_numpy()[owners]
    is_cut_short = np.array(pc.greater_equal(pc.utf8_length(excerpts), EXCERPT_LENGTH))
    is_whole = ~is_cut_short[excerpt] | (np.diff(excerpt, append=_NONE) == 0)
    return _Pieces(forms.dictionary, has_capital, form[is_whole], is_spaced[is_whole], excerpt[is_whole])


def _phrases(
    pieces: _Pieces, sequence: np.ndarray, content: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each length: where each phrase stands in its commonest spelling, and how many excerpts have it.

    `sequence` numbers the pieces that a phrase may hold. It starts and ends with `content`.
    """
    size = len(sequence)
    sequence = np.append(sequence, np.full(_LONGEST + 1, _NONE))
    excerpt = np.append(pieces.excerpt, np.full(_LONGEST + 1, _NONE))
    places, found = np.flatnonzero(content), []
    runs = sequence[places]
    for length in range(2, _LONGEST + 3):  # Only a run that is common can start a longer one that is.
        last = places + length - 1
        goes_on = (sequence[last] != _NONE) & (excerpt[last] == excerpt[places])
        places, last = places[goes_on], last[goes_on]
        runs = np.unique(runs[goes_on] * size + sequence[last], return_inverse=True)[1]
        counts = np.bincount(np.unique(runs * size + excerpt[places]) // size)[runs]
        places, runs, counts = (each[counts >= _FEWEST_USES] for each in (places, runs, counts))
        is_whole = content[places + length - 1]
        found.append((length, places[is_whole], runs[is_whole], counts[is_whole]))

    starting, ending = np.zeros((2, size), int)  # The uses of the commonest longer phrase at each piece
    for length, places, runs, counts in reversed(found):
        last, longer = places + length - 1, np.zeros(runs.max(initial=0) + 1, int)
        np.maximum.at(longer, runs, np.maximum(starting[places], ending[last]))
        starting[places], ending[last] = (
            np.maximum(starting[places], counts),
            np.maximum(ending[last], counts),
        )
        if length <= _LONGEST:
            kept = longer[runs] < _FRAGMENT_FROM * counts
            best = _commonest(pieces, places[kept], runs[kept], length)
            yield length, best, counts[np.searchsorted(places, best)]


def _commonest(pieces: _Pieces, places: np.ndarray, groups: np.ndarray, length: int) -> np.ndarray:
    """One of each group's `places` at which it has its commonest spelling. Of equals, the first wins."""
    spelled = groups.astype(np.int64)
    for at in range(length):
        spelled = np.unique(spelled * len(pieces.forms) + pieces.form[places + at], return_inverse=True)[1]
    _, firsts, counts = np.unique(spelled, return_index=True, return_counts=True)
    has_capital = pieces.has_capital[pieces.form[places[firsts]]]
    votes = _LOWER_CASE_VOTES if length == 1 else 1
    firsts = firsts[np.lexsort((firsts, -counts * np.where(has_capital, 1, votes)))]
    return places[firsts[np.unique(groups[firsts], return_index=True)[1]]]


def _table(
    pieces: _Pieces, places: np.ndarray, length: int, words: np.ndarray, shares: np.ndarray
) -> pa.Table:
    parts = [pieces.forms.take(pieces.form[places])]
    for at in range(1, length):
        spaces = pc.if_else(pieces.is_spaced[places + at], " ", "")
        parts += [spaces, pieces.forms.take(pieces.form[places + at])]
    starts = np.append(0, (words != _NONE).sum(axis=1).cumsum()).astype(np.int32)
    lists = pa.ListArray.from_arrays(starts, words[words != _NONE].astype(np.int32))
    return pa.table(
        [pc.binary_join_element_wise(*parts, ""), lists, shares.astype(np.float32)], schema=SCHEMA
    )
