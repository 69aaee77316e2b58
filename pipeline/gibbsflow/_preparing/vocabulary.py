"""Counting words across batches, and choosing which to keep."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._errors import InputError
from gibbsflow._formats.readers.limits import MAX_UNUSED_WORDS, MAX_WORDS, check_limit
from gibbsflow._preparing.spill import Spill, load_table, merge_tables, save_table, save_totals
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.numbering import number_values
from gibbsflow._settings.words import Words
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import FilterLoss, NewWord

_WAITING = "waiting.parquet"
"""The words that the filters left out, which later nights may bring in. `is_common` ones stay out."""
_WAITING_SCHEMA = pa.schema({"key": pa.string(), "documents": pa.int64(), "is_common": pa.bool_()})
_FEWEST_WAITING, _MOST_WAITING = 20_000, 200_000


def count_vocabulary(
    client: Client, spills: list[Spill], analyzer: Analyzer, work: UPath
) -> tuple[UPath, UPath]:
    """The totals by key, and by word type. They differ where a stem or a hash bucket has several types."""
    word_types = merge_tables(client, [stored.word_types for stored in spills], partial(add_counts, work))
    if not analyzer.merges_word_types:
        return word_types, word_types
    calls = [(stored, analyzer, work) for stored in spills]
    return map_reduce(client, count_keys, calls, partial(add_counts, work)), word_types


def add_counts(work: UPath, paths: list[UPath]) -> UPath:
    table = pa.concat_tables(load_table(path) for path in paths)
    rows, keys = number_values(table["key"].combine_chunks())
    sums = {"key": keys}
    for name in table.column_names[1:]:
        sums[name] = np.bincount(rows, table[name].to_numpy(), len(keys)).astype(np.int64)
    return save_table(pa.record_batch(sums), work)


def count_keys(stored: Spill, analyzer: Analyzer, work: UPath) -> UPath:
    """Totals by stem or bucket. A document with two words of one stem counts once."""
    batch = stored.load()
    return save_totals(batch.rename(analyzer.keys(batch.word_types)), work)


@dataclass(frozen=True)
class VocabularyRules:
    settings: Words
    analyzer: Analyzer
    documents: int
    names: pa.Array | None  # of word ids, or the fixed vocabulary of text
    width: int | None  # how many word ids the input says it has


class ChosenVocabulary(NamedTuple):
    words: int
    tokens: int
    unsplit: bool  # whether many of the words look like whole sentences or texts
    dropped: list[FilterLoss]  # of the documents that were counted
    # Of a first corpus:
    width: int | None = None  # how many word ids the input had
    # Of a night:
    new_words: dict[int, NewWord] = {}  # by word id, without their examples
    turned_away: int = 0  # words that --max-words left no room for


def choose_vocabulary(
    totals: UPath, word_types: UPath, rules: VocabularyRules, folder: UPath
) -> ChosenVocabulary:
    """Write the vocabulary, and the words that a later night may add to it."""
    table = load_table(totals).combine_chunks()
    table = table.filter(pc.greater(table["count"], 0))
    unsplit = looks_unsplit(table, rules.analyzer)
    distinct_words, tokens = len(table), count_tokens(table)
    dropped, width = [], None
    if rules.analyzer.input == "ids":
        width = _count_ids(table, rules)
        table = _rows_of_ids(table, width, rules)
    elif rules.names is not None:
        keys = rules.analyzer.fold(rules.names)
        table = pa.table({"key": keys, **look_up(keys, table, "count", "documents"), "word": rules.names})
        unlisted = distinct_words - int(np.count_nonzero(table["count"].to_numpy()))
        dropped.append(FilterLoss(filter="--vocabulary", words=unlisted, tokens=tokens - count_tokens(table)))
    else:
        words = commonest_word_types(table["key"], word_types, rules.analyzer)
        table = table.append_column("word", words)
    filtered = filter_words(table, rules)
    left_out = table.append_column("is_common", pa.array(filtered.is_common)).filter(~filtered.is_kept)
    table = table.filter(filtered.is_kept)
    if rules.analyzer.input != "ids" and rules.names is None:
        table = table.take(by_frequency(table))
        _start_waiting(folder, left_out, distinct_words)
    write_vocabulary(table, folder)
    dropped = [loss for loss in dropped + filtered.dropped if loss.words]
    return ChosenVocabulary(len(table), count_tokens(table), unsplit, dropped, width)


def write_vocabulary(table: pa.Table, folder: UPath) -> None:
    """Write `vocabulary.parquet`, and `text/keys.parquet`: what stands for each word in a batch."""
    check_limit("The vocabulary (cap it with --max-words)", len(table), MAX_WORDS, "words")
    vocabulary = table.select(["word", "count", "documents"])
    vocabulary = vocabulary.add_column(0, "word_id", pa.array(np.arange(len(table), dtype=np.int32)))
    encodings = {"word_id": "DELTA_BINARY_PACKED"}
    write_table(
        folder / "vocabulary.parquet",
        vocabulary,
        use_dictionary=["count", "documents"],
        column_encoding=encodings,
    )
    write_table(folder / "text" / "keys.parquet", table.select(["key"]), use_dictionary=False)


def _start_waiting(folder: UPath, left_out: pa.Table, distinct_words: int) -> None:
    """Ties go by spelling, so the list does not depend on how the input was partitioned."""
    if len(left_out):
        order = [("documents", "descending"), ("key", "ascending")]
        likeliest = left_out.take(pc.select_k_unstable(left_out, _MOST_WAITING, order))
        write_waiting(folder, likeliest, distinct_words)


def write_waiting(folder: UPath, words: pa.Table, distinct_words: int) -> None:
    """Keep the `words` with the most documents, and the first of any that tie.

    The list is about as long as the night has `distinct_words`, so reading it never dominates a night.
    """
    most = int(np.clip(distinct_words, _FEWEST_WAITING, _MOST_WAITING))
    likeliest = pc.sort_indices(words, [("documents", "descending")])[:most]
    table = words.select(_WAITING_SCHEMA.names).take(likeliest)
    write_table(folder / _WAITING, table, use_dictionary=["documents"])


def read_waiting(folder: UPath) -> pa.Table:
    """There is no file if the filters left no word out."""
    return read_table(folder / _WAITING) if (folder / _WAITING).exists() else _WAITING_SCHEMA.empty_table()


def count_tokens(table: pa.Table) -> int:
    return pc.sum(table["count"]).as_py() or 0


def by_frequency(table: pa.Table) -> np.ndarray:
    """Ties go by spelling, so the order depends on nothing but the counts."""
    return pc.sort_indices(table, [("count", "descending"), ("word", "ascending")]).to_numpy()


def _count_ids(table: pa.Table, rules: VocabularyRules) -> int:
    """How many word ids the input has, used or not."""
    needed = max(int(table["key"].to_numpy().max(initial=-1)) + 1, rules.width or 0)
    check_limit("The input", needed, MAX_WORDS, "word ids")
    if rules.names is not None and len(rules.names) < needed:
        raise InputError(
            f"The input has word ids up to {needed - 1:,}, and the vocabulary names only "
            f"{len(rules.names):,}.",
            "Give the vocabulary that belongs to it with --vocabulary.",
        )
    return needed if rules.names is None else len(rules.names)


def _rows_of_ids(table: pa.Table, width: int, rules: VocabularyRules) -> pa.Table:
    """A row for each word id. Unused ones are left out only if they are too many, and --min-df drops them."""
    ids, names = table["key"].to_numpy(), rules.names
    if names is None and width - len(ids) > MAX_UNUSED_WORDS:
        if not rules.settings.min_df:
            raise InputError(
                f"The input claims {width:,} word ids and uses {len(ids):,}, which is above the limit of "
                f"{MAX_UNUSED_WORDS:,} unused ids.",
                "Add --min-df 1 to drop them.",
            )
        used = table.sort_by("key")
        return used.append_column("word", used["key"].cast(pa.string()))
    keys = pa.array(np.arange(width, dtype=np.int32))
    columns = {name: np.zeros(len(keys), np.int64) for name in ("count", "documents")}
    for name, column in columns.items():
        column[ids] = table[name].to_numpy()
    return pa.table({"key": keys, **columns, "word": keys.cast(pa.string()) if names is None else names})


def look_up(keys: pa.Array | pa.ChunkedArray, table: pa.Table, *columns: str) -> dict[str, np.ndarray]:
    """Each column's value for each key, or zero."""
    rows = pc.index_in(keys, table["key"].combine_chunks())
    return {name: table[name].cast(pa.int64()).take(rows).fill_null(0).to_numpy() for name in columns}


