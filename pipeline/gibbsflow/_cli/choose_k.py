from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit, table
from gibbsflow._settings.evaluation import Candidates, Evaluation
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources, Training

_OF_TRAINING = set(Training.model_fields) - {*Candidates.model_fields, "start_from", "topic_names"}
_COLUMNS = {
    "Topics": "{topics}",
    "Perplexity": "{perplexity:,.1f}",
    "NPMI": "{npmi:.3f}",
    "UMass": "{umass:.3f}",
    "Diversity": "{diversity:.3f}",
    "Flagged": "{flagged}",
}


@click.command()
@click.argument("corpus")
@output_option("FOLDER", "Folder for the models, the table and the plot.")
@settings(Candidates, Evaluation)
@settings(Training, only=_OF_TRAINING)
@settings(Resources, Machine)
def command(corpus: str, output: str, **given: Any) -> None:
    """CORPUS is a folder made by `gibbsflow prepare`. Models that are up to date are not trained again."""
    head_start(given)
    result = gibbsflow.choose_k(corpus, output, **given)
    result["candidates"] = result["candidates"].to_pylist()
    rows = [[cell.format(**row) for cell in _COLUMNS.values()] for row in result["candidates"]]
    ending = "", "Recommended: {recommended} topics", "Rule: {rule}", "Model: {model}", "Plot: {plot}"
    emit(
        result,
        [*table([list(_COLUMNS), *rows], right=len(_COLUMNS)), *(each.format(**result) for each in ending)],
    )
