"""A prepared corpus on disk."""

import operator
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._storage.files import Location, locate, make_folder, read_manifest, read_table


class Part(NamedTuple):
    """One file of `documents/`: columns `id`, `words` (list of int32) and the kept ones."""

    path: UPath
    documents: int
    tokens: int


class Corpus:
    """A sequence of documents, each an array of word ids, read from disk as they are needed."""

    def __init__(self, path: Location) -> None:
        self.path = locate(path)
        self._manifest = read_manifest(self.path, "corpus")
        self._parts = [
            Part(self.path / "documents" / part["name"], part["documents"], part["tokens"])
            for part in self._manifest["parts"]
        ]

    def __repr__(self) -> str:
        sizes = f"{len(self):,} documents, {self.tokens:,} tokens, {self._manifest['words']:,} words"
        return f"<Corpus at {self.path}: {sizes}>"

    def __len__(self) -> int:
        return self._manifest["documents"]

    @property
    def tokens(self) -> int:
        """The number of tokens in all documents."""
        return self._manifest["tokens"]

    @cached_property
    def vocabulary(self) -> pa.Table:
        """`word_id`, `word`, `count` and `documents`, a row for each word, in id order."""
        return read_table(self.path / "vocabulary.parquet")

    @property
    def test(self) -> "Corpus | None":
        """The documents that `test_fraction` set aside, in this corpus's word ids."""
        return Corpus(self.path / "test") if self._manifest.get("test_documents") else None

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> list[np.ndarray]: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | list[np.ndarray]:
        if not isinstance(index, slice):
            if not -len(self) <= (row := operator.index(index)) < len(self):
                raise IndexError(f"There is no document {row:,}: the corpus has {len(self):,}.")
            return self[row : row + 1 or None][0]
        rows = range(len(self))[index]
        tables = self._read(rows if rows.step > 0 else rows[::-1], ["words"])
        return [words for table in tables for words in _arrays(table)][:: 1 if rows.step > 0 else -1]

    def __iter__(self) -> Iterator[np.ndarray]:
        for table in self._read(range(len(self)), ["words"]):
            yield from _arrays(table)

    def decode(self, word_ids: Iterable[int]) -> list[str]:
        """The words that the ids stand for."""
        ids = pa.array(word_ids)
        try:
            return self.vocabulary["word"].take(ids).to_pylist() if len(ids) else []
        except (pa.ArrowIndexError, pa.ArrowNotImplementedError):
            last = len(self.vocabulary) - 1
            raise InputError(f"decode takes one document's word ids, from 0 to {last:,}.") from None

    def batches(self, size: int | None = None, *, tokens: int | None = None) -> Iterator[pa.Table]:
        """Tables of `id`, `words` and the kept columns, in order.

        Each has as many documents as fit in `size` documents and in `tokens` tokens. A document that
        is longer than `tokens` comes alone.
        """
        limits = [operator.index(limit) for limit in (size, tokens) if limit is not None]
        if min(limits, default=0) < 1:
            raise InputError("batches needs a size or a number of tokens, of 1 or more.")
        return _batches(self._read(range(len(self)), None), size or len(self), tokens or self.tokens)

    def _read(self, rows: range, columns: list[str] | None) -> Iterator[pa.Table]:
        """The ascending `rows`, from only the row groups that hold any."""
        first = 0
        for part in self._parts:
            if _within(rows, first, first + part.documents):
                yield from _read_part(part, rows, first, columns)
            first += part.documents


def _within(rows: range, start: int, stop: int) -> range:
    return rows[len(range(rows.start, start, rows.step)) : len(range(rows.start, stop, rows.step))]


def _read_part(part: Part, rows: range, first: int, columns: list[str] | None) -> Iterator[pa.Table]:
    try:
        with part.path.open("rb") as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            if parquet.metadata.num_rows != part.documents:
                raise OSError(f"it should have {part.documents:,} rows")
            for group in range(parquet.num_row_groups):
                size = parquet.metadata.row_group(group).num_rows
                if wanted := _within(rows, first, first + size):
                    table = parquet.read_row_group(group, columns, use_threads=False)
                    taken = np.arange(wanted.start, wanted.stop, wanted.step) - first
                    yield table if len(wanted) == size else table.take(taken)
                first += size
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{part.path} is missing or damaged ({error}). Restore it, or make it again."
        ) from None


def _arrays(table: pa.Table) -> list[np.ndarray]:
    return list(table["words"].to_numpy())


def _batches(tables: Iterator[pa.Table], size: int, budget: int) -> Iterator[pa.Table]:
    """A batch stays open until the next document does not fit, so it may span tables."""
    held: list[pa.Table] = []
    documents = tokens = 0
    for table in tables:
        ends = np.concatenate([[0], np.cumsum(pc.list_value_length(table["words"]))])
        start = 0
        while start < len(table):
            fitting = int(np.searchsorted(ends, ends[start] + budget - tokens, side="right")) - 1
            stop = max(min(fitting, start + size - documents), start + (not documents))
            held.append(table[start:stop])
            documents, tokens = documents + stop - start, tokens + int(ends[stop] - ends[start])
            if (start := stop) < len(table):
                yield pa.concat_tables(held)
                held, documents, tokens = [], 0, 0
    if held:
        yield pa.concat_tables(held)


def copy_vocabulary(corpus: UPath, target: UPath) -> None:
    """Give a test split or a model the corpus's words, and what prepared its text."""
    make_folder(target / "text")
    for name in ["vocabulary.parquet", *(f"text/{path.name}" for path in (corpus / "text").iterdir())]:
        (target / name).write_bytes((corpus / name).read_bytes())
