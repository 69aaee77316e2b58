from typing import Any

import click

from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings, source
from gibbsflow._cli.output import emit_model
from gibbsflow._settings.job import JOB_GROUPS


@click.command()
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@output_option("OUT", "Folder for the corpus, the model and the report.", required=False)
@click.option(
    "--config", metavar="FILE", help="A TOML file of input, output and settings. Flags override it."
)
@settings(*JOB_GROUPS)
def command(inputs: tuple[str, ...], output: str | None, config: str | None, **given: Any) -> None:
    """Each INPUT is a file, a folder, a glob or a URL. Stages that are up to date are not done again."""
    from gibbsflow._cli.config import JobFile, read_config
    from gibbsflow._locations import locate

    job = JobFile([], None, {}) if config is None else read_config(config)
    sources, folder = inputs or job.inputs, output or job.output
    if not sources:
        raise click.UsageError("Give the documents to read: INPUT, or `input` in a --config file.")
    if not folder:
        raise click.UsageError("Give a folder for the results: -o OUT, or `output` in a --config file.")
    if given.keys() & {"scheduler", "scheduler_file"}:  # Either flag overrides both keys.
        given = {"scheduler": None, "scheduler_file": None} | given
    if "topic_names" in given:  # A name on the command line joins those in the file.
        given["topic_names"] = job.settings.get("topic_names", {}) | given["topic_names"]
    given = job.settings | given
    head_start(given)

    from gibbsflow._api.run import run_job
    from gibbsflow._store.news import news_of

    model = run_job(source(sources), locate(folder), None, given, written_out=bool(config))
    news = news_of(model._stored) if given.get("incremental") else {}
    emit_model(model, news, corpus=model.path.with_name("corpus"), report=model.path.with_name("report.html"))
