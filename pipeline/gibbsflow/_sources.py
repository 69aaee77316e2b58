"""From what the user named, to partitions. Nothing here reads the body of a large file."""

import hashlib
import logging
import os
import re
import uuid
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._locations import locate
from gibbsflow._outages import http_status, is_file, is_folder, raise_if_outage
from gibbsflow._readers import Source, memory
from gibbsflow._readers.columns import ColumnError, content_kind
from gibbsflow._readers.counts import check_names
from gibbsflow._readers.lakes import check_outside_tables, refusal, table_kind
from gibbsflow._readers.opening import on_the_web, plain_name
from gibbsflow._readers.versions import Version, check_unchanged, unchanged, versions_of
from gibbsflow._readers.wordlist import read_words
from gibbsflow._settings.reading import Reading

logger = logging.getLogger("gibbsflow")

RESERVED = ("id", "words", "tokens", "top_topic", "topics", "weights", "name", "unknown")


class Format(NamedTuple):
    module: str  # under gibbsflow
    patterns: tuple[str, ...] = ()  # lower-case file names that imply it, less any .gz and the like
    prefix: bool = False  # its input is a prefix of file names, passed to `read` unchecked


# The first match wins, so narrow patterns go above wide ones.
FORMATS = {
    "parquet": Format("_readers.parquet", ("*.parquet", "*.pq", "*.parq")),
    "delta": Format("_readers.delta", prefix=True),
    "csv": Format("_readers.delimited", ("*.csv",)),
    "tsv": Format("_readers.delimited", ("*.tsv", "*.tab")),
    "jsonl": Format("_readers.records", ("*.jsonl", "*.ndjson")),
    "json": Format("_readers.records", ("*.json",)),
    "excel": Format("_readers.excel", ("*.xlsx", "*.xlsm", "*.xls", "*.xlsb", "*.ods")),
    "culda-text": Format("_formats.culda_text"),
    "culda": Format("_formats.culda", prefix=True),
    "flyvec": Format("_formats.flyvec", ("encodings.npy", "offsets.npy", "encodings.npy.vocab")),
    "bin": Format("_formats.gavin"),
    "uci": Format("_formats.uci", ("*.uci", "docword.*.txt", "docword.txt")),
    "ldac": Format("_formats.ldac", ("*.ldac", "*.lda-c", "*.blei")),
    "mm": Format("_formats.matrix_market", ("*.mm", "*.mtx")),
    "npz": Format("_formats.npz", ("*.npz",)),
    "mallet": Format("_formats.mallet", ("*.mallet",)),
    "lines": Format("_readers.lines", ("*.txt", "*.text")),
    "files": Format("_readers.folder"),
    "corpus": Format("_readers.prepared", prefix=True),
}

# The settings that only some formats have a use for.
_FORMATS_OF_SETTING = {
    "delimiter": ("csv", "tsv"),
    "quoting": ("csv", "tsv"),
    "header_row": ("csv", "tsv", "excel"),
    "no_header": ("csv", "tsv", "excel"),
    "sheet": ("excel",),
}


class Input(NamedTuple):
    source: Source
    kind: str  # text, tokens or ids
    names: pa.Array | None  # of word ids, or the fixed vocabulary of text
    versions: dict[UPath, Version | None] | None  # of the files when they were opened; None in memory

    @property
    def files(self) -> list[UPath] | None:
        return None if self.versions is None else list(self.versions)

    def unchanged(self) -> AbstractContextManager[None]:
        """For a block that reads the partitions. It raises RunError if a file is no longer as it was."""
        return unchanged(self.versions or {})

    def identity(self) -> Any:
        """JSON that changes when the input does."""
        if self.versions is not None:
            return files_identity(self.names, self.versions)
        digest = _digest_of_names(self.names)
        for partition in self.source.partitions:
            # What a Dask frame will hold is not known before it is computed.
            digest.update(partition.serialize() if hasattr(partition, "serialize") else uuid.uuid4().bytes)
        return digest.hexdigest(), self.source.words


def files_identity(names: pa.Array | None, versions: dict[UPath, Version | None]) -> Any:
    return _digest_of_names(names).hexdigest(), [_file_facts(*each) for each in versions.items()]


def _digest_of_names(names: pa.Array | None) -> Any:
    return hashlib.sha256(repr(None if names is None else names.to_pylist()).encode())


