from typing import Any

import click

import gibbsflow
from gibbsflow import _demo
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit_model
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Training


@click.command()
@output_option("OUT", "Folder for the results.", default="gibbsflow-demo", show_default=True)
@settings(Training, only=["topics", "iterations", "seed"])
@settings(Machine)
def command(output: str, **given: Any) -> None:
    """It runs the whole pipeline on the State of the Union addresses since 1913."""
    head_start(given)
    model = gibbsflow.run(_demo.SPEECHES, output, **_demo.SETTINGS | given)
    emit_model(
        model,
        corpus=model.path.with_name("corpus"),
        report=model.path.with_name("report.html"),
        data=_demo.CREDIT,
    )
