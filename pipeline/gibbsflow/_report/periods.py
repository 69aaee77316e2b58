"""Choosing how to read the time column, and cutting its span into periods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._errors import InputError
from gibbsflow._report.dates import DAY, PLAIN, missing, moments, readings
from gibbsflow._store.files import read_table

# Name: NumPy's unit, how many of it, and where they start. Weeks start on Monday and decades in a round year.
_UNITS = {
    "minute": ("m", 1, 0),
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, -3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
} | {f"{years} years": ("Y", years, -1970) for years in (2, 5, 10, 25, 50, 100, 1000)}
_GRAINS = ("minute", "hour", "day", "month", "quarter", "year")
_FIRST, _LAST = -62_135_596_800, 253_402_300_800  # The years 1 to 9999.


@dataclass(frozen=True)
class Periods:
    column: str
    reading: str
    unit: str
    edges: np.ndarray
    unread: int
    example: str | None
    """One of the `unread` values, which are there but are no dates."""
    remote: int
    """How many dates are left out for lying far from the rest, like a 1900 that stands for unknown."""
    guessable: bool
    """Whether some date would be another one in the other order of day and month."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def numbers(self, column: pa.Array) -> np.ndarray:
        """Each value's period. Those without one get the number after the last."""
        found = np.searchsorted(self.edges, read_moments(column, self.reading), side="right") - 1
        return np.where(found < 0, len(self), found)

    def labels(self) -> list[str]:
        """Such as 1990-1999, 2024Q1, 2024-03 or "5 to under 10". A week goes by its Monday."""
        if self.unit == PLAIN:
            return [f"{low:.12g} to under {high:.12g}" for low, high in pairwise(self.edges)]
        code, size, _ = _UNITS[self.unit]
        starts = self.edges[:-1].astype(np.int64).astype("datetime64[s]").astype(f"datetime64[{code}]")
        if self.unit == "quarter":
            return [f"{start.year}Q{start.month // 3 + 1}" for start in starts.tolist()]
        if code == "Y" and size > 1:
            return [f"{start}-{start + size - 1}" for start in starts]
        return np.datetime_as_string(starts).tolist()

    def numbers_of(self, earlier: "Periods") -> np.ndarray | None:
        """The new number of each earlier period, or None if time is now cut otherwise."""
        same_cuts = (self.reading, self.unit) == (earlier.reading, earlier.unit)
        if not (
            same_cuts and np.isin(earlier.edges, self.edges).all() and earlier.remote in (0, self.remote)
        ):
            return None
        numbers = np.searchsorted(self.edges, earlier.edges)
        return np.append(numbers[:-1], len(self)) if (np.diff(numbers) == 1).all() else None


class Span(NamedTuple):
    """What one reading makes of some values."""

    years: np.ndarray
    """A row for each year: the year, how many values, the lowest and the highest. Plain numbers share one."""
    grain: int
    """The coarsest of `_GRAINS` at whose start every value lies. For plain numbers, 1 if all are whole."""
    unread: str | None
    proof: str | None
    """A value that only this reading can read."""
    doubt: str | None
    """A value that another reading takes for another date."""
    quarter: str | None
    """A value that is written as a quarter, such as 2024Q1."""

    @property
    def read(self) -> int:
        return int(self.years[:, 1].sum())


Survey = tuple[int, dict[str, Span]]
"""How many values a column has, and what each reading makes of them, the likeliest first."""


def survey_periods(
    client: Client | None, parts: Sequence[UPath], column: pa.Field, order: str | None
) -> Survey:
    if not (ways := readings(column.type, order)):
        raise InputError(
            f"Column {column.name!r} (--time-column) holds {column.type}, not dates, years or numbers. "
            "Choose another."
        )
    return map_reduce(client, survey_dates, [(part, column.name, ways) for part in parts], merge_spans)


def find_periods(survey: Survey, column: str, order: str | None, most: int) -> Periods:
    """At most `most` periods, as short as that and the dates themselves allow."""
    label = f"Column {column!r} (--time-column)"
    present, spans = survey
    ways = list(spans)
    if "day-first" in spans:
        reading = _settle_order(spans, order, label)
    else:
        reading = next((way for way in ways if spans[way].read >= 0.9 * present), ways[-1])
    span = spans[reading]
    if 2 * span.read < present:
        raise InputError(
            f"{label} holds {span.unread!r}, which is not a date, and most of it is like that. Write dates "
            "like 2024-03-31, 31/03/2024, 31 March 2024 or 2024, or choose another column."
        )
    unit, edges, remote = PLAIN, np.zeros(1), 0
    if span.read:
        _, counts, lows, highs = _without_remote(span.years).T
        low, high, grain = lows[0], highs[-1], span.grain
        # The first days of January and April are more likely two months, with a gap, than two quarters.
        if _GRAINS[grain] == "quarter" and not span.quarter and high - low < 270 * DAY:
            grain = _GRAINS.index("month")
        unit, edges = (_cut_numbers if reading == PLAIN else _cut_dates)(low, high, grain, most)
        remote = span.read - int(counts.sum())
    unread = present - span.read
    return Periods(column, reading, unit, edges, unread, span.unread, remote, bool(span.doubt))


