"""Naming the topics of a stored model, which trains nothing."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from upath import UPath

from gibbsflow._locations import locate
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Training
from gibbsflow._steering.rewriting import rewrite
from gibbsflow._steering.seeds import check_topic_numbers, with_chosen
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.model import StoredModel
from gibbsflow._version import __version__

logger = logging.getLogger("gibbsflow")


@dataclass(frozen=True)
class Naming:
    """A job that gives topic names, and no setting that contradicts the model at its output.

    The settings that it leaves out are that model's, and not the defaults.
    """

    model: StoredModel
    chosen: dict[int, str]
    given: dict[str, Any]
    """The job's other settings of training."""
    stored: dict[str, Any]
    """The model's, where they are not the defaults."""

    @classmethod
    def find(cls, output: UPath, settings: Mapping[str, Any], *, only_if_new: bool = False) -> Self | None:
        training = Training.take(settings)
        if not training.topic_names or Machine.take(settings).force:
            return None
        model = StoredModel.replaceable_at(output)
        if model is None:
            return None
        recorded = Training.take(model.manifest.settings)
        given = training.model_dump(exclude_unset=True, exclude={"topic_names"})
        if not all(_agrees(model, recorded, name, value) for name, value in given.items()):
            return None
        check_topic_numbers(training.topic_names, model.size)
        stored = recorded.model_dump(exclude_defaults=True, exclude={"topic_names"})
        if model.manifest.overrides_beta:
            stored["beta"] = recorded.beta
        naming = cls(model, model.edits.over(training.topic_names), given, stored)
        if only_if_new and not naming.is_new:
            return None
        naming.log_kept({name: value for name, value in stored.items() if name not in given})
        return naming

    @property
    def names(self) -> list[str | None]:
        return with_chosen(self.model.names, self.chosen)

    @property
    def is_new(self) -> bool:
        """Whether a name changes. A scheduled job gives the same names each night, along with new input."""
        return self.names != self.model.names

    @property
    def is_alone(self) -> bool:
        """Whether the job says nothing of training but names, and is not a nightly job at the defaults."""
        return not self.given and (self.is_new or bool(self.stored))

    @property
    def goes_on(self) -> bool:
        """Whether the job also asks for more iterations."""
        return self.given.get("iterations", 0) > Training.take(self.stored).iterations

    def is_all_to_do(self, corpus: StoredCorpus) -> bool:
        """Whether to name the topics at once. If not, the job is planned as any other, and may be no more."""
        if self.is_alone:
            return True
        if self.goes_on or not self.model.trained_on(corpus):
            return False
        # The model that it started from may have changed since, which matters only if the job gives it.
        return "start_from" not in self.given or (self.is_new and self.model.manifest.release != __version__)

    def completed(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The job's settings, with the model's in place of those that it leaves out."""
        return {"topics": self.model.size, **self.stored, **settings}

    def log_kept(self, settings: Mapping[str, Any]) -> None:
        """A job that changes no name may be a scheduled one whose owner meant to take a setting out."""
        if settings:
            logger.log(
                logging.INFO if self.is_new or self.is_alone else logging.WARNING,
                "A job that names topics keeps the stored settings that it leaves out: %s. "
                "To drop them, give --force once.",
                spelled(settings),
            )

    def carry_out(self) -> StoredModel:
        return rename(self.model, self.names, self.chosen)


def _agrees(model: StoredModel, recorded: Training, name: str, value: Any) -> bool:
    manifest = model.manifest
    if name == "iterations":
        return value >= recorded.iterations
    if name == "start_from" and value and recorded.start_from:
        return locate(value) == locate(recorded.start_from)
    if name == "beta" and manifest.started_from and manifest.overrides_beta is False:
        return False
    return value == getattr(recorded, name)


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def rename(model: StoredModel, names: list[str | None], chosen: Mapping[int, str]) -> StoredModel:
    """Publish the model again, with these names. All else stays."""
    if names == model.names:
        logger.info("The model at %s is up to date.", model.path)
        return model
    renamed = rewrite(model, model.path, names, chosen, model.edits)
    logger.info("Changed the names of the topics at %s. Nothing was trained.", model.path)
    return renamed
