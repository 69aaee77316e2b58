"""The first pass: read each partition, tokenise it, and store the batches."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import pyarrow as pa
from distributed import Client, get_worker
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._preparing.batch import TEXT
from gibbsflow._preparing.column_types import TypeCandidates, candidates
from gibbsflow._preparing.scan import raw_bytes
from gibbsflow._preparing.spill import Spill, spill
from gibbsflow._preparing.treatment import Treatment, excerpts
from gibbsflow._readers import Partition
from gibbsflow._readers.columns import unpack
from gibbsflow._readers.memory import schedulable
from gibbsflow._store.manifests import Stripped


class FirstPass(NamedTuple):
    """What every task of the pass needs to know."""

    treatment: Treatment
    keep: tuple[str, ...]
    untyped: bool
    excerpts: bool
    limit: int | None  # documents after which reading may stop
    work: UPath
    texts: bool = False  # whether the batches are to hold the texts too


class Tokenized(NamedTuple):
    spill: Spill
    types: TypeCandidates
    stopped: int  # tokens on the stop list
    text_bytes: int  # before any was stripped
    stripped: list[Stripped]


Result = TypeVar("Result")
Step = Callable[[Iterator[pa.Table], FirstPass, int], Result]
"""What to do with a partition's tables, on so many threads."""


def tokenize_all(client: Client, partitions: list[Partition], first_pass: FirstPass) -> list[Tokenized]:
    """With a limit, partitions are read in growing rounds until there are enough documents."""
    done: list[Tokenized] = []
    start = 0
    at_once = 1 if first_pass.limit else len(partitions)
    while start < len(partitions):
        done += chain(*map_tables(client, partitions[start : start + at_once], tokenize_tables, first_pass))
        if first_pass.limit and sum(batch.spill.documents for batch in done) >= first_pass.limit:
            break
        start += at_once
        at_once *= 4
    return done


def map_tables(
    client: Client, partitions: list[Partition], step: Step[Result], first_pass: FirstPass
) -> list[Result]:
    """For each partition, the result of `step` for those of its tables that have rows."""
    cores_each = math.ceil(max(sum(client.nthreads().values()), 1) / len(partitions))
    calls = [(schedulable(partition), step, first_pass, cores_each) for partition in partitions]
    return map_partitions(client, tokenize_partition, calls)


def tokenize_partition(partition: Partition, step: Step[Result], first_pass: FirstPass, cores: int) -> Result:
    return step(_tables(partition, first_pass.limit), first_pass, min(cores, get_worker().state.nthreads))


def tokenize_tables(tables: Iterator[pa.Table], first_pass: FirstPass, threads: int) -> list[Tokenized]:
    return on_threads(partial(tokenize_table, first_pass=first_pass), tables, threads)


def on_threads(work: Callable[[pa.Table], Result], tables: Iterable[pa.Table], threads: int) -> list[Result]:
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


def tokenize_table(table: pa.Table, first_pass: FirstPass) -> Tokenized:
    treatment = first_pass.treatment
    kind, content, columns = unpack(table, first_pass.keep, treatment.input)
    types = candidates(columns, first_pass.untyped)
    text_bytes = len(raw_bytes(content)[0]) if kind == "text" else 0
    content, stripped = treatment.clean(content)
    if kind == "text" and first_pass.excerpts:
        columns |= excerpts(content)
    if first_pass.texts:
        columns[TEXT] = content.cast(pa.large_string()).fill_null("")
    batch = treatment.tokenize(kind, content, columns)
    kept = treatment.drop_stop_words(batch, content if kind == "text" else None)
    stopped = len(batch.tokens) - len(kept.tokens)
    return Tokenized(spill(kept, first_pass.work), types, stopped, text_bytes, stripped)
