"""Documents between the stages of preparing: tokens that point into a small vocabulary of their own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.text.numbering import number_values
from gibbsflow._preparing.text.scan import count_words, expand, hash_lists, hash_strings, scratch, tally
from gibbsflow_kernels import layout

EXCERPT, EXCERPT_LENGTH = "__excerpt__", 300
"""The start of each text, for the report, and its length in characters."""
COPY = "__copy__"
ROW = "__row__"
"""A row's number in the input, once --sample has taken other rows away."""
TEXT = "__text__"
"""The stripped text, which is carried along until --embed has computed its vector."""


@dataclass(frozen=True)
class TokenBatch:
    """Document d is `word_types[tokens[offsets[d] : offsets[d + 1]]]`, and row d of each of `columns`.

    `word_types` are the batch's distinct words. Folding, stemming and the like are done on those, so
    each token costs only one look-up.
    """

    offsets: np.ndarray  # int64, from 0
    tokens: np.ndarray  # int32
    word_types: pa.Array  # distinct strings, or the input's own word ids
    columns: dict[str, pa.Array]  # `id`, the kept columns, EXCERPT, COPY and TEXT, where there are any

    @classmethod
    def from_lists(cls, lists: pa.Array, columns: dict[str, pa.Array]) -> Self:
        """A null list is an empty document."""
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        coded = lists.flatten().dictionary_encode(null_encoding="encode")
        return cls(layout.offsets(lengths), coded.indices.to_numpy(), coded.dictionary, columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lists(self, values: pa.Array | np.ndarray | None = None) -> pa.Array:
        """A list for each document: of its tokens, or of `values`, one for each token."""
        return pa.ListArray.from_arrays(
            self.offsets.astype(np.int32), self.tokens if values is None else values
        )

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word type, its tokens and the documents that have it."""
        totals = np.zeros((len(self.word_types), 3), np.int32)
        count_words(self.offsets, self._read_only_tokens(), totals)
        return totals[:, 0].astype(np.int64), totals[:, 1].astype(np.int64)

    def counts(self) -> np.ndarray:
        """For each word type, its tokens."""
        counts = np.zeros(len(self.word_types), np.int32)
        tally(self._read_only_tokens(), counts)
        return counts

    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each document's words, which is the same in any batch."""
        return hash_lists(
            self.offsets, self._read_only_tokens(), hash_strings(self.word_types.cast(pa.string()))
        )

    def rename(
        self,
        words: pa.Array,
        parents: np.ndarray | None = None,
        unwanted: Callable[[pa.Array], np.ndarray] | None = None,
    ) -> Self:
        """Word type t becomes `words[t]`, or all the words whose `parents` entry is t.

        Nulls drop out, and so do the distinct words that `unwanted` flags.
        """
        parents = _valid(words) if parents is None else parents[_valid(words)]
        numbers, word_types = number_values(words.drop_null())
        if unwanted:
            is_kept = ~unwanted(word_types)
            rows, word_types = is_kept[numbers], word_types.filter(is_kept)
            parents, numbers = parents[rows], (np.cumsum(is_kept, dtype=np.int32) - 1)[numbers[rows]]
        return replace(self._expanded(parents, numbers), word_types=word_types)

    def without_tokens(self, unwanted: np.ndarray) -> Self:
        """The batch without the tokens that `unwanted` flags."""
        return replace(self, offsets=layout.offsets(~unwanted)[self.offsets], tokens=self.tokens[~unwanted])

    def renumber(self, numbers: pa.Array) -> Self:
        """As `rename`, where the caller has numbered the words. The result's `word_types` are stale."""
        return self._expanded(_valid(numbers), numbers.drop_null().to_numpy())

    def _expanded(self, parents: np.ndarray, numbers: np.ndarray) -> Self:
        """Replace word type t by the `numbers` whose `parents` entry is t. There may be none, or several."""
        old = self.offsets, self._read_only_tokens(), len(self.word_types)
        mapping = parents.astype(np.int32), numbers.astype(np.int32)
        offsets, tokens = np.zeros_like(self.offsets), scratch(len(self.tokens) * 9 // 8, np.int32)
        while not expand(*old, *mapping, offsets, tokens):
            tokens = scratch(4 * len(tokens), np.int32)
        return replace(self, offsets=offsets, tokens=tokens[: offsets[-1]])

    def sorted(self) -> Self:
        """The batch with each document's tokens in ascending order."""
        owners = np.repeat(np.arange(len(self), dtype=np.int64), np.diff(self.offsets))
        return replace(self, tokens=np.sort(owners << 32 | self.tokens).astype(np.int32))

    def take(self, rows: np.ndarray) -> Self:
        """The documents at these positions."""
        lists = self.lists().take(rows)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        offsets = layout.offsets(np.diff(self.offsets)[rows])
        return replace(self, offsets=offsets, tokens=lists.flatten().to_numpy(), columns=columns)

    def _read_only_tokens(self) -> np.ndarray:
        """A read-only view, like Arrow's arrays. Numba would compile a second version for a writeable one."""
        tokens = self.tokens.view()
        tokens.flags.writeable = False
        return tokens


def _valid(values: pa.Array) -> np.ndarray:
    """The places of those that are not null."""
    return np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
