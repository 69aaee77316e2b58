"""Finding the text, the ids and the kept columns in a table of the user's."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._readers.plain_types import plain_column
from gibbsflow._settings.reading import Reading

logger = logging.getLogger("gibbsflow")

KINDS = ("tokens", "ids", "text")


class ColumnError(InputError):
    """A column that the input lacks, or that cannot be kept. The message names the flag that asked for it."""

    def __init__(self, problem: str, column: str, flag: str = "--keep-column", advice: str = "") -> None:
        super().__init__(problem, column, flag, advice)  # A pickle is made of these.
        self.problem, self.column, self.flag, self.advice = problem, column, flag, advice

    def __str__(self) -> str:
        return f"{self.problem} {self.column!r} ({self.flag}). {self.advice}".rstrip()


@contextmanager
def kept_for(flags: Mapping[str, str]) -> Iterator[None]:
    """For a block that keeps columns which the user asked for by other `flags` than --keep-column."""
    try:
        yield
    except InputError as error:
        # Some readers raise the error again, with more advice at its end.
        found = error if isinstance(error, ColumnError) else error.__context__
        if not isinstance(found, ColumnError) or found.flag != "--keep-column":
            raise
        flag = {loosely(name): flag for name, flag in flags.items()}.get(loosely(found.column), found.flag)
        advice = found.advice + str(error).removeprefix(str(found))
        raise ColumnError(found.problem, found.column, flag, advice) from None


class Columns(NamedTuple):
    """The columns that were chosen from a table, by the names that the table has for them."""

    kind: str
    texts: tuple[str, ...]  # several are joined
    id: str | None
    keep: dict[str, str]  # by the name that the user asked for
    nested: dict[str, tuple[str, ...]]  # for a name such as a.b: its column, then the fields that lead to it
    constants: dict[str, pa.Scalar]  # columns that the file lacks, and the value that they have in every row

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
        content, *more = (table[name] for name in self.texts)
        if more:
            texts = [column.cast(pa.large_string()).fill_null("") for column in (content, *more)]
            content = pc.binary_join_element_wise(*texts, pa.scalar("\n", pa.large_string()))
        others = ({} if self.id is None else {"id": self.id}) | self.keep
        columns = [plain_column(table, source, exact=name == "id") for name, source in others.items()]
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


def loosely(name: str) -> str:
    """A column's name as it is compared with others: without letter case, spaces or dashes."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def choose_columns(
    schema: pa.Schema, sample: Callable[[], pa.Table], reading: Reading, place: object
) -> Columns:
    """`sample` gives some first rows, and is called only if the names leave the text column in doubt.

    If `place` is a path, folders in it such as dt=2026-01-01 count as columns too.
    """
    outer = {loosely(name) for name in schema.names}
    in_path = folder_values(place) if isinstance(place, UPath) else {}
    constants = {name: value for name, value in in_path.items() if loosely(name) not in outer}
    inner = {name: found for name, found in _inner_fields(schema) if name not in schema.names}
    types = {item.name: item.type for item in schema} | {name: found[1] for name, found in inner.items()}
    types |= {name: value.type for name, value in constants.items()}
    names = [*schema.names, *inner, *constants]

    def find(name: str, flag: str) -> str:
        matches = [other for other in names if other == name]
        matches = matches or [other for other in names if loosely(other) == loosely(name)]
        if len(matches) > 1:
            raise InputError(f"{place} has {len(matches)} columns named {name!r}. Rename all but one.")
        if not matches:
            raise ColumnError(f"{place} has no column", name, flag, f"Its columns are {_listed(names)}.")
        return matches[0]

    id_name = find(reading.id_column or "id", "--id-column") if reading.id_column or "id" in outer else None
    if id_name is not None and pa.types.is_nested(types[id_name]):
        if reading.id_column:
            raise InputError(f"{place}: column {id_name!r} is nested, so it cannot be the --id-column.")
        id_name = None
    keep = {name: find(name, "--keep-column") for name in reading.keep_column}
    wanted = reading.text_columns or ("text",)
    if not reading.text_columns and "text" not in outer:
        wanted = (_only_text(schema, sample, [id_name, *keep.values()], names, place),)
    texts = tuple(find(name, "--text-column") for name in wanted)
    for name in texts:
        if (kind := kind_of(types[name])) is None or (len(texts) > 1 and kind != "text"):
            expected = "text" if len(texts) > 1 else "text or lists of words"
            raise InputError(
                f"{place}: column {name!r} holds {types[name]}, not {expected}. "
                f"Name another with --text-column: it has {_listed(names)}."
            )
    nested = {name: route for name, (route, _) in inner.items()}
    return Columns(str(kind), texts, id_name, keep, nested, constants)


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


