"""Finding the text, the ids and the kept columns in an input table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._columns.names import KEPT, find_column, kept_name, matching_columns, normalized_name
from gibbsflow._errors import InputError
from gibbsflow._formats.readers import TextColumns
from gibbsflow._formats.readers.plain_types import plain_column
from gibbsflow._logs import logger
from gibbsflow._settings.reading import Reading
from gibbsflow._store.mixtures import PREDICTED_LABEL

KINDS = ("tokens", "ids", "text")


class ColumnError(InputError):
    """A `column` that the input lacks, or that cannot be kept. `setting` is the one that asked for it."""

    def __init__(
        self, problem: str, advice: str = "", *, column: str = "", setting: str = "keep_column"
    ) -> None:
        super().__init__(problem, advice, setting=setting)
        self.column = column


@contextmanager
def kept_for(askers: Mapping[str, str | None], advice: str = "") -> Iterator[None]:
    """For a block that keeps columns which the user did not name with `keep_column`.

    `askers` maps each such column to the setting that an error about it should blame, or to None.
    `advice` goes before that error's own.
    """
    try:
        yield
    except ColumnError as error:
        if error.setting == "keep_column" and error.column in askers:
            error.setting = askers[error.column]
            error.advice = f"{advice} {error.advice}".strip()
        raise


class Columns(NamedTuple):
    """The columns that were chosen from a table, by the names that the table has for them."""

    kind: str
    texts: tuple[str, ...]  # several are joined
    id: str | None
    keep: dict[str, str]  # by the name in the results
    nested: dict[str, tuple[str, ...]]  # for a name such as a.b: its column, then the fields that lead to it
    constants: dict[str, pa.Scalar]  # columns that the file lacks, and the value that they have in every row
    keeps_all: bool = False

    def keeping(self, names: Iterable[str]) -> "Columns":
        """With these columns kept too, first and in this order. One that is already called `id` is not."""
        named = {source: name for name, source in self.keep.items()}
        keep: dict[str, str] = {}
        for source in dict.fromkeys(names):
            if source in named:
                keep[named[source]] = source
            elif source != self.id or source.lower() != "id":
                name = KEPT + source if source == PREDICTED_LABEL else kept_name(source)
                while name in keep or name in self.keep:
                    name = KEPT + name
                keep[name] = source
        return self._replace(keep=keep | self.keep, keeps_all=True)

    @property
    def _chosen(self) -> list[str]:
        return list(
            dict.fromkeys([*self.texts, *([] if self.id is None else [self.id]), *self.keep.values()])
        )

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        outermost = dict.fromkeys(self.nested.get(name, [name])[0] for name in self._chosen)
        return [name for name in outermost if name not in self.constants]

    def select(self, table: pa.Table) -> pa.Table:
        """The table that a partition yields. The content goes first: a kept column may share its name."""
        table = self._completed(table)
        content, *more = (column for name in self.texts for column in _named(table, name))
        if more:
            texts = [column.cast(pa.large_string()).fill_null("") for column in (content, *more)]
            content = pc.binary_join_element_wise(*texts, pa.scalar("\n", pa.large_string()))
        others = ({} if self.id is None else {"id": self.id}) | self.keep
        columns = [
            reduce(_joined, repeated)
            if len(repeated := _named(table, source)) > 1
            else plain_column(table, source, exact=name == "id")
            for name, source in others.items()
        ]
        return pa.table([content, *columns], names=[self.kind, *others])

    def _completed(self, table: pa.Table) -> pa.Table:
        """The table, with a column of its own for each chosen name that is a constant or nested."""
        for name in self._chosen:
            column, *fields = self.nested.get(name, [name])
            if column in self.constants:
                value = pa.scalar(None) if fields else self.constants[column]
                table = table.append_column(name, pa.repeat(value, len(table)))
            elif fields:
                table = table.append_column(name, pc.struct_field(table[column], fields))
        return table


def _named(table: pa.Table, name: str) -> list[pa.ChunkedArray]:
    """Jira, for one, writes a column for each comment or label, all under one name."""
    return [table.column(index) for index in table.schema.get_all_field_indices(name)]


def _joined(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each row's two cells with a semicolon between, as between labels. An empty or equal one is left out."""
    first, second = (column.cast(pa.string()).fill_null("") for column in (first, second))
    adds_nothing = pc.or_(pc.equal(second, ""), pc.equal(second, first))
    both = pc.if_else(pc.equal(first, ""), second, pc.binary_join_element_wise(first, second, ";"))
    return pc.if_else(adds_nothing, first, both)


