"""Files and tables of documents, as Arrow batches. A format is one module, and a line in `registry.FORMATS`.

The module has a function `read(paths: list[UPath], reading: Reading) -> InputSource`. It runs on the
client before any cluster starts, so it reads headers and sizes but no bodies, and raises
`InputError` for whatever it can already see to be wrong. `paths` are existing files in input order.
`each_file` makes such a function from one that reads a single file.

A partition is a picklable callable (such as a `functools.partial`) that runs on a worker and yields
Arrow tables, a row for each document. Aim at `BATCH_BYTES` of input, or 4 M tokens, a table. What
can be read from an offset is many partitions of one table each; a stream, such as a compressed
file, is one partition that yields many. A table has exactly one of these columns:

    text     string         raw text: tokenised, stop-listed and pruned by default
    tokens   list<string>   words that the user chose: taken as they are
    ids      list<int32>    word ids from 0, one for each token: they keep their numbers

It may have `id` (the default is the row number), and it has the columns in `reading.keep_column`, each
under its `kept_name`, which are checked by the caller. Every table of a source has the same columns.
A prepared corpus also has `unknown`, the number of tokens that each document has lost to its vocabulary.

Helpers: `opening.py` opens files, `streams.py` splits them, and `packing.py` joins small ones;
`counts.py` turns counts into `ids`; `wordlist.py` reads a vocabulary file; `limits.py` has the limits.
`--vocabulary` is applied by the caller: a reader only looks for the format's own vocabulary when that
setting is absent.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._settings.reading import Reading

BATCH_BYTES = 16 * 2**20

_LARGE_INPUT = 128 * BATCH_BYTES
_LARGE_PARTITION = 30 * 2**20  # From 32 MiB on, malloc maps and zeroes fresh memory for each block.

SCANS = b"scans"
"""The key, in a table's metadata, of a JSON list: the ids of its documents whose pages have no text."""

Partition = Callable[[], Iterable[pa.Table]]
TextColumns = tuple[UPath, tuple[str, ...]]
"""A file, and the names of the columns that hold its text."""


@dataclass(frozen=True)
class CountedPartition:
    """A partition whose file states how many rows it has."""

    read: Partition
    rows: int

    def __call__(self) -> Iterable[pa.Table]:
        return self.read()


class InputSource(NamedTuple):
    """What a reader returns: the partitions, and what is known before any of them is read."""

    partitions: Sequence[Partition]
    vocabulary: Sequence[str] | None = None  # the names of `ids`
    words: int | None = None  # how many `ids` there are, if stated; else the largest, plus one
    also_read: Sequence[UPath] = ()  # files besides `paths` that the result depends on
    kind: str | None = None  # text, tokens or ids; if neither stated nor implied, the first table is read
    shape: tuple[int, int] | None = None  # documents and words, if it is a matrix of counts
    untyped: bool = False  # ids and kept columns are text that may stand for numbers or dates
    rowless: Sequence[UPath] = ()  # those of `paths` that hold no rows
    open_ended: bool = False  # a file that is cut inside its last record is still valid
    texts: TextColumns | None = None  # for one of its files, if they are tables


def each_file(
    read_one: Callable[[UPath, Reading], InputSource],
) -> Callable[[list[UPath], Reading], InputSource]:
    """A reader of several files as one source, if a word id means the same in all of them."""

    def read(paths: list[UPath], reading: Reading) -> InputSource:
        sources = [read_one(path, reading) for path in paths]
        for path, source in zip(paths, sources, strict=True):
            if source.vocabulary != sources[0].vocabulary:
                raise InputError(
                    f"{paths[0]} and {path} have different vocabularies.",
                    "Prepare them one at a time, or name the one that they share with --vocabulary.",
                )
        stated = [source.words for source in sources if source.words is not None]
        return sources[0]._replace(
            partitions=[partition for source in sources for partition in source.partitions],
            words=max(stated) if len(stated) == len(sources) else None,
            also_read=list(dict.fromkeys(file for source in sources for file in source.also_read)),
        )

    return read


def partition_bytes(input_bytes: int, usual: int) -> int:
    """A large input gets larger partitions, because every table pays again for each distinct word."""
    return _LARGE_PARTITION if input_bytes >= _LARGE_INPUT else usual
