"""Sampling, grouping, shuffling, limiting and splitting documents.

Every random choice is a hash of the seed and the document's row number, so it does not depend on how
the input was partitioned.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._errors import InputError
from gibbsflow._preparing.batch import EXCERPT, TEXT, TokenBatch
from gibbsflow._preparing.column_types import conform
from gibbsflow._preparing.passage_texts import joined_texts, passage_texts
from gibbsflow._preparing.spill import Spill, load_record_batch, save_table, spill
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._readers.columns import ColumnError
from gibbsflow._readers.limits import MAX_DOCUMENT_TOKENS, check_limit
from gibbsflow._settings.arrangement import Arrangement
from gibbsflow_kernels.layout import offsets as offsets_of

_SAMPLE, _SHUFFLE, _TEST = range(3)

# A step is given a batch and the number of its first row among all the batches.
Step = Callable[[TokenBatch, int], TokenBatch]


def check_added_columns(arrangement: Arrangement, keep: tuple[str, ...]) -> None:
    for name, added in (("members", arrangement.group > 1), ("passage", arrangement.passage_length)):
        if added and name in keep:
            raise ColumnError("Cannot keep a column named", name, advice="These settings add one.")


def arrange(
    client: Client,
    spills: list[Spill],
    arrangement: Arrangement,
    treatment: Treatment,
    types: dict[str, pa.DataType],
    work: UPath,
    first_row: int = 0,
) -> tuple[list[Spill], list[Spill]]:
    """The batches of the corpus, and of its test set. Earlier nights read the rows before `first_row`."""
    if set(arrangement.model_dump(exclude_defaults=True)) <= {"dedupe", "sample_seed", "no_excerpts"}:
        return spills, []

    def apply(step: Step, spills: list[Spill]) -> list[Spill]:
        calls = [(stored, first, step, work) for stored, first in zip(spills, _firsts(spills), strict=False)]
        return [stored for stored in map_partitions(client, arrange_batch, calls) if stored]

    seed = arrangement.sample_seed
    spills = apply(partial(_sample, types, seed, arrangement.sample, first_row), spills)
    if not spills and first_row:  # A small night may have no luck.
        return [], []
    if not spills:
        raise InputError(f"The corpus is empty: --sample {arrangement.sample:g} kept no document. Raise it.")
    if arrangement.group > 1:
        # A group goes to the batch that holds its first document.
        bounds = -(-_firsts(spills) // arrangement.group) * arrangement.group
        spills = _repartition(client, spills, None, bounds[:-1], work)
        spills = apply(partial(_group, arrangement.group), spills)
    if arrangement.shuffle:
        # The draws are uniform below 2**63, so equal ranges of them give batches of about equal size.
        bounds = np.arange(len(spills)) * (2**63 // len(spills) - 1)
        spills = _repartition(client, spills, seed, bounds, work)
    if arrangement.limit:
        spills = apply(partial(_head, arrangement.limit), spills)
    sides = [spills, []]
    if arrangement.test_fraction:
        sides = [
            apply(partial(_side, seed, arrangement.test_fraction, test), spills) for test in (False, True)
        ]
        if not all(sides):
            raise InputError(
                f"--test-fraction {arrangement.test_fraction:g} leaves one side with no documents."
            )
    if arrangement.passage_length:
        sides = [apply(partial(_passages, arrangement.passage_length, treatment), side) for side in sides]
    return sides[0], sides[1]


def arrange_batch(stored: Spill, first: int, step: Step, work: UPath) -> Spill | None:
    batch = step(stored.load(), int(first))
    return spill(batch, work) if len(batch) else None


def _firsts(spills: list[Spill]) -> np.ndarray:
    """The number of each batch's first row, and then the number of rows in all."""
    return offsets_of(np.array([stored.documents for stored in spills]))


