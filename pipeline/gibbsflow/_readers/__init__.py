"""Files and tables of documents, as Arrow batches. A format is one module, and a line in `_sources.FORMATS`.

The module has a function `read(paths: list[UPath], reading: Reading) -> Source`. It runs on the
client before any cluster starts, so it reads headers and sizes but no bodies, and raises
`InputError` for whatever it can already see to be wrong. `paths` are existing files in input order.

A partition is a picklable callable (such as a `functools.partial`) that runs on a worker and yields
Arrow tables, a row for each document. Aim at `BATCH_BYTES` of input, or 4 M tokens, a table. What
can be read from an offset is many partitions of one table each; a stream, such as a compressed
file, is one partition that yields many. A table has exactly one of these columns:

    text     string         raw text: tokenised, stop-listed and pruned by default
    tokens   list<string>   words that the user chose: taken as they are
    ids      list<int32>    word ids from 0, one for each token: they keep their numbers

It may have `id` (the default is the row number), and it has the columns in `reading.keep_column`,
which are checked by the caller. Every table of a source has the same columns.

Helpers: `opening.py` opens files, `streams.py` splits them, and `packing.py` joins small ones;
`counts.py` turns counts into `ids`; `wordlist.py` reads a vocabulary file; `limits.py` has the limits.
`--vocabulary` is applied by the caller: a reader only looks for the format's own vocabulary when that
setting is absent.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
from upath import UPath

BATCH_BYTES = 16 * 2**20

_LARGE_INPUT = 128 * BATCH_BYTES
_LARGE_PARTITION = 30 * 2**20  # From 32 MiB on, the C library has the system clear new memory for each block.

Partition = Callable[[], Iterable[pa.Table]]


class Source(NamedTuple):
    partitions: Sequence[Partition]
    vocabulary: Sequence[str] | None = None  # the names of `ids`
    words: int | None = None  # how many `ids` there are, if stated; else the largest, plus one
    also_read: Sequence[UPath] = ()  # files besides `paths` that the result depends on
    kind: str | None = None  # text, tokens or ids; if neither stated nor implied, the first table is read
    shape: tuple[int, int] | None = None  # documents and words, if it is a matrix of counts
    untyped: bool = False  # ids and kept columns are text that may stand for numbers or dates


def partition_bytes(input_bytes: int, usual: int) -> int:
    """A large input has larger partitions, since each table handles its distinct words anew."""
    return _LARGE_PARTITION if input_bytes >= _LARGE_INPUT else usual
