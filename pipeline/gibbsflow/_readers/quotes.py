"""The loop over the bytes of a CSV file, compiled and free of the GIL."""

import numpy as np

from gibbsflow_kernels.caching import compiled

_QUOTE, _LINE_FEED, _RETURN, _SPACE, _BACKSLASH = b'"\n\r \\'
_STRIDE = 32  # bytes


@compiled
def scan_quotes(data: np.ndarray, delimiter: int) -> tuple[int, int, int]:
    """Follow the quoting of CSV bytes that begin a record.

    Returns the end of the last whole record, the start of a quoted field still open at the end, and
    the start of the first one that runs on past its closing quote, if it spans lines or a backslash comes
    before that quote (or -1s).
    """

    def next_quote(at: int) -> int:
        while at + _STRIDE <= len(data):
            has_quote = False
            for step in range(_STRIDE):  # The compiler makes this one comparison of vectors.
                has_quote |= data[np.uint64(at + step)] == np.uint8(_QUOTE)
            if has_quote:
                break
            at += _STRIDE
        while at < len(data) and data[np.uint64(at)] != _QUOTE:
            at += 1
        return at

    end, at, broken = 0, 0, -1
    while at < len(data):
        if data[at] == _QUOTE:
            opened, at = at, next_quote(at + 1)
            while at + 1 < len(data) and data[at + 1] == _QUOTE:
                at = next_quote(at + 2)
            if at >= len(data):
                return end, opened, broken
            at += 1
            runs_on = at < len(data) and data[at] >= _SPACE and data[at] != delimiter
            if broken < 0 and runs_on:
                spans = False
                for inside in range(opened, at):
                    spans |= data[inside] == _LINE_FEED
                if (spans and data[at] != _SPACE) or data[at - 2] == _BACKSLASH:
                    broken = opened
        while at < len(data) and data[at] != delimiter and data[at] != _LINE_FEED and data[at] != _RETURN:
            at += 1
        if at < len(data) and data[at] != delimiter:
            end = at + 1
        at += 1
    return end, -1, broken
