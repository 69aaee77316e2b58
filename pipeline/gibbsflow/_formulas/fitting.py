"""Learning a formula's levels, knots and centres from documents.

The first pass sees which columns of text hold numbers or dates. The second counts each variable's values,
in the rows that have them all. Neither depends on how the rows are partitioned.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import Call, map_reduce
from gibbsflow._errors import InputError
from gibbsflow._formulas.design import Design, labels_of
from gibbsflow._formulas.expressions import Column, HasLabel, evaluate, leaves
from gibbsflow._formulas.formula import Formula, Variable, columns_of, parse, require_columns
from gibbsflow._formulas.histogram import Histogram
from gibbsflow._formulas.values import DATE, NUMBER, TRUTH, WHOLE_NUMBER, as_labels, as_numbers, column_of
from gibbsflow._store.files import kept_columns, read_table
from gibbsflow._store.manifests import Coding, StoredDesign

MOST_TERMS = 1000

Reader = Callable[..., pa.Table]


class _Text(NamedTuple):
    """What a column of text holds."""

    word: str | None
    """Its first value that is no number, date or truth value."""
    only_codes: bool
    """Whether it has nothing but whole numbers. A CSV file's would be integers, so the user made it text."""


class _Counts(NamedTuple):
    rows: int
    """The rows that have a value for every variable. Only those are counted."""
    values: dict[str, Counter[str] | Histogram]
    present: Counter[str]
    """For each variable, the rows in which it has a value."""


def fit_to_parts(client: Client | None, formula: str, parts: Sequence[UPath]) -> Design:
    """`parts` are the files of a corpus's `documents/`, or of a model's `document_topics/`."""
    columns = columns_of(formula)
    require_columns(columns, kept_columns(parts[0]))
    return fit_design(client, formula, read_table, [(path, list(columns)) for path in parts])


def fit_design(client: Client | None, formula: str, read: Reader, calls: Sequence[Call]) -> Design:
    """Fit to the rows of `read(*call)`, over all the calls."""
    parsed = parse(formula)
    texts = map_reduce(client, survey_text, [(parsed, read, *call) for call in calls], merge_text)
    factors = {variable.name for variable in parsed.variables if _is_factor(variable, texts)}
    counts = map_reduce(
        client, count_values, [(parsed, factors, read, *call) for call in calls], merge_counts
    )
    if not counts.rows:
        rarest = min(counts.values, key=lambda name: counts.present[name])
        raise InputError(
            f"No document has a value for every variable of {formula!r}: "
            f"{rarest} has one in {counts.present[rarest]:,}. Leave it out."
        )
    codings = {each.name: _coding(each, counts.values[each.name]) for each in parsed.variables}
    if sum(math.prod(_width(codings[name]) for name in each) for each in parsed.products) > MOST_TERMS:
        raise InputError(f"The formula {formula!r} makes over {MOST_TERMS:,} terms. Use fewer interactions.")
    return Design(StoredDesign(formula=formula, codings=codings))


def survey_text(formula: Formula, read: Reader, *call: Any) -> dict[str, _Text]:
    table, found = read(*call), {}
    for name in formula.columns:
        column = column_of(table, name)
        if pa.types.is_string(column.type):
            text = column.unique().drop_null()
            labels = as_labels(text).drop_null()
            words = labels.filter(pc.invert(pc.match_substring_regex(labels, f"{NUMBER}|{TRUTH}|{DATE}")))
            only_codes = not pc.match_substring_regex(text, WHOLE_NUMBER).false_count
            found[name] = _Text(words[0].as_py() if len(words) else None, only_codes)
    return found


def merge_text(surveys: list[dict[str, _Text]]) -> dict[str, _Text]:
    merged: dict[str, _Text] = {}
    for survey in surveys:
        for name, later in survey.items():
            earlier = merged.get(name, later)
            merged[name] = _Text(earlier.word or later.word, earlier.only_codes and later.only_codes)
    return merged


def _is_factor(variable: Variable, texts: dict[str, _Text]) -> bool:
    """Refuses a variable that does arithmetic on words."""
    if isinstance(variable.expression, Column) and variable.transform in ("none", "factor"):
        text = texts.get(variable.expression.name)
        return variable.transform == "factor" or bool(text and (text.word or text.only_codes))
    for leaf in leaves(variable.expression):
        if not isinstance(leaf, HasLabel) and leaf.name in texts and (word := texts[leaf.name].word):
            raise InputError(
                f"{variable.name} needs numbers or dates such as 2020-03-31, "
                f"and the column {leaf.name!r} holds {word[:40]!r}."
            )
    return variable.transform == "factor"


