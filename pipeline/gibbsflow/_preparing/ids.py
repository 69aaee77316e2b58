"""Finding ids that repeat one another, or an earlier night's."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import FAN_IN, map_partitions, run_one
from gibbsflow._logs import logger
from gibbsflow._preparing.duplicates import count_repeats
from gibbsflow._preparing.spill import load_table, save_table
from gibbsflow._preparing.text.scan import hash_strings
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import read_table, write_table


def warn_of_repeats(
    client: Client, old: StoredCorpus | None, new: Sequence[UPath], folder: UPath, work: UPath
) -> None:
    """`new` are files of `documents/`. Their ids go to `ids/`, so later nights need read nothing else."""
    tonight, repeated = run_one(client, gather_ids, new, folder, work)
    earlier = _id_files(old) if old else []
    batches = [(earlier[start : start + FAN_IN], tonight) for start in range(0, len(earlier), FAN_IN)]
    for found in map_partitions(client, find_ids, batches):
        repeated = np.union1d(repeated, found)
    if len(repeated):
        _warn(len(repeated), "new documents", run_one(client, _id_at, tonight, repeated[0]))


def warn_of_repeats_within(client: Client, corpus: StoredCorpus, work: UPath) -> None:
    """A whole corpus's ids may be too many for one task, so this compares their hashes, as for copies."""
    has_passages = bool(corpus.manifest.settings.get("passage_length"))
    paths, firsts = [part.path for part in corpus.parts], [part.first for part in corpus.parts]
    calls = [(paths[start : start + FAN_IN], has_passages, work) for start in range(0, len(paths), FAN_IN)]
    hashes = map_partitions(client, hash_ids, calls)
    count, row = count_repeats(client, hashes, np.array([*firsts[::FAN_IN], corpus.documents]), work)
    if count:
        _warn(count, "documents", next(corpus.read_rows(range(row, row + 1), ["id"]))["id"][0].as_py())


def hash_ids(parts: list[UPath], has_passages: bool, work: UPath) -> UPath:
    table = pa.concat_tables(
        read_table(part, ["id", "passage"] if has_passages else ["id"]) for part in parts
    )
    ids = table["id"].combine_chunks()
    rows = np.flatnonzero(pc.and_(ids.is_valid(), pc.equal(table["passage"], 0) if has_passages else True))
    ids = ids.take(rows)
    if pa.types.is_integer(ids.type):
        hashes = ids.to_numpy().astype(np.uint64)
    else:
        is_bytes = pa.types.is_binary(ids.type) or pa.types.is_fixed_size_binary(ids.type)
        hashes = hash_strings(ids.cast(pa.binary()).view(pa.string()) if is_bytes else ids.cast(pa.string()))
    return save_table(pa.record_batch({"hash": hashes, "row": rows}), work)


def _warn(count: int, documents: str, example: object) -> None:
    logger.warning(
        "%s of the %s repeat an id, such as %r. Each has a row of its own, and all are trained on.",
        f"{count:,}",
        documents,
        example,
        extra={"fields": {"repeated_ids": count}},
    )


def _id_files(corpus: StoredCorpus) -> list[UPath]:
    """A part that was prepared without --incremental has no file in `ids/`, so it is read itself."""
    stored = set(corpus.manifest.files)
    return [
        corpus.path / name if (name := f"ids/{part.path.name}") in stored else part.path
        for part in corpus.parts
    ]


def gather_ids(parts: Sequence[UPath], folder: UPath, work: UPath) -> tuple[UPath, np.ndarray]:
    """A file of the parts' ids, and the rows there that repeat an earlier one."""
    tables = []
    for path in parts:
        table = read_table(path, ["id", "passage"])
        if "passage" in table.column_names:  # The passages of one document share its id.
            table = table.filter(pc.equal(table["passage"], 0))
        tables.append(table.select(["id"]).drop_null())
        write_table(folder / "ids" / path.name, tables[-1], use_dictionary=False, store_schema=False)
    ids = pa.concat_tables(tables).combine_chunks()
    numbers = pc.index_in(ids["id"], ids["id"]).to_numpy()
    return save_table(ids, work), np.flatnonzero(numbers != np.arange(len(ids)))


def find_ids(parts: Sequence[UPath], tonight: UPath) -> np.ndarray:
    """The rows of `tonight` whose id one of the parts has."""
    ids = load_table(tonight)["id"]
    found = (pc.is_in(ids, read_table(path, ["id"])["id"].cast(ids.type)).to_numpy() for path in parts)
    return np.flatnonzero(sum(found, np.zeros(len(ids), int)))


def _id_at(tonight: UPath, row: int) -> object:
    return load_table(tonight)["id"][row].as_py()
