"""The folder of a `run`, and changing its model from outside the job, whose lock and report lie beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._locations import Location, locate
from gibbsflow._logs import logger
from gibbsflow._nightly.history import has_nights
from gibbsflow._outages import is_file
from gibbsflow._report import report
from gibbsflow._report.page import fingerprints_at
from gibbsflow._store.faults import refusing_unwritable
from gibbsflow._store.lock import lock
from gibbsflow._store.model import StoredModel, model_folder
from gibbsflow._store.publish import is_whole

RUN_LOCK = ".run.lock"
_EXPECTED = {"corpus", "model", "model.checkpoint", "report.html", "lost+found"}


def report_beside(model: UPath) -> UPath:
    return model.with_name("report.html" if model.name == "model" else f"{model.name}-report.html")


def check_folder(folder: UPath) -> None:
    """Refuse someone else's folder. Once it holds a job's results, it may hold other files too."""
    with refusing_unwritable(folder):
        if is_file(folder):
            raise InputError(f"{folder} is a file, and the results are a folder. Choose another output.")
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    results = [is_whole(folder / kind, kind) for kind in ("corpus", "model")]
    others = sorted(name for name in names - _EXPECTED if name and not name.startswith("."))
    fingerprints_at(folder / "report.html")
    if others and not any(results):
        raise InputError(
            f"{folder} holds files that are not a gibbsflow job's, such as {others[0]}. "
            "Choose another output, or empty this one."
        )


@contextmanager
def changing(model: UPath) -> Iterator[None]:
    """No `run` replaces the model during the block. Afterwards its report follows, if it has one."""
    job = model.parent
    with lock(job, job / RUN_LOCK) if model.name == "model" else nullcontext():
        yield
        if not is_file(page := report_beside(model)):
            return
        try:
            changed = StoredModel.open(model)
            report.plan(changed, page, {}).carry_out(None, keep_digest=changed.manifest.nights is not None)
        except InputError as error:  # The model has changed, so the command must not seem to have failed.
            logger.warning("The report at %s was not brought up to date: %s", page, error)


def new_place(output: Location, model: StoredModel) -> UPath:
    """Where to write a model that is made from `model`. The folder of a `run` stands for the one inside."""
    place = model_folder(locate(output))
    if model.path in place.parents:
        raise InputError(f"{place} is inside the model {model.path}. Choose another output.")
    there = StoredModel.replaceable_at(place)
    is_another = there is not None and there.unnamed_fingerprint != model.unnamed_fingerprint
    if is_another and place.name == "model" and has_nights(place.parent):
        raise InputError(f"{place} has grown night by night, and would be lost. Choose another output.")
    return place
