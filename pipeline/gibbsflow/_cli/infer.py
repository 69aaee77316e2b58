from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings, source
from gibbsflow._cli.output import emit
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@output_option("FOLDER", "Folder to write each document's topics to.")
@settings(Reading, Machine)
def command(model: str, inputs: tuple[str, ...], output: str, **given: Any) -> None:
    """The text is treated as MODEL's own corpus was. Each INPUT is a file, a folder, a glob or a URL."""
    head_start(given)
    summary = gibbsflow.infer(model, source(inputs), output, **given)
    text = (
        "Documents: {documents:,} ({empty_documents:,} with no known word)",
        "Tokens: {tokens:,} known, {unknown_tokens:,} unknown",
        "Output: {output}",
    )
    emit(summary, [line.format(**summary) for line in text])
