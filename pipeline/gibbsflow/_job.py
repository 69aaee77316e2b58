"""A whole job: documents to a corpus, and the corpus to a model, in one output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._cluster.connect import one_cluster
from gibbsflow._corpus.prepare import prepare
from gibbsflow._errors import InputError
from gibbsflow._model.model import Model
from gibbsflow._settings.base import belonging, check
from gibbsflow._settings.job import JOB_GROUPS, TRAIN_GROUPS
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import PREPARE_GROUPS
from gibbsflow._storage.faults import refusing_unwritable
from gibbsflow._storage.files import Location, locate
from gibbsflow._storage.lock import lock
from gibbsflow._storage.publish import check_output, clear_up, existing
from gibbsflow._training.train import train

_EXPECTED = {"corpus", "model", "model.checkpoint", "lost+found"}


def run(source: Any, output: Location, *, client: Client | None = None, **settings: Any) -> Model:
    """Prepare `source` into `output/corpus`, and train `output/model` on it.

    `source` is anything that `prepare` takes, and `settings` are those of `prepare` and `train`. The stages
    share one cluster. A stage whose inputs and settings have not changed is skipped, unless `force=True`.
    """
    check(settings, *JOB_GROUPS)
    folder = locate(output)
    _check_folder(folder)
    with one_cluster(Machine.take(settings), client, during=_claimed(folder)):
        corpus = prepare(source, folder / "corpus", **belonging(settings, *PREPARE_GROUPS, Machine))
        return train(corpus, folder / "model", **belonging(settings, *TRAIN_GROUPS, Machine))


def _check_folder(folder: UPath) -> None:
    """Once a job has made the folder its own, people may keep other files beside the results."""
    with refusing_unwritable(folder):
        if folder.is_file():
            raise InputError(f"{folder} is a file, and the results are a folder. Choose another output.")
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    results = [existing(folder / kind, kind) for kind in ("corpus", "model")]
    others = sorted(name for name in names - _EXPECTED if name and not name.startswith("."))
    if others and not any(results):
        raise InputError(
            f"{folder} holds files that are not a gibbsflow job's, such as {others[0]}. "
            "Choose another output, or empty this one."
        )


@contextmanager
def _claimed(folder: UPath) -> Iterator[None]:
    """Held only if there is work to do, so that an unchanged job touches nothing."""
    with lock(folder, folder / ".run.lock"):
        check_output(folder / "model", "model")
        try:
            yield
        finally:
            for kind in ("corpus", "model"):
                clear_up(folder / kind)
