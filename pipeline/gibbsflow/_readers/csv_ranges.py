"""Cutting a large CSV file into ranges of whole records, without reading it from the start.

A line begins either a record or inside a quoted field. Both readings are followed through a small window, and
the file is cut where they agree that a record ends. A reading that breaks the rules of quoting has no say: if
it is the true one, the range before the cut is refused, as the whole file would be. So no cut is a guess.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from upath import UPath

from gibbsflow._readers import BATCH_BYTES, partition_bytes
from gibbsflow._readers.dialect import Dialect
from gibbsflow._readers.opening import open_bytes
from gibbsflow._readers.quotes import scan_quotes
from gibbsflow._readers.streams import Block, can_split, read_block

WINDOW_BYTES = 2**18
LONGEST_RANGE = 8  # in batches. One thread tokenises a range, but a stream feeds all of a worker's.


def record_ranges(path: UPath, encoding: str, dialect: Dialect, header_bytes: int) -> list[tuple[int, int]]:
    """The start and stop of ranges that cover the file, or none if it is better read as one stream."""
    if dialect.quoting == "backslash" or not can_split(path, encoding):
        return []
    size = path.stat().st_size
    step = partition_bytes(size, BATCH_BYTES)
    if not (offsets := range(len(BOM_UTF8) + header_bytes + step, size, step)):
        return []
    with ThreadPoolExecutor(16) as pool:  # Each window may be a round trip to an object store.
        cuts = set(filter(None, pool.map(partial(_record_end, path, dialect), offsets)))
    ranges = list(pairwise(sorted({0, *cuts, size})))
    longest = max(stop - start for start, stop in ranges)
    return ranges if longest <= LONGEST_RANGE * BATCH_BYTES else []


def _record_end(path: UPath, dialect: Dialect, offset: int) -> int | None:
    """A place in the window at `offset` where a record is certain to end with a line feed."""
    with open_bytes(path) as file:
        file.seek(offset)
        window = file.read(WINDOW_BYTES)
    start = window.find(b"\n") + 1
    lines = window[start : window.rfind(b"\n") + 1]
    ends = {len(lines)} if dialect.quoting == "none" else set(_last_ends(lines, dialect.delimiter))
    end = ends.pop() if len(ends) == 1 else 0
    return offset + start + end if lines[:end].endswith(b"\n") else None


def _last_ends(lines: bytes, delimiter: str) -> Iterator[int]:
    """Where the last whole record ends, or 0, for each reading that keeps to the rules."""
    for opening in (b"", b'"'):
        end, _, broken = scan_quotes(np.frombuffer(opening + lines, np.uint8), ord(delimiter))
        if broken < 0:
            yield max(end - len(opening), 0)


def range_blocks(path: UPath, start: int, stop: int) -> Iterator[Block]:
    step = 2 * (BATCH_BYTES + WINDOW_BYTES)  # A range between neighbouring windows is one block.
    return (read_block(path, at, min(at + step, stop)) for at in range(start, stop, step))
