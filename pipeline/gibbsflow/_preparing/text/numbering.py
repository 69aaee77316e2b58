"""Numbering strings, or the pieces of texts, in the order in which they first occur.

Most of the time goes in waiting for the hash table's memory. So the places of a few hundred pieces are
fetched together, before any is needed. That makes it far quicker than Arrow's `dictionary_encode`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.bitmaps import BLOCK, lowest_bit
from gibbsflow._preparing.text.scan import raw_bytes, scratch, strings_of, windows_of
from gibbsflow_kernels.caching import compiled
from gibbsflow_kernels.cpu.common import prefetch

_FETCHED_TOGETHER = 256  # pieces
_FIRST_BITS = 20  # A larger table is made only when one of this size has filled up.
_WHOLE = np.zeros(0, np.uint64)
"""In place of a bitmap, this makes each string one piece, even if it is empty."""
_IN_SLOT = 11  # bytes. 98% of English words are no longer.
_MASKS = np.array([divmod(256**length - 1, 2**64)[::-1] for length in range(_IN_SLOT + 1)], np.uint64)
"""For a piece of each length, its bytes in two windows."""


def split_pieces(text: pa.Array, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """The pieces are each string's runs of bytes that the bitmap `inside` flags. Null is empty.

    Returns where each string's pieces start, each piece's number, and the distinct pieces.
    """
    offsets, pieces, distinct = _number_pieces(text, inside)
    return offsets, pieces, distinct.cast(pa.string())


def _number_pieces(text: pa.Array, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    data, bounds = raw_bytes(text)
    most = (len(data) + len(text)) // 2 if len(inside) else len(text)
    offsets, pieces = np.zeros(len(text) + 1, np.int64), scratch(most, np.int32)
    pool = scratch(len(data) + 16, np.uint8)
    windows = windows_of(data), windows_of(pool)
    expected = max(len(data) // 16, len(text)) if len(inside) else len(text)
    bits = min(expected.bit_length() + 1, max(_FIRST_BITS, len(text).bit_length() - 1))
    while True:
        slots, ends = scratch(2 << bits, np.uint64), scratch((1 << bits) // 2 + 1, np.int64)
        found = _intern(bounds, inside, *windows, bits, slots.reshape(-1, 2), offsets, pieces, ends)
        if found >= 0:
            return offsets, pieces[: offsets[-1]], strings_of(ends[: found + 1], pool)
        bits += 2


def number_values(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each value's number, and the distinct values. They are strings or word ids, and none is null."""
    if values.type in (pa.string(), pa.large_string()):
        _, numbers, distinct = _number_pieces(values, _WHOLE)
        return numbers, distinct.cast(values.type)
    coded = values.dictionary_encode()
    return coded.indices.to_numpy(), coded.dictionary


def places_among(values: pa.Array, distinct: pa.Array) -> pa.Array:
    """The place of each value in `distinct`, or null."""
    if values.type != pa.string() or distinct.type != pa.string():
        return pc.index_in(values, distinct)
    numbers = number_values(pa.concat_arrays([distinct, values]))[0][len(distinct) :]
    return pa.array(numbers, mask=numbers >= len(distinct))