def _file_facts(path: UPath, version: Version | None) -> list[str]:
    """A file without a stamp may have changed, so it is never up to date."""
    if version is None or version.stamp is None:
        return [uuid.uuid4().hex]
    return [str(path), str(version.size), version.stamp]


def open_input(given: Any, reading: Reading) -> Input:
    """Check the input as far as its names and headers allow."""
    _check_kept(reading.keep_column)
    given = memory.gathered(given)
    listing = list_files(given, reading)
    return in_memory(given, reading) if listing is None else open_files(listing, listing.paths, reading)


class Listing(NamedTuple):
    format: str
    paths: list[UPath]


def list_files(given: Any, reading: Reading) -> Listing | None:
    """The files that the user named, or None for documents in memory."""
    if (locations := _locations(given, reading)) is None:
        return None
    return Listing(*_find_files([locate(location) for location in locations], reading.format))


def open_files(listing: Listing, paths: list[UPath], reading: Reading) -> Input:
    """`paths` are some or all of those listed."""
    name = listing.format
    if reading.id_column and FORMATS[name].module.startswith("_formats."):
        raise InputError(f"The {name} format has no columns to choose from. Leave out --id-column.")
    for setting, formats in _FORMATS_OF_SETTING.items():
        if getattr(reading, setting) and name not in formats:
            raise InputError(
                f"{paths[0]} is read as {name}, which has no use for {Reading.flags(setting)[-1]}. "
                f"Leave that out, or add --format {formats[0]}."
            )
    versions = versions_of([] if FORMATS[name].prefix else paths)
    beside = {"among": listing.paths} if name == "files" else {}
    try:
        source = import_module(f"gibbsflow.{FORMATS[name].module}").read(paths, reading, **beside)
    except InputError:
        check_unchanged(versions)
        raise
    return _described(source, reading, versions | versions_of(source.also_read))


def in_memory(documents: Any, reading: Reading) -> Input:
    return _described(memory.read(documents, reading), reading, None)


def names_of(reading: Reading) -> pa.Array | None:
    """The words that --vocabulary gives."""
    given = reading.vocabulary
    words = read_words(locate(given), reading.encoding) if isinstance(given, str) else given
    return None if words is None else pa.array(words, pa.string())


def _described(source: Source, reading: Reading, versions: dict[UPath, Version | None] | None) -> Input:
    names = names_of(reading)
    if names is None and source.vocabulary is not None:
        names = pa.array(source.vocabulary, pa.string())
    elif names is not None and source.shape:
        matrix = next(iter(versions)) if versions else "the matrix"
        check_names(matrix, source.shape, "The vocabulary", len(names))
    return Input(source, source.kind or _first_kind(source, reading), names, versions)


def _first_kind(source: Source, reading: Reading) -> str:
    if source.words is not None or source.vocabulary is not None:
        return "ids"
    tables = (table for partition in source.partitions for table in partition())
    return next((content_kind(table, reading.keep_column) for table in tables), "text")


def _check_kept(names: tuple[str, ...]) -> None:
    for name in names:
        if name.lower() in RESERVED:
            advice = f"The results have their own. Rename it; the names taken are {', '.join(RESERVED)}."
            raise ColumnError("Cannot keep a column named", name, advice=advice)
        if names.count(name) > 1:
            raise InputError(f"Column {name!r} is given twice to --keep-column.")


def _locations(given: Any, reading: Reading) -> list[Any] | None:
    """One string is a path. A list of strings is paths only if every one of them looks like a path."""
    if isinstance(given, str | os.PathLike | UPath):
        return [given]
    if not isinstance(given, list | tuple) or not given:
        return None
    if isinstance(given[0], os.PathLike | UPath) or reading.format:
        return list(given)
    return list(given) if all(_looks_like_path(item) for item in given) else None


def _looks_like_path(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike | UPath)
    if len(item) > 1000 or "\n" in item or "\0" in item:
        return False
    name = re.split(r"[/\\]", item.partition("?")[0] if item.startswith("http") else item)[-1]
    named = ":" not in name and "." in name[1:] and _format_of(UPath("_", name)) is not None
    if re.fullmatch(r"\S+", item) and (named or re.match(r"(?!https?:)\w+://", item)):
        return True
    return (named or name != item) and bool(item.strip("/\\.")) and os.path.exists(item)


def _format_of(path: UPath) -> str | None:
    name = plain_name(path)
    return next(
        (key for key, entry in FORMATS.items() if any(fnmatch(name, p) for p in entry.patterns)), None
    )