def commonest_word_types(keys: pa.ChunkedArray, word_types: UPath, analyzer: Analyzer) -> pa.ChunkedArray:
    """A stem or a bucket is shown as its commonest real word."""
    if not analyzer.merges_word_types:
        return keys
    table = load_table(word_types).rename_columns({"key": "word"})
    words = table["word"].take(by_frequency(table))
    return words.take(pc.index_in(keys, analyzer.keys(words.combine_chunks())))


class FilterResult(NamedTuple):
    is_kept: np.ndarray
    is_common: np.ndarray  # whether --max-df dropped it
    dropped: list[FilterLoss]
    taken: dict[str, np.ndarray]  # for each filter's flag, whether it dropped the word


def filter_words(table: pa.Table, rules: VocabularyRules) -> FilterResult:
    """Apply the stop list, --min-df, --max-df and --max-words, in that order."""
    settings, total = rules.settings, rules.documents
    counts, documents = table["count"].to_numpy(), table["documents"].to_numpy()
    keep, common, dropped = np.ones(len(table), bool), np.zeros(len(table), bool), []
    taken = {}

    def drop(reason: str, unwanted: np.ndarray, asked: bool = True) -> None:
        lost = int(counts[keep & unwanted].sum())
        if asked or 2 * lost <= counts[keep].sum():  # A default filter may take at most half the text.
            dropped.append(FilterLoss(filter=reason, words=int((keep & unwanted).sum()), tokens=lost))
            taken[dropped[-1].flag] = keep & unwanted
            keep[unwanted] = False

    # Tokenising has dropped stop words already, but not from a given vocabulary, word ids or phrases.
    analyzer = rules.analyzer
    if analyzer.stop_words and (rules.names is not None or analyzer.input == "ids" or analyzer.phrases):
        drop("--stop-words", analyzer.is_stop_word(table["word"].combine_chunks()))
    free_text = analyzer.input == "text" and rules.names is None
    defaults = free_text and total >= 100 and len(table) >= 1000  # A small corpus is not pruned unasked.
    least, most = settings.min_df, settings.max_df
    if least is None and defaults:
        least = 2 if total < 1000 else 5
    if most is None and defaults:
        most = 0.5
    if least is not None:
        rare = documents / total < least if least < 1 else documents < least
        drop(f"--min-df {least:g}", rare, settings.min_df is not None)
    if most is not None:
        common = documents / total > most if most <= 1 else documents > most
        drop(f"--max-df {most:g}", common, settings.max_df is not None)
    if settings.max_words:
        order = by_frequency(table)
        beyond = np.zeros(len(table), bool)
        beyond[order[keep[order]][settings.max_words :]] = True
        drop(f"--max-words {settings.max_words}", beyond)
    return FilterResult(keep, common & ~keep, dropped, taken)


def looks_unsplit(table: pa.Table, analyzer: Analyzer) -> bool:
    """Whether half of the user's own tokens hold spaces."""
    if analyzer.input != "tokens":
        return False
    spaced = table.filter(pc.match_substring_regex(table["key"], r"\S\s+\S"))
    return 0 < count_tokens(table) <= 2 * count_tokens(spaced)
