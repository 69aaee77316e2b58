"""The commands that stand in for CuLDA_CGS's two programs."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import click

from gibbsflow._cli.help import command_with_examples
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit
from gibbsflow._logs import logger
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.training import Training


@command_with_examples("culda -i data/news -o model -k 1024 -t 100")
@click.option(
    "-i", "--input", "prefix", metavar="PREFIX", required=True, help="Prefix of the prepared files."
)
@output_option("MODEL", "Folder to write the model to.")
@click.option(
    "-g", "--gpus", metavar="N", type=click.IntRange(min=0), default=1, show_default=True, help="GPUs to use."
)
@click.option("-k", "--topics", metavar="N", default=1024, show_default=True, help="Number of topics.")
@click.option(
    "-t", "--iterations", metavar="N", default=100, show_default=True, help="Sweeps over the corpus."
)
@click.option(
    "-a", "--alpha", metavar="X", type=float, help="Document prior, per topic.  [default: 50 / topics]"
)
@click.option("-b", "--beta", metavar="X", default=0.01, show_default=True, help="Word prior.")
@click.option("-c", metavar="N", type=int, expose_value=False, help="Ignored: PREFIX.chunk lists the chunks.")
@click.option("-s", metavar="N", type=int, expose_value=False, help="Ignored.")
@settings(Reading, Training, only=("encoding", "seed"))
def culda(prefix: str, output: str, gpus: int, encoding: str = "utf-8", **given: Any) -> None:
    """Prints CuLDA_CGS's line for each iteration, and also saves a model. The priors stay fixed."""
    if given["alpha"] is None:
        given["alpha"] = 50 / Training.take(given).topics
    Training.take(given)

    from gibbsflow._cluster.runtime import Runtime
    from gibbsflow._jobs.prepare import prepare_corpus
    from gibbsflow._jobs.resolve import resolve
    from gibbsflow._jobs.train import train_model
    from gibbsflow._locations import locate
    from gibbsflow._store.publish import check_output

    check_output(locate(output), "model")
    fixed = {"format": "culda", "encoding": encoding, "fixed_priors": True, "no_merge": True, "force": True}
    job = resolve(given | _machine(max(gpus, 1)) | fixed)
    with (
        TemporaryDirectory(prefix="gibbsflow-") as folder,
        Runtime(job.machine, on_iteration=_printer()) as runtime,
    ):
        corpus = prepare_corpus(runtime, prefix, locate(folder) / "corpus", job)
        model = train_model(runtime, corpus, locate(output), job)
    logger.info("Saved the model to %s.", model.path, extra={"fields": {"model": str(model.path)}})


def _machine(gpus: int) -> dict[str, Any]:
    from gibbsflow._cluster.gpus import gpu_obstacle, visible_gpus

    if obstacle := gpu_obstacle():
        logger.warning("No GPU can be used, so this runs on CPU cores: %s.", obstacle)
        return {"device": "cpu"}
    present = len(visible_gpus())
    if gpus > present:
        logger.warning("-g asks for %d GPUs, and is reduced to the %d present.", gpus, present)
    return {"device": "gpu", "workers": min(gpus, present)}


def _printer() -> Callable[[dict[str, Any]], None]:
    before = 0.0

    def show(row: dict[str, Any]) -> None:
        nonlocal before
        own, before = row["seconds"] - before, row["seconds"]
        line = (
            f"Iteration {row['iteration']:3d}: {row['seconds']:6.2f} sec, {own:3.2f} sec, "
            f"logLikelyhood = {row['log_likelihood']:.8f}, {row['tokens_per_second'] / 1e6:5.3f} M"
        )
        emit(row, [line])

    return show


@command_with_examples("culda-format news.txt data/news")
@click.argument("text", metavar="INPUT")
@click.argument("prefix")
@click.argument("chunks", type=click.IntRange(min=0), default=1)
def culda_format(text: str, prefix: str, chunks: int) -> None:
    """INPUT has a line for each document: its name, then its tokens. The files written start with PREFIX,
    and are those of CuLDA_CGS's `format` program, byte for byte. CHUNKS is 1 by default.
    """
    from gibbsflow._formats.corpora.culda import convert_text
    from gibbsflow._locations import locate

    files = [str(path) for path in convert_text(locate(text), locate(prefix), chunks)]
    emit({"files": files}, files)
