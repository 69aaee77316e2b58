"""Checking an edit against a model, and joining it to the earlier ones."""

import numpy as np
from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._jobs.losses import chosen_names
from gibbsflow._jobs.rewrite import rewrite
from gibbsflow._logs import logger
from gibbsflow._settings.editing import Editing
from gibbsflow._store.manifests import Edits, Subtopics
from gibbsflow._store.mapping import DROPPED, TopicMapping
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopic_view import SubtopicView


def edit_model(runtime: Runtime, model: StoredModel, output: UPath, asked: Editing) -> StoredModel:
    """What the model has already is no mistake, so the same edit can be made twice."""
    edits = _regrouped(model, asked)
    mapping = TopicMapping(edits, model.size)
    for topic in asked.name:
        mapping.check(topic)
    chosen = _outdated_names(model, mapping) | _names_of_merged(model, asked, mapping) | asked.name
    edits = _with_names(edits, model, chosen)
    subtopics = _with_subtopic_names(model, asked.name_subtopic)
    if output == model.path and (edits, subtopics) == (model.edits, model.manifest.subtopics):
        logger.info("The model at %s has these edits already.", output)
        return model
    names = edits.named(model.names, chosen)
    edited = rewrite(runtime, model, output, names, chosen, edits, {"subtopics": subtopics})
    logger.info("Edited the model at %s. Nothing was trained.", output)
    return edited


def _with_subtopic_names(model: StoredModel, chosen: dict[int, str]) -> Subtopics | None:
    for number in chosen:
        SubtopicView.of(model, "name_subtopic").check_topic(number)
    stored = model.manifest.subtopics
    return stored and stored.with_edits(
        stored.edits.model_copy(update={"names": stored.edits.names | chosen})
    )


def _regrouped(model: StoredModel, asked: Editing) -> Edits:
    edits = model.edits.model_copy(update={"merged": [], "dropped": []}) if asked.undo else model.edits
    before = TopicMapping(edits, model.size)
    for group in asked.merge:
        mapping = TopicMapping(edits, model.size)
        before.check(group[0])
        first = mapping.targets[group[0]]  # An earlier merge of this command may have taken it.
        for topic in sorted(set(group) - set(mapping.members(first))):
            before.check(topic)
        mapping.targets[np.isin(mapping.targets, mapping.targets[list(group)])] = first
        edits = _recorded(edits, mapping)

    mapping = TopicMapping(edits, model.size)
    for topic in sorted(set(asked.drop) - set(edits.dropped)):
        mapping.check(topic)
        mapping.targets[mapping.members(topic)] = DROPPED
    if not model.unedited_topics["share"].to_numpy()[mapping.targets != DROPPED].any():
        raise InputError("That would drop every topic that has any words. Keep at least one.")
    return _recorded(edits, mapping)


def _recorded(edits: Edits, mapping: TopicMapping) -> Edits:
    """The edits, with the merges and drops that lead to `mapping.targets`."""
    groups: dict[int, list[int]] = {}
    for topic, target in enumerate(mapping.targets.tolist()):
        if target != topic:
            groups.setdefault(target, []).append(topic)
    dropped = groups.pop(DROPPED, [])
    merged = [[first, *groups[first]] for first in sorted(groups)]
    return edits.model_copy(update={"merged": merged, "dropped": dropped})


def _own_names(model: StoredModel) -> list[str | None]:
    """Each topic's name, or None if only a language model gave it."""
    generated = model.edits.generated.keys() - chosen_names(model).keys()
    return [None if topic in generated else name for topic, name in enumerate(model.names)]


def _outdated_names(model: StoredModel, mapping: TopicMapping) -> dict[int, str]:
    """A topic that gains or loses members is no longer the one that a language model described."""
    own = _own_names(model)
    # A topic that is dropped or merged away has no members. Its name waits for --undo.
    return {
        topic: ""
        for topic in model.edits.generated
        if not own[topic] and (model.mapping.members(topic) or [topic]) != (mapping.members(topic) or [topic])
    }


def _names_of_merged(model: StoredModel, asked: Editing, mapping: TopicMapping) -> dict[int, str]:
    """A merged topic has the first name that the user gave one of its topics."""
    names, found = _own_names(model), {}
    for group in asked.merge:
        if (first := int(mapping.targets[group[0]])) == DROPPED:
            continue
        joining = [topic for topic in group if model.mapping.targets[topic] != first]
        if not names[first] and (name := next(filter(None, (names[topic] for topic in joining)), None)):
            names[first] = found[first] = name
    return found


def _with_names(edits: Edits, model: StoredModel, chosen: dict[int, str]) -> Edits:
    before, after = _own_names(model), edits.named(model.names, chosen)
    former = dict(edits.former_names)
    for topic in chosen:
        if (old := before[topic]) and old != after[topic]:
            former[topic] = sorted({*former.get(topic, []), old})
    return edits.model_copy(update={"names": edits.names | chosen, "former_names": former})
