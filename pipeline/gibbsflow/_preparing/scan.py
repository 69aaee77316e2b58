"""The loops over bytes and tokens, compiled and free of the GIL so that a worker's threads share them."""

import numpy as np
import pyarrow as pa

from gibbsflow_kernels.caching import compiled


def raw_bytes(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """`data` and `bounds`, such that string s is `data[bounds[s] : bounds[s + 1]]`. Null is empty."""
    text = (text.fill_null("") if text.null_count else text).cast(pa.large_string())
    _, bounds_buffer, data_buffer = text.buffers()
    bounds = np.frombuffer(bounds_buffer, np.int64, text.offset + len(text) + 1)[text.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)[bounds[0] : bounds[-1]]
    data.flags.writeable = False  # Numba would compile a second version for a writeable array.
    return data, bounds - bounds[0]


def split_pieces(text: pa.Array, separators: np.ndarray) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Split strings at the bytes flagged in `separators`, which are ASCII. Null is empty.

    Returns where each string's pieces start, each piece's number, and the distinct pieces.
    """
    data, bounds = raw_bytes(text)
    size = len(data)
    offsets = np.zeros(len(text) + 1, np.int64)
    pieces = np.empty((size + len(text)) // 2 + 1, np.int32)
    pool = np.empty(size + 8, np.uint8)
    windows = _windows(data if size >= 8 else np.pad(data, (0, 8))), _windows(pool)
    bits = min(size.bit_length() + 1, 19)
    while True:
        ends = np.empty((1 << bits) // 2 + 1, np.int64)
        found = _intern(data, bounds, separators, *windows, bits, offsets, pieces, pool, ends)
        if found >= 0:
            break
        bits += 2
    buffers = [None, pa.py_buffer(ends[: found + 1]), pa.py_buffer(pool[: ends[found]])]
    distinct = pa.Array.from_buffers(pa.large_string(), found, buffers)
    return offsets, pieces[: offsets[-1]], distinct.cast(pa.string())


def _windows(data: np.ndarray) -> np.ndarray:
    """A view in which element i is the eight bytes from `data[i]` on, with the first as the lowest."""
    windows = np.ndarray(len(data) - 7, "<u8", data, strides=1)
    windows.flags.writeable = False
    return windows


@compiled
def _find_edges(text: np.ndarray, separators: np.ndarray, edges: np.ndarray) -> int:
    """Fill `edges` with the start and the end of each piece, and return the number of pieces.

    The loop has no branch, as the processor would mispredict one at the end of nearly every word.
    """
    count, was_separator = np.uint64(0), True
    for at in range(len(text)):
        is_separator = separators[text[at]]
        edges[count] = at
        count += np.uint64(is_separator != was_separator)
        was_separator = is_separator
    edges[count] = len(text)
    return int(np.int64(count) + 1) // 2


@compiled
def _intern(
    data: np.ndarray,
    bounds: np.ndarray,
    separators: np.ndarray,
    windows: np.ndarray,
    pool_windows: np.ndarray,
    bits: int,
    offsets: np.ndarray,
    pieces: np.ndarray,
    pool: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Number the pieces through a hash table of 2^bits slots. Returns how many differ, or -1 if it fills.

    A slot holds a key, and the length beside the number. The key of up to 8 bytes is those bytes, so
    most pieces are never compared with the pool. Unsigned indices spare Numba's wrap-around checks.
    """
    slots, shift = np.zeros((1 << bits, 2), np.uint64), np.uint64(64 - bits)
    one, eight, half, full = np.uint64(1), np.uint64(8), np.uint64(32), np.uint64(64)
    mix, mask = np.uint64(0x9E3779B97F4A7C15), np.uint64(len(slots) - 1)
    last_window = np.uint64(len(windows) - 1)

    def key_of(start: np.uint64, length: np.uint64) -> np.uint64:
        near = min(start, last_window)  # The data's last bytes have no windows of their own.
        key = windows[near] >> eight * (start - near) << full - eight * min(length, eight)
        while length > eight:
            key = (key ^ key >> half) * mix ^ windows[start + length - eight]
            length -= eight
        return key

    def is_pooled_as(number: np.int64, start: np.uint64, length: np.uint64) -> np.bool_:
        first, left = np.uint64(ends[number]), length
        while left > eight and pool_windows[first + left - eight] == windows[start + left - eight]:
            left -= eight
        return left <= eight  # With equal ends, equal keys mean equal starts.

    longest = np.diff(bounds).max() if len(bounds) > 1 else 0
    edges, keys = np.empty(longest + 1, np.uint64), np.empty(longest // 2 + 1, np.uint64)
    ends[0] = found = count = 0
    for row in range(len(bounds) - 1):
        base = np.uint64(bounds[row])
        in_row = _find_edges(data[bounds[row] : bounds[row + 1]], separators, edges)
        for piece in range(in_row):
            keys[piece] = key_of(base + edges[2 * piece], edges[2 * piece + 1] - edges[2 * piece])
        for piece in range(in_row):
            key, start = keys[piece], base + edges[2 * piece]
            length = edges[2 * piece + 1] - edges[2 * piece]
            slot = (key ^ key >> half) * mix >> shift
            while True:
                entry = slots[slot, 1]
                number = np.int64(entry & np.uint64(0xFFFFFFFF))
                if slots[slot, 0] == key and entry >> half == length:
                    if length <= eight or is_pooled_as(number, start, length):
                        break
                elif entry == 0:
                    if found + 1 == len(ends):
                        return -1
                    number, found = np.int64(found), found + 1
                    slots[slot, 0], slots[slot, 1] = key, (length << half) | np.uint64(number)
                    ends[found] = ends[number] + np.int64(length)
                    for i in range(length):
                        pool[ends[number] + np.int64(i)] = data[start + np.uint64(i)]
                    break
                slot = (slot + one) & mask
            pieces[count] = number
            count += 1
        offsets[row + 1] = count
    return found


@compiled
def expand(
    offsets: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    new_offsets: np.ndarray,
    new_tokens: np.ndarray,
) -> None:
    """Replace token t by `targets[starts[t] : starts[t + 1]]`, which may be none or several.

    `targets` and `new_tokens` have a spare last element, so that the first write needs no branch.
    """
    count = 0
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(at)])
            start = starts[token]
            many = starts[token + np.uint32(1)] - start
            new_tokens[np.uint64(count)] = targets[np.uint32(start)]
            if many > 1:
                for i in range(1, many):
                    new_tokens[count + i] = targets[start + i]
            count += many
        new_offsets[row + 1] = count


