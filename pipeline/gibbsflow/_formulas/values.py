"""A kept column's values as numbers or as labels, whatever type it was read with."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._errors import InputError

MISSING_MARKS = ("", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
"""What R, Stata, pandas, spreadsheets and databases write in a CSV file in place of a value."""

WHOLE_NUMBER = r"^-?(0|[1-9]\d*)$"
NUMBER = r"^[-+]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[Ii]nf)$"  # 007 is a code, and no number.
TRUTH = r"^(?i:true|false)$"
DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]* ?(Z|[-+][\d:]+)?)?$"

_SECONDS_A_YEAR = 365.2425 * 86_400


def column_of(table: pa.Table, name: str) -> pa.Array:
    """The column as one array, not dictionary-encoded, with any text as `string`."""
    column = table[name].combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
        raise InputError(f"Column {name!r} holds {column.type}, and not one number, date or label a row.")
    if column.type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_time(column.type):
        return column.cast(pa.string())
    return column


def as_labels(column: pa.Array) -> pa.Array:
    """Text, and null where a value is missing. 7, 7.0 and "7.0" are one label, as are true and "TRUE"."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    text = pc.if_else(pc.match_substring_regex(text, TRUTH), pc.utf8_capitalize(text), text)
    return pc.if_else(pc.is_in(text, pa.array(MISSING_MARKS)), None, text)


def as_numbers(column: pa.Array) -> np.ndarray:
    """float64, and NaN where there is no finite number. A date is in years: 2 July 2020 is 2020.5."""
    if pa.types.is_string(column.type):
        return _parsed(as_labels(column))
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        seconds = (column.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return 1970 + seconds / _SECONDS_A_YEAR
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
    return finite(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def finite(numbers: np.ndarray) -> np.ndarray:
    """The numbers, with NaN for infinities."""
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _parsed(labels: pa.Array) -> np.ndarray:
    import pandas

    def matching(pattern: str) -> pa.Array:
        return pc.if_else(pc.match_substring_regex(labels, pattern), labels, None)

    dates = pandas.to_datetime(matching(DATE).to_pandas(), format="ISO8601", utc=True, errors="coerce")
    readings = matching(NUMBER).cast(pa.float64()), matching(TRUTH).cast(pa.bool_()), pa.array(dates)
    # A label matches one of the patterns at most, and `fmax` passes over the NaN of the others.
    return np.fmax.reduce([as_numbers(each) for each in readings])