def count_values(formula: Formula, factors: set[str], read: Reader, *call: Any) -> _Counts:
    table = read(*call)
    columns = {
        each.name: labels_of(each, table)
        if each.name in factors
        else pa.array(evaluate(each.expression, table), from_pandas=True)
        for each in formula.variables
    }
    complete = pa.table(columns).drop_null()
    values = {
        name: _levels(complete[name]) if name in factors else Histogram.of(complete[name].to_numpy())
        for name in columns
    }
    present = Counter({name: len(column) - column.null_count for name, column in columns.items()})
    return _Counts(len(complete), values, present)


def _levels(labels: pa.ChunkedArray) -> Counter[str]:
    """One level more than a design may have is enough to refuse the factor."""
    counted = labels.value_counts()[: MOST_TERMS + 1]
    return Counter({each["values"]: each["counts"] for each in counted.to_pylist()})


def merge_counts(parts: list[_Counts]) -> _Counts:
    values = {name: _merged([each.values[name] for each in parts]) for name in parts[0].values}
    return _Counts(sum(each.rows for each in parts), values, sum((each.present for each in parts), Counter()))


def _merged(values: list[Any]) -> Counter[str] | Histogram:
    if isinstance(values[0], Histogram):
        return Histogram.merge(values)
    return Counter(dict(sum(values, Counter()).most_common(MOST_TERMS + 1)))


def _coding(variable: Variable, values: Counter[str] | Histogram) -> Coding:
    distinct = list(values) if isinstance(values, Counter) else values.values
    if len(distinct) == 1:
        raise InputError(
            f"{variable.name} is {distinct[0]} in every document, so it explains nothing. "
            "Leave it out of the formula."
        )
    if isinstance(values, Counter):
        return Coding(levels=_ordered_levels(variable, values))
    match variable.transform:
        case "spline":
            return Coding(knots=_knots(variable, values))
        case "center":
            return Coding(center=values.mean)
        case "scale":
            return Coding(center=values.mean, scale=values.standard_deviation)
    return Coding()


def _ordered_levels(variable: Variable, counts: Counter[str]) -> list[str]:
    """The reference comes first. The others are sorted, by value if they are numbers."""
    if len(counts) > min(MOST_TERMS, max(2, counts.total() // 2)):
        size = f"{len(counts):,} levels in {counts.total():,} documents"
        raise InputError(
            f"{variable.name} has {f'over {MOST_TERMS:,} levels' if len(counts) > MOST_TERMS else size}, "
            f"such as {min(counts)[:40]!r}: too many to learn from. Group them, or leave it out. "
            "If they are meant as numbers or dates, write every one like 1234.5 or 2020-03-31."
        )
    levels = sorted(counts)
    levels = [levels[place] for place in np.argsort(as_numbers(pa.array(levels)), kind="stable")]
    reference = (
        levels[0] if variable.reference is None else as_labels(pa.array([variable.reference]))[0].as_py()
    )
    if reference not in levels:
        raise InputError(f"{variable.name} has no such level. It has {', '.join(map(repr, levels[:20]))}.")
    return [reference, *(level for level in levels if level != reference)]


def _knots(variable: Variable, values: Histogram) -> list[float]:
    """The two ends, and the knots between them. Quantiles that coincide make one knot."""
    distinct = len(values.counts)
    if variable.knots is not None:
        inner = np.array(variable.knots)
        if not ((values.low < inner) & (inner < values.high)).all():
            raise InputError(f"The knots of {variable.name} must lie between {values.low} and {values.high}.")
    else:
        df = variable.df or max(variable.degree, min(10, distinct - 1))
        inner = values.quantiles(np.linspace(0, 1, df - variable.degree + 2)[1:-1])
    knots = np.unique([values.low, *inner, values.high])
    if len(knots) - 2 + variable.degree >= distinct:
        raise InputError(
            f"{variable.name} has only {distinct} distinct values, too few for that spline. "
            "Lower its df, or make it a factor with C()."
        )
    return knots.tolist()


def _width(coding: Coding) -> int:
    """About how many terms the variable makes."""
    return len(coding.levels) - 1 if coding.levels else len(coding.knots) + 1 if coding.knots else 1
