"""The report as a stage: checked first, skipped when it is current, and published in one step."""

from collections.abc import Collection, Iterator, Sequence

from distributed import Client
from upath import UPath

from gibbsflow._cluster.monitoring.runs import REPORTING
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._columns.axes import AxisSummary
from gibbsflow._columns.names import find_column
from gibbsflow._errors import InputError
from gibbsflow._jobs.folder import StoredJob
from gibbsflow._jobs.resolve import resolve
from gibbsflow._locations import Location, locate
from gibbsflow._logs import logger
from gibbsflow._outages import is_file
from gibbsflow._output.report.contents import gather
from gibbsflow._output.report.digest import Digest, DigestBuilder, digest_key
from gibbsflow._output.report.labelled import LabelledModel
from gibbsflow._output.report.page import notebook_html, render
from gibbsflow._output.report.subtopics import describe_subtopics
from gibbsflow._output.report.topics import shown_labels
from gibbsflow._settings.job import JobSettings
from gibbsflow._settings.report import COLUMN_SETTINGS, Excerpts, Reporting
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.files import fingerprint, kept_columns
from gibbsflow._store.labels import StoredLabels
from gibbsflow._store.last_night import summarise_last_night
from gibbsflow._store.manifests import Growth, InferenceManifest, ReportManifest
from gibbsflow._store.mixtures import TOPICS, Level
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_outside, publish_file
from gibbsflow._store.report import manifest_beside, page_digest, report_beside, stored_report
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.subtopics import SUBTOPICS
from gibbsflow._version import __version__

_WITHOUT_EXCERPTS = {
    "unwanted": "Excerpts were left out of this report.",
    "lost": "There are no excerpts, because the model’s corpus was not found.",
    "none": "The corpus holds no excerpts of their text.",
    "labelled": "A report of labelled documents has no excerpts.",
}


def report_subject(given: StoredModel | Location) -> tuple[StoredModel, UPath]:
    """A model, or the output of `infer` as one; and where its report goes by default."""
    if isinstance(given, StoredModel):
        model = given.reopened()
    elif is_file((folder := locate(given)) / f"{InferenceManifest.kind}.json"):
        return LabelledModel.of(StoredLabels.open(folder)), report_beside(folder)
    else:
        model = StoredModel.open(folder)
    return model, report_beside(model.path)


def write_report(runtime: Runtime, model: StoredModel, page: UPath, settings: JobSettings) -> None:
    wanted = _usable(settings, kept_columns(model.part_file(model.manifest.parts[0])))
    _log_inherited(settings, wanted)
    if wanted.time_column and not wanted.date_order:
        wanted = wanted.model_copy(update={"date_order": model.manifest.date_order})
    given = settings.excerpts.corpus
    if isinstance(model, LabelledModel):
        if given:
            raise InputError("The output of `infer` has no corpus.", "Leave it out.", setting="corpus")
        check_outside(page, model.labels.path)
        model.check_columns(wanted)
    found = model.training_corpus() if given is None else StoredCorpus.open(given)
    if found and not model.trained_on(found):
        raise InputError(f"{given} is not the corpus that {model.path} was trained on.", setting="corpus")
    corpus = found.path if found else None
    check_outside(page, model.path)
    if corpus:
        check_outside(page, corpus)
    lack = _lack(model, corpus, settings.excerpts)
    manifest, stored = _manifest(model, wanted, settings.excerpts, lack), stored_report(page)
    if (
        stored.fingerprint == manifest.fingerprint
        and not settings.machine.force
        and stored.page == page_digest(page)
    ):
        logger.info("The report at %s is up to date.", page)
        return
    if lack == "lost":
        logger.warning(
            "The model's corpus is no longer at %s, so the report has no excerpts. If it has moved, "
            "name it with --corpus.",
            model.manifest.corpus.path,
        )
    runtime.lock(page)
    runtime.progress.send(
        REPORTING, night=summarise_last_night(model) if settings.nightly.incremental else None
    )
    with publish_file(page) as draft, publish_file(manifest_beside(page)) as manifest_draft:
        excerpts = None if lack or not corpus else corpus / "excerpts"
        pieces, growth = _render(runtime, model, page, wanted, excerpts, lack, settings.excerpts.no_excerpts)
        with draft.open("wb") as file:
            file.writelines(pieces)
        model.check_unchanged()
        stored_report(page)  # Someone's file may have been put there meanwhile.
        manifest.model_copy(update={"page": page_digest(draft), "growth": growth}).write_file(manifest_draft)


def _render(
    runtime: Runtime,
    model: StoredModel,
    page: UPath,
    wanted: Reporting,
    excerpts: UPath | None,
    lack: str | None,
    no_excerpts: bool,
) -> tuple[Iterator[bytes], Growth | None]:
    """The report of a nightly job keeps its digest, so that the next one need read only that night's rows."""

    def key(unedited: str, level: Level) -> str:
        edited = model.edits.edited_fingerprint(unedited)
        origin = children.origin if children and level == SUBTOPICS else ""
        return digest_key(edited + origin, wanted, excerpts is not None)

    def earlier(level: Level) -> Digest | None:
        return Digest.read(_digest_beside(page, level), key(nights.previous or "", level)) if nights else None

    client = runtime.joined_client(model.path, *([excerpts] if excerpts else []))
    nights, children = model.manifest.nights, model.manifest.subtopics
    if isinstance(model, LabelledModel):
        model = model.counted(runtime.joined_client(model.labels.path))
    labels = shown_labels(model, words_only=no_excerpts)
    data, digest, growth = gather(client, model, wanted, excerpts, earlier(TOPICS), labels)
    digests = {TOPICS: digest}
    if children:
        view = SubtopicView.of(model)
        digests[SUBTOPICS], _ = DigestBuilder(client, view, wanted, excerpts).digest(earlier(SUBTOPICS))
        data["subtopics"] = describe_subtopics(
            view, digests[SUBTOPICS], wanted.date_order, words_only=no_excerpts
        )
    if isinstance(model, LabelledModel):
        data["scope"] = model.scope(data["scope"])
    model.check_unchanged()
    for level in (TOPICS, SUBTOPICS):
        if level in digests and nights and page == report_beside(model.path):
            digests[level].write(_digest_beside(page, level), key(model.unnamed_fingerprint, level))
        else:  # It may hold excerpts that are no longer wanted.
            _digest_beside(page, level).unlink(missing_ok=True)
    data |= {
        "title": wanted.title or "Topic model",
        "subtitle": wanted.subtitle,
        "noExcerpts": lack and _WITHOUT_EXCERPTS[lack],
    }
    if lack == "unwanted":
        data["warnings"] = ["It may quote the input, so only corpus.json has it." for _ in data["warnings"]]
    return render(data, notebook_html(model, 100, labels)), growth


