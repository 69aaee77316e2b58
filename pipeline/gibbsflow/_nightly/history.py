"""The corpus and the model that earlier nights left in a job's folder, and a night on top of them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from distributed import Client
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._nightly.first import train_first_night
from gibbsflow._nightly.inputs import REBUILD, list_inputs, open_new, sort_inputs
from gibbsflow._nightly.settings import completed, refuse_whole_corpus_settings
from gibbsflow._nightly.training import train_night
from gibbsflow._nightly.window import move_window
from gibbsflow._preparing.append import Appending
from gibbsflow._report import report
from gibbsflow._report.periods import Periods
from gibbsflow._settings.arrangement import Arrangement
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.nightly import Nightly
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.report import Reporting
from gibbsflow._settings.training import Training
from gibbsflow._settings.words import Words
from gibbsflow._steering.naming import rename
from gibbsflow._steering.seeds import check_topic_numbers, with_chosen
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.manifests import CorpusManifest, Window
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import existing
from gibbsflow._training import checkpoint

logger = logging.getLogger("gibbsflow")


@dataclass(frozen=True)
class History:
    corpus: StoredCorpus
    model: StoredModel
    """It lacks the corpus's last night, if a run was cut short between the two."""

    @classmethod
    def find(cls, folder: UPath) -> Self | None:
        """None if the folder has no finished run, so that the next one is a first night."""
        manifest, model = (
            existing(folder / "corpus", CorpusManifest),
            StoredModel.replaceable_at(folder / "model"),
        )
        addition = manifest and manifest.addition
        if (
            manifest
            and model
            and model.manifest.corpus.fingerprint in (manifest.fingerprint, addition and addition.previous)
        ):
            return cls(StoredCorpus(folder / "corpus", manifest), model)
        if addition or (model and (not manifest or model.has_grown)):
            kind = "model" if addition else "corpus"
            raise InputError(
                f"{folder / kind} is missing, damaged or another job's, so {folder} cannot go on from its "
                f"earlier nights. Restore it, or {REBUILD}"
            )
        return None

    def add_night(
        self, source: Any, given: Mapping[str, Any], client: Client | None, claim: Callable[[], None]
    ) -> StoredModel:
        """`claim` locks the job's folder."""
        corpus, settings = self.corpus, completed(given, self.corpus, self.model)
        refuse_whole_corpus_settings(settings)
        reading = Reading.take(settings)
        listing = list_inputs(source, reading)
        seen, paths = sort_inputs(corpus, self.model, listing, reading)
        tonight = open_new(paths, seen, listing, corpus, reading)

        model = _named(self.model, settings, claim)
        if not model.trained_on(corpus):
            logger.info("Finishing the night that was cut short.")
            model = _train(corpus, model, settings, client)
        if tonight:
            groups = Words.take(settings), Arrangement.take(settings), Machine.take(settings)
            windows: list[Window | None] = []

            def check(connected: Client, new: list[Part]) -> None:
                windows.append(_window(new, self.corpus.parts, model, model.path, settings, connected))

            corpus = Appending(corpus, seen, tonight, reading, *groups).carry_out(client, check)
            if windows:
                return train_night(corpus, model, settings, windows[0], client)
        if Nightly.take(settings).window != ((window := _window_of(model)) and window.span):
            return _train(corpus, model, settings, client)
        checkpoint.clear_up_after(model.path, model.manifest.identity, model.manifest.iterations)
        if model is self.model:
            logger.info("No input file is new. The model at %s is up to date.", model.path)
        return model


def has_nights(folder: UPath) -> bool:
    """Whether `--incremental` has added to the job in this folder."""
    corpus, model = existing(folder / "corpus", CorpusManifest), StoredModel.replaceable_at(folder / "model")
    return bool(corpus and corpus.addition) or bool(model and model.has_grown)


def check_first_night(source: Any, settings: Mapping[str, Any]) -> None:
    """Refuse now what the second night would."""
    refuse_whole_corpus_settings(settings)
    list_inputs(source, Reading.take(settings))


def train_first(
    corpus: StoredCorpus, output: UPath, settings: Mapping[str, Any], client: Client | None
) -> StoredModel:
    window = (
        _window(corpus.parts, [], None, output, settings, client) if Nightly.take(settings).window else None
    )
    return train_first_night(corpus, output, settings, window, client)


def _named(model: StoredModel, settings: Mapping[str, Any], claim: Callable[[], None]) -> StoredModel:
    chosen = model.edits.over(Training.take(settings).topic_names)
    check_topic_numbers(chosen, model.size)
    if (names := with_chosen(model.names, chosen)) == model.names:
        return model
    claim()
    return rename(model, names, chosen)


def _train(
    corpus: StoredCorpus, model: StoredModel, settings: Mapping[str, Any], client: Client | None
) -> StoredModel:
    old, new = corpus.parts[: len(model.manifest.parts)], corpus.parts[len(model.manifest.parts) :]
    return train_night(
        corpus, model, settings, _window(new, old, model, model.path, settings, client), client
    )


def _window_of(model: StoredModel) -> Window | None:
    return model.manifest.nights.window if model.manifest.nights else None


def _window(
    new: list[Part],
    old: list[Part],
    model: StoredModel | None,
    output: UPath,
    settings: Mapping[str, Any],
    client: Client | None,
) -> Window | None:
    """The window with the `new` parts, if any. Raises if it or the report would refuse their columns."""
    page, fingerprint = output.with_name("report.html"), model.edited_fingerprint if model else None
    axes = report.axes_with(new, old, fingerprint, page, Reporting.take(settings), client)
    if (span := Nightly.take(settings).window) is None:
        return None
    dates = next(axis for axis in axes if isinstance(axis, Periods))
    nights = model.manifest.nights if model else None
    if nights is None or nights.window is None:
        return move_window(client, old + new, span, dates, None, 0)
    held = sum(part.documents for part, age in zip(old, nights.ages, strict=False) if not age.expired)
    # Documents without words must not push out the last ones that have any.
    return move_window(client, [part for part in new if part.tokens], span, dates, nights.window, held)
