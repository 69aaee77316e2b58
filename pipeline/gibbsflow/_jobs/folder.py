"""The folder of a `run`: its corpus, its model and its report."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._jobs.losses import has_grown
from gibbsflow._locations import Location, locate
from gibbsflow._outages import is_file, refusing_unwritable
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.manifests import CorpusManifest, Rebuild
from gibbsflow._store.model import StoredModel, model_folder
from gibbsflow._store.publish import existing, is_whole
from gibbsflow._store.report import stored_report

REBUILD = (
    "rebuild from all the files: run once with --force, and with --start-from and the model if its topics "
    "are to keep their numbers."
)
_EXPECTED = {
    "corpus",
    "model",
    "model.checkpoint",
    "model.subtopics.checkpoint",
    "report.html",
    "report.html.json",
    "lost+found",
}


@dataclass(frozen=True)
class StoredJob:
    """What earlier commands left where a job writes. A single stage knows only its own output."""

    folder: UPath | None = None
    """That of the whole job, if it is one."""
    output: UPath | None = None
    """The model's folder."""
    corpus: StoredCorpus | None = None
    model: StoredModel | None = None
    report: dict[str, Any] = field(default_factory=dict)
    """The settings that the report keeps."""

    @classmethod
    def in_folder(cls, folder: UPath) -> Self:
        corpus = corpus_at(folder / "corpus")
        model = StoredModel.replaceable_at(folder / "model")
        return cls(folder, folder / "model", corpus, model, stored_report(folder / "report.html").settings)

    @classmethod
    def of_model(cls, output: UPath) -> Self:
        return cls(output=output, model=StoredModel.replaceable_at(output))

    @cached_property
    def rebuild(self) -> Rebuild | None:
        """The run with --force that published its corpus here, and was cut short before its model."""
        begun = self.corpus.manifest.rebuild if self.corpus else None
        return begun if begun and self.model and begun.replaces == self.model.stamp else None

    @property
    def has_grown(self) -> bool:
        """Whether `--incremental` has added a night to it, and no rebuild has begun to replace that."""
        return not self.rebuild and has_grown(self.corpus, self.model)

    def history(self) -> tuple[StoredCorpus, StoredModel] | None:
        """What a night adds to, or None if no run has finished here.

        The model lacks the corpus's last night if a run was cut short between the two.
        """
        if self.rebuild:
            return None
        corpus, model = self.corpus, self.model
        addition = corpus.manifest.addition if corpus else None
        if corpus and model:
            trained_on = model.manifest.corpus.fingerprint
            if trained_on == corpus.manifest.fingerprint or (addition and trained_on == addition.previous):
                return corpus, model
        if self.folder and (self.has_grown or (model and not corpus)):
            raise InputError(
                f"{self.folder / ('model' if addition else 'corpus')} is missing, damaged or another job's, "
                f"so {self.folder} cannot go on from its earlier nights.",
                f"Restore it, or {REBUILD}",
            )
        return None


def corpus_at(place: UPath) -> StoredCorpus | None:
    """The corpus that a job would replace, or None if there is none worth keeping."""
    manifest = existing(place, CorpusManifest)
    return StoredCorpus(place, manifest) if manifest else None


def check_folder(folder: UPath) -> None:
    """Refuse someone else's folder. Once it holds a job's results, it may hold other files too."""
    with refusing_unwritable(folder):
        if is_file(folder):
            raise InputError(f"{folder} is a file, and the results are a folder.", "Choose another output.")
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    results = [is_whole(folder / kind, kind) for kind in ("corpus", "model")]
    others = sorted(name for name in names - _EXPECTED if name and not name.startswith("."))
    if others and not any(results):
        raise InputError(
            f"{folder} holds files that are not a gibbsflow job's, such as {others[0]}.",
            "Choose another output, or empty this one.",
        )


def new_place(output: Location, model: StoredModel) -> UPath:
    """Where to write a model that is made from `model`. The folder of a `run` stands for the one inside."""
    place = model_folder(locate(output))
    if model.path in place.parents:
        raise InputError(f"{place} is inside the model {model.path}.", "Choose another output.")
    return place