def natural(path: UPath) -> tuple[list[Any], str]:
    """Sorts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)


def _find_files(given: list[UPath], asked: str | None) -> tuple[str, list[UPath]]:
    """The format, and its files: arguments in the order given, each glob or folder in natural order."""
    if asked is not None and asked not in FORMATS:
        raise InputError(f"format (--format) cannot be {asked!r}: it should be one of {', '.join(FORMATS)}.")
    if asked and FORMATS[asked].prefix:
        return asked, given
    found: dict[UPath, str | None] = {}
    for path in (match for pattern in given for match in _matches(pattern)):
        if not _is_folder(path):
            found[path] = asked or _format_of(path)
        elif not asked and is_file(path / "corpus.json"):
            found[path] = "corpus"
        elif kind := table_kind(path):
            if kind != "Delta Lake":
                raise refusal(path, kind)
            found[path] = "delta"
        else:
            found |= _in_folder(path, asked)
    if parts := [path for path, name in found.items() if name == "parquet" and [path] != given]:
        check_outside_tables(parts)
    examples = {FORMATS[name].module: (name, path) for path, name in found.items() if name}
    if unknown := [path for path, name in found.items() if name is None]:
        raise InputError(
            f"Cannot tell the format of {unknown[0]}. Add --format, one of {', '.join(FORMATS)}."
        )
    if len(examples) > 1:
        mixed = " and ".join(f"{path} is {name}" for name, path in examples.values())
        raise InputError(f"The input mixes formats: {mixed}. Choose files of one format, or add --format.")
    return next(iter(examples.values()))[0], list(found)


def _is_folder(path: UPath) -> bool:
    """A web server does not tell, short of sending the whole page."""
    return urlsplit(str(path)).path.endswith("/") if on_the_web(path) else is_folder(path)


def _matches(path: UPath) -> list[UPath]:
    try:
        if on_the_web(path) and not re.search(r"[*\[]", urlsplit(str(path)).path):
            path.fs.info(path.path)  # Unlike `exists`, this raises the server's answer.
            return [path]
        if path.exists():
            return [path]
        wild = next((index for index, part in enumerate(path.parts) if re.search(r"[*?\[]", part)), None)
        if wild is None:
            hint = " To pass texts, give a list of them." if " " in path.name else ""
            raise InputError(f"{path} does not exist.{hint}")
        root = path.parents[len(path.parts) - wild - 1]
        matches = [match for match in root.glob("/".join(path.parts[wild:])) if not _hidden(match, root)]
    except OSError as error:
        raise_if_outage(error, path)
        status = http_status(error)
        reason = f"the server answered {status}" if status else error.strerror or error
        raise InputError(f"Cannot read {str(path)[:200]}: {reason}.") from None
    if not matches:
        raise InputError(f"No file matches {path}.")
    return sorted(matches, key=natural)


def _hidden(path: UPath, root: UPath) -> bool:
    """Dot files, office lock files, and what Spark and Dask leave beside their parts."""
    markers = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "_delta_log", "__MACOSX")
    return any(part.startswith(markers) for part in path.parts[len(root.parts) :])


def _in_folder(folder: UPath, asked: str | None) -> dict[UPath, str | None]:
    """A folder holds the parts of a table, or else a document in each file."""
    start = len(folder.path.rstrip("/")) + 1
    paths = sorted(
        (folder / name[start:] for name in folder.fs.find(folder.path) if name[start:]), key=natural
    )
    paths = [path for path in paths if not _hidden(path, folder)]
    formats = {path: _format_of(path) for path in paths}
    if asked in (None, "files"):
        formats = {
            path: "files" if name == "lines" or plain_name(path).endswith(".md") else name
            for path, name in formats.items()
            if not re.fullmatch(r"(readme|licen[cs]e)(\.\w+)?|vocab\..*", plain_name(path))
        }
    chosen: dict[UPath, str | None] = {
        path: name for path, name in formats.items() if name and asked in (None, name)
    }
    chosen = chosen or dict.fromkeys(formats, asked or "files")
    if not chosen:
        raise InputError(f"{folder} holds no files to read.")
    if skipped := [path for path in paths if path not in chosen]:
        logger.warning(
            "Skipped %d of the files in %s, such as %s, as not being documents.",
            len(skipped),
            folder,
            skipped[0].name,
        )
    return chosen
