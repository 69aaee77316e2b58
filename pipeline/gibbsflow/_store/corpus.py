"""A prepared corpus's files."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError, Replaced
from gibbsflow._locations import Location, locate
from gibbsflow._outages import is_file
from gibbsflow._store.files import make_folder, read_schema, read_table, reporting_damage
from gibbsflow._store.manifests import CorpusManifest

ORIGINAL_ROW = "__row__"
"""The column of `copied/` that says which of the part's documents a copy repeats."""


class Part(NamedTuple):
    """One file of `documents/`: columns `id`, `words` (list of int32), `unknown` and the kept ones.

    `unknown` counts the tokens that the vocabulary lacks. Releases before 0.3 did not write it.
    """

    path: UPath
    documents: int
    tokens: int
    copies: UPath | None = None
    """The file that marks the documents which --dedupe keeps from training, if the part has any."""
    first: int = 0
    """The number of its first document in the corpus."""
    expired: np.ndarray | None = None
    """The documents that a window keeps from training, if there are any."""
    copied: UPath | None = None
    """The file with the kept columns of its documents' copies, if --dedupe found any."""


@dataclass(frozen=True)
class StoredCorpus:
    """A corpus's folder, and the manifest that it had when it was opened."""

    path: UPath
    manifest: CorpusManifest

    @classmethod
    def open(cls, location: Location) -> Self:
        """`location` is a corpus, or the folder of a `run`, which has one inside."""
        path = locate(location)
        if not is_file(path / "corpus.json") and is_file(path / "corpus" / "corpus.json"):
            path /= "corpus"
        return cls(path, CorpusManifest.read(path))

    @property
    def documents(self) -> int:
        return self.manifest.documents

    @property
    def tokens(self) -> int:
        return self.manifest.tokens

    @property
    def words(self) -> int:
        return self.manifest.words

    @cached_property
    def parts(self) -> list[Part]:
        entries = self.manifest.parts
        firsts = accumulate((each.documents for each in entries), initial=0)
        return [
            Part(
                self.path / "documents" / each.name,
                each.documents,
                each.tokens,
                self.path / "copies" / each.name if each.copy_tokens else None,
                first,
                copied=self.path / "copied" / each.name if each.is_copied else None,
            )
            for each, first in zip(entries, firsts, strict=False)
        ]

    @cached_property
    def vocabulary(self) -> pa.Table:
        """`word_id`, `word`, `count` and `documents`, a row for each word, in id order."""
        return read_table(self.path / "vocabulary.parquet")

    @property
    def test(self) -> Self | None:
        """The documents that `test_fraction` set aside, in this corpus's word ids."""
        return self.open(self.path / "test") if self.manifest.test_documents else None

    def check_unchanged(self) -> None:
        if CorpusManifest.read(self.path).fingerprint != self.manifest.fingerprint:
            raise Replaced(f"The corpus at {self.path} was replaced while it was read. Run the job again.")

    def read_rows(self, rows: range, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The documents at the ascending `rows`, by default without `unknown`.

        Only the row groups that hold one of them are read.
        """
        for part in self.parts:
            if _within(rows, part.first, part.first + part.documents):
                yield from _read_row_groups(part, rows, columns)

    def read_excerpts(self, part: Part, rows: np.ndarray) -> Iterator[pa.Table]:
        """The `excerpt` of each of a part's ascending `rows`, which count from its own start."""
        excerpts = part._replace(path=self.path / "excerpts" / part.path.name, first=0)
        return _read_row_groups(excerpts, rows.tolist(), None)

    def spread_rows(self, most: int, columns: list[str]) -> pa.Table:
        """Up to so many documents, evenly spaced. Which they are does not depend on the part files."""
        return pa.concat_tables(self.read_rows(range(0, self.documents, -(-self.documents // most)), columns))


def _within(rows: Sequence[int], start: int, stop: int) -> Sequence[int]:
    """Those of the ascending `rows` that are at least `start` and below `stop`."""
    return rows[bisect_left(rows, start) : bisect_left(rows, stop)]


def _read_row_groups(part: Part, rows: Sequence[int], columns: list[str] | None) -> Iterator[pa.Table]:
    first = part.first
    with reporting_damage(part.path), part.path.open("rb") as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        if parquet.metadata.num_rows != part.documents:
            raise OSError(f"it should have {part.documents:,} rows")
        columns = columns or [name for name in parquet.schema_arrow.names if name != "unknown"]
        for group in range(parquet.num_row_groups):
            size = parquet.metadata.row_group(group).num_rows
            if wanted := _within(rows, first, first + size):
                table = parquet.read_row_group(group, columns, use_threads=False)
                yield table if len(wanted) == size else table.take(np.subtract(wanted, first))
            first += size


def read_part(part: Part, columns: list[str] | None = None) -> pa.Table:
    """A whole part file, which must have as many documents as the manifest says."""
    table = read_table(part.path, columns)
    if len(table) != part.documents:
        raise _not_as_listed(part)
    return table


def read_encoded(part: Part, columns: list[str] | None = None) -> pa.Table:
    """As `read_part`, and always with `unknown`. That is zero where it is not stored."""
    if columns and "unknown" in read_schema(part.path).names:
        columns = [*columns, "unknown"]
    table = read_part(part, columns)
    if "unknown" in table.column_names:
        return table
    return table.add_column(min(2, table.num_columns), "unknown", pa.array(np.zeros(len(table), np.int32)))


def read_with_copies(part: Part, column: str) -> tuple[np.ndarray, pa.Table]:
    """A kept column's cells, followed by those of the documents' copies, and the row that each counts for."""
    rows, table = np.arange(part.documents), read_part(part, [column])
    if part.copied is None or column == "id":
        return rows, table
    copies = read_table(part.copied, [ORIGINAL_ROW, column])
    return np.append(rows, copies[ORIGINAL_ROW].to_numpy()), pa.concat_tables(
        [table, copies.select([column])]
    )


def read_part_words(part: Part, words: int) -> tuple[np.ndarray, np.ndarray]:
    """What training sees: the documents' lengths, and their word ids end to end. Copies and expired
    documents are empty.

    `words` is the vocabulary's size.
    """
    lengths, ids = unpack_words(read_part(part, ["words"])["words"], words, part.path)
    if len(ids) != part.tokens:
        raise _not_as_listed(part)
    lengths, ids = without_copies(part, lengths, ids)
    return (lengths, ids) if part.expired is None else emptied(part.expired, lengths, ids)


def without_copies(part: Part, lengths: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A part's lengths and word ids, with the documents that --dedupe marked as copies left empty."""
    if part.copies is None:
        return lengths, ids
    return emptied(read_part(part._replace(path=part.copies))["copy"].to_numpy(), lengths, ids)


def emptied(unwanted: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lengths and the tokens of some documents, with the `unwanted` ones left empty."""
    return np.where(unwanted, 0, lengths), tokens[np.repeat(~unwanted, lengths)]


def _not_as_listed(part: Part) -> InputError:
    return InputError(f"{part.path} is not the file that corpus.json lists. Prepare the corpus again.")


def unpack_words(lists: pa.ChunkedArray, words: int, place: object) -> tuple[np.ndarray, np.ndarray]:
    """The lengths and the ids of a `words` column. `place` names it in errors.

    The kernels index arrays by word id without a check, so every id must come through here first.
    """
    column = lists.combine_chunks() if lists.num_chunks != 1 else lists.chunk(0)
    if column.type.id != pa.list_(pa.int32()).id or column.type.value_type != pa.int32():
        raise InputError(f"{place} holds words of type {column.type}, not lists of int32. Prepare it again.")
    flat = column.flatten()
    ids = (flat.fill_null(-1) if flat.null_count else flat).to_numpy()
    unsigned = ids.view(np.uint32)  # A negative id becomes a huge one, so one comparison finds both.
    if len(ids) and unsigned.max() >= words:
        raise InputError(
            f"{place} holds word id {ids[unsigned.argmax()]}, and the vocabulary has {words:,} "
            "words. It was built on another vocabulary: prepare it again."
        )
    return np.diff(column.offsets.to_numpy()).astype(np.int64), ids


def copy_vocabulary(corpus: UPath, target: UPath) -> None:
    """Give a test split or a model the corpus's words, and the files that say how its text was treated."""
    make_folder(target / "text")
    text_files = [f"text/{path.name}" for path in (corpus / "text").iterdir()]
    for name in ["vocabulary.parquet", *text_files]:
        (target / name).write_bytes((corpus / name).read_bytes())
