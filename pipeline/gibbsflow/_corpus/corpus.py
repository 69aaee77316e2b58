"""A prepared corpus on disk."""

from typing import NamedTuple

import pyarrow as pa
from upath import UPath

from gibbsflow._storage.files import Location, locate, read_manifest, read_table


class Part(NamedTuple):
    """One file of `documents/`: columns `id`, `words` (list of int32) and the kept ones."""

    path: UPath
    documents: int
    tokens: int


class Corpus:
    """Documents as lists of word ids, read from disk as they are needed."""

    def __init__(self, path: Location) -> None:
        self.path = locate(path)
        self._manifest = read_manifest(self.path, "corpus")
        self._parts = [
            Part(self.path / "documents" / part["name"], part["documents"], part["tokens"])
            for part in self._manifest["parts"]
        ]

    def __len__(self) -> int:
        return self._manifest["documents"]

    @property
    def tokens(self) -> int:
        """The number of tokens in all documents."""
        return self._manifest["tokens"]

    @property
    def vocabulary(self) -> pa.Table:
        """`word_id`, `word`, `count` and `documents`, a row for each word, in id order."""
        return read_table(self.path / "vocabulary.parquet")
