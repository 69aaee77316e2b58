"""Saying which settings have changed since a model was trained."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from gibbsflow._jobs.plan import TrainingPlan
from gibbsflow._logs import logger
from gibbsflow._settings.job import Change, changes
from gibbsflow._store.model import StoredModel


def recorded_training(model: StoredModel) -> dict[str, Any]:
    """The model's settings. Its beta is not set if it took that of the model that it started from."""
    manifest = model.manifest
    return manifest.settings | (
        {"beta": None} if manifest.started_from and not manifest.overrides_beta else {}
    )


def was_and_is(change: Change) -> str:
    def shown(value: Any) -> str:
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        return "not set" if value is None else json.dumps(value, ensure_ascii=False)

    return f"was {shown(change.before)}, and is now {shown(change.after)}"


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def log_replacement(old: StoredModel, plan: TrainingPlan, force: bool) -> None:
    new, output = plan.lineage, old.path
    training = {name: value for name, value in new.settings.items() if name != "topic_names"}
    before = old.manifest.settings
    if new.started_from and old.manifest.started_from:
        before = recorded_training(old)
        training["beta"] = training["beta"] if new.overrides_beta else None
    before = before | {"no_merge": old.is_plain}
    reasons = {}
    if not old.trained_on(new.corpus):
        of_corpus = changes(old.manifest.corpus.settings, new.corpus.manifest.settings)
        reasons = _reasons(of_corpus) or {"corpus": "the corpus is another one"}
    reasons |= _reasons(changes(before, training))
    if plan.start and plan.start.path != output and new.started_from != old.manifest.started_from:
        reasons.setdefault("start_from", f"{plan.start.path} (start_from) has changed")
    if force:
        reasons["force"] = "--force was given"
    if len(reasons) > 1 and not plan.training.no_merge:  # It follows from others, such as the iterations.
        reasons.pop("no_merge", None)
    is_routine = reasons.keys() <= {"corpus", "iterations", "force"}  # As on any night of a scheduled job.
    logger.log(
        logging.INFO if is_routine else logging.WARNING,
        "Replacing the model at %s: %s.",
        output,
        "; ".join(reasons.values()) or "it was trained in another way",
        extra={"fields": {"changed": list(reasons)}},
    )
    is_named_by_number = plan.training.topic_names.keys() - new.seeded.values()
    if is_named_by_number and plan.start is None and new.identity != old.manifest.identity:
        logger.warning(
            "--topic-name goes by number, and the new topics will be other ones: check the names. "
            "--start-from %s keeps the topics' numbers.",
            old.path,
        )


def _reasons(found: list[Change]) -> dict[str, str]:
    return {each.setting: f"{each.setting} {was_and_is(each)}" for each in found}