def _draws(seed: int, purpose: int, first: int, count: int) -> np.ndarray:
    """A number below 2**63 for each row. Philox is a counter, so it can start at any row."""
    generator = np.random.Philox(key=seed + (purpose << 64), counter=first // 4)
    skipped = first % 4  # Each value of the counter gives four numbers.
    return (generator.random_raw(skipped + count)[skipped:] >> np.uint64(1)).astype(np.int64)


def _sample(
    types: dict[str, pa.DataType], seed: int, fraction: float, first_row: int, batch: TokenBatch, first: int
) -> TokenBatch:
    """Keep a fraction of the documents. This first step also gives them their ids, before any row moves."""
    first += first_row
    columns = {"id": pa.array(first + np.arange(len(batch))), **conform(batch.columns, types)}
    chosen = _draws(seed, _SAMPLE, first, len(batch)) <= fraction * 2.0**63
    return replace(batch, columns=columns).take(np.flatnonzero(chosen))


def _head(limit: int, batch: TokenBatch, first: int) -> TokenBatch:
    return batch.take(np.arange(min(len(batch), max(limit - first, 0))))


def _side(seed: int, fraction: float, test: bool, batch: TokenBatch, first: int) -> TokenBatch:
    """The documents of the test set, or all the others."""
    in_test = _draws(seed, _TEST, first, len(batch)) < fraction * 2.0**63
    return batch.take(np.flatnonzero(in_test == test))


def _group(size: int, batch: TokenBatch, first: int) -> TokenBatch:
    """A group has the id and columns of its first document, and all the ids in `members`."""
    bounds = np.append(np.arange(0, len(batch), size), len(batch))
    columns = {name: column.take(bounds[:-1]) for name, column in batch.columns.items()}
    columns["members"] = pa.ListArray.from_arrays(bounds.astype(np.int32), batch.columns["id"])
    if TEXT in columns:
        columns[TEXT] = joined_texts(batch.columns[TEXT], bounds)
    offsets = batch.offsets[bounds]
    check_limit(f"--group {size}", int(np.diff(offsets).max()), MAX_DOCUMENT_TOKENS, "tokens in one document")
    return replace(batch, offsets=offsets, columns=columns)


def _passages(most: int, treatment: Treatment, batch: TokenBatch, first: int) -> TokenBatch:
    """Cut each document into passages of nearly equal length, which share its id."""
    lengths = np.diff(batch.offsets)
    counts = np.maximum(-(-lengths // most), 1)
    parents = np.repeat(np.arange(len(batch)), counts)
    passage = np.arange(len(parents)) - offsets_of(counts)[parents]
    starts = batch.offsets[parents] + lengths[parents] * passage // counts[parents]
    columns = {name: column.take(parents) for name, column in batch.columns.items() if name != TEXT}
    if TEXT in batch.columns:
        columns[TEXT] = passage_texts(batch.columns[TEXT], counts, treatment)
    columns["passage"] = pa.array(passage.astype(np.int32))
    if EXCERPT in columns:  # The start of a document would misrepresent its later passages.
        columns[EXCERPT] = batch.columns[EXCERPT].take(pa.array(parents, mask=passage > 0)).fill_null("")
    return replace(batch, offsets=np.append(starts, batch.offsets[-1]), columns=columns)


def _repartition(
    client: Client, spills: list[Spill], seed: int | None, bounds: np.ndarray, work: UPath
) -> list[Spill]:
    """Sort documents by row number, or with a seed by a draw, into batches that start at `bounds`."""
    calls = [
        (stored, first, seed, bounds, work) for stored, first in zip(spills, _firsts(spills), strict=False)
    ]
    pieces: dict[int, list[tuple[UPath, int]]] = {}
    for path, targets in map_partitions(client, deal_documents, calls):
        for index, target in enumerate(targets):
            pieces.setdefault(target, []).append((path, index))
    return map_partitions(client, collect_documents, [(pieces[target], work) for target in sorted(pieces)])


def deal_documents(
    stored: Spill, first: int, seed: int | None, bounds: np.ndarray, work: UPath
) -> tuple[UPath, list[int]]:
    """Write one file, with a record batch for each of the targets returned."""
    batch = stored.load()
    keys = first + np.arange(len(batch)) if seed is None else _draws(seed, _SHUFFLE, int(first), len(batch))
    order = np.argsort(keys, kind="stable")
    batch, keys = batch.take(order), keys[order]
    rows = pa.record_batch(
        {"words": batch.lists(batch.forms.take(batch.tokens)), "tokens": keys, **batch.columns}
    )
    targets, starts = np.unique(np.searchsorted(bounds, keys, side="right"), return_index=True)
    pieces = [rows[start:stop] for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)]
    return save_table(pa.Table.from_batches(pieces), work), targets.tolist()


def collect_documents(pieces: list[tuple[UPath, int]], work: UPath) -> Spill:
    """Sort the rows that were dealt to one batch. Their key is named `tokens`, as no kept column can be."""
    received = [load_record_batch(path, index) for path, index in pieces]
    table = pa.Table.from_batches(received).sort_by("tokens").drop_columns("tokens")
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    return spill(TokenBatch.from_lists(columns.pop("words"), columns), work)
