"""Checking an edit against a model, and joining it to the earlier ones."""

import logging

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._settings.editing import Editing
from gibbsflow._steering.rewriting import rewrite
from gibbsflow._steering.seeds import with_chosen
from gibbsflow._store.manifests import Edits
from gibbsflow._store.mapping import DROPPED, TopicMapping
from gibbsflow._store.model import StoredModel

logger = logging.getLogger("gibbsflow")


def edit_model(model: StoredModel, output: UPath, asked: Editing) -> StoredModel:
    """What the model has already is no mistake, so the same edit can be made twice."""
    edits = _regrouped(model, asked)
    mapping = TopicMapping(edits, model.size)
    for topic in asked.name:
        mapping.check(topic)
    chosen = _names_of_merged(model, asked) | asked.name
    edits = _with_names(edits, model, chosen)
    if output == model.path and edits == model.edits:
        logger.info("The model at %s has these edits already.", output)
        return model
    edited = rewrite(model, output, with_chosen(model.names, chosen), chosen, edits)
    logger.info("Edited the model at %s. Nothing was trained.", output)
    return edited


def _regrouped(model: StoredModel, asked: Editing) -> Edits:
    edits = model.edits.model_copy(update={"merged": [], "dropped": []}) if asked.undo else model.edits
    for first, *others in asked.merge:
        mapping = TopicMapping(edits, model.size)
        mapping.check(first)
        for topic in sorted(set(others) - set(mapping.members(first))):
            mapping.check(topic)
        mapping.targets[[member for topic in others for member in mapping.members(topic)]] = first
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


def _names_of_merged(model: StoredModel, asked: Editing) -> dict[int, str]:
    """A merged topic has the first name that one of its topics had."""
    names, found = model.names, {}
    for first, *others in asked.merge:
        joining = [topic for topic in others if model.mapping.targets[topic] != first]
        if not names[first] and (name := next(filter(None, (names[topic] for topic in joining)), None)):
            names[first] = found[first] = name
    return found


def _with_names(edits: Edits, model: StoredModel, chosen: dict[int, str]) -> Edits:
    before, after = model.names, with_chosen(model.names, chosen)
    former = dict(edits.former_names)
    for topic in chosen:
        if (old := before[topic]) and old != after[topic]:
            former[topic] = sorted({*former.get(topic, []), old})
    return edits.model_copy(update={"names": edits.names | chosen, "former_names": former})
