from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit_model
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources, Training


@click.command()
@click.argument("corpus")
@output_option("MODEL", "Folder to write the model to.")
@settings(Training, Resources, Machine)
def command(corpus: str, output: str, **given: Any) -> None:
    """CORPUS is a folder made by `gibbsflow prepare`. An interrupted run resumes from its checkpoint."""
    head_start(given)
    emit_model(gibbsflow.train(corpus, output, **given))
