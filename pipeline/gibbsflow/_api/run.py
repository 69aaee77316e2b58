"""A whole job: documents to a corpus, a model and a report, in one output folder."""

from collections.abc import Callable, Iterator, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from os import PathLike
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._api.arguments import path_of
from gibbsflow._api.recall import check_columns_are_kept, settings_to_prepare
from gibbsflow._cluster.connect import one_cluster
from gibbsflow._errors import InputError
from gibbsflow._locations import Location, locate
from gibbsflow._logs import logger
from gibbsflow._model.job_folder import RUN_LOCK, check_folder
from gibbsflow._model.model import Model
from gibbsflow._monitoring.announcer import Announcer
from gibbsflow._monitoring.news import textfile
from gibbsflow._monitoring.runs import REPORTING
from gibbsflow._nightly.history import History, check_first_night, has_nights, train_first
from gibbsflow._outages import reporting_outages
from gibbsflow._preparing.network import EMBEDDING
from gibbsflow._preparing.prepare import plan
from gibbsflow._priors.stored import embedder_of
from gibbsflow._readers.columns import ColumnError, kept_for, loosely
from gibbsflow._report import report
from gibbsflow._report.choices import COLUMN_SETTINGS, inherited
from gibbsflow._settings.base import belonging, check
from gibbsflow._settings.job import JOB_GROUPS, TRAIN_GROUPS
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.nightly import Nightly
from gibbsflow._settings.reading import PREPARE_GROUPS, Reading
from gibbsflow._settings.report import Reporting
from gibbsflow._settings.training import Training
from gibbsflow._steering.codebook import with_codebook
from gibbsflow._steering.naming import Naming
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.lock import lock
from gibbsflow._store.manifests import check_recordable
from gibbsflow._store.model import StoredModel
from gibbsflow._store.news import news_of
from gibbsflow._store.publish import check_output, clear_up, publish_file
from gibbsflow._store.temporary import temporary_folder
from gibbsflow._training.job import earlier_model
from gibbsflow._training.knowledge import inherited_source, wanted_columns
from gibbsflow._training.train import run_training, train_as_given

_MADE_COLUMNS = {"passage_length": "passage", "embed": EMBEDDING}
"""The column that each of these settings adds to a corpus, and that the input need not have."""