@compiled
def count_words(offsets: np.ndarray, tokens: np.ndarray, totals: np.ndarray) -> None:
    """Fill the zeroed `totals[word]` with its tokens, its documents, and (as scratch) its last row."""
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(at)])
            totals[token, 0] += 1
            totals[token, 1] += totals[token, 2] != row + 1
            totals[token, 2] = row + 1


def hash_strings(text: pa.Array, seed: int = 0) -> np.ndarray:
    """A 64-bit hash of each string."""
    return _hash_bytes(*raw_bytes(text), np.uint64(seed))


@compiled
def _hash_bytes(data: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> np.ndarray:
    mix, half, eight = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(8)
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(hashes)):
        start, stop = bounds[row], bounds[row + 1]
        rest = stop - (stop - start) % 8
        state, last = (seed * mix ^ np.uint64(stop - start)) * mix, np.uint64(1)
        for block in data[start:rest].view(np.uint64):
            state = (state ^ state >> half ^ block) * mix
        for at in range(rest, stop):
            last = last << eight | np.uint64(data[at])
        state = (state ^ state >> half ^ last) * mix
        hashes[row] = (state ^ state >> half) * mix
    return hashes


@compiled
def hash_lists(offsets: np.ndarray, items: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each list, in which item i stands for `values[i]`."""
    mix, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = mix
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ values[np.uint32(items[np.uint64(at)])]) * mix
            state ^= state >> half
        hashes[row] = state
    return hashes
