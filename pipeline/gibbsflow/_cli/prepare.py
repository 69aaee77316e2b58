from typing import Any

import click

import gibbsflow
from gibbsflow._cli.options import output_option, settings, source
from gibbsflow._cli.output import emit
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import PREPARE_GROUPS


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@output_option("CORPUS", "Folder to write the corpus to.")
@settings(*PREPARE_GROUPS, Machine)
def command(inputs: tuple[str, ...], output: str, **given: Any) -> None:
    """Each INPUT is a file, a folder, a glob or a URL."""
    corpus = gibbsflow.prepare(source(inputs), output, **given)
    sizes = {"documents": len(corpus), "tokens": corpus.tokens, "words": corpus.vocabulary.num_rows}
    counts = ", ".join(f"{count:,} {name}" for name, count in sizes.items())
    emit({"corpus": corpus.path} | sizes, [f"Corpus: {corpus.path} ({counts})"])