@takes(*JOB_GROUPS)
def run(
    source: Any, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> Model:
    """Prepare `source` into `output/corpus`, train `output/model` on it, and write `output/report.html`.

    `source` is anything that `prepare` takes, and the settings are those of `prepare`, `train` and `report`.
    The stages share one cluster. One whose inputs and settings have not changed is skipped, unless
    `force=True`. With `incremental=True`, only the files that earlier runs have not seen are added.

    Without an `output`, the results go to a temporary folder that lasts until Python exits. To keep them,
    call `save` on the model.
    """
    if output is not None:
        return run_job(source, locate(output), client, settings)
    if Nightly.take(settings).incremental:
        raise InputError(
            "incremental=True goes on from the results of the last run, so name an output folder."
        )
    folder = temporary_folder()
    model = run_job(source, folder, client, settings)
    logger.info('The results are in %s until Python exits. To keep them, call model.save("FOLDER").', folder)
    return model


@reporting_outages()
def run_job(
    source: Any, folder: UPath, client: Client | None, settings: dict[str, Any], *, written_out: bool = False
) -> Model:
    """A job that is `written_out`, as in a file, has all its settings: one that it lacks was taken out."""
    check_folder(folder)
    check_recordable(folder)
    earlier = belonging(inherited(folder / "report.html", settings, None), Reporting)
    check(earlier | settings, *JOB_GROUPS)
    settings = with_codebook(settings)
    nightly = Nightly.take(settings)
    _check_metrics_file(nightly, folder)
    announcer = Announcer(folder / "model", "starting")
    with ExitStack() as stack:
        claim = cache(lambda: stack.enter_context(_claimed(folder)))
        with one_cluster(Machine.take(settings), client, during=_calling(claim)), announcer.for_all_stages():
            if nightly.incremental:
                trained = _train_by_nights(source, folder, settings, earlier, client, claim)
            else:
                trained = _train(source, folder, settings, earlier, client, claim, written_out)
            news = news_of(trained) if nightly.incremental else None
            page = report.plan(trained, folder / "report.html", settings)
            if not page.current:  # The report may start no cluster, but no other run may replace the model.
                claim()
                announcer.send(REPORTING, news=news)
            page.carry_out(client, keep_digest=trained.manifest.nights is not None)
    if nightly.metrics_file:
        with publish_file(locate(nightly.metrics_file)) as draft:
            draft.write_bytes(textfile(str(trained.path), news))
    return Model(trained)


def _train_by_nights(
    source: Any,
    folder: UPath,
    settings: dict[str, Any],
    earlier: dict[str, Any],
    client: Client | None,
    claim: Callable[[], None],
) -> StoredModel:
    history = None if Machine.take(settings).force else History.find(folder)
    nights = history and history.model.manifest.nights
    if settings.get("window") and not (
        Reporting.take(earlier | settings).time_column or (nights and nights.window)
    ):
        raise InputError("--window goes by the documents' dates, so name their column with --time-column.")
    if history:
        dates = {"time_column": nights.window.column} if nights and nights.window else {}
        needed = _needed_columns(dates | earlier | settings | history.model.manifest.settings)
        with _kept_for({name: setting for setting, name in reversed(needed)}):
            return history.add_night(source, earlier | settings, client, claim)
    check_first_night(source, settings)
    settings = _with_earlier_source(settings, folder)
    corpus = _prepare(source, folder / "corpus", settings, _needed_columns(earlier | settings), earlier)
    report.check_columns(corpus, folder / "report.html", settings, client)
    return train_first(corpus, folder / "model", earlier | settings, client)


def _train(
    source: Any,
    folder: UPath,
    settings: dict[str, Any],
    earlier: dict[str, Any],
    client: Client | None,
    claim: Callable[[], None],
    written_out: bool,
) -> StoredModel:
    """Prepare and train. A job that names topics need not repeat the settings of either stage."""
    naming = Naming.find(folder / "model", settings, only_if_new=written_out)
    if has_nights(folder) and not Machine.take(settings).force:
        return _only_named(naming, folder, claim)
    settings = settings if naming else _with_earlier_source(settings, folder)
    preparing = belonging(settings, *PREPARE_GROUPS, Machine)
    if naming:
        if naming.is_new:
            check_columns_are_kept(naming, settings)
            claim()
        completed = settings_to_prepare(naming, source, folder / "corpus", preparing)
        if completed is None:
            return naming.carry_out()
        preparing, settings = completed, naming.completed(settings)
    corpus = _prepare(source, folder / "corpus", preparing, _needed_columns(earlier | settings), earlier)
    report.check_columns(corpus, folder / "report.html", settings, client)
    training = belonging(settings, *TRAIN_GROUPS, Machine)
    return (run_training if naming else train_as_given)(corpus, folder / "model", training)


def _only_named(naming: Naming | None, folder: UPath, claim: Callable[[], None]) -> StoredModel:
    """A job that forgot --incremental must not replace the rows of all the earlier nights."""
    if naming is None:
        raise InputError(
            f"{folder} has grown night by night. Add --incremental to go on, or --force to replace it and "
            "all its published rows."
        )
    claim()
    return naming.carry_out()


def _with_earlier_source(settings: dict[str, Any], folder: UPath) -> dict[str, Any]:
    """What gave the model of --start-from its documents' priors must be in the new corpus too."""
    training = Training.take(settings)
    start = earlier_model(training, folder / "model")
    implied = inherited_source(training, start)
    if start and implied and (embedder := embedder_of(start)):
        implied["embed"] = embedder.model
    return implied | settings


def _needed_columns(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """Each column that the priors or the report will need, after the setting that names it."""
    reporting = Reporting.take(settings)
    for_report = [(setting, name) for setting in COLUMN_SETTINGS if (name := getattr(reporting, setting))]
    return wanted_columns(Training.take(settings)) + for_report


def _prepare(
    source: Any,
    output: UPath,
    settings: dict[str, Any],
    needed: list[tuple[str, str]],
    earlier: dict[str, Any],
) -> StoredCorpus:
    """Prepare the corpus, and also keep the `needed` columns.

    A column that only the `earlier` report asked for is let go if the input no longer has it.
    """
    keep = Reading.take(settings).keep_column
    made = [column for setting, column in _MADE_COLUMNS.items() if settings.get(setting)]
    present = {"id", *map(loosely, keep), *made}
    added = {}
    for setting, name in needed:
        if loosely(name) not in present:
            added[name] = setting
            present.add(loosely(name))
    given: dict[str, Any] = settings | {"keep_column": (*keep, *added)}
    try:
        with _kept_for(added):
            return plan(path_of(source), output, given).carry_out()
    except ColumnError as error:
        if (asker := added.get(error.column)) not in earlier:
            raise
        if isinstance(source, str | PathLike | UPath | Sized):  # A stream cannot be read again.
            others = [each for each in needed if each[0] != asker]
            return _prepare(source, output, settings, others, earlier)
        advice = f'The earlier report chose it. To do without it, give {asker}="".'
        raise InputError(f"{error} {advice}") from None


def _kept_for(askers: dict[str, str]) -> AbstractContextManager[None]:
    """`askers` has the setting that names each column."""

    def flag_of(setting: str) -> str:
        return (Reporting if setting in COLUMN_SETTINGS else Training).flags(setting)[-1]

    return kept_for({name: flag_of(setting) for name, setting in askers.items()})


@contextmanager
def _calling(first: Callable[[], None]) -> Iterator[None]:
    first()
    yield


def _check_metrics_file(nightly: Nightly, folder: UPath) -> None:
    if nightly.metrics_file is None:
        return
    path = locate(nightly.metrics_file)
    if path.suffix != ".prom" or {folder / "corpus", folder / "model"} & set(path.parents):
        raise InputError(
            f"{path} (--metrics-file) should end in .prom, as node-exporter reads no other file, and lie "
            "outside the corpus and the model."
        )


@contextmanager
def _claimed(folder: UPath) -> Iterator[None]:
    """Lock the job's folder. That is done only if there is work to do, so an unchanged job writes nothing."""
    with lock(folder, folder / RUN_LOCK):
        check_output(folder / "model", "model")
        try:
            yield
        finally:
            for kind in ("corpus", "model"):
                clear_up(folder / kind)
