"""Boilerplate: passages that recur word for word in many different documents, such as signatures.

A passage is a sentence, a line, any run of `RUN_WORDS` words, or the last few words of a text. Runs find a
disclaimer however it is wrapped, and whatever it is joined to. Endings find a footer that is shorter than a
run. Numbers, punctuation and the case of ASCII letters make no difference.
Models store passages as hashes, so the way to compute those must never change.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.scan import hash_lists, raw_bytes, scratch
from gibbsflow._preparing.signs import splice
from gibbsflow._store.manifests import BoilerplateExample
from gibbsflow_kernels.caching import compiled
from gibbsflow_kernels.layout import offsets as offsets_of

RUN_WORDS = 8
_FEWEST_DOCUMENTS = 5
_SHORTEST_ENDING = 4  # words
_SENTENCE_SHARE, _RUN_SHARE, _ENDING_SHARE = 0.002, 0.01, 0.05  # of the documents
_LONG_WORDS = 2 * RUN_WORDS
"""So many recurring words in a row are no mere idiom, so their runs need only a sentence's share."""
OWN_LETTERS = 12
"""A document with fewer letters outside its boilerplate has nothing of its own."""
_SHORT_LETTERS = 20
"""A sentence with fewer may be a greeting, a name or an item of a list."""
_WORTH_WORDS, _WORTH_DOCUMENTS = 0.03, 0.02
"""Boilerplate matters if it is such a share of the words, or one run is in such a share of texts."""
_FAR_COMMONER = 4
_MIX = np.uint64(0x9E3779B97F4A7C15)

# What each character of Unicode's first plane is to the scan
_LETTER, _DIGIT, _GAP, _SPACE, _STOP, _BREAK = range(6)
_CLASSES = np.full(0x10000, _LETTER, np.uint8)
for _first, _last in (0, 0xBF), (0x2000, 0x2BFF), (0x3000, 0x3003), (0x3008, 0x301F), (0xFF00, 0xFF20):
    _CLASSES[_first : _last + 1] = _GAP
