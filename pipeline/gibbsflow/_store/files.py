"""Parquet tables at any fsspec location, and the fingerprints that tell results apart."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._locations import OBJECT_STORES
from gibbsflow._outages import reporting_outages

FIT = "fit"
_OWN_COLUMNS = {"words", "unknown", "tokens", "top_topic", "name", "topics", "weights"}
_SMALL_FILE = 1 << 20
"""So many bytes are fetched in one read. Arrow would fetch the last 64 KiB, and then the columns again."""


def make_folder(path: UPath) -> None:
    """Object stores have no folders, and asking for one would try to create the bucket."""
    if path.protocol not in OBJECT_STORES:
        path.mkdir(parents=True, exist_ok=True)


def part_name(number: int) -> str:
    """Part files sort by name into input order."""
    return f"part-{number:06d}.parquet"


@contextmanager
def reporting_damage(path: UPath) -> Iterator[None]:
    """For a block that reads one of our own Parquet files."""
    try:
        with reporting_outages(path):
            yield
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the permissions or credentials.") from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or make it again.") from None


def read_table(path: UPath, columns: Sequence[str] | None = None) -> pa.Table:
    """Read one of our own Parquet files in this thread, as Arrow's pool has only one on a Dask worker."""
    with reporting_damage(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        source = pa.BufferReader(file.read()) if size <= _SMALL_FILE else file
        return pq.ParquetFile(source, page_checksum_verification=True).read(columns, use_threads=False)


def read_schema(path: UPath) -> pa.Schema:
    with reporting_damage(path), path.open("rb") as file:
        return pq.read_schema(file)


def kept_columns(part: UPath) -> dict[str, pa.Field]:
    """The id and the kept columns of a part file of a corpus or of a model."""
    schema = read_schema(part)
    own = {*_OWN_COLUMNS, *_before_topics(schema.names)}
    return {field.name: field for field in schema if field.name not in own - {"id"}}


def has_fit(names: list[str]) -> bool:
    """Rows from before release 0.3 have none."""
    return FIT in _before_topics(names)


def _before_topics(names: list[str]) -> list[str]:
    """No kept column stands there. So a `fit` or a `top_subtopic` after `topics` is a kept one."""
    return names[: names.index("topics")] if "topics" in names else []


def holds_vectors(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and pa.types.is_floating(kind.value_type)


def write_table(path: UPath, table: pa.Table, **options: Any) -> None:
    make_folder(path.parent)
    with path.open("wb") as file:
        pq.write_table(table, file, **{"compression": "zstd", "write_page_checksum": True, **options})
        if not path.protocol and file.tell() > _SMALL_FILE:
            # Publishing must wait for the disk. Here, other threads work meanwhile.
            file.flush()
            os.fsync(file.fileno())


def fingerprint(*facts: Any) -> str:
    """A short digest of JSON values: equal facts, equal result."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
