"""The passes that read the input: one samples it for the analyzer to learn from, and one tokenises it."""

import json
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, get_worker
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions, run_one
from gibbsflow._columns.column_types import TypeCandidates, candidates
from gibbsflow._formats.readers import SCANS, Partition
from gibbsflow._formats.readers.columns import unpack
from gibbsflow._formats.readers.memory import schedulable
from gibbsflow._preparing.spill import Spill, load_table, merge_tables, save_table, spill
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.batch import EXCERPT, EXCERPT_LENGTH, ROW, TEXT
from gibbsflow._preparing.text.languages import find_languages
from gibbsflow._preparing.text.sample import Learned, draw_sample, learn, merged_sample
from gibbsflow._preparing.text.scan import raw_bytes
from gibbsflow._settings.words import LEARNED_KINDS
from gibbsflow._store.manifests import Stripped

_SAMPLED_PARTITIONS, _SAMPLED_BYTES = 48, 2**29
"""The sample is drawn from at least so many partitions, and so much text."""


class FirstPass(NamedTuple):
    """What every task of these passes needs to know."""

    analyzer: Analyzer
    keep: tuple[str, ...]
    untyped: bool
    excerpts: bool
    limit: int | None  # documents after which reading may stop
    work: UPath
    texts: bool = False  # whether the batches are to hold the texts too


class TokenizedTable(NamedTuple):
    spill: Spill
    types: TypeCandidates
    stopped: int  # tokens on the stop list
    non_words: int  # numbers and single letters
    text_bytes: int  # before any was stripped
    stripped: list[Stripped]
    scans: list[str]  # the ids of documents whose pages have no text


Result = TypeVar("Result")
Step = Callable[[pa.Table, FirstPass], Result]


def tokenize_all(client: Client, partitions: list[Partition], first_pass: FirstPass) -> list[TokenizedTable]:
    """With a limit, partitions are read only until there are enough documents."""
    done: list[TokenizedTable] = []
    for some in _rounds(partitions, 1 if first_pass.limit else len(partitions)):
        done += map_tables(client, some, tokenize_table, first_pass)
        if first_pass.limit and sum(batch.spill.documents for batch in done) >= first_pass.limit:
            break
    return done


def _rounds(partitions: list[Partition], first: int) -> Iterator[list[Partition]]:
    """The `first` so many, and then four times as many as in the last round."""
    while partitions:
        yield partitions[:first]
        partitions, first = partitions[first:], 4 * first


def map_tables(
    client: Client, partitions: list[Partition], step: Step[Result], first_pass: FirstPass
) -> list[Result]:
    """The result of `step` for each of the partitions' tables that has rows, in order."""
    cores_each = math.ceil(max(sum(client.nthreads().values()), 1) / len(partitions))
    calls = [(schedulable(partition), step, first_pass, cores_each) for partition in partitions]
    return list(chain(*map_partitions(client, read_partition, calls)))


def read_partition(
    partition: Partition, step: Step[Result], first_pass: FirstPass, cores: int
) -> list[Result]:
    threads = min(cores, get_worker().state.nthreads)
    return _on_threads(lambda table: step(table, first_pass), _tables(partition, first_pass.limit), threads)


def _on_threads(work: Callable[[pa.Table], Result], tables: Iterable[pa.Table], threads: int) -> list[Result]:
    """A compressed file is one partition of many tables, so several threads take what it yields."""
    if threads == 1:
        return list(map(work, tables))
    pending: deque[Future[Result]] = deque()
    done = []
    with ThreadPoolExecutor(threads) as pool:
        for table in tables:
            pending.append(pool.submit(work, table))
            if len(pending) > threads:
                done.append(pending.popleft().result())
    return done + [future.result() for future in pending]


def _tables(partition: Partition, limit: int | None) -> Iterator[pa.Table]:
    rows = 0
    for table in partition():
        if len(table):
            yield table
        rows += len(table)
        if limit and rows >= limit:
            return