for _class, _characters in (
    (_LETTER, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    (_DIGIT, "0123456789"),
    (_SPACE, " \t\xa0"),
    (_STOP, ".!?"),  # These end a sentence only before a space.
    (_BREAK, "\n\r。！？।؟۔"),
):
    _CLASSES[list(map(ord, _characters))] = _class


class Boilerplate(NamedTuple):
    hashes: tuple[int, ...]  # of the passages, as signed 64-bit numbers
    documents: tuple[int, ...]  # how many documents of the sample had each


NO_BOILERPLATE = Boilerplate((), ())


class _Words(NamedTuple):
    """The words of some texts, end to end. Numbers are not words."""

    offsets: np.ndarray  # where each text's words start
    starts: np.ndarray  # in bytes
    ends: np.ndarray  # in bytes, with the gap that follows, as far as the sentence's end
    letters: np.ndarray  # in bytes, or 2 for a word with a digit, which may be a mere id
    hashes: np.ndarray
    sentences: np.ndarray  # where each sentence's words start

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def hash_between(self, offsets: np.ndarray) -> np.ndarray:
        numbers = np.arange(len(self.hashes), dtype=np.int32)
        numbers.flags.writeable = False  # as a batch's tokens are, so that Numba compiles one version
        return hash_lists(offsets, numbers, self.hashes).view(np.int64)

    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first word and the hash of each run that lies within one text."""
        owners, count = self.owners, max(len(self.hashes) - RUN_WORDS + 1, 0)
        hashes = np.zeros(count, np.uint64)
        for step in range(RUN_WORDS):
            hashes *= _MIX
            hashes += self.hashes[step : step + count]
        firsts = np.flatnonzero(owners[:count] == owners[RUN_WORDS - 1 :])
        return firsts, hashes[firsts].view(np.int64)

    def endings(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each length, the texts that have more words than that, and the hash of each one's ending."""
        rows = np.arange(len(self.offsets) - 1)
        hashes = np.zeros(len(rows), np.uint64)
        for length in range(1, RUN_WORDS):
            is_longer = np.diff(self.offsets)[rows] > length
            rows = rows[is_longer]
            hashes = hashes[is_longer] * _MIX + self.hashes[self.offsets[rows + 1] - length]
            if length >= _SHORTEST_ENDING:
                yield length, rows, hashes.view(np.int64)


def learn_boilerplate(sample: pa.Array) -> Boilerplate:
    """The passages to strip. There are none if they are too little to matter, as in most edited text."""
    words = _words_of(sample)
    distinct = np.unique(words.hash_between(words.offsets), return_index=True)[1]
    if len(distinct) < len(sample):  # Copies of a whole text do not make it boilerplate.
        words = _words_of(sample.take(distinct))
    total, sentence_hashes = len(distinct), words.hash_between(words.sentences)
    sentences = _recurring(sentence_hashes, words.owners[words.sentences[:-1]], _SENTENCE_SHARE * total)
    runs = _recurring_runs(words, total) | _recurring_endings(words, total)
    if not sentences and not runs:
        return NO_BOILERPLATE

    spread = _spread(words, _in_order(sentences | runs))
    if np.mean(spread > 0) < _WORTH_WORDS and max(runs.values(), default=0) < _WORTH_DOCUMENTS * total:
        return NO_BOILERPLATE
    items = _list_items(words, sentence_hashes, spread)
    sentences = {key: count for key, count in sentences.items() if key not in items}
    noise_above = _FAR_COMMONER * _usual_stock_count(words, spread)
    return _in_order({key: count for key, count in (sentences | runs).items() if count > noise_above})


def strip_boilerplate(texts: pa.Array, boilerplate: Boilerplate) -> pa.Array:
    """The texts without those passages. A text that has nothing else keeps its rarest ones."""
    words = _words_of(texts)
    unwanted = _unwanted(words, boilerplate)
    starts, ends = words.starts[unwanted], words.ends[unwanted]
    return splice(texts, starts, ends, pa.repeat("", len(starts)))


def commonest_boilerplate(sample: pa.Array, boilerplate: Boilerplate, most: int) -> list[BoilerplateExample]:
    """The sentences, or parts of them, that take the most room in the sample."""
    data, words = raw_bytes(sample)[0].tobytes(), _words_of(sample)
    unwanted = _unwanted(words, boilerplate)
    cuts = np.union1d(words.sentences, np.flatnonzero(np.diff(unwanted)) + 1)
    firsts, lasts = cuts[:-1][unwanted[cuts[:-1]]], cuts[1:][unwanted[cuts[:-1]]] - 1
    places = zip(words.owners[firsts], words.starts[firsts], words.ends[lasts], strict=True)
    found = {(owner, data[start:end].decode().strip()) for owner, start, end in places}
    counts = Counter(text for _, text in found)
    ranked = sorted(counts, key=lambda text: (-counts[text] * len(text), text))[:most]
    return [
        BoilerplateExample(text=text[:200], share=round(counts[text] / len(sample), 4)) for text in ranked
    ]


def _recurring(hashes: np.ndarray, owners: np.ndarray, fewest: float) -> dict[int, int]:
    """How many documents have each hash, if that is at least `fewest`. The owners ascend."""
    fewest = max(math.ceil(fewest), _FEWEST_DOCUMENTS)
    ordered = np.sort(hashes)
    frequent = np.unique(ordered[fewest - 1 :][ordered[fewest - 1 :] == ordered[: 1 - fewest]])
    places = _places(hashes, frequent)
    pairs = np.unique(places[places >= 0] << 32 | owners[places >= 0])
    counts = np.bincount(pairs >> 32, minlength=len(frequent))
    return dict(zip(frequent[counts >= fewest].tolist(), counts[counts >= fewest].tolist(), strict=True))


def _recurring_runs(words: _Words, total: int) -> dict[int, int]:
    firsts, hashes = words.runs()
    runs = _recurring(hashes, words.owners[firsts], _SENTENCE_SHARE * total)
    in_long = _in_long_stretches(runs, firsts, hashes)
    runs = {key: count for key, count in runs.items() if count >= _RUN_SHARE * total or key in in_long}
    return _without_overhangs(runs, firsts, hashes)


def _recurring_endings(words: _Words, total: int) -> dict[int, int]:
    """Only long texts count, for the ending of a short one may be all that it says."""
    is_long = np.diff(words.offsets) >= _LONG_WORDS
    found: dict[int, int] = {}
    for _, rows, hashes in words.endings():
        found |= _recurring(hashes[is_long[rows]], rows[is_long[rows]], _ENDING_SHARE * total)
    return found


def _in_long_stretches(runs: dict[int, int], firsts: np.ndarray, hashes: np.ndarray) -> set[int]:
    """Those of `runs` that somewhere overlap with others of them to cover `_LONG_WORDS` words."""
    recurs = _places(hashes, np.array(list(runs), np.int64)) >= 0
    stretches = np.cumsum(np.diff(firsts[recurs], prepend=-2) > 1)
    lengths = np.bincount(stretches) + RUN_WORDS - 1
    return set(hashes[recurs][lengths[stretches] >= _LONG_WORDS].tolist())


def _without_overhangs(runs: dict[int, int], firsts: np.ndarray, hashes: np.ndarray) -> dict[int, int]:
    """The start of a disclaimer also recurs with the words that happen to precede it, but far less often."""
    places = _places(hashes, np.array(list(runs), np.int64))
    firsts, hashes = firsts[places >= 0], hashes[places >= 0]
    counts = np.array(list(runs.values()), np.int64)[places[places >= 0]]
    by_word = np.zeros(firsts.max(initial=0) + 2 * RUN_WORDS, np.int64)
    by_word[firsts] = counts
    overlapping = np.max([by_word[firsts + step] for step in range(1 - RUN_WORDS, RUN_WORDS)], axis=0)
    return {key: runs[key] for key in np.unique(hashes[overlapping <= 2 * counts]).tolist()}


def _list_items(words: _Words, sentence_hashes: np.ndarray, spread: np.ndarray) -> set[int]:
    """The short lines, if the documents are lists, as of tags or ingredients. They are then the content."""
    is_short = _sums(words.letters, words.sentences) < _SHORT_LETTERS
    in_short = np.repeat(is_short, np.diff(words.sentences))
    are_lists = np.sum(in_short & (spread > 0)) > 2 * np.sum(~in_short & (spread == 0))
    return set(sentence_hashes[is_short].tolist()) if are_lists else set()


def _usual_stock_count(words: _Words, spread: np.ndarray) -> float:
    """If the texts are stock sentences, perhaps with a name, how many texts have a usual one. Or else 0."""
    is_bare = _is_bare(words, spread, _SHORT_LETTERS)
    are_stock = is_bare.mean() > 0.5 or _is_bare(words, spread, OWN_LETTERS).mean() > 0.25
    return float(np.median(_rarest(words, spread)[is_bare])) if are_stock else 0


def _in_order(documents: dict[int, int]) -> Boilerplate:
    hashes = tuple(sorted(documents))
    return Boilerplate(hashes, tuple(documents[key] for key in hashes))


def _places(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The place of each hash among the others, or -1."""
    may_be_among = np.zeros(2**18, bool)  # Most hashes are ruled out by their first bits, which is quicker.
    may_be_among[among >> 46] = True
    likely = np.flatnonzero(may_be_among[hashes >> 46])
    places = np.full(len(hashes), -1)
    places[likely] = pc.index_in(hashes[likely], pa.array(among)).fill_null(-1).to_numpy()
    return places


def _spread(words: _Words, boilerplate: Boilerplate) -> np.ndarray:
    """For each word, how many documents had the commonest passage that it is part of, or 0."""
    known, documents = np.array(boilerplate.hashes, np.int64), np.array([*boilerplate.documents, 0])
    of_sentences = documents[_places(words.hash_between(words.sentences), known)]
    spread = np.repeat(of_sentences, np.diff(words.sentences))
    firsts, hashes = words.runs()
    places = _places(hashes, known)
    firsts, of_runs = firsts[places >= 0], documents[places[places >= 0]]
    for step in range(RUN_WORDS):
        spread[firsts + step] = np.maximum(spread[firsts + step], of_runs)
    for length, rows, hashes in words.endings():
        last = words.offsets[rows + 1, None] - np.arange(1, length + 1)
        spread[last] = np.maximum(spread[last], documents[_places(hashes, known), None])
    return spread


def _is_bare(words: _Words, spread: np.ndarray, fewest: int) -> np.ndarray:
    """Which texts have boilerplate, and fewer letters of their own than that."""
    own_letters = _sums(words.letters * (spread == 0), words.offsets)
    return (own_letters < fewest) & (_sums(spread, words.offsets) > 0)


def _rarest(words: _Words, spread: np.ndarray) -> np.ndarray:
    """For each text that has boilerplate, how many documents had its rarest passage."""
    rarest = np.full(len(words.offsets) - 1, 2**40)
    np.minimum.at(rarest, words.owners[spread > 0], spread[spread > 0])
    return rarest


def _unwanted(words: _Words, boilerplate: Boilerplate) -> np.ndarray:
    spread = _spread(words, boilerplate)
    spared_up_to = np.where(_is_bare(words, spread, OWN_LETTERS), _FAR_COMMONER * _rarest(words, spread), 0)
    return spread > spared_up_to[words.owners]


def _sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.diff(offsets_of(values)[offsets])


def _words_of(texts: pa.Array) -> _Words:
    data, bounds = raw_bytes(texts)
    room = (len(data) + len(texts)) // 2 + 1
    offsets = np.zeros(len(texts) + 1, np.int64)
    starts, ends, letters = scratch(3 * room, np.int64).reshape(3, room)
    hashes, opens = scratch(room, np.uint64), scratch(room, bool)
    _scan_words(data, bounds, _CLASSES, offsets, starts, ends, letters, hashes, opens)
    count = offsets[-1]
    sentences = np.append(np.flatnonzero(opens[:count]), count)
    return _Words(offsets, starts[:count], ends[:count], letters[:count], hashes[:count], sentences)


@compiled
def _scan_words(
    data: np.ndarray,
    bounds: np.ndarray,
    classes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    letters: np.ndarray,
    hashes: np.ndarray,
    opens: np.ndarray,
) -> None:
    """Fill the arrays of `_Words`. `opens` flags the first word of each sentence."""
    count = 0
    for row in range(len(bounds) - 1):
        at, stop = bounds[row], bounds[row + 1]
        in_sentence, previous = False, _BREAK
        start, state, has_letter, has_digit = at, _MIX, False, False
        while at <= stop:  # The text's end counts as a break.
            code, width = np.int64(data[at]) if at < stop else 10, 1
            if code >= 0xF0:
                code, width = 0x2600 if data[at + 1] == 0x9F else 0x4E00, 4  # as a symbol, or as a letter
            elif code >= 0xE0:
                code, width = (code & 15) << 12 | (data[at + 1] & 63) << 6 | data[at + 2] & 63, 3
            elif code >= 0xC0:
                code, width = (code & 31) << 6 | data[at + 1] & 63, 2
            kind = classes[code]
            if kind <= _DIGIT:
                if previous > _DIGIT:
                    start, state, has_letter, has_digit = at, _MIX, False, False
                has_letter |= kind == _LETTER
                has_digit |= kind == _DIGIT
                state = (state ^ np.uint64(code | 32 if code < 128 else code)) * _MIX
            else:
                if previous <= _DIGIT and has_letter:
                    starts[count], letters[count] = start, 2 if has_digit else at - start
                    hashes[count], opens[count] = state ^ state >> np.uint64(32), not in_sentence
                    in_sentence = True
                    count += 1
                if in_sentence:
                    ends[count - 1] = min(at + width, stop)
                if kind == _BREAK or (kind == _SPACE and previous == _STOP):
                    in_sentence = False
            previous = kind
            at += width
        offsets[row + 1] = count
