"""Finding many short strings in one scan, so that slower patterns need see only the text around them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gibbsflow._preparing.scan import raw_bytes, scratch, strings_of, windows_of
from gibbsflow_kernels.caching import compiled
from gibbsflow_kernels.layout import offsets as offsets_of

_BYTES_PER_WORD = 64
"""Text that has wanted words more often than this is scanned again, with room for them all."""


class Words(NamedTuple):
    """Runs of bytes without spaces or control characters, in ascending order."""

    rows: np.ndarray
    starts: np.ndarray  # in bytes, from the start of the row's text
    ends: np.ndarray

    def replacing(self, is_edited: np.ndarray, new: "Words") -> "Words":
        """The words once some texts have been edited. The rows of `new` count only those texts."""
        new = new._replace(rows=np.flatnonzero(is_edited)[new.rows])
        both = np.concatenate([np.array(self)[:, ~is_edited[self.rows]], new], axis=1)
        return Words(*both[:, np.argsort(both[0], kind="stable")])


class Signs:
    """Up to eight groups of strings. A string is known by its first eight bytes, and should start rarely."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        signs = sorted((sign.encode()[:8], 1 << bit) for bit, group in enumerate(groups) for sign in group)
        rows = [(int.from_bytes(sign, "little"), 256 ** len(sign) - 1, bit) for sign, bit in signs]
        self._rows = np.array(rows, np.uint64).reshape(-1, 3)
        self._firsts = np.searchsorted([sign[0] for sign, _ in signs], np.arange(257))
        self._may_start = np.zeros((256, 256), np.uint8)
        for sign, _ in signs:
            self._may_start[sign[1] if len(sign) > 1 else slice(None), sign[0]] = 1

    def scan(self, texts: pa.Array, wanted: int = 0) -> tuple[np.ndarray, Words]:
        """For each text, a bit for each group that it has a string of; and the words with `wanted` bits."""
        data, bounds = raw_bytes(texts)
        tables = self._may_start.ravel(), self._firsts, self._rows, np.uint64(wanted)
        marks, count = np.zeros(len(texts), np.uint8), len(data) // _BYTES_PER_WORD if wanted else 0
        while True:
            words = scratch(3 * count, np.int64).reshape(count, 3)
            if (count := _find_signs(data, windows_of(data), bounds, *tables, marks, words)) <= len(words):
                return marks, Words(*words[:count].T)


@compiled
def _find_signs(
    data: np.ndarray,
    windows: np.ndarray,
    bounds: np.ndarray,
    may_start: np.ndarray,
    firsts: np.ndarray,
    signs: np.ndarray,
    wanted: np.uint64,
    marks: np.ndarray,
    words: np.ndarray,
) -> int:
    """Fill `marks`, and `words` as far as they have room. Returns the number of words.

    `may_start[a + 256 * b]` says whether a sign starts with the bytes a and b. Those that start with a are
    the rows of `signs` from `firsts[a]`: each has its bytes as a number, their mask, and its group's bit.
    """

    def next_candidate(at: int, stop: int) -> int:
        """Seven pairs of bytes are tried at once. A text's last byte has no pair, and is always tried."""
        while at + 8 <= stop:
            window, hits = windows[np.uint64(at)], np.uint8(0)
            for shift in range(0, 56, 8):
                hits |= may_start[np.uint16(window >> np.uint64(shift))]
            if hits:
                break
            at += 7
        while at + 1 < stop and not may_start[data[np.uint64(at)] + 256 * data[np.uint64(at + 1)]]:
            at += 1
        return at

    def window_at(at: int, start: int, stop: int) -> np.uint64:
        if start <= at <= stop - 8:
            return windows[at]
        window = np.uint64(0)
        for place in range(min(at + 8, stop) - 1, at - 1, -1):
            window = window << np.uint64(8) | np.uint64(data[place] if place >= start else 10)
        return window

    count = 0
    for row in range(len(marks)):
        start, stop = bounds[row], bounds[row + 1]
        at, word_end = start - 1, start  # A line break is imagined before the text.
        while at < stop:
            window, found = window_at(at, start, stop), np.uint64(0)
            byte = np.int64(window & np.uint64(255))
            for sign in range(firsts[byte], firsts[byte + 1]):
                if window & signs[sign, 1] == signs[sign, 0]:
                    found |= signs[sign, 2]
            marks[row] |= found
            if found & wanted and at >= word_end:
                word_start = word_end = at
                while word_start > start and data[word_start - 1] > 32:
                    word_start -= 1
                while word_end < stop and data[word_end] > 32:
                    word_end += 1
                if count < len(words):
                    words[count, 0] = row
                    words[count, 1], words[count, 2] = word_start - start, word_end - start
                count += 1
            at = next_candidate(at + 1, stop)
    return count


def cut_out(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The strings between these places in UTF-8 bytes. They ascend, and do not overlap."""
    return strings_of(np.column_stack([starts, ends]).ravel(), data).take(2 * np.arange(len(starts)))


def splice(texts: pa.Array, starts: np.ndarray, ends: np.ndarray, new: pa.Array) -> pa.Array:
    """The texts with `new` strings between these places of their `raw_bytes`. Null becomes empty."""
    data, bounds = raw_bytes(texts)
    new_data, new_bounds = raw_bytes(new)
    growth = offsets_of(np.diff(new_bounds) - (ends - starts))
    spliced = scratch(len(data) + growth[-1], np.uint8)
    _splice(data, starts, ends, new_data, new_bounds, spliced)
    return strings_of(bounds + growth[np.searchsorted(starts, bounds)], spliced)


@compiled
def _splice(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    new_data: np.ndarray,
    new_bounds: np.ndarray,
    spliced: np.ndarray,
) -> None:
    read = written = 0
    for span in range(len(starts) + 1):
        is_last = span == len(starts)
        kept = data[read : len(data) if is_last else starts[span]]
        added = new_data[new_bounds[span] : new_bounds[span if is_last else span + 1]]
        for piece in kept, added:
            target = spliced[written:]
            for at in range(len(piece)):
                target[at] = piece[at]
            written += len(piece)
        read = 0 if is_last else ends[span]
