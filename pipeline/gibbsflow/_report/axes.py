"""The time and group columns: what they hold, and the periods and groups that they are cut into."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._readers.columns import loosely
from gibbsflow._report.groups import Groups, find_groups, merge_groups, survey_groups
from gibbsflow._report.periods import Periods, Survey, find_periods, merge_spans, survey_periods
from gibbsflow._settings.report import Reporting
from gibbsflow._store.files import kept_columns

Axis = Periods | Groups

_MOST_PERIODS, _FEWEST_PERIODS, _DOCUMENTS_A_PERIOD = 130, 32, 20


class Surveys(NamedTuple):
    """What some documents have in those columns, each with its name."""

    documents: int
    dates: tuple[str, Survey] | None
    groups: tuple[str, pa.Table] | None

    @classmethod
    def of(cls, client: Client | None, parts: Sequence[UPath], documents: int, wanted: Reporting) -> Self:
        columns, dates, groups = kept_columns(parts[0]), None, None
        if wanted.time_column is not None:
            field = kept_field(columns, wanted.time_column, "--time-column")
            dates = field.name, survey_periods(client, parts, field, wanted.date_order)
        if wanted.group_column is not None:
            field = kept_field(columns, wanted.group_column, "--group-column")
            groups = field.name, survey_groups(client, parts, field)
        return cls(documents, dates, groups)

    def joined(self, later: Self) -> Self:
        dates, groups = self.dates, self.groups
        if dates and later.dates:
            dates = dates[0], merge_spans([dates[1], later.dates[1]])
        if groups and later.groups:
            groups = groups[0], merge_groups([groups[1], later.groups[1]])
        return type(self)(self.documents + later.documents, dates, groups)

    def axes(self, date_order: str | None) -> list[Axis]:
        """Refuses columns that will not do."""
        most = min(_MOST_PERIODS, max(_FEWEST_PERIODS, self.documents // _DOCUMENTS_A_PERIOD))
        return [
            *([find_periods(self.dates[1], self.dates[0], date_order, most)] if self.dates else []),
            *([find_groups(self.groups[1], self.groups[0])] if self.groups else []),
        ]


def kept_field(columns: dict[str, pa.Field], name: str, flag: str) -> pa.Field:
    found = columns.get(name) or next(
        (columns[key] for key in columns if loosely(key) == loosely(name)), None
    )
    if found is None:
        raise InputError(
            f"The model has no column {name!r} ({flag}), only {', '.join(map(repr, columns))}. "
            "To add one, prepare the corpus with --keep-column and train again."
        )
    return found
