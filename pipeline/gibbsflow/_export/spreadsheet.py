"""A model as CSV files in which no text can be taken for a formula."""

import codecs
import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from upath import UPath

from gibbsflow._evaluation.ranking import best_of_rows, row_numbers
from gibbsflow._export.parts import dense_batches, export_folder, exported
from gibbsflow._readers.plain_types import plain_column
from gibbsflow._store.model import StoredModel

_WORDS_LISTED = 100
# Text that already has apostrophes there gains one too, so that the rule can be undone.
_FORMULA = r"^('*(?:[\t\r\n]|[\s\pZ\pC]*[-=+@＝＋－＠]))"


def write(model: StoredModel, output: UPath) -> list[UPath]:
    topics = model.topics
    listed = topics.select(["topic", "name", "share", "alpha"])
    words = pc.binary_join(topics["words"], " ")
    with export_folder(model, output, "csv") as folder:
        write_csv(folder / "topics.csv", [listed.append_column("words", words)])
        write_csv(folder / "topic_words.csv", [_topic_words(model)])
        write_csv(folder / "document_topics.csv", _documents(model))
    return exported(output)


def _topic_words(model: StoredModel) -> pa.Table:
    counts, beta = model.topic_word, model.priors.beta
    top = best_of_rows(counts, _WORDS_LISTED)
    topics = row_numbers(top)
    columns = {
        "topic": model.mapping.numbers[topics],
        "name": model.topics["name"].take(topics),
        "rank": np.arange(top.nnz) - top.indptr[topics] + 1,
        "word": model.vocabulary["word"].take(top.indices),
        "count": top.data,
        "probability": (top.data + beta) / (counts.sum(axis=1)[topics] + counts.shape[1] * beta),
    }
    return pa.table(columns)


def _documents(model: StoredModel) -> Iterator[pa.Table]:
    names, numbers = model.topics["name"].to_pylist(), model.mapping.numbers
    headings = [
        f"topic_{topic}" + (f" {name}" if name else "") for topic, name in zip(numbers, names, strict=True)
    ]
    for rows, dense in dense_batches(model):
        rest = rows.drop_columns(["id", "topics", "weights"])
        rest = rest.add_column(0, "id", plain_column(rows, "id", exact=True))
        weights = map(pa.array, dense.T[numbers])
        yield pa.table([*rest.columns, *weights], names=[*rest.column_names, *headings])


def write_csv(path: UPath, tables: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel guesses an encoding.
        for number, table in enumerate(tables):
            names = _inert(pa.chunked_array([table.column_names])).to_pylist()
            safe = pa.table([_inert(column) for column in table.columns], names=names)
            csv.write_csv(safe, file, csv.WriteOptions(include_header=number == 0))


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    if kind not in (pa.string(), pa.large_string()):  # A kept column may hold lists, structs or bytes.
        texts = [
            None if each is None else json.dumps(each, ensure_ascii=False, default=str)
            for each in column.to_pylist()
        ]
        column = pa.chunked_array([texts], pa.string())
    return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
