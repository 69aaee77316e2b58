"""Counting words across batches, and choosing which to keep."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import FAN_IN, map_reduce
from gibbsflow._errors import InputError
from gibbsflow._preparing import spelling
from gibbsflow._preparing.numbering import number_values
from gibbsflow._preparing.spill import Spill, load_table, save_table
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._preparing.waiting import start_waiting
from gibbsflow._readers.limits import MAX_UNUSED_WORDS, MAX_WORDS, check_limit
from gibbsflow._settings.words import Words
from gibbsflow._store.files import write_table


def sum_tables(client: Client, paths: list[UPath], work: UPath) -> UPath:
    """Add stored tables by their `key`, as a tree of tasks."""
    if len(paths) == 1:
        return paths[0]
    add = partial(add_counts, work)
    groups = [(paths[start : start + FAN_IN],) for start in range(0, len(paths), FAN_IN)]
    return map_reduce(client, add, groups, add)


def count_vocabulary(
    client: Client, spills: list[Spill], treatment: Treatment, work: UPath
) -> tuple[UPath, UPath]:
    """The totals by key, and by form. They differ where stems or hashing merge forms."""
    forms = sum_tables(client, [stored.forms for stored in spills], work)
    if not treatment.merges_forms:
        return forms, forms
    calls = [(stored, treatment, work) for stored in spills]
    return map_reduce(client, count_keys, calls, partial(add_counts, work)), forms


def add_counts(work: UPath, paths: list[UPath]) -> UPath:
    table = pa.concat_tables(load_table(path) for path in paths)
    rows, keys = number_values(table["key"].combine_chunks())
    sums = {"key": keys}
    for name in table.column_names[1:]:
        sums[name] = np.bincount(rows, table[name].to_numpy(), len(keys)).astype(np.int64)
    return save_table(pa.record_batch(sums), work)


def count_keys(stored: Spill, treatment: Treatment, work: UPath) -> UPath:
    """Totals by stem or bucket. A document with two forms of one stem counts once."""
    batch = stored.load()
    batch = batch.rename(treatment.keys(batch.forms))
    counts, documents = batch.totals()
    return save_table(pa.record_batch({"key": batch.forms, "count": counts, "documents": documents}), work)


@dataclass(frozen=True)
class VocabularyRules:
    settings: Words
    treatment: Treatment
    documents: int
    names: pa.Array | None  # of word ids, or the fixed vocabulary of text
    width: int | None  # how many word ids the input says it has


class ChosenVocabulary(NamedTuple):
    words: int
    tokens: int
    dropped: dict[str, tuple[int, int]]  # words and tokens, by the filter that took them
    width: int | None  # how many word ids the input had
    unsplit: bool  # whether many of the words look like whole sentences or texts


def choose_vocabulary(totals: UPath, forms: UPath, rules: VocabularyRules, folder: UPath) -> ChosenVocabulary:
    """Write the vocabulary, and the words that a later night may add to it."""
    table = load_table(totals).combine_chunks()
    table = table.filter(pc.greater(table["count"], 0))
    unsplit = _looks_unsplit(table, rules.treatment)
    seen = (len(table), _tokens(table))
    dropped, width = {}, None
    if rules.treatment.input == "ids":
        width = _count_ids(table, rules)
        table = _rows_of_ids(table, width, rules)
    elif rules.names is not None:
        table = _every_key(table, spelling.fold(rules.names, rules.treatment.lower_case), rules.names)
        used = int(np.count_nonzero(table["count"].to_numpy()))
        dropped["--vocabulary"] = (seen[0] - used, seen[1] - _tokens(table))
    else:
        words = commonest_forms(table["key"], forms, rules.treatment)
        table = table.append_column("word", words)
    verdict = judge_words(table, rules)
    dropped |= verdict.dropped
    left_out = table.append_column("is_common", pa.array(verdict.is_common)).filter(~verdict.is_kept)
    table = table.filter(verdict.is_kept)
    if rules.treatment.input != "ids" and rules.names is None:
        table = table.take(by_frequency(table))
        start_waiting(folder, left_out, seen[0])
    write_vocabulary(table, folder)
    dropped = {reason: (words, tokens) for reason, (words, tokens) in dropped.items() if words}
    return ChosenVocabulary(len(table), _tokens(table), dropped, width, unsplit)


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


def _tokens(table: pa.Table) -> int:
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
            f"{len(rules.names):,}. Give the vocabulary that belongs to it with --vocabulary."
        )
    return needed if rules.names is None else len(rules.names)


def _rows_of_ids(table: pa.Table, width: int, rules: VocabularyRules) -> pa.Table:
    """A row for each word id. Unused ones are left out only if they are too many, and --min-df drops them."""
    ids, names = table["key"].to_numpy(), rules.names
    if names is None and width - len(ids) > MAX_UNUSED_WORDS:
        if not rules.settings.min_df:
            raise InputError(
                f"The input claims {width:,} word ids and uses {len(ids):,}, which is above the limit of "
                f"{MAX_UNUSED_WORDS:,} unused ids. Add --min-df 1 to drop them."
            )
        used = table.sort_by("key")
        return used.append_column("word", used["key"].cast(pa.string()))
    keys = pa.array(np.arange(width, dtype=np.int32))
    columns = {name: np.zeros(len(keys), np.int64) for name in ("count", "documents")}
    for name, column in columns.items():
        column[ids] = table[name].to_numpy()
    return pa.table({"key": keys, **columns, "word": keys.cast(pa.string()) if names is None else names})


def _every_key(table: pa.Table, keys: pa.Array, words: pa.Array) -> pa.Table:
    rows = pc.index_in(keys, table["key"].combine_chunks())
    columns = {name: table[name].take(rows).fill_null(0) for name in ("count", "documents")}
    return pa.table({"key": keys, **columns, "word": words})


def commonest_forms(keys: pa.ChunkedArray, forms: UPath, treatment: Treatment) -> pa.ChunkedArray:
    """A stem or a bucket is shown as its commonest real word."""
    if not treatment.merges_forms:
        return keys
    table = load_table(forms).rename_columns({"key": "word"})
    words = table["word"].take(by_frequency(table))
    return words.take(pc.index_in(keys, treatment.keys(words.combine_chunks())))


class Verdict(NamedTuple):
    is_kept: np.ndarray
    is_common: np.ndarray  # whether --max-df dropped it
    dropped: dict[str, tuple[int, int]]


def judge_words(table: pa.Table, rules: VocabularyRules) -> Verdict:
    settings, total = rules.settings, rules.documents
    counts, documents = table["count"].to_numpy(), table["documents"].to_numpy()
    keep, common, dropped = np.ones(len(table), bool), np.zeros(len(table), bool), {}

    def drop(reason: str, unwanted: np.ndarray, asked: bool = True) -> None:
        lost = int(counts[keep & unwanted].sum())
        if asked or 2 * lost <= counts[keep].sum():  # A default filter may take at most half the text.
            dropped[reason] = (int((keep & unwanted).sum()), lost)
            keep[unwanted] = False

    # Named words, word ids and phrases are all out of reach of the stop list as text is tokenised.
    treatment = rules.treatment
    if treatment.stop_words and (rules.names is not None or treatment.input == "ids" or treatment.phrases):
        stopped = treatment.is_stop_word(table["word"].combine_chunks())
        drop("--stop-words", stopped.to_numpy(zero_copy_only=False))
    free_text = treatment.input == "text" and rules.names is None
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
    return Verdict(keep, common & ~keep, dropped)


def _looks_unsplit(table: pa.Table, treatment: Treatment) -> bool:
    """Whether half of the user's own tokens hold spaces."""
    if treatment.input != "tokens":
        return False
    spaced = table.filter(pc.match_substring_regex(table["key"], r"\S\s+\S"))
    return 2 * _tokens(spaced) >= _tokens(table)