@compiled
def _intern(
    bounds: np.ndarray,
    inside: np.ndarray,
    windows: np.ndarray,
    pool_windows: np.ndarray,
    bits: int,
    slots: np.ndarray,
    offsets: np.ndarray,
    pieces: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Number the pieces through a hash table of 2^bits slots. Returns how many differ, or -1 if it fills.

    A slot holds a piece's first eight bytes; then its next three, its length, and its number plus one. Only a
    longer piece is compared with the pool, and it has a hash in place of those eight bytes.
    Unsigned indices spare Numba's wrap-around checks.
    """
    zero, one, two, eight, half = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(8), np.uint64(32)
    mix, mask, shift = np.uint64(0x9E3779B97F4A7C15), np.uint64(len(slots) - 1), np.uint64(64 - bits)
    last_window, in_slot = np.uint64(len(windows) - 1), np.uint64(_IN_SLOT)
    together = np.uint64(_FETCHED_TOGETHER)
    rows = len(bounds) - 1
    longest = 0
    for row in range(rows):  # Numba takes seconds to compile `np.diff`.
        longest = max(longest, bounds[row + 1] - bounds[row])
    edges = np.empty(2 * _FETCHED_TOGETHER + longest + 2, np.uint64)
    keys = np.empty((_FETCHED_TOGETHER, 3), np.uint64)

    def find_edges(start: int, stop: int, count: np.uint64) -> np.uint64:
        """Add the start and the end of each piece to the first `count` edges. Returns the new number."""
        if not len(inside):
            edges[count], edges[count + one] = start, stop
            return count + two
        before = zero
        for first in range(start - start % BLOCK, stop, BLOCK):
            flags = inside[first // BLOCK] & ~zero << np.uint64(max(start - first, 0))
            flags &= ~zero >> np.uint64(max(first + BLOCK - stop, 0))
            changes, before = flags ^ (flags << one | before), flags >> np.uint64(BLOCK - 1)
            while changes:
                edges[count] = np.uint64(first) + lowest_bit(changes)
                changes &= changes - one
                count += one
        edges[count] = stop
        return count + before

    def window(start: np.uint64) -> np.uint64:
        if start <= last_window:
            return windows[start]
        return windows[last_window] >> eight * ((start - last_window) % eight)  # The last bytes have none.

    def key_of(start: np.uint64, length: np.uint64) -> tuple[np.uint64, np.uint64]:
        if length <= in_slot:
            rest = window(start + eight) & _MASKS[length, 1]
            return window(start) & _MASKS[length, 0], rest << eight | length
        key = windows[start]
        tag = (window(start + eight) & _MASKS[in_slot, 1]) << eight | min(length, np.uint64(255))
        while length > in_slot:
            key = (key ^ key >> half) * mix ^ windows[start + length - eight]
            length -= eight
        return key, tag

    def is_pooled_as(number: np.uint64, start: np.uint64, length: np.uint64) -> bool:
        first, left = np.uint64(ends[number]), length
        if np.uint64(ends[number + one]) - first != length:
            return False
        while left > in_slot and pool_windows[first + left - eight] == windows[start + left - eight]:
            left -= eight
        return bool(left <= in_slot)  # With equal ends, equal keys mean equal starts.

    def add_to_pool(number: np.uint64, start: np.uint64, length: np.uint64) -> None:
        first = np.uint64(ends[number])
        ends[number + one] = first + length
        for done in range(zero, length, eight):
            pool_windows[first + np.uint64(done)] = window(start + np.uint64(done))

    slots.fill(0)
    ends[0] = found = row = 0
    done = np.int64(0)
    while row < rows:
        count = zero
        while row < rows and count < 2 * _FETCHED_TOGETHER:
            count = find_edges(bounds[row], bounds[row + 1], count)
            row += 1
            offsets[row] = done + np.int64(count >> one)
        for first in range(zero, count >> one, together):
            some = min(together, (count >> one) - first)
            for piece in range(some):
                start, stop = edges[two * (first + piece)], edges[two * (first + piece) + one]
                key, tag = key_of(start, stop - start)
                home = ((key ^ key >> half) + (tag << half)) * mix >> shift
                keys[piece, 0], keys[piece, 1], keys[piece, 2] = key, tag, home
                prefetch(slots, 2 * np.int64(home))
            for piece in range(some):
                key, tag, slot = keys[piece, 0], keys[piece, 1], keys[piece, 2]
                while True:
                    entry = slots[slot, 1]
                    number = (entry & np.uint64(0xFFFFFFFF)) - one
                    is_alike = (slots[slot, 0] == key) & (entry >> half == tag) & (entry != 0)
                    if is_alike & (tag & np.uint64(255) <= in_slot):
                        break
                    start, stop = edges[two * (first + piece)], edges[two * (first + piece) + one]
                    if is_alike and is_pooled_as(number, start, stop - start):
                        break
                    if entry == 0:
                        if found + 1 == len(ends):
                            return -1
                        number, found = np.uint64(found), found + 1
                        slots[slot, 0], slots[slot, 1] = key, tag << half | number + one
                        add_to_pool(number, start, stop - start)
                        break
                    slot = (slot + one) & mask
                pieces[np.uint64(done) + piece] = number
            done += np.int64(some)
    return found
