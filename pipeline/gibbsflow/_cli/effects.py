from collections.abc import Iterator
from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit, table
from gibbsflow._formulas.terms import readable_alone
from gibbsflow._settings.effects import Effects
from gibbsflow._settings.machine import Machine

_DISCOVERY = 0.05
_HEADINGS = "Topic", "Estimate", "Error", "Low", "High", "p", "q", "", "About"


@click.command()
@click.argument("model")
@output_option("FILE", "Also write the table to this .csv or .parquet file.", required=False)
@settings(Effects)
@settings(Machine, only=set(Machine.model_fields) - {"force"})
def command(model: str, output: str | None, **given: Any) -> None:
    """An estimate of 0.02 is two percentage points of a document, for each unit of the term."""
    head_start(given)
    opened = gibbsflow.load(model)
    rows = gibbsflow.effects(opened, output=output, **given).to_pylist()
    labels = {
        each["topic"]: each["name"] or " ".join(each["words"][:5]) for each in opened.topics.to_pylist()
    }
    emit(
        {"effects": rows, "output": output},
        [*_lines(rows, labels), *([f"Table: {output}"] if output else [])],
    )


def _lines(rows: list[dict[str, Any]], labels: dict[int, str]) -> Iterator[str]:
    """A table for each term but the intercept. Splines are shown only if there is nothing else."""
    _, *terms = dict.fromkeys(row["term"] for row in rows)
    shown = readable_alone(terms) or terms
    for term in shown:
        own = [row for row in rows if row["term"] == term]
        yield f"{term}: {sum(map(_is_discovery, own))} of {len(own)} topics have q < {_DISCOVERY} (*)"
        style = ".4f" if max(abs(row["estimate"]) for row in own) > 0.005 else ".2e"
        cells = ([row["topic"], *_cells(row, style), labels[row["topic"]]] for row in own)
        yield from table([_HEADINGS, *cells], right=7)
        yield ""
    left_out = "The intercepts" if shown == terms else "The intercepts and the splines' terms"
    yield f"Low and High bound a 95% interval. {left_out} are in --json and -o."


def _is_discovery(row: dict[str, Any]) -> bool:
    return row["q_value"] is not None and row["q_value"] < _DISCOVERY


def _cells(row: dict[str, Any], style: str) -> list[str]:
    if row["std_error"] is None:
        return [f"{row['estimate']:+{style}}", *"-----", ""]
    estimate, low, high = (f"{row[name]:+{style}}" for name in ("estimate", "low", "high"))
    p, q = ("<0.001" if row[name] < 0.001 else f"{row[name]:.3f}" for name in ("p_value", "q_value"))
    return [estimate, f"{row['std_error']:{style}}", low, high, p, q, "*" * _is_discovery(row)]
