"""Saying why a model is about to be replaced, and what goes with it."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from gibbsflow._store.model import StoredModel
from gibbsflow._training.job import Job

logger = logging.getLogger("gibbsflow")


def log_replacement(old: StoredModel, job: Job) -> None:
    changes = _corpus_changes(old, job) | _training_changes(old, job)
    reasons = "; ".join(changes.values()) or "it was trained in another way"
    fields = {"changed": list(changes)}
    expected = changes.keys() <= {"corpus", "iterations", "force"}  # As on any night of a scheduled job.
    level = logging.INFO if expected else logging.WARNING
    logger.log(level, "Replacing the model at %s: %s.", job.output, reasons, extra={"fields": fields})
    if job.identity == old.manifest.identity:
        return
    if old.edits.regroups and not job.edits.regroups:
        logger.warning(
            "The merges and drops are not carried over to the new topics. --start-from %s keeps them.",
            job.output,
        )
    if dropped := [name for name in old.names if name and name not in job.names]:
        logger.warning(
            "The names %s are not carried over to the new topics. --start-from %s keeps topics and names.",
            ", ".join(map(repr, dropped)),
            job.output,
        )
    if job.origin is None and job.training.topic_names.keys() - job.seeded.values():
        logger.warning(
            "--topic-name goes by number, and the new topics will be other ones: check the names. "
            "--start-from %s keeps the topics' numbers.",
            job.output,
        )


def _corpus_changes(old: StoredModel, job: Job) -> dict[str, str]:
    if old.trained_on(job.corpus):
        return {}
    changes = _differences(old.manifest.corpus.settings or {}, job.corpus.manifest.settings)
    return changes or {"corpus": "the corpus is another one"}


def _training_changes(old: StoredModel, job: Job) -> dict[str, str]:
    manifest = old.manifest
    changes = _differences(manifest.settings, job.training.model_dump(mode="json", exclude={"topic_names"}))
    if job.started_from and manifest.started_from and job.overrides_beta != bool(manifest.overrides_beta):
        given, inherited = "as given", "the earlier model's"
        before, after = (inherited, job.training.beta) if job.overrides_beta else (given, inherited)
        changes["beta"] = f"beta was {before}, and is now {after}"
    if job.origin and job.origin.model.path != job.output and job.started_from != manifest.started_from:
        changes.setdefault("start_from", f"{job.origin.model.path} (start_from) has changed")
    if job.machine.force:
        changes["force"] = "--force was given"
    return changes


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, str]:
    """A setting that only one of two releases has is passed over."""
    shown = {name: (_show(before[name]), _show(after[name])) for name in after if name in before}
    return {name: f"{name} was {old}, and is now {new}" for name, (old, new) in shown.items() if old != new}


def _show(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