def _without_remote(years: np.ndarray) -> np.ndarray:
    """Remote is beyond the middle nine tenths of the values by four times their span, and by 20 years."""
    year, counted = years[:, 0], years[:, 1].cumsum()
    first, last = year[np.searchsorted(counted, counted[-1] * np.array([0.05, 0.95]))]
    reach = max(4 * (last - first), 20)
    return years[(year >= first - reach) & (year <= last + reach)]


def _settle_order(spans: dict[str, Span], order: str | None, label: str) -> str:
    proofs = {way: span.proof for way, span in spans.items() if span.proof}
    if len(proofs) > 1:
        raise InputError(
            f"{label} mixes dates that have the day first ({proofs['day-first']!r}) and the month first "
            f"({proofs['month-first']!r}). Write them all one way, such as 2024-03-31."
        )
    for way, proof in proofs.items():
        if order not in (None, way):
            raise InputError(f"{label} holds {proof!r}, which is not {order}. Use --date-order {way}.")
        return way
    if not order and (doubt := spans["day-first"].doubt):
        raise InputError(
            f"{label} is ambiguous: {doubt!r} may have the day first or the month first, and no other date "
            "settles it. Add --date-order day-first or --date-order month-first."
        )
    return order or "day-first"


def survey_dates(part: UPath, name: str, ways: list[str]) -> Survey:
    column = read_table(part, [name])[name].combine_chunks()
    tally = column.filter(~missing(column)).value_counts()
    values, counts = tally.field("values"), tally.field("counts").to_numpy()
    found = [read_moments(values, way) for way in ways]

    def example(chosen: np.ndarray) -> str | None:
        return values[int(chosen.argmax())].cast(pa.string()).as_py()[:60] if chosen.any() else None

    quarters = np.zeros(len(values), bool)
    if pa.types.is_string(values.type):
        quarters = pc.match_substring_regex(values, "[qQ][1-4]").to_numpy(zero_copy_only=False)
    spans = {}
    for way, own, other in zip(ways, found, reversed(found), strict=True):
        good, rival = ~np.isnan(own), way in ("day-first", "month-first")
        read = own[good]
        years = np.zeros(len(read)) if way == PLAIN else _period(read, "year")
        spans[way] = Span(
            _by_year(np.stack([years, counts[good], read, read], axis=1)),
            int((read % 1 == 0).all()) if way == PLAIN else _grain(read),
            example(~good),
            example(rival & good & np.isnan(other)),
            example(rival & (abs(own - other) > 0)),
            example(quarters),
        )
    return int(counts.sum()), spans


def merge_spans(surveys: list[Survey]) -> Survey:
    merged = {}
    for way in surveys[0][1]:
        years, grain, *examples = zip(*(spans[way] for _, spans in surveys), strict=True)
        firsts = (next(filter(None, each), None) for each in examples)
        merged[way] = Span(_by_year(np.concatenate(years)), min(grain), *firsts)
    return sum(present for present, _ in surveys), merged


def _by_year(rows: np.ndarray) -> np.ndarray:
    rows = rows[np.argsort(rows[:, 0])]
    years, starts = np.unique(rows[:, 0], return_index=True)
    merged = (
        how.reduceat(each, starts)
        for how, each in zip((np.add, np.minimum, np.maximum), rows.T[1:], strict=True)
    )
    return np.stack([years, *merged], axis=1)


def read_moments(column: pa.Array, reading: str) -> np.ndarray:
    found = moments(column, reading)
    return found if reading == PLAIN else np.where((found >= _FIRST) & (found < _LAST), found, np.nan)


def _period(seconds: np.ndarray, unit: str) -> np.ndarray:
    code, size, origin = _UNITS[unit]
    stamps = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    return (stamps.astype(f"datetime64[{code}]").astype(np.int64) - origin) // size


def _start(periods: np.ndarray, unit: str) -> np.ndarray:
    code, size, origin = _UNITS[unit]
    return (periods * size + origin).astype(f"datetime64[{code}]").astype("datetime64[s]").astype(np.int64)


def _grain(seconds: np.ndarray) -> int:
    for grain, unit in enumerate(_GRAINS[1:]):
        if (_start(_period(seconds, unit), unit) != seconds).any():
            return grain
    return len(_GRAINS) - 1


def _cut_dates(low: float, high: float, grain: int, most: int) -> tuple[str, np.ndarray]:
    units = list(_UNITS)
    # Dates that merely share a time of day, such as noon, should not be spread over hours.
    finest = max(units.index(_GRAINS[grain]), units.index("day") * (high - low >= 3 * DAY))
    for unit in units[finest:]:
        first, last = _period(np.array([low, high]), unit)
        if last - first < most:
            break
    return unit, _start(np.arange(first, last + 2), unit).astype(float)


def _cut_numbers(low: float, high: float, grain: int, most: int) -> tuple[str, np.ndarray]:
    least = max((high - low) / (most - 2), grain, max(-low, high) * 1e-9) or 1
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
    edges = np.arange(low // step - 1, high // step + 3) * step
    edges = np.array([float(f"{edge:.12g}") for edge in edges])  # So that 0.3 is not below three tenths.
    first, last = np.searchsorted(edges, [low, high], side="right")
    return PLAIN, edges[first - 1 : last + 1]
