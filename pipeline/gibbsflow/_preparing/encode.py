"""New documents as a stored vocabulary's word ids, by the analyzer that its corpus was prepared with."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._columns.column_types import conform
from gibbsflow._columns.names import kept_name
from gibbsflow._errors import InputError
from gibbsflow._formats.readers.columns import unpack
from gibbsflow._formats.readers.frames import without_index
from gibbsflow._formats.sources import Input, in_memory
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.batch import TEXT, TokenBatch
from gibbsflow._preparing.text.phrases import Phrases
from gibbsflow._preparing.text.positions import find_tokens
from gibbsflow._preparing.text.scan import sizes_of
from gibbsflow._settings.reading import Reading
from gibbsflow._store.files import read_table
from gibbsflow._store.manifests import TextSettings

_SCHEMA = pa.schema({"id": pa.int64(), "words": pa.list_(pa.int32()), "unknown": pa.int32()})


class Contents(NamedTuple):
    """What an input's tables hold."""

    kind: str  # text, tokens or ids
    names: pa.Array | None  # of word ids
    counted: bool  # whether they came from counts, whose tokens have no order of their own
    keep: tuple[str, ...]

    @classmethod
    def of(cls, given: Input, reading: Reading) -> Self:
        bags = given.files is None and given.source.words is not None
        return cls(given.kind, given.names, bags or given.source.shape is not None, reading.keep_column)


