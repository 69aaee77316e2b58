"""JSON: a record on each line, which workers read in ranges, or else a document, which is one stream."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from upath import UPath

from gibbsflow._columns.names import normalized_name
from gibbsflow._errors import InputError
from gibbsflow._formats.readers import InputSource, Partition
from gibbsflow._formats.readers.columns import Columns, check_same_text, choose_columns, kind_of
from gibbsflow._formats.readers.json_document import as_record, document_records, invalid_json
from gibbsflow._formats.readers.opening import plain_name
from gibbsflow._formats.readers.packing import packed
from gibbsflow._formats.readers.streams import Block, line_partitions, read_head, stream_blocks
from gibbsflow._formats.readers.values import column_of
from gibbsflow._settings.reading import Reading
from gibbsflow._unicode import replace_surrogates

SAMPLE_BYTES = 2**20

_DECODER = json.JSONDecoder(strict=False)  # Scrapers leave raw tabs in strings.
_BARE_VALUES = r"^\s*[^\s{]", r"\n\s*[^\s{]"  # As one pattern, they could not skip to each line break.


def read(paths: list[UPath], reading: Reading) -> InputSource:
    files: dict[UPath, list[Partition]] = {}
    kinds, chosen = [], {}
    for path in paths:
        head = _head(path, reading.encoding)
        if lined := _has_lines(head):
            records = _line_records(head)
        else:
            records = next(document_records(path, reading.encoding, SAMPLE_BYTES), [])
        if not records:
            continue
        keys = dict.fromkeys(name for record in records for name in record)
        dotted = _dotted_names(records, reading)
        sample = _table(records, list(keys | dotted))
        columns = chosen[path] = choose_columns(sample.schema, partial(sample.slice, 0, 1000), reading, path)
        # Keys are looked up in each record, as the objects that hold them may differ in their other keys.
        columns = columns._replace(nested={})
        sample = _table(records, columns.names)
        for name in columns.texts:
            _check_spelling(records, name, path)
        kinds += [columns.kind] * (sample[columns.texts[0]].null_count < len(sample))
        if lined:
            flat = keys.keys() >= set(columns.names) and "struct<" not in str(sample.schema.types)
            parse = partial(_parse, columns, sample.schema if flat else None)
            files[path] = line_partitions(path, reading.encoding, parse)
        else:
            files[path] = [partial(_read_document, path, reading.encoding, columns)]
    texts = check_same_text(chosen)
    rowless = [path for path in paths if path not in files]
    return InputSource(packed(files), kind=kinds[0] if kinds else "text", rowless=rowless, texts=texts)


def _head(path: UPath, encoding: str) -> Block:
    """The first lines. A long first line is read whole, unless it may be an entire JSON document."""
    head = read_head(path, encoding, SAMPLE_BYTES)
    if b"\n" in head.data or head.data.startswith(b"[") or plain_name(path).endswith(".json"):
        return head
    return next(stream_blocks(path, encoding, SAMPLE_BYTES), head)


def _dotted_names(records: list[dict[str, Any]], reading: Reading) -> dict[str, None]:
    """Those of the names that the user gave which lead to a value."""

    def has_value(name: str) -> bool:
        return any(_value(record, name) is not None for record in records)

    reading = reading.for_table(has_value)
    given = filter(None, [*reading.text_columns, reading.id_column, *reading.keep_column])
    return dict.fromkeys(filter(has_value, given))


def _has_lines(head: Block) -> bool:
    """Whether it is JSON Lines. Spark names those .json, so the name decides only for a file of one line."""
    lines = list(islice(filter(str.strip, (line.as_py() for line in head.lines())), 2))
    with suppress(ValueError, RecursionError):
        first = _DECODER.decode("".join(lines[:1]))
        return len(lines) == 2 or (isinstance(first, dict) and not plain_name(head.path).endswith(".json"))
    return False


def _line_records(block: Block) -> list[dict[str, Any]]:
    records = []
    for index, line in enumerate(block.lines().to_pylist()):
        try:
            records += [as_record(_DECODER.decode(line))] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise invalid_json(block.place(index), error) from None
    return records


def _parse(columns: Columns, schema: pa.Schema | None, block: Block) -> pa.Table:
    """Parse with Arrow, which is quick. Python parses a block in which a type changes, or that has a fault.

    There is no `schema` for nested objects, as Arrow would drop the fields that the sample lacked.
    """
    text = block.text()
    has_bare_value = any(pc.match_substring_regex(text, each).true_count for each in _BARE_VALUES)
    other_keys = "error" if columns.keeps_all else "ignore"
    if schema is not None and not has_bare_value:  # Arrow cannot take one.
        with suppress(pa.ArrowException):
            table = pyarrow.json.read_json(
                pa.py_buffer(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
            )
            table.validate(full=True)
            return columns.select(table)
    return _documents(_line_records(block), columns, block.path)


def _read_document(path: UPath, encoding: str, columns: Columns) -> Iterator[pa.Table]:
    for records in document_records(path, encoding):
        yield _documents(records, columns, path)


def _documents(records: list[dict[str, Any]], columns: Columns, path: UPath) -> pa.Table:
    if columns.keeps_all:  # The first records may have lacked some keys.
        keys = dict.fromkeys(name for record in records for name in record)
        columns = columns.keeping([*columns.keep.values(), *map(replace_surrogates, keys)])
    table = _table(records, columns.names)
    for name in columns.texts:
        if kind_of(table[name].type) in ("tokens", "ids") and len(columns.texts) == 1:
            continue
        for text in (_value(record, name) for record in records):
            if isinstance(text, list | dict):
                raise InputError(
                    f"{path}: {name!r} should hold a text in every record, or a list of words in every "
                    f"record, and one has {str(text)[:60]}.",
                    f"For a key inside it, give --text-column {name}.KEY.",
                )
    return columns.select(table)


def _check_spelling(records: list[dict[str, Any]], content: str, path: UPath) -> None:
    """Refuse records that spell the text's key another way. They would be empty documents."""
    for name in {name for record in records if content not in record for name in record}:
        if normalized_name(name) == normalized_name(content):
            raise InputError(
                f"{path} has {content!r} in some records and {name!r} in others.", "Use one name."
            )


def _value(record: dict[str, Any], name: str) -> Any:
    """The value of the key `name`, or else of the nested key that its dots spell."""
    if name in record:
        return record[name]
    outer, dot, rest = name.partition(".")
    return _value(inner, rest) if dot and isinstance(inner := record.get(outer), dict) else None


def _table(records: list[dict[str, Any]], names: list[str]) -> pa.Table:
    arrays = [column_of([_value(record, name) for record in records]) for name in names]
    return pa.table(arrays, names=list(map(replace_surrogates, names)))
