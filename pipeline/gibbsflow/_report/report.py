"""The report as a stage: checked first, skipped when it is up to date, and published in one step."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._cluster.connect import connect
from gibbsflow._errors import InputError
from gibbsflow._report.axes import Axis, Surveys
from gibbsflow._report.choices import inherited, log_inherited, to_remember
from gibbsflow._report.contents import gather
from gibbsflow._report.digest import Digest, digest_key
from gibbsflow._report.page import DEFAULT_TITLE, EXCERPTS_UNWANTED, fingerprints_at, render
from gibbsflow._report.summary import notebook_html
from gibbsflow._report.typical import find_corpus
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.report import Excerpts, Reporting
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.files import fingerprint, kept_columns
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import publish_file
from gibbsflow._version import __version__

logger = logging.getLogger("gibbsflow")

_WITHOUT_EXCERPTS = {
    "unwanted": EXCERPTS_UNWANTED,
    "lost": "There are no excerpts, because the model’s corpus was not found.",
    "none": "The corpus holds no excerpts of their text.",
}


@dataclass(frozen=True)
class ReportPlan:
    model: StoredModel
    output: UPath
    wanted: Reporting
    choices: dict[str, Any]
    """What the file will remember."""
    machine: Machine
    excerpts: UPath | None
    lack: str | None
    """Why there are no excerpts: a key of `_WITHOUT_EXCERPTS`."""
    fingerprints: tuple[str, str]
    current: bool

    def carry_out(self, client: Client | None, keep_digest: bool = False) -> UPath:
        """With `keep_digest`, the next night's report need read only that night's rows."""
        if self.current:
            logger.info("The report at %s is up to date.", self.output)
            return self.output
        if self.lack == "lost":
            logger.warning(
                "The model's corpus is no longer at %s, so the report has no excerpts. If it has moved, "
                "name it with --corpus.",
                self.model.manifest.corpus.path,
            )
        inputs = [self.model.path, *([self.excerpts] if self.excerpts else [])]
        with publish_file(self.output) as draft, _workers(self.machine, client, inputs) as connected:
            nights, stored = self.model.manifest.nights, _digest_file(self.output)
            earlier = Digest.read(stored, self._digest_key(nights.previous or "")) if nights else None
            data, digest = gather(connected, self.model, self.wanted, self.excerpts, earlier)
            data |= {
                "title": self.wanted.title or DEFAULT_TITLE,
                "subtitle": self.wanted.subtitle,
                "noExcerpts": self.lack and _WITHOUT_EXCERPTS[self.lack],
            }
            with draft.open("wb") as file:
                file.writelines(render(data, notebook_html(self.model, 100), self.fingerprints, self.choices))
            self.model.check_unchanged()
            fingerprints_at(self.output)  # Someone's file may have been put there meanwhile.
        if keep_digest:
            digest.write(stored, self._digest_key(self.model.unnamed_fingerprint))
        else:
            stored.unlink(missing_ok=True)  # It may hold excerpts that are no longer wanted.
        return self.output

    def _digest_key(self, unedited: str) -> str:
        return digest_key(self.model.edits.mark(unedited), self.wanted, self.excerpts is not None)


def _digest_file(output: UPath) -> UPath:
    return output.with_name(f".{output.name}.digest")


def plan(model: StoredModel, output: UPath, settings: Mapping[str, Any]) -> ReportPlan:
    """Check the job, and find out whether its output is up to date. Other stages' settings are ignored."""
    columns = kept_columns(model.part_file(model.manifest.parts[0]))
    kept = inherited(output, settings, columns)
    log_inherited(output, settings, kept)
    settings = {**kept, **settings}
    wanted, text, machine = Reporting.take(settings), Excerpts.take(settings), Machine.take(settings)
    choices = to_remember(wanted, text)
    corpus = find_corpus(model, text.corpus)
    for folder in (model.path, corpus):
        if folder is not None and folder in output.parents:
            raise InputError(f"{output} is inside {folder}, which a later run replaces. Put it elsewhere.")
    lack = _lack(model, corpus, text)
    # The report shows timings, and a model that was trained again differs from the old one only in those.
    seconds = model.history["seconds"][-1:].to_pylist()
    digests = (
        _columns_digest(model.manifest.corpus.fingerprint, wanted),
        fingerprint(model.manifest.as_json(), model.topics["name"].to_pylist(), seconds, choices, lack),
    )
    current = fingerprints_at(output) == digests and not machine.force
    return ReportPlan(
        model,
        output,
        wanted,
        choices,
        machine,
        None if lack or not corpus else corpus / "excerpts",
        lack,
        digests,
        current,
    )


def check_columns(
    corpus: StoredCorpus, output: UPath, settings: Mapping[str, Any], client: Client | None
) -> None:
    """Refuse before training what the report would refuse after it, unless the one at `output` has passed."""
    kept = inherited(output, settings, kept_columns(corpus.parts[0].path))
    wanted = Reporting.take({**kept, **settings})
    if wanted.time_column is None and wanted.group_column is None:
        return
    if fingerprints_at(output)[:1] != (_columns_digest(corpus.manifest.fingerprint, wanted),):
        with _workers(Machine.take(settings), client, [corpus.path]) as connected:
            _surveyed(connected, corpus.parts, wanted).axes(wanted.date_order)


def axes_with(
    new: Sequence[Part],
    old: Sequence[Part],
    model: str | None,
    output: UPath,
    wanted: Reporting,
    client: Client | None,
) -> list[Axis]:
    """The report's axes once the `new` parts of a corpus join the `old`. Refuses what the report would.

    `model` is the edited fingerprint of the old parts' model, whose digest spares reading them.
    """
    if wanted.time_column is None and wanted.group_column is None:
        return []
    keys = (digest_key(model, wanted, has_excerpts) for has_excerpts in (True, False))
    digest = next(filter(None, (Digest.read(_digest_file(output), key) for key in keys)), None)
    surveys = digest.surveys if digest else _surveyed(client, old or new, wanted)
    if old and new:
        surveys = surveys.joined(_surveyed(client, new, wanted))
    return surveys.axes(wanted.date_order)


def _surveyed(client: Client | None, parts: Sequence[Part], wanted: Reporting) -> Surveys:
    return Surveys.of(client, [part.path for part in parts], sum(part.documents for part in parts), wanted)


def _columns_digest(corpus: str, wanted: Reporting) -> str:
    return fingerprint(__version__, corpus, wanted.time_column, wanted.date_order, wanted.group_column)


def _lack(model: StoredModel, corpus: UPath | None, text: Excerpts) -> str | None:
    facts = model.manifest
    if text.no_excerpts or (facts.corpus.settings or {}).get("no_excerpts"):
        return "unwanted"
    if corpus is None:
        return "lost" if facts.text.input == "text" else "none"
    return None if (corpus / "excerpts" / facts.parts[0].name).exists() else "none"


@contextmanager
def _workers(machine: Machine, client: Client | None, inputs: list[UPath]) -> Iterator[Client | None]:
    """Yield the user's cluster, or None for threads, which do as much as a local one and start sooner."""
    if client is None and not (machine.scheduler or machine.scheduler_file):
        yield None
        return
    with connect(machine, client, inputs) as connected:
        yield connected
