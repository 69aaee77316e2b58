"""Documents between the stages of preparing: tokens that point into a small vocabulary of their own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.scan import count_words, expand
from gibbsflow_kernels.layout import offsets as offsets_of

EXCERPT = "__excerpt__"
COPY = "__copy__"
TEXT = "__text__"
"""The stripped text, which is carried along until --embed has computed its vector."""


@dataclass(frozen=True)
class TokenBatch:
    """Document d is `forms[tokens[offsets[d] : offsets[d + 1]]]`, and row d of each of `columns`.

    `forms` are the batch's distinct words. Folding, stemming and the like are done on those, so each token
    costs only one look-up.
    """

    offsets: np.ndarray  # int64, from 0
    tokens: np.ndarray  # int32
    forms: pa.Array  # distinct strings, or the input's own word ids
    columns: dict[str, pa.Array]  # `id`, the kept columns, EXCERPT, COPY and TEXT, where there are any

    @classmethod
    def from_lists(cls, lists: pa.Array, columns: dict[str, pa.Array]) -> Self:
        """A null list is an empty document."""
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        coded = lists.flatten().dictionary_encode(null_encoding="encode")
        return cls(offsets_of(lengths), coded.indices.to_numpy(), coded.dictionary, columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lists(self, values: pa.Array | np.ndarray | None = None) -> pa.Array:
        """A list for each document: of its tokens, or of `values`, one for each token."""
        return pa.ListArray.from_arrays(
            self.offsets.astype(np.int32), self.tokens if values is None else values
        )

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each form, its tokens and the documents that have it."""
        totals = np.zeros((len(self.forms), 3), np.int32)
        count_words(self.offsets, self._frozen_tokens(), totals)
        return totals[:, 0].astype(np.int64), totals[:, 1].astype(np.int64)

    def rename(self, words: pa.Array, parents: np.ndarray | None = None) -> Self:
        """Form f becomes `words[f]`, or every word whose ascending `parents` entry is f. Nulls drop out."""
        coded = words.dictionary_encode()
        return replace(self.renumber(coded.indices, parents), forms=coded.dictionary)

    def without(self, unwanted: pa.Array) -> Self:
        """The batch without the forms that `unwanted` flags, and without their tokens."""
        flags = unwanted.to_numpy(zero_copy_only=False)
        numbers = pa.array(np.cumsum(~flags, dtype=np.int32) - 1, mask=flags)
        return replace(self.renumber(numbers), forms=self.forms.filter(pc.invert(unwanted)))

    def without_tokens(self, unwanted: np.ndarray) -> Self:
        """The batch without the tokens that `unwanted` flags."""
        return replace(self, offsets=offsets_of(~unwanted)[self.offsets], tokens=self.tokens[~unwanted])

    def renumber(self, numbers: pa.Array, parents: np.ndarray | None = None) -> Self:
        """As `rename`, where the caller has numbered the words. `forms` no longer applies to the result."""
        valid = numbers.is_valid().to_numpy(zero_copy_only=False)
        # Form f is replaced by many[f] words, which may be none or several.
        many = valid if parents is None else np.bincount(parents[valid], minlength=len(self.forms))
        targets = np.append(numbers.drop_null().to_numpy(), 0).astype(np.int32)
        most = len(self.tokens) if many.max(initial=0) <= 1 else int(self.totals()[0] @ many)
        offsets = np.zeros_like(self.offsets)
        tokens = np.empty(most + 1, np.int32)
        target_starts = offsets_of(many).astype(np.int32)
        expand(self.offsets, self._frozen_tokens(), target_starts, targets, offsets, tokens)
        return replace(self, offsets=offsets, tokens=tokens[: offsets[-1]])

    def sorted(self) -> Self:
        """The batch with each document's tokens in ascending order."""
        owners = np.repeat(np.arange(len(self), dtype=np.int64), np.diff(self.offsets))
        return replace(self, tokens=np.sort(owners << 32 | self.tokens).astype(np.int32))

    def take(self, rows: np.ndarray) -> Self:
        """The documents at these positions."""
        lists = self.lists().take(rows)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        offsets = offsets_of(np.diff(self.offsets)[rows])
        return replace(self, offsets=offsets, tokens=lists.flatten().to_numpy(), columns=columns)

    def _frozen_tokens(self) -> np.ndarray:
        """Numba compiles read-only arrays apart. Arrow's are read-only, so all tokens are passed as such."""
        tokens = self.tokens.view()
        tokens.flags.writeable = False
        return tokens
