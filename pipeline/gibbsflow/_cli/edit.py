from typing import Any

import click

import gibbsflow
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit_model
from gibbsflow._settings.editing import Editing


@click.command()
@click.argument("model")
@output_option("NEW", "Folder for the edited model. Default: edit MODEL in place.", required=False)
@settings(Editing)
def command(model: str, output: str | None, **given: Any) -> None:
    """No other topic's number changes. MODEL's later runs keep the edits, and its report follows them."""
    emit_model(gibbsflow.edit(model, output, **given))
