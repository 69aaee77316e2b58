"""Parquet tables and JSON manifests at any fsspec location."""

import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from gibbsflow._errors import InputError

FORMAT_VERSION = 1

Location = str | os.PathLike[str] | UPath

_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"}


def locate(location: Location) -> UPath:
    """A path that means the same on every worker, whatever its working directory."""
    if not isinstance(location, str | os.PathLike | UPath) or location == "":
        shown = "an empty one" if isinstance(location, str) else f"a {type(location).__name__}"
        raise InputError(f"A path or URL is needed, not {shown}.")
    try:
        path = UPath(location)
        if path.protocol in ("", "file", "local"):
            return UPath(path.path).expanduser().resolve()
        if path.protocol in _OBJECT_STORES:  # Other processes write there, so a cached listing would lie.
            path = UPath(path, use_listings_cache=False)
        path.fs  # noqa: B018  (fails here if the protocol's package is missing)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}") from None
    return path


def make_folder(path: UPath) -> None:
    """Object stores have no folders, and asking for one would try to create the bucket."""
    if path.protocol not in _OBJECT_STORES:
        path.mkdir(parents=True, exist_ok=True)


def part_name(number: int) -> str:
    """Part files sort by name into input order."""
    return f"part-{number:06d}.parquet"


def read_table(path: UPath, columns: Sequence[str] | None = None) -> pa.Table:
    """Read one of our own Parquet files, in this thread: a Dask worker gives Arrow's own pool only one."""
    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or make it again.") from None


def write_table(path: UPath, table: pa.Table, **options: Any) -> None:
    make_folder(path.parent)
    with path.open("wb") as file:
        pq.write_table(table, file, **{"compression": "zstd", "write_page_checksum": True, **options})


def read_manifest(folder: UPath, kind: str) -> dict[str, Any]:
    """Read `folder/<kind>.json`, where kind is corpus, model and so on."""
    path = folder / f"{kind}.json"
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a gibbsflow {kind}: it has no {path.name}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or make the {kind} again.") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade gibbsflow."
        )
    return manifest


def write_manifest(folder: UPath, kind: str, fields: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, ensure_ascii=False)
    (folder / f"{kind}.json").write_text(text + "\n", encoding="utf-8")


def fingerprint(*facts: Any) -> str:
    """A short digest of JSON values: equal facts, equal result."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