def choose_columns(
    schema: pa.Schema, sample: Callable[[], pa.Table], reading: Reading, place: object
) -> Columns:
    """Find the columns that `reading` names. `sample` gives some first rows, to guess the text column from.

    If `place` is a path, folders in it such as dt=2026-01-01 count as columns too.
    """
    in_path = folder_values(place) if isinstance(place, UPath) else {}
    constants = {name: value for name, value in in_path.items() if not find_column(schema.names, name)}
    inner = {name: found for name, found in _inner_fields(schema) if name not in schema.names}
    types = {item.name: item.type for item in schema} | {name: found[1] for name, found in inner.items()}
    types |= {name: value.type for name, value in constants.items()}
    names = [*schema.names, *inner, *constants]
    reading = reading.for_table(lambda name: find_column(names, name))

    def find(name: str, setting: str) -> str:
        matches = matching_columns(names, name)
        are_texts = all(kind_of(item.type) == "text" for item in schema if item.name in matches)
        if len(set(matches)) > 1 or (len(matches) > 1 and (setting == "id_column" or not are_texts)):
            raise InputError(f"{place} has {len(matches)} columns named {name!r}.", "Rename all but one.")
        if not matches:
            problem = f"{place} has no column {name!r}. Its columns are {_listed(names)}."
            raise ColumnError(problem, column=name, setting=setting)
        return matches[0]

    has_ids = reading.id_column or find_column(schema.names, "id")
    id_name = find(reading.id_column or "id", "id_column") if has_ids else None
    if id_name is not None and pa.types.is_nested(types[id_name]):
        if reading.id_column:
            raise InputError(
                f"{place}: column {id_name!r} is nested, so it cannot hold ids.", setting="id_column"
            )
        id_name = None
    keep = {kept_name(name): find(name, "keep_column") for name in reading.keep_column}
    wanted = reading.text_columns or ("text",)
    if not reading.text_columns and not find_column(schema.names, "text"):
        wanted = (_guess_text_column(schema, sample, [id_name, *keep.values()], names, place),)
    texts = tuple(find(name, "text_column") for name in wanted)
    for name in texts:
        if (kind := kind_of(types[name])) is None or (len(texts) > 1 and kind != "text"):
            expected = "text" if len(texts) > 1 else "text or lists of words"
            raise InputError(
                f"{place}: column {name!r} holds {types[name]}, not {expected}.",
                f"Name another with --text-column: it has {_listed(names)}.",
            )
    nested = {name: route for name, (route, _) in inner.items()}
    columns = Columns(str(kind), texts, id_name, keep, nested, constants)
    return columns.keeping([*schema.names, *constants]) if reading.keeps_all else columns


def _inner_fields(
    fields: Iterable[pa.Field], above: tuple[str, ...] = ()
) -> Iterator[tuple[str, tuple[tuple[str, ...], pa.DataType]]]:
    """Each field inside a struct: its dotted name, the route to it, and its type."""
    for item in fields:
        route = (*above, item.name)
        if above:
            yield ".".join(route), (route, item.type)
        if pa.types.is_struct(item.type):
            yield from _inner_fields(item.type, route)


def folder_values(path: UPath) -> dict[str, pa.Scalar]:
    """Hive, Spark and Arrow leave a partitioning column out of the files, and name the folders by it."""
    pairs = (part.split("=", 1) for part in path.parts[:-1] if "=" in part[1:])
    return {unquote(name): _typed(unquote(value)) for name, value in pairs}


