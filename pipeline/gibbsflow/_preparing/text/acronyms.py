"""Telling WHO, US and IT from the stop words who, us and it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.batch import TokenBatch
from gibbsflow._preparing.text.scan import CAPITAL, SMALL, kinds_in, sizes_of
from gibbsflow._preparing.text.spelling import PieceWords
from gibbsflow_kernels.caching import compiled

_LONGEST = 3  # letters. A longer stop word in capitals is nearly always emphasis.
_NEIGHBOURS = 4  # on each side
_SHOUTED_FROM = 5  # letters. A shorter word in capitals may be another acronym.


def acronyms_among(stop_words: Iterable[str]) -> set[str]:
    """The spellings in which these stop words may be acronyms."""
    return {
        word.upper()
        for word in stop_words
        if 2 <= len(word) <= _LONGEST and word.isalpha() and word.isascii()
    }


def find_acronyms(words: pa.Array, acronyms: pa.Array) -> np.ndarray:
    """The rows of `words` that are among them. Only the few short words are looked up."""
    short = np.flatnonzero(sizes_of(words) <= _LONGEST)
    return short[pc.indices_nonzero(pc.is_in(words.take(short), acronyms))]


def lower_shouted(pieces: TokenBatch, split: PieceWords, acronyms: pa.Array) -> tuple[TokenBatch, PieceWords]:
    """Make IT "it" where it stands in a passage of capitals.

    There, every word near it is in capitals, or more of them are long words or stop words in capitals than
    are not in capitals. Each piece with an acronym gets a twin without it, to which those tokens then point.
    """
    words, parents, left_out = split
    if not len(found := find_acronyms(words, acronyms)):
        return pieces, split
    is_upper, is_long = kinds_in(words) & (SMALL | CAPITAL) == CAPITAL, sizes_of(words) >= _SHOUTED_FROM
    is_long[found] = True
    holders, twins = np.unique(parents[found]), np.zeros(len(pieces.word_types), np.int32)
    twins[holders] = len(twins) + np.arange(len(holders))
    _point_to_twins(pieces.offsets, pieces.tokens, twins, parents, is_upper & is_long, ~is_upper)

    rows = np.flatnonzero(twins[parents])
    lowered = pc.if_else(np.isin(rows, found), pc.ascii_lower(words.take(rows)), words.take(rows))
    pieces = replace(
        pieces, word_types=pa.concat_arrays([pieces.word_types, pieces.word_types.take(holders)])
    )
    words, parents = pa.concat_arrays([words, lowered]), np.append(parents, twins[parents[rows]])
    return pieces, PieceWords(words, parents, np.append(left_out, twins[left_out[twins[left_out] > 0]]))


@compiled
def _point_to_twins(
    offsets: np.ndarray,
    tokens: np.ndarray,
    twins: np.ndarray,
    parents: np.ndarray,
    is_loud: np.ndarray,
    is_calm: np.ndarray,
) -> None:
    """Change `tokens` in place. A piece without a twin has 0. The last three have a row for each word."""
    loud, calm = np.zeros(2 * len(twins), np.int32), np.zeros(2 * len(twins), np.int32)
    for word in range(len(parents)):
        piece, twin = parents[word], twins[parents[word]]
        loud[piece] += is_loud[word]
        calm[piece] += is_calm[word]
        if twin:
            loud[twin], calm[twin] = loud[piece], calm[piece]
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        for at in range(start, stop):
            twin = twins[np.uint32(tokens[np.uint64(at)])]
            if twin:
                louder, calmer = -1, 0  # The acronym itself does not count.
                for near in tokens[max(at - _NEIGHBOURS, start) : min(at + _NEIGHBOURS + 1, stop)]:
                    louder += int(loud[near])
                    calmer += int(calm[near])
                if calmer == 0 or louder > calmer:
                    tokens[at] = twin