def refresh_report(runtime: Runtime, model: UPath) -> None:
    """Bring the report beside a model up to date, if it has one."""
    if is_file(page := report_beside(model)):
        try:
            settings = resolve({}, StoredJob(report=stored_report(page).settings))
            write_report(runtime, StoredModel.open(model), page, settings)
        except InputError as error:  # The model has changed, so the command must not seem to have failed.
            logger.warning("The report at %s was not brought up to date: %s", page, error)


def check_columns(runtime: Runtime, corpus: StoredCorpus, page: UPath, settings: JobSettings) -> None:
    """Refuse before training what the report would refuse after it, unless the one at `page` has passed."""
    wanted = _usable(settings, kept_columns(corpus.parts[0].path))
    is_checked = stored_report(page).checked_columns == _columns_digest(corpus.manifest.fingerprint, wanted)
    if (wanted.time_column or wanted.group_column) and not is_checked:
        _summary(runtime.joined_client(corpus.path), corpus.parts, wanted).axes(wanted.date_order)


def check_new_columns(
    client: Client,
    new: Sequence[Part],
    old: Sequence[Part],
    model: StoredModel,
    page: UPath,
    wanted: Reporting,
) -> None:
    """As `check_columns`, once `new` parts join the `old` ones of `model`. Its digest spares reading them."""
    if wanted.time_column or wanted.group_column:
        edited = model.edits.edited_fingerprint(model.unnamed_fingerprint)
        keys = (digest_key(edited, wanted, has_excerpts) for has_excerpts in (True, False))
        digest = next(filter(None, (Digest.read(_digest_beside(page), key) for key in keys)), None)
        summary = digest.summary if digest else _summary(client, old, wanted)
        (summary.joined(_summary(client, new, wanted)) if new else summary).axes(wanted.date_order)


def _usable(settings: JobSettings, columns: Collection[str]) -> Reporting:
    """The report's settings, without any column that only the earlier report asked for and that has gone."""
    wanted = settings.reporting
    for name in COLUMN_SETTINGS:
        if name in settings.inherited and not find_column(columns, settings.inherited[name]):
            wanted = wanted.model_copy(update={name: None})
    return wanted if wanted.time_column else wanted.model_copy(update={"date_order": None})


def _log_inherited(settings: JobSettings, wanted: Reporting) -> None:
    """Say which earlier settings stand and how to undo them, and which columns had to go."""
    inherited = [name for name in Reporting.model_fields if name in settings.inherited]
    for name in inherited:
        if name in COLUMN_SETTINGS and not getattr(wanted, name):
            logger.warning(
                "The earlier report used the column %r (%s), which this model lacks, so it is left out.",
                settings.inherited[name],
                Reporting.flags(name)[-1],
            )
    if flags := ", ".join(Reporting.flags(name)[-1] for name in inherited if getattr(wanted, name)):
        logger.info(
            'Keeping %s from the earlier report. To clear a heading or a column, give it as "".', flags
        )
    if settings.excerpts.no_excerpts and "no_excerpts" in settings.inherited:
        logger.info("Leaving excerpts out, as before. `gibbsflow report --excerpts` puts them back.")


def _manifest(model: StoredModel, wanted: Reporting, excerpts: Excerpts, lack: str | None) -> ReportManifest:
    kept = {name: value for name, value in [*wanted, ("no_excerpts", excerpts.no_excerpts)] if value}
    return ReportManifest(
        settings=kept,
        fingerprint=fingerprint(__version__, model.manifest.as_json(), model.stamp, model.names, kept, lack),
        checked_columns=_columns_digest(model.manifest.corpus.fingerprint, wanted),
    )


def _digest_beside(page: UPath, level: Level = TOPICS) -> UPath:
    return page.with_name(f".{page.name}.{'' if level == TOPICS else 'subtopics.'}digest")


def _summary(client: Client | None, parts: Sequence[Part], wanted: Reporting) -> AxisSummary:
    return AxisSummary.of(
        client, [part.path for part in parts], sum(part.documents for part in parts), wanted
    )


def _columns_digest(corpus: str, wanted: Reporting) -> str:
    return fingerprint(__version__, corpus, wanted.time_column, wanted.date_order, wanted.group_column)


def _lack(model: StoredModel, corpus: UPath | None, text: Excerpts) -> str | None:
    """Why there are no excerpts: a key of `_WITHOUT_EXCERPTS`."""
    facts = model.manifest
    if isinstance(model, LabelledModel):
        return "labelled"
    if text.no_excerpts or facts.corpus.settings.get("no_excerpts"):
        return "unwanted"
    if corpus is None:
        return "lost" if facts.text.input == "text" else "none"
    return None if (corpus / "excerpts" / facts.parts[0].name).exists() else "none"
