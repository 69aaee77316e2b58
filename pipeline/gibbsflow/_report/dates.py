"""A column's values as moments: seconds from 1970, on the clock that they were written by.

A column can often be read in several ways (20200301 is a date or a count, 01/02/2020 is in January or in
February). Each way is a *reading*, and a value that it cannot make sense of becomes NaN.
"""

import calendar
import math
import re
from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

DAY = 86_400
PLAIN = "number"
"""The reading of numbers that are no dates, such as chapters. They stay as they are."""

_NUMBER_RANGES = {
    "year": (1000, 3000),
    "yyyymm": (150_001, 220_000),
    "yyyymmdd": (10_000_101, 30_000_000),
    "seconds": (1e8, 5e9),
    "milliseconds": (1e11, 5e12),
    "microseconds": (1e14, 5e15),
    "nanoseconds": (1e17, 5e18),
    PLAIN: (-1e300, 1e300),
}
_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_CLOCK = (
    r"(?:^|t|[\s,]+(?:at\s+)?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?\s*(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?:z\b|utc?|gmt|[a-z]{2,3}t\b)?\s*(?:[+-]\d\d?(?::?\d\d)?)?(?:\s*\([^)]*\))?"
)
_FILLER = re.compile(
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:of|the)\b|(?<=\d)(?:st|nd|rd|th)\b|[年月日년월일]"
)


def readings(kind: pa.DataType, order: str | None) -> list[str]:
    """The ways to read a column of this type, the likeliest first."""
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return ["date"]
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return list(_NUMBER_RANGES)
    if pa.types.is_string(kind) or pa.types.is_null(kind):
        return ["year-first"] if order == "year-first" else ["day-first", "month-first"]
    return []


def missing(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        column = pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
        return column.to_numpy(zero_copy_only=False)
    return column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def moments(column: pa.Array, reading: str) -> np.ndarray:
    if reading == "date":
        if getattr(column.type, "tz", None):
            column = pc.local_timestamp(column)
        stamps = column.to_numpy(zero_copy_only=False).astype("datetime64[s]")
        return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64))
    if reading not in _NUMBER_RANGES:
        return _each(column.cast(pa.string()), lambda texts: _from_text(texts, reading))
    values, (low, high) = column.cast(pa.float64(), safe=False).to_numpy(False), _NUMBER_RANGES[reading]
    values = np.where((values >= low) & (values < high), values, np.nan)
    if reading == PLAIN:
        return values
    if reading.endswith("seconds"):
        return values / (low / 1e8)
    whole = pa.array(values, mask=values % 1 != 0).cast(pa.int64())
    return _each(whole, lambda numbers: [_day(str(number), reading) for number in numbers.to_pylist()])


def _each(column: pa.Array, convert: Callable[[pa.Array], ArrayLike]) -> np.ndarray:
    """Converts each distinct value once."""
    coded = column.dictionary_encode()
    return np.append(convert(coded.dictionary), np.nan)[coded.indices.fill_null(-1).to_numpy()]


def _from_text(texts: pa.Array, order: str) -> np.ndarray:
    """Arrow takes the time of day off, which leaves few enough distinct dates for Python."""
    texts = pc.utf8_lower(texts)
    clock = pc.extract_regex(texts, _CLOCK)
    hour, minute = (
        pc.struct_field(clock, name).cast(pa.int32()).fill_null(0).to_numpy() for name in ("hour", "minute")
    )
    half = pc.index_in(pc.struct_field(clock, "half"), pa.array(["a", "p"])).fill_null(-1).to_numpy()
    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    days = _each(
        pc.replace_substring_regex(texts, _CLOCK, " ", max_replacements=1),
        lambda dates: [_day(text, order) for text in dates.to_pylist()],
    )
    return np.where((hour <= 24) & (minute < 60), days + hour * 3600 + minute * 60, np.nan)


def _day(text: str, order: str) -> float:
    try:
        year, month, day = _fields(re.findall(r"\d+|[^\W\d]+", _FILLER.sub(" ", text)), order)
        if len(year) not in (2, 4):
            return math.nan
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        return calendar.timegm(date(century + int(year), int(month), int(day)).timetuple())
    except (ValueError, OverflowError):
        return math.nan


def _fields(pieces: list[str], order: str) -> tuple[str, str | int, str | int]:
    """Year, month and day, from the numbers and the words of a date."""
    numbers, words = (
        [each for each in pieces if each.isdigit()],
        [each for each in pieces if not each.isdigit()],
    )
    named = [number for number, name in enumerate(_MONTHS, 1) if words and name.startswith(words[0])]
    if len(words) == 1 and len(words[0]) > 2 and named:
        match numbers:
            case [year] if len(year) == 4:
                return year, named[0], 1
            case [first, last]:
                year, day = (
                    (first, last)
                    if len(first) == 4 or order == "year-first" and len(last) < 4
                    else (last, first)
                )
                return year, named[0], day
    match pieces:
        case [year, "q", quarter] | ["q", quarter, year]:
            return year, 3 * int(quarter) - 2, 1
        case [digits] if len(digits) in (4, 8) or len(digits) == 6 and order == "yyyymm":
            return digits[:4], digits[4:6] or 1, digits[6:] or 1
        case [one, other] if 4 in (len(one), len(other)):
            return (one, other, 1) if len(one) == 4 else (other, one, 1)
        case [year, month, day] if len(year) == 4 or order == "year-first":
            return year, month, day
        case [one, other, year]:
            return (year, other, one) if order == "day-first" else (year, one, other)
    raise ValueError