class Encoder:
    """`folder` is a corpus or a model, and `text_settings` its manifest's `text`.

    The tables that it returns have `id`, `words`, `unknown` and any kept columns. Stop words do not count
    as unknown. With `texts`, a table of raw text also has TEXT, from which vectors can be computed.
    """

    def __init__(self, folder: UPath, text_settings: TextSettings, texts: bool = False) -> None:
        self._texts = texts
        self._word_ids, self._named = text_settings.word_ids, text_settings.named
        self._analyzer = Analyzer.load(folder / "text", text_settings)
        self._keys = read_table(folder / "text" / "keys.parquet")["key"].combine_chunks()
        self._names = read_table(folder / "vocabulary.parquet", ["word"])["word"].combine_chunks()
        self._words = self._names if self._analyzer.input == "ids" else self._keys
        self._phrases = Phrases(folder) if self._analyzer.phrases else None

    def encode(self, documents: Any, reading: Reading | None = None) -> pa.Table:
        """Documents in memory, in this process. Strings are always texts here, never paths."""
        reading = reading or Reading()
        given = in_memory([documents] if isinstance(documents, str) else without_index(documents), reading)
        self.check(given)
        tables = [table for partition in given.source.partitions for table in partition()]
        return self.encode_tables(tables, Contents.of(given, reading), 0, {})

    def word_ids(self, words: list[str]) -> list[int | None]:
        """The id of each word after the corpus's own normalising and stemming, or None."""
        table = self.encode({"tokens": [[word] for word in words]})
        return [ids[0] if ids else None for ids in table["words"].to_pylist()]

    def tokens(self, document: str | list[str]) -> tuple[pa.Array, pa.Array]:
        """The tokens that `encode` finds in one text or list, before stemming; and their ids, or nulls."""
        given = in_memory([document], Reading())
        [table] = given.source.partitions[0]()
        batch, numbers = self._matched(self._split(given.kind, unpack(table, (), given.kind)[1])[1])
        return batch.word_types.take(batch.tokens), numbers.take(batch.tokens)

    def spans(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The known words of short texts that are stripped already: each one's text, id, and (start, end).

        Both words of a phrase have its id. A function is not stored, so the default tokenizer stands in.
        """
        analyzer, content = self._analyzer, pa.array(texts, pa.string())
        if analyzer.tokenizer == "function":
            analyzer = replace(analyzer, tokenizer="default", segmented=True)
        languages = analyzer.languages_of("text", content)
        batch = analyzer.tokenize("text", content, {}, languages)
        spans = np.stack(find_tokens(texts, batch, analyzer), axis=1)
        rows = np.repeat(np.arange(len(batch)), np.diff(batch.offsets))
        singly = replace(batch, offsets=np.arange(len(rows) + 1))  # It tells which tokens are stop words.
        singly = analyzer.drop_stop_words(singly, None if languages is None else languages[rows])
        is_kept = np.diff(singly.offsets) > 0
        kept, rows, spans = batch.without_tokens(~is_kept), rows[is_kept], spans[is_kept]
        joined, numbers = self._matched(kept)
        # A phrase is as long as its words, if each counts with one more byte.
        ends, joined_ends = (np.cumsum(sizes_of(each.word_types)[each.tokens] + 1) for each in (kept, joined))
        words = numbers.fill_null(-1).to_numpy()[joined.tokens[np.searchsorted(joined_ends, ends)]]
        is_wanted = (words >= 0) & (spans[:, 1] > spans[:, 0])
        return rows[is_wanted], words[is_wanted], spans[is_wanted]

    def check(self, given: Input) -> None:
        """Refuse input that cannot be matched to the vocabulary."""
        nameless = self._analyzer.input == "ids" and not self._named
        if given.kind != "ids":
            if given.names is not None:
                raise InputError(
                    "It names word ids. New text is read with the stored vocabulary.", setting="vocabulary"
                )
            if given.kind == "text" and nameless:
                raise InputError(
                    "The corpus was made from word ids without names, so text cannot be matched to it."
                )
        elif given.names is None:
            self._check_width(given)
        elif nameless and not pc.any(pc.is_in(given.names, self._names)).as_py():
            raise InputError(
                "The corpus was made from word ids without names, so named words cannot be matched to it.",
                "Give the counts without names, in the corpus's order, or prepare it with --vocabulary.",
            )

    def _check_width(self, given: Input) -> None:
        """A matrix in memory has a column for each word. Files and bags may leave out unused last words."""
        stated = given.source.words or 0
        exact = given.files is None and given.source.shape is not None
        if stated > self._width or (exact and stated < self._width):
            raise InputError(
                f"The input has {stated:,} word columns and the vocabulary has {self._width:,}, so it was "
                "built on another vocabulary.",
                "Name its words with --vocabulary, or as a table's columns.",
            )

    @property
    def _width(self) -> int:
        """How many word ids new input may have: as many as the corpus's own input had before pruning."""
        return self._word_ids or len(self._keys)

    @cached_property
    def _for_text(self) -> Analyzer:
        """Text for a vocabulary that the user chose is put in lower case only if all its words are."""
        if self._analyzer.input == "text":
            return self._analyzer
        return replace(self._analyzer, lower_case=self._words.equals(pc.utf8_lower(self._words)))

    @cached_property
    def _spellings(self) -> tuple[pa.Array, pa.Array]:
        """The stored words, then any other spelling that the analyzer gives them; and the id of each."""
        folded = self._analyzer.fold(self._words) if self._analyzer.input == "text" else self._words
        others = np.flatnonzero(pc.not_equal(folded, self._words))
        ids = np.append(np.arange(len(folded)), others)
        return pa.concat_arrays([self._words, folded.take(others)]), pa.array(ids, pa.int32())

    @cached_property
    def _index(self) -> dict[str, int]:
        """Each word's id. It is built backwards, so that a repeated word gets its first id, as in Arrow."""
        words, ids = (reversed(each.to_pylist()) for each in self._spellings)
        return dict(zip(words, ids, strict=True))

    def encode_tables(
        self,
        tables: Iterable[pa.Table],
        contents: Contents,
        first: int,
        types: dict[str, pa.DataType],
    ) -> pa.Table:
        """One table for a reader's tables. Rows without ids are numbered from `first`."""
        encoded = []
        for table in filter(len, tables):
            _, content, columns = unpack(table, contents.keep, contents.kind)
            columns = conform(columns, types)
            ids = columns.pop("id") if "id" in columns else first + np.arange(len(table))
            own = self._encode(content, contents)
            if "unknown" in table.column_names:  # A prepared corpus has left those tokens out already.
                own["unknown"] += table["unknown"].to_numpy()
            encoded.append(pa.table({"id": ids, **own, **columns}))
            first += len(table)
        if not encoded:
            kept = [(kept_name(name), pa.null()) for name in contents.keep]
            return pa.schema([*_SCHEMA, *kept]).empty_table()
        return pa.concat_tables(encoded)

    def _encode(self, content: pa.Array, contents: Contents) -> dict[str, Any]:
        kind, names = contents.kind, contents.names
        if kind == "ids":
            limit = self._width if names is None else len(names)
            if (largest := pc.max(content.flatten()).as_py()) is not None and largest >= limit:
                raise InputError(f"Word id {largest:,} is beyond the vocabulary, which has {limit:,} words.")
        content, batch = self._split(kind, content)
        if kind == "ids" and names is None:
            numbers = (
                batch.word_types
                if self._width == len(self._keys)
                else pc.index_in(batch.word_types, self._keys)
            )
        elif names is not None and names.equals(self._names):
            numbers = batch.word_types
        else:
            if names is not None:
                spelled = batch.lists(names.take(batch.word_types).take(batch.tokens))
                batch = self._analyzer.content_words("tokens", spelled, {})
            batch, numbers = self._matched(batch)
        known = batch.renumber(numbers)
        if contents.counted and names is not None:  # The order of the columns must not change a mixture.
            known = known.sorted()
        unknown = np.diff(batch.offsets - known.offsets).astype(np.int32)
        texts = {TEXT: content} if self._texts and kind == "text" else {}
        return {"words": known.lists(), "unknown": unknown, **texts}

    def _split(self, kind: str, content: pa.Array) -> tuple[pa.Array, TokenBatch]:
        """The content once it is stripped, and its tokens without the stop words."""
        analyzer = self._for_text if kind == "text" else self._analyzer
        content = analyzer.clean(content)[0] if kind == "text" else content
        return content, analyzer.content_words(kind, content, {})

    def _matched(self, batch: TokenBatch) -> tuple[TokenBatch, pa.Array]:
        """The batch with its phrases joined, and the id of each of its word types, or null."""
        batch = self._phrases.join(batch) if self._phrases else batch
        return batch, self._look_up(self._analyzer.keys(batch.word_types))

    def _look_up(self, keys: pa.Array) -> pa.Array:
        """Arrow hashes the whole vocabulary at each call, which only a large batch repays."""
        if 8 * len(keys) > len(self._words):
            words, ids = self._spellings
            return ids.take(pc.index_in(keys, words))
        return pa.array(list(map(self._index.get, keys.to_pylist())), pa.int32())
