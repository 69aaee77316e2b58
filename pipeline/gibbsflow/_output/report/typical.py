"""The ids and excerpts of each topic's most typical documents."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._errors import InputError
from gibbsflow._preparing.text.batch import EXCERPT_LENGTH
from gibbsflow._store.files import read_schema, read_table
from gibbsflow._store.mapping import DROPPED
from gibbsflow._store.mixtures import TOPICS, Level
from gibbsflow_kernels.layout import offsets

ShownDocument = dict[str, Any]

MIXTURE_CELL = np.dtype([("topic", "<i4"), ("weight", "<f4")])
_MOST_TOPICS = 32
"""So many of a document's heaviest topics compete for the words of its excerpt."""
_RIGHT_TO_LEFT = r"[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}\p{Nko}\p{Adlam}]"


def typical_documents(
    client: Client | None,
    parts: Sequence[UPath],
    excerpts: UPath | None,
    candidates: np.ndarray,
    columns: list[str],
    most: int,
    level: Level = TOPICS,
) -> dict[int, list[ShownDocument]]:
    """Up to `most` of each topic's candidates, no two with the same text. `columns` go beside the id."""
    if not len(candidates):
        return {}
    order = np.argsort(candidates["part"], kind="stable")
    numbers, starts = np.unique(candidates["part"][order], return_index=True)
    calls = [
        (parts[number], excerpts, rows, columns, level)
        for number, rows in zip(numbers, np.split(candidates["row"][order], starts[1:]), strict=True)
    ]
    details = dict(zip(order, map_reduce(client, describe_candidates, calls, add_up), strict=True))
    chosen: dict[int, list[ShownDocument]] = {}
    for place, (topic, score, weight) in enumerate(candidates[["topic", "score", "weight"]].tolist()):
        chosen.setdefault(topic, []).append(details[place] | {"weight": round(weight, 3), "score": score})
    return {topic: most_typical(documents, most) for topic, documents in chosen.items()}


def most_typical(documents: list[ShownDocument], most: int) -> list[ShownDocument]:
    shown: list[ShownDocument] = []
    for document in sorted(documents, key=lambda each: -each["score"]):
        if len(shown) < most and not any(each["text"] and each["text"] == document["text"] for each in shown):
            shown.append(document)
    return shown


def describe_candidates(
    part: UPath, excerpts: UPath | None, rows: np.ndarray, columns: list[str], level: Level
) -> list[ShownDocument]:
    """With excerpts, each also has its `mixture`, from which their words are marked."""
    documents = describe_documents(part, excerpts, rows, columns)
    if excerpts is not None:
        for document, mixture in zip(documents, _packed_mixtures(part, rows, level), strict=True):
            document["mixture"] = mixture
    return documents


def _packed_mixtures(part: UPath, rows: np.ndarray, level: Level) -> list[str]:
    """Each row's cells in hexadecimal, as JSON can hold them. Lists of numbers take much longer to make."""
    has_dropped = pa.field("dropped", pa.float32()) in list(read_schema(part))
    table = read_table(part, [level.numbers, level.weights, *["dropped"] * has_dropped]).take(rows)
    topics, weights = (pc.list_slice(table[name], 0, _MOST_TOPICS) for name in table.column_names[:2])
    dropped = table["dropped"].fill_null(0).to_numpy() if has_dropped else np.zeros(len(rows))
    starts = offsets(pc.list_value_length(topics).to_numpy())
    cells = np.empty(starts[-1] + len(rows), MIXTURE_CELL)
    cells["topic"] = np.insert(pc.list_flatten(topics).to_numpy(), starts[1:], DROPPED)
    # The other weights sum to 1 without that of the dropped topics.
    odds = dropped / (1 - dropped).clip(0.01)
    cells["weight"] = np.insert(pc.list_flatten(weights).to_numpy(), starts[1:], odds)
    packed, bounds = cells.tobytes().hex(), 2 * MIXTURE_CELL.itemsize * offsets(np.diff(starts) + 1)
    return [packed[start:end] for start, end in pairwise(bounds.tolist())]


def for_the_page(document: ShownDocument) -> ShownDocument:
    return {key: value for key, value in document.items() if key not in ("score", "mixture")}


def describe_documents(
    part: UPath, excerpts: UPath | None, rows: np.ndarray, columns: list[str]
) -> list[ShownDocument]:
    table, texts = read_table(part, list({"id", *columns})), [""] * len(rows)
    if excerpts is not None:
        stored = read_table(excerpts / part.name)["excerpt"]
        if len(stored) != len(table):
            raise InputError(
                f"{excerpts / part.name} does not match the model.", "Restore it, or add --no-excerpts."
            )
        texts = stored.take(rows).to_pylist()
    ids, *values = (as_text(table[name].take(rows)) for name in ["id", *columns])
    return [
        {"id": name, "text": _tidy(text), "dir": direction, "about": [value[:80] for value in about]}
        for name, text, direction, *about in zip(ids, texts, _directions(texts), *values, strict=True)
    ]


def _directions(texts: list[str]) -> list[str]:
    """By most of the letters, apart from links and @names. A browser's own rule goes by the first letter."""
    letters = pc.replace_substring_regex(pa.array(texts, pa.string()), r"https?:\S+|@\w+|\PL", "")
    from_right = pc.count_substring_regex(letters, _RIGHT_TO_LEFT).to_numpy()
    return np.where(2 * from_right > pc.utf8_length(letters).to_numpy(), "rtl", "ltr").tolist()


def as_text(column: pa.Array) -> list[str]:
    """Values go to the page as text, because JavaScript would round a large number."""
    if pa.types.is_temporal(column.type) or pa.types.is_floating(column.type):
        return [text.removesuffix(".000000") for text in column.cast(pa.string()).fill_null("").to_pylist()]
    values = ("" if value is None else value for value in column.to_pylist())
    return [
        each.decode(errors="backslashreplace") if isinstance(each, bytes) else str(each) for each in values
    ]


def _tidy(text: str) -> str:
    """A text that was cut short loses its last, broken word."""
    words = text.split()
    if len(text) < EXCERPT_LENGTH or not words:
        return " ".join(words)
    return " ".join(words[:-1] if len(words[-1]) < 30 else words) + " …"
