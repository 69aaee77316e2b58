"""Cutting text files into blocks of whole lines."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._formats.readers import BATCH_BYTES, Partition
from gibbsflow._formats.readers.limits import MAX_RECORD_BYTES
from gibbsflow._formats.readers.opening import (
    compression,
    has_ranges,
    open_bytes,
    open_stored,
    open_utf8,
    undecodable,
)

_LINE_PIECE = 2**20


class Block(NamedTuple):
    """Whole lines of a file as UTF-8, with no byte-order mark. `data` may be empty."""

    path: UPath
    data: bytes
    offset: int  # where it starts in the file; 0 marks the first block
    lines_before: int | None  # None when the block was read from an offset

    def place(self, index: int) -> str:
        """ "FILE, line N" for the block's line `index`, from 0. It may read the file: use it for errors."""
        before = self.lines_before
        if before is None:
            with open_stored(self.path, in_order=True) as file:
                sizes = (min(BATCH_BYTES, self.offset - at) for at in range(0, self.offset, BATCH_BYTES))
                before = sum(file.read(size).count(b"\n") for size in sizes)
        return f"{self.path}, line {before + index + 1}"

    def place_of(self, byte: int) -> str:
        return self.place(self.data.count(b"\n", 0, byte))

    def spliced(self, before: bytes, skip: int) -> "Block":
        """The block with the bytes that came just `before` it, or without its first `skip`."""
        lines = self.lines_before
        if lines is not None:
            lines += self.data.count(b"\n", 0, skip) - before.count(b"\n")
        return Block(self.path, before + self.data[skip:], self.offset + skip - len(before), lines)

    def text(self) -> pa.Array:
        """The block as an array of one string, checked to be UTF-8 without a copy."""
        ends = pa.array([0, len(self.data)], pa.int64()).buffers()[1]
        raw = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(self.data)])
        try:
            return raw.cast(pa.large_string())
        except pa.ArrowInvalid:
            try:
                self.data.decode()
            except UnicodeDecodeError as error:
                raise undecodable(self.place_of(error.start), "utf-8") from None
            raise

    def lines(self) -> pa.Array:
        """A string for each line, blank ones included, without its LF or CRLF."""
        lines = pc.split_pattern(self.text(), "\n").flatten()
        if not self.data or self.data.endswith(b"\n"):
            lines = lines[:-1]
        return pc.ascii_rtrim(lines, "\r").cast(pa.string())


def check_text(block: Block) -> Block:
    """Refuse a damaged or binary file. In free text, its only sign is zero bytes that are close together."""
    if b"\0" in block.data and (zeros := re.search(rb"(?s)\x00.?\x00", block.data)):
        raise InputError(
            f"{block.place_of(zeros.start())} has zero bytes.",
            "The file is corrupt or binary, or needs --encoding.",
        )
    return block


def _first_block(data: bytes) -> bytes:
    """A file's first block, less any byte-order mark. Lines may end in CR alone, if none ends in LF."""
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _rest_of_line(file: IO[bytes], so_far: Block) -> bytes:
    """What follows `so_far` in the file, up to the end of a line."""
    pieces, size = [], len(so_far.data) - so_far.data.rfind(b"\n") - 1
    while piece := file.readline(_LINE_PIECE):
        pieces.append(piece)
        if (size := size + len(piece)) - piece.endswith(b"\n") > MAX_RECORD_BYTES:
            raise InputError(
                f"{so_far.place_of(len(so_far.data))} is longer than the limit of {MAX_RECORD_BYTES:,} "
                "bytes.",
                "Break it into several documents, with a line feed after each.",
            )
        if piece.endswith(b"\n"):
            break
    return b"".join(pieces)


def read_head(path: UPath, encoding: str, size: int) -> Block:
    """The whole lines in the first `size` bytes, or the start of the first line if it is longer."""
    with open_utf8(path, encoding, in_order=not has_ranges(path)) as file:
        data = file.read(size + 1)
    if len(data) > size:
        end = data.rfind(b"\n", 0, size) + 1
        data = data[:end] if end else data[:size].decode(errors="ignore").encode()  # A letter may be cut.
    return Block(path, _first_block(data), 0, 0)


def stream_blocks(path: UPath, encoding: str, size: int | None = None) -> Iterator[Block]:
    """Read the file from its start, in blocks of about `size` bytes."""
    offset = lines = 0
    size = size or BATCH_BYTES
    with open_utf8(path, encoding, in_order=True) as file:
        while data := file.read(size):
            # Unlike + and `count`, `join` and NumPy let other threads run.
            data = b"".join([data, _rest_of_line(file, Block(path, data, offset, lines))])
            yield Block(path, data if offset else _first_block(data), offset, lines)
            offset += len(data)
            lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def read_block(path: UPath, start: int, stop: int) -> Block:
    """The lines that begin in bytes `start` to `stop` of an uncompressed UTF-8 file."""
    with open_bytes(path) as file:
        if start:
            file.seek(start - 1)
            start += len(file.readline(stop - start + 1)) - 1
        data = file.read(stop - start)
        if data and not data.endswith(b"\n"):
            data += _rest_of_line(file, Block(path, data, start, None))
    return Block(path, data, start, None) if start else Block(path, _first_block(data), 0, 0)


def can_split(path: UPath, encoding: str) -> bool:
    """Whether `read_block` can read the file."""
    return encoding == "utf-8" and not compression(path) and has_ranges(path)


def line_partitions(path: UPath, encoding: str, parse: Callable[[Block], pa.Table]) -> list[Partition]:
    """Partitions that give every line of the file, once and in order, to the picklable `parse`."""
    if not can_split(path, encoding):
        return [partial(_parse_stream, parse, path, encoding)]
    starts = range(0, path.stat().st_size, BATCH_BYTES)
    return [partial(_parse_range, parse, path, start, start + BATCH_BYTES) for start in starts]


def _parse_stream(parse: Callable[[Block], pa.Table], path: UPath, encoding: str) -> Iterator[pa.Table]:
    return map(parse, stream_blocks(path, encoding))


def _parse_range(parse: Callable[[Block], pa.Table], path: UPath, start: int, stop: int) -> list[pa.Table]:
    block = read_block(path, start, stop)
    return [parse(block)] if block.data else []