def check_same_text(chosen: Mapping[UPath, Columns]) -> None:
    """Log which column was taken for the text, and refuse files in which different ones were."""
    spelled = {path: " + ".join(map(repr, columns.texts)) for path, columns in chosen.items()}
    examples = {loosely(names): path for path, names in spelled.items()}
    if len(examples) > 1:
        found = " and ".join(f"{spelled[path]} in {path}" for path in list(examples.values())[:2])
        raise InputError(f"The text would be {found}. Give it one name, and say which with --text-column.")
    for names, path in examples.items():
        if names != "'text'":
            logger.info("Taking the text from the column %s.", spelled[path])


def _only_text(
    schema: pa.Schema,
    sample: Callable[[], pa.Table],
    taken: list[str | None],
    known: list[str],
    place: object,
) -> str:
    names = [item.name for item in schema if kind_of(item.type) and item.type != pa.null()]
    names = [name for name in names if name not in taken]
    if len(names) > 1 and len(set(names)) == len(names):
        rows = sample()
        prose = [name for name in names if _matches(rows[name], r"\pL[^\s]*\s+\S*\pL|[^\x00-\x7f]{8}")]
        # A column that is blank so far, such as a survey's comments, may have its texts further down.
        blank = [name for name in names if name and not _matches(rows[name], r"\S")]
        names = prose or [name for name in names if name in blank or _matches(rows[name], r"\pL")]
    if len(names) > 1:
        raise InputError(
            f"{place} has several text columns: {_listed(names)}. "
            "Choose one with --text-column, or repeat that to join several."
        )
    if not names:
        raise InputError(
            f"{place} has no column 'text'. Name one with --text-column: it has {_listed(known)}."
        )
    return names[0]


def _matches(column: pa.ChunkedArray, pattern: str) -> bool:
    if kind_of(column.type) != "text":
        return True
    return bool(pc.any(pc.match_substring_regex(column.cast(pa.large_binary()), pattern)).as_py())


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
    return next(kind for kind in KINDS if table.column_names.count(kind) > keep.count(kind))


def unpack(table: pa.Table, keep: Sequence[str], expected: str) -> tuple[str, pa.Array, dict[str, pa.Array]]:
    """A partition's table as its kind, its content, and its id and kept columns in plain types."""
    kind, names = content_kind(table, keep), table.column_names
    content = table.column(names.index(kind))
    if content.null_count == len(content):
        kind, content = expected, pa.chunked_array([pa.nulls(len(content))])
    if kind != expected:
        raise InputError(f"Part of the input holds {expected} and part holds {kind}. Prepare them apart.")
    columns = {}
    for name in ["id", *keep] if "id" in names else keep:
        if name not in names:
            raise ColumnError("The input has no column", name)
        columns[name] = _plain(table.column(table.schema.get_all_field_indices(name)[-1]))
    target = {"text": pa.large_string(), "tokens": pa.list_(pa.string()), "ids": pa.list_(pa.int32())}[kind]
    try:
        content = _single(content.cast(target))
    except pa.ArrowInvalid as error:
        raise InputError(f"The input's {kind} cannot be read: {error}.") from None
    if kind == "ids":
        ids = content.flatten()
        if ids.null_count or (pc.min(ids).as_py() or 0) < 0:
            raise InputError("The input has a negative or missing word id. Word ids count from 0.")
    return kind, content, columns


def _single(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _plain(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.large_string(), pa.string_view()):
        column = column.cast(pa.string())
    return _single(column)