def tokenize_table(table: pa.Table, first_pass: FirstPass) -> TokenizedTable:
    analyzer = first_pass.analyzer
    kind, content, columns = unpack(table, first_pass.keep, analyzer.input)
    types = candidates(columns, first_pass.untyped)
    if ROW in table.column_names:
        columns = {"id": table[ROW].combine_chunks()} | columns
    text_bytes = len(raw_bytes(content)[0]) if kind == "text" else 0
    content, stripped = analyzer.clean(content) if kind == "text" else (content, [])
    if kind == "text" and first_pass.excerpts:
        columns[EXCERPT] = pc.utf8_slice_codeunits(content, 0, EXCERPT_LENGTH).cast(pa.string()).fill_null("")
    if first_pass.texts:
        columns[TEXT] = content.cast(pa.large_string()).fill_null("")
    dropped: Counter[str] = Counter()
    stored = spill(analyzer.content_words(kind, content, columns, dropped), first_pass.work)
    scans = json.loads((table.schema.metadata or {}).get(SCANS, "[]"))
    return TokenizedTable(
        stored, types, dropped["stop_words"], dropped["non_words"], text_bytes, stripped, scans
    )


def learn_from_input(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> Learned:
    """The input is not read if the settings leave nothing to learn."""
    analyzer = first_pass.analyzer
    if not analyzer.seeks_language and LEARNED_KINDS.isdisjoint(analyzer.strip):
        return Learned(analyzer)
    sample = _sample(client, partitions, first_pass, seed)
    return run_one(client, learn_from_sample, sample, first_pass) if sample else Learned(analyzer)


def learn_from_night(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> Learned:
    """A stored analyzer learns only the languages that are new to it."""
    analyzer, sample = first_pass.analyzer, _sample(client, partitions, first_pass, seed)
    found = run_one(client, languages_of_sample, sample, analyzer) if sample else {}
    if new := {code: share for code, share in found.items() if code not in analyzer.languages}:
        return Learned(analyzer.with_more_languages(list(new)), new)
    return Learned(analyzer)


def languages_of_sample(sample: UPath, analyzer: Analyzer) -> dict[str, float]:
    return find_languages(analyzer.clean(load_table(sample)["text"].combine_chunks())[0])


def _sample(client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int) -> UPath | None:
    if first_pass.limit:
        paths = _sample_the_start(client, partitions, first_pass, seed)
    else:
        paths = _sample_throughout(client, partitions, first_pass, seed)
    return merge_tables(client, paths, partial(merge_samples, first_pass.work)) if paths else None


def merge_samples(work: UPath, paths: list[UPath]) -> UPath:
    return save_table(merged_sample(map(load_table, paths)), work)


def learn_from_sample(sample: UPath, first_pass: FirstPass) -> Learned:
    return learn(load_table(sample)["text"].combine_chunks(), first_pass.analyzer)


def sample_table(table: pa.Table, first_pass: FirstPass, seed: int) -> tuple[UPath, int]:
    """The stored sample, and the bytes of text that it was drawn from."""
    texts = unpack(table, first_pass.keep, "text")[1]
    return save_table(draw_sample(texts, seed), first_pass.work), len(raw_bytes(texts)[0])


def _sample_throughout(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> list[UPath]:
    """A large input is sampled only in some partitions, which the golden ratio spreads evenly over it."""
    order = np.argsort(np.arange(len(partitions)) * (math.sqrt(5) - 1) / 2 % 1)
    sampled: list[tuple[UPath, int]] = []
    for some in _rounds([partitions[place] for place in order], _SAMPLED_PARTITIONS):
        sampled += map_tables(client, some, partial(sample_table, seed=seed), first_pass)
        if sum(size for _, size in sampled) >= _SAMPLED_BYTES:
            break
    return [path for path, _ in sampled]


def _sample_the_start(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> list[UPath]:
    """Under --limit, the sample is of exactly the documents that are kept."""
    sampled, wanted = [], first_pass.limit or 0
    for partition in partitions:
        paths, wanted = run_one(client, sample_first_rows, schedulable(partition), wanted, first_pass, seed)
        sampled += paths
        if not wanted:
            break
    return sampled


def sample_first_rows(
    partition: Partition, wanted: int, first_pass: FirstPass, seed: int
) -> tuple[list[UPath], int]:
    """The samples of the partition's first rows, and how many rows are still wanted."""
    paths = []
    for table in filter(len, partition()):
        paths.append(sample_table(table[:wanted], first_pass, seed)[0])
        wanted = max(wanted - len(table), 0)
        if not wanted:
            break
    return paths, wanted