def _typed(value: str) -> pa.Scalar:
    if value == "__HIVE_DEFAULT_PARTITION__":
        return pa.scalar(None)
    for kind in (pa.int64(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            if str((typed := pa.scalar(value).cast(kind)).as_py()) == value:  # So 007 stays text.
                return typed
    return pa.scalar(value)


def check_same_text(chosen: Mapping[UPath, Columns]) -> TextColumns | None:
    """Log which columns were taken, and refuse files in which different ones were taken for the text."""
    texts = [(path, columns.texts) for path, columns in chosen.items()]
    check_same_names(texts)
    if not texts:
        return None
    path, names = texts[-1]
    if normalized_name(_spelled(names)) != "'text'":
        logger.info("Taking the text from the column %s.", _spelled(names))
    if (name := chosen[path].id) and normalized_name(name) != "id":
        logger.info("Taking the ids from the column %r.", name)
    return path, names


def check_same_names(texts: Iterable[TextColumns]) -> None:
    examples = {normalized_name(_spelled(names)): f"{_spelled(names)} in {path}" for path, names in texts}
    if len(examples) > 1:
        found = " and ".join(list(examples.values())[:2])
        raise InputError(f"The text would be {found}.", "Give it one name, and say which with --text-column.")


def _spelled(names: Sequence[str]) -> str:
    return " + ".join(map(repr, names))


def _guess_text_column(
    schema: pa.Schema,
    sample: Callable[[], pa.Table],
    taken: list[str | None],
    known: list[str],
    place: object,
) -> str:
    """The only column that holds prose, of those that are not `taken` as the id or kept."""
    names = [item.name for item in schema if kind_of(item.type) and item.type != pa.null()]
    names = [name for name in dict.fromkeys(names) if name not in taken]
    if len(names) > 1:
        rows = sample()
        prose = [name for name in names if _matches(rows, name, r"\pL[^\s]*\s+\S*\pL|[^\x00-\x7f]{8}")]
        # A column that is blank so far, such as a survey's comments, may have its texts further down.
        blank = [name for name in names if name and not _matches(rows, name, r"\S")]
        names = prose or [name for name in names if name in blank or _matches(rows, name, r"\pL")]
    if len(names) > 1:
        raise InputError(
            f"{place} has several text columns: {_listed(names)}.",
            "Choose one with --text-column, or repeat that to join several.",
        )
    if not names:
        raise InputError(
            f"{place} has no column 'text'.", f"Name one with --text-column: it has {_listed(known)}."
        )
    return names[0]


def _matches(rows: pa.Table, name: str, pattern: str) -> bool:
    return any(
        kind_of(column.type) != "text"
        or pc.any(pc.match_substring_regex(column.cast(pa.large_binary()), pattern)).as_py()
        for column in _named(rows, name)
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:30]) or "none"


def kind_of(kind: pa.DataType) -> str | None:
    """Which of `KINDS` a column of this type could be."""
    if pa.types.is_dictionary(kind):
        return kind_of(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        if pa.types.is_integer(kind.value_type):
            return "ids"
        return "tokens" if kind_of(kind.value_type) == "text" else None
    strings = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null())
    return "text" if kind in strings else None


def content_kind(table: pa.Table, keep: Sequence[str]) -> str:
    kept = list(map(kept_name, keep))
    return next(kind for kind in KINDS if table.column_names.count(kind) > kept.count(kind))


def unpack(
    table: pa.Table, keep: Sequence[str], expected: str, is_chosen: np.ndarray | None = None
) -> tuple[str, pa.Array, dict[str, pa.Array]]:
    """A partition's table, or its chosen rows, as its kind, its content, and its id and kept columns."""

    def single(column: pa.ChunkedArray) -> pa.Array:
        column = column if is_chosen is None else column.filter(is_chosen)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    kind, names = content_kind(table, keep), table.column_names
    content = table.column(names.index(kind))
    if content.null_count == len(content):
        kind, content = expected, pa.chunked_array([pa.nulls(len(content))])
    if kind != expected:
        raise InputError(f"Part of the input holds {expected} and part holds {kind}.", "Prepare them apart.")
    columns = {"id": single(table["id"])} if "id" in names else {}
    for name in keep:
        if not (found := _named(table, kept_name(name))):
            raise ColumnError(f"The input has no column {name!r}.", column=name)
        columns[kept_name(name)] = single(found[-1])
    target = {"text": pa.large_string(), "tokens": pa.list_(pa.string()), "ids": pa.list_(pa.int32())}[kind]
    try:
        content = single(content.cast(target))
    except pa.ArrowInvalid as error:
        raise InputError(f"The input's {kind} cannot be read: {error}.") from None
    if kind == "ids":
        ids = content.flatten()
        if ids.null_count or (pc.min(ids).as_py() or 0) < 0:
            raise InputError("The input has a negative or missing word id. Word ids count from 0.")
    return kind, content, columns
