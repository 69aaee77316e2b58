"""A whole job: documents to a corpus, a model and a report, in one folder."""

from collections.abc import Callable, Mapping, Sized
from os import PathLike
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._analysis.evaluation.quality import log_flagged_topics
from gibbsflow._cluster.monitoring.night_metrics import textfile
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._formats.readers.columns import ColumnError, kept_for
from gibbsflow._jobs.changes import spelled
from gibbsflow._jobs.date_order import record_date_order
from gibbsflow._jobs.folder import StoredJob, check_folder
from gibbsflow._jobs.losses import check_subtopic_loss
from gibbsflow._jobs.nights.inputs import list_inputs, sort_inputs
from gibbsflow._jobs.nights.night import add_night, check_nightly, window_after
from gibbsflow._jobs.prepare import prepare_corpus
from gibbsflow._jobs.report import check_columns, write_report
from gibbsflow._jobs.resolve import resolve
from gibbsflow._jobs.rewrite import divide, name_topics
from gibbsflow._jobs.train import checked_plan, train_as_planned, train_model
from gibbsflow._locations import locate
from gibbsflow._logs import logger
from gibbsflow._outages import reporting_outages
from gibbsflow._preparing.preparation import Preparation
from gibbsflow._settings.base import Affects
from gibbsflow._settings.job import JobSettings, Retrains, changes, is_stand_in, unusual
from gibbsflow._settings.report import COLUMN_SETTINGS
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.last_night import summarise_last_night
from gibbsflow._store.manifests import Window, check_recordable
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_file_output, publish_file


@reporting_outages()
def run_job(
    source: Any,
    folder: UPath,
    given: Mapping[str, Any],
    client: Client | None = None,
    *,
    from_file: bool = False,
) -> StoredModel:
    """Each stage is skipped if its result is current. `from_file` is that of `resolve`."""
    check_folder(folder)
    stored = StoredJob.in_folder(folder)
    settings = resolve(given, stored, from_file=from_file)
    _check_job(source, folder, stored, settings)
    output, page = folder / "model", folder / "report.html"
    rebuilt = _corpus_of_nightly_rebuild(stored, settings)

    with (
        Runtime(settings.machine, client, job=folder) as runtime,
        runtime.progress.stage(output, "starting", has_stages=True),
        kept_for(settings.needed_columns),
    ):
        if stored.model and settings.retrains == Retrains.NEVER:
            _check_input_of_naming(runtime, source, stored, settings)
            model = name_topics(runtime, stored.model, settings.training.topic_names)
        elif settings.nightly.incremental and not settings.overwrites and (history := stored.history()):
            model = add_night(runtime, source, *history, page, settings)
        else:
            model = _prepare_and_train(runtime, source, folder, settings, rebuilt, bool(stored.model))
        model = divide(runtime, model, settings)
        model = record_date_order(runtime, model, settings.reporting.date_order)
        write_report(runtime, model, page, settings)
    if rebuilt:  # Files may have come since.
        return run_job(source, folder, given, client, from_file=from_file)
    _write_metrics(model, settings)
    log_flagged_topics(model, stored.model)
    return model


def _check_job(source: Any, folder: UPath, stored: StoredJob, settings: JobSettings) -> None:
    """Refuse before any work what a later stage would."""
    check_recordable(folder)
    check_subtopic_loss(stored.model, settings)
    if settings.nightly.incremental:
        check_nightly(source, settings)
    elif stored.has_grown and settings.retrains not in (Retrains.ALWAYS, Retrains.NEVER):
        raise _needs_incremental(folder)
    if settings.nightly.metrics_file:
        path = locate(settings.nightly.metrics_file)
        if path.suffix != ".prom" or {folder / "corpus", folder / "model"} & set(path.parents):
            raise InputError(
                f"{path} should end in .prom, as node-exporter reads no other file, and lie outside the "
                "corpus and the model.",
                setting="metrics_file",
            )
        check_file_output(path)


def _needs_incremental(folder: UPath | None) -> InputError:
    advice = "Add --incremental to go on, or --force to replace it and all its published rows."
    return InputError(f"{folder} has grown night by night.", advice)


def _corpus_of_nightly_rebuild(stored: StoredJob, settings: JobSettings) -> StoredCorpus | None:
    """That of a rebuild which was cut short, if this night can finish it before it adds its own files."""
    if not (stored.corpus and stored.rebuild and settings.nightly.incremental) or settings.machine.force:
        return None
    is_another = changes(stored.corpus.manifest.settings, settings.recorded(Affects.CORPUS))
    return None if is_another else stored.corpus


def _prepare_and_train(
    runtime: Runtime,
    source: Any,
    folder: UPath,
    settings: JobSettings,
    rebuilt: StoredCorpus | None,
    has_model: bool,
) -> StoredModel:
    """If the folder has a model, a new corpus is planned for as a draft, so a refusal leaves the old one."""
    output, plan = folder / "model", None

    def checked_window(corpus: StoredCorpus) -> Window | None:
        check_columns(runtime, corpus, folder / "report.html", settings)
        return window_after(runtime, corpus.parts, [], None, settings)

    def plan_for(draft: StoredCorpus) -> None:
        nonlocal plan
        plan = checked_plan(runtime, draft, output, settings, checked_window(draft))

    corpus = rebuilt or _prepare(
        runtime, source, folder / "corpus", settings, plan_for if has_model else None
    )
    if plan:
        return train_as_planned(runtime, plan.on(corpus), settings)
    return train_model(runtime, corpus, output, settings, checked_window(corpus))


def _prepare(
    runtime: Runtime,
    source: Any,
    output: UPath,
    settings: JobSettings,
    admit: Callable[[StoredCorpus], None] | None,
) -> StoredCorpus:
    """A column that only the earlier report asked for is let go if the input no longer has it."""
    try:
        return prepare_corpus(runtime, source, output, settings, admit)
    except ColumnError as error:
        name, keep = settings.needed_columns.get(error.column), settings.reading.keep_column
        if name not in COLUMN_SETTINGS or name not in settings.inherited or error.column not in keep:
            raise
        if not isinstance(source, str | PathLike | UPath | Sized):  # A stream cannot be read again.
            error.advice = f'The earlier report chose it. To do without it, give {name}="".'
            raise
        others = [column for column in keep if column != error.column]
        return _prepare(runtime, source, output, settings.with_values({"keep_column": others}), admit)


def _check_input_of_naming(runtime: Runtime, source: Any, stored: StoredJob, settings: JobSettings) -> None:
    """A job that only names topics must not seem to have taken in new documents."""
    if stored.has_grown and (history := stored.history()):
        if sort_inputs(runtime, *history, list_inputs(source, settings.reading))[1]:
            raise _needs_incremental(stored.folder)
        return
    assert stored.model is not None
    model, corpus = stored.model, stored.model.manifest.corpus
    is_unknown = any(is_stand_in(*each) for each in settings.inherited.items())
    if is_unknown or Preparation.first(source, settings).fingerprint != corpus.fingerprint:
        job = model.manifest.settings | corpus.settings
        del job["topic_names"]
        logger.warning(
            "Only the names change, though the input or the release may have changed since the model was "
            "trained. To train again, give --force and all the job's settings: %s.",
            spelled(unusual(job)) or "it had only the defaults",
        )


def _write_metrics(model: StoredModel, settings: JobSettings) -> None:
    if settings.nightly.metrics_file:
        night = summarise_last_night(model) if settings.nightly.incremental else None
        with publish_file(locate(settings.nightly.metrics_file)) as draft:
            draft.write_bytes(textfile(str(model.path), night))
