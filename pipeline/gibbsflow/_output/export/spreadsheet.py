"""A model as CSV files in which no text can be taken for a formula."""

import codecs
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from upath import UPath

from gibbsflow._analysis.growth import growth_of
from gibbsflow._analysis.leading import documents_of
from gibbsflow._analysis.ranking import best_of_rows, row_numbers, word_columns
from gibbsflow._columns.names import KEPT
from gibbsflow._formats.readers.plain_types import plain_column
from gibbsflow._output.export.json_lines import as_cell
from gibbsflow._output.export.parts import dense_batches, export_folder, exported
from gibbsflow._store.mixtures import making_way
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.subtopics import SUBTOPICS

_WORDS_LISTED = 100
# Text that a spreadsheet would run gains a leading apostrophe. So does such text that has apostrophes in
# front already, so that a reader can undo the rule.
_FORMULA = r"^('*(?:[\t\r\n]|[\s\pZ\pC]*[-=+@＝＋－＠]))"
_NEGATIVE_NUMBER = r"^-\d+([.,]\d+)*([eE][-+]?\d+)?$"


def write(model: StoredModel, output: UPath) -> list[UPath]:
    model = model.whole  # Its files have both levels.
    listed = _topics(model)
    with export_folder(model, output, "csv") as folder:
        write_csv(folder / "topics.csv", [listed])
        write_csv(folder / "topic_words.csv", [_topic_words(model)])
        if children := model.subtopics:
            words = pc.binary_join(children["words"], " ")
            write_csv(
                folder / "subtopics.csv", [children.drop_columns("words").append_column("words", words)]
            )
        write_csv(folder / "document_topics.csv", document_rows(model))
    return exported(output)


def _topics(model: StoredModel) -> pa.Table:
    topics, growth = model.topics, growth_of(model)
    columns = {
        **{name: topics[name] for name in ("topic", "name", "share", "alpha")},
        "words": pc.binary_join(topics["words"], " "),
        "description": topics["description"],
        "documents": documents_of(model),
        "label": topics["label"],
    }
    return pa.table(columns | (growth.columns(topics["topic"].to_pylist()) if growth else {}))


def _topic_words(model: StoredModel) -> pa.Table:
    counts = model.topic_word
    top = best_of_rows(counts, _WORDS_LISTED)
    topics = row_numbers(top)
    columns = {
        "topic": model.mapping.numbers[topics],
        "name": model.topics["name"].take(topics),
        "rank": np.arange(top.nnz) - top.indptr[topics] + 1,
    }
    return pa.table(columns | word_columns(model, counts, top))


def document_rows(model: StoredModel, parts: Iterable[pa.Table] | None = None) -> Iterator[pa.Table]:
    """Rows of `document_topics`, with a column for each topic's weight. Of sub-topics, only the top one."""
    names, numbers = model.topics["name"].to_pylist(), model.mapping.numbers
    headings = [
        f"topic_{topic}" + (f" {name}" if name else "") for topic, name in zip(numbers, names, strict=True)
    ]
    for rows, dense in dense_batches(model, parts):
        rest = rows.drop_columns(["id", "topics", "weights"])
        rest = rest.add_column(0, "id", plain_column(rows, "id", exact=True))
        rest = _with_top_subtopic(rest, model) if model.subtopics else rest
        weights = map(pa.array, dense.T[numbers])
        others = [
            KEPT + name if re.fullmatch(r"topic_\d+( .*)?", name) else name for name in rest.column_names
        ]
        yield pa.table([*rest.columns, *weights], names=[*others, *headings])


def _with_top_subtopic(rows: pa.Table, model: StoredModel) -> pa.Table:
    """Its weight, and its name or label, take the place of the lists, which would need many columns."""
    view, tops = SubtopicView.of(model), rows[SUBTOPICS.top]
    is_top = pc.equal(
        pc.list_flatten(rows[SUBTOPICS.numbers]), tops.take(pc.list_parent_indices(rows[SUBTOPICS.numbers]))
    )
    places = pa.array(np.array(tops.is_valid()).cumsum() - 1, mask=np.array(tops.is_null()))
    called = pc.coalesce(view.topics["name"], view.topics["label"])
    columns = {
        SUBTOPICS.numbers: ("top_subtopic_name", called.take(pc.index_in(tops, view.topics["topic"]))),
        SUBTOPICS.weights: (
            "top_subtopic_weight",
            pc.list_flatten(rows[SUBTOPICS.weights]).filter(is_top).take(places),
        ),
    }
    for name, column in columns.items():
        rows = making_way(rows, column[0]).set_column(rows.column_names.index(name), *column)
    return rows


def write_csv(path: UPath, tables: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel guesses an encoding.
        for number, table in enumerate(tables):
            names = _escape_formulas(pa.chunked_array([table.column_names])).to_pylist()
            safe = pa.table(list(map(_cells, table.columns)), names=names)
            csv.write_csv(safe, file, csv.WriteOptions(include_header=number == 0))


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An amount such as -12.50 is held as text, and is no formula."""
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if column.type not in (pa.string(), pa.large_string()):  # A kept column may hold lists, structs or bytes.
        texts = [None if each is None else as_cell(each) for each in column.to_pylist()]
        column = pa.chunked_array([texts], pa.string())
    return pc.if_else(pc.match_substring_regex(column, _NEGATIVE_NUMBER), column, _escape_formulas(column))


def _escape_formulas(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
