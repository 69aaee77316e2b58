"""The loops over bytes and tokens, compiled and free of the GIL so that a worker's threads share them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.bitmaps import BLOCK, address_of, in_range, padded_end
from gibbsflow_kernels import layout
from gibbsflow_kernels.caching import compiled

_OFFSET_TYPES = {pa.string(): np.int32, pa.large_string(): np.int64}

SMALL, CAPITAL, DIGIT, SYMBOL, FOREIGN = 1, 2, 4, 8, 16
"""The kinds of byte. All but the last are ASCII."""


def raw_bytes(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """`data` and `bounds`, such that string s is `data[bounds[s] : bounds[s + 1]]`. Null is empty."""
    text = text.fill_null("") if text.null_count else text
    if text.type not in _OFFSET_TYPES:
        text = text.cast(pa.large_string())
    _, bounds_buffer, data_buffer = text.buffers()
    bounds = np.frombuffer(bounds_buffer, _OFFSET_TYPES[text.type], text.offset + len(text) + 1)
    bounds = bounds[text.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)[bounds[0] : bounds[-1]]
    data.flags.writeable = False  # Numba would compile a second version for a writeable array.
    return data, np.subtract(bounds, bounds[0], dtype=np.int64)


def sizes_of(text: pa.Array) -> np.ndarray:
    """In bytes."""
    return np.diff(raw_bytes(text)[1])


def strings_of(bounds: np.ndarray, data: np.ndarray) -> pa.Array:
    """The reverse of `raw_bytes`."""
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data[: bounds[-1]])]
    return pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, buffers)


def as_lines(words: pa.Array) -> str:
    """One text, since a Python call for each word would keep the GIL from the other threads."""
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), "\n")[0].as_py())


def windows_of(data: np.ndarray) -> np.ndarray:
    """A view in which element i is the eight bytes from `data[i]` on, with the first as the lowest."""
    if len(data) < 16:  # Numba would compile a second version for a lone window, which is contiguous.
        data = np.frombuffer(data.tobytes().ljust(16, b"\0"), np.uint8)
    return np.ndarray(len(data) - 7, "<u8", data, strides=1)


def scratch(length: int, kind: type) -> np.ndarray:
    """As `np.empty`, from Arrow's pool. NumPy would have the system map and clear a large one each time."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(kind).itemsize), kind)


@compiled
def expand(
    offsets: np.ndarray,
    tokens: np.ndarray,
    word_types: int,
    parents: np.ndarray,
    numbers: np.ndarray,
    new_offsets: np.ndarray,
    new_tokens: np.ndarray,
) -> bool:
    """Replace token t by each `numbers[i]` whose `parents[i]` is t. Returns whether `new_tokens` had room.

    `new_tokens` is at least as long as `tokens`, so only a token that becomes several checks for room.
    """
    none, several = -1, -2
    only, first = np.empty(word_types, np.int32), np.empty(word_types, np.int32)
    only[:] = first[:] = none
    following = np.empty(len(parents), np.int32)  # With `first`, this links the numbers of each type.
    for i in range(len(parents) - 1, -1, -1):
        following[i], first[parents[i]] = first[parents[i]], i
        only[parents[i]] = numbers[i] if following[i] == none else several
    count = 0
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(at)])
            number = new_tokens[np.uint64(count)] = only[token]
            count += number >= 0  # A branch would be mispredicted at every other stop word.
            if number == several:
                link = first[token]
                while link != none:
                    if count + len(tokens) - at > len(new_tokens):
                        return False
                    new_tokens[count], link = numbers[link], following[link]
                    count += 1
        new_offsets[row + 1] = count
    return True


@compiled
def count_words(offsets: np.ndarray, tokens: np.ndarray, totals: np.ndarray) -> None:
    """Fill the zeroed `totals[word]` with its tokens, its documents, and (as scratch) its last row."""
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(at)])
            totals[token, 0] += 1
            totals[token, 1] += totals[token, 2] != row + 1
            totals[token, 2] = row + 1


@compiled
def tally(tokens: np.ndarray, counts: np.ndarray) -> None:
    """Add each token to its count. `np.bincount` would copy them, and hold the GIL."""
    for token in tokens:
        counts[np.uint32(token)] += 1


def kinds_in(text: pa.Array) -> np.ndarray:
    """For each string, the kinds of its bytes, as bits. Each of Arrow's tests of a kind takes longer."""
    data, bounds = raw_bytes(text)
    return _kinds_in(data, padded_end(data), bounds)


@compiled
def _kinds_in(data: np.ndarray, end: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    found = np.zeros(len(bounds) - 1, np.uint8)
    for row in range(len(found)):
        for at in range(bounds[row], bounds[row + 1], BLOCK):
            block = address_of(data, end, at)
            own = ~np.uint64(0) >> np.uint64(max(at + BLOCK - bounds[row + 1], 0))
            small, capital = in_range(block, ord("a"), ord("z")), in_range(block, ord("A"), ord("Z"))
            digit, foreign = in_range(block, ord("0"), ord("9")), in_range(block, 128, 255)
            symbol = ~(small | capital | digit | foreign)
            for place, bits in enumerate((small, capital, digit, symbol, foreign)):
                found[row] |= (bits & own != 0) << place
    return found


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


def cut_out(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The strings between these places in UTF-8 bytes. They ascend, and do not overlap."""
    return strings_of(np.column_stack([starts, ends]).ravel(), data).take(2 * np.arange(len(starts)))


def replace_rows(texts: pa.Array, rows: np.ndarray, new: pa.Array) -> pa.Array:
    """As `pc.replace_with_mask` for these ascending rows, but the others are not copied one at a time."""
    data, bounds = raw_bytes(texts)
    new_data, new_bounds = raw_bytes(new)
    sizes, replaced = np.diff(bounds), scratch(len(data) + len(new_data), np.uint8)
    sizes[rows] = np.diff(new_bounds)
    _splice(data, bounds[rows], bounds[rows + 1], new_data, new_bounds, replaced)
    return strings_of(layout.offsets(sizes), replaced).cast(texts.type)


def splice(texts: pa.Array, starts: np.ndarray, ends: np.ndarray, new: pa.Array) -> pa.Array:
    """The texts with `new` strings between these places of their `raw_bytes`. Null becomes empty."""
    data, bounds = raw_bytes(texts)
    new_data, new_bounds = raw_bytes(new)
    growth = layout.offsets(np.diff(new_bounds) - (ends - starts))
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
