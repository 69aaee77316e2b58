"""Naming each topic that has no name, and publishing those names at once. Then the same for sub-topics."""

from collections.abc import Collection

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._jobs.naming.asking import ask_for_names
from gibbsflow._jobs.naming.client import Ask, Refused
from gibbsflow._jobs.naming.excerpts import typical_excerpts
from gibbsflow._jobs.naming.prompt import Prompt
from gibbsflow._jobs.naming.reply import BadReply
from gibbsflow._jobs.report import refresh_report
from gibbsflow._jobs.rewrite import rewrite
from gibbsflow._logs import logger
from gibbsflow._settings.naming import Naming
from gibbsflow._store.manifests import GeneratedName
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_output
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.unfinished_names import UnfinishedNames


def name_model(runtime: Runtime, model: StoredModel, ask: Ask, naming: Naming) -> StoredModel:
    """The topics come first, as a sub-topic's prompt has the name of its topic."""
    if not any(map(_unnamed, _levels(model))):
        logger.info("The topics at %s have names already.", model.path)
        refresh_report(runtime, model.path)
        return model
    runtime.lock(model.path)
    check_output(model.path, "model")  # Refuse now, and not after all the requests.
    failure = None
    for level in (each.reopened() for each in _levels(model)):
        try:
            if _unnamed(level):
                _name_level(runtime, level, ask, naming)
        except (Refused, BadReply) as error:  # A topic that gets no name does not hold up the sub-topics.
            failure = error
    if failure:
        raise failure
    return model.reopened()


def _levels(model: StoredModel) -> list[StoredModel]:
    return [model, SubtopicView.of(model)] if model.manifest.subtopics else [model]


def _name_level(runtime: Runtime, model: StoredModel, ask: Ask, naming: Naming) -> None:
    unfinished = UnfinishedNames(model)
    earlier = _still_wanted(model, unfinished)
    taken = _folded(
        [*model.whole.names, *model.whole.subtopic_names, *(each.name for each in earlier.values())]
    )
    prompts = _prompts(model, _unnamed(model) - earlier.keys(), naming.no_excerpts)
    try:
        for topic, generated in ask_for_names(ask, prompts, taken, naming.llm_parallel, model.level.noun):
            unfinished.add(topic, generated)
    finally:
        model.check_unchanged(names=False)
        _publish(runtime, model.reopened(), unfinished)


def _unnamed(model: StoredModel) -> set[int]:
    """A topic that has no words cannot be named."""
    rows = model.topics.select(["topic", "name", "share"]).to_pylist()
    return {row["topic"] for row in rows if row["share"] and not row["name"]}


def _still_wanted(model: StoredModel, unfinished: UnfinishedNames) -> dict[int, GeneratedName]:
    """The user may have named a topic since, or given its name to another."""
    unnamed, taken = _unnamed(model), _folded(model.names)
    return {
        topic: each
        for topic, each in sorted(unfinished.read().items())
        if topic in unnamed and each.name.casefold() not in taken
    }


def _folded(names: Collection[str | None]) -> set[str]:
    return {name.casefold() for name in names if name}


def _prompts(model: StoredModel, topics: Collection[int], no_excerpts: bool) -> dict[int, Prompt]:
    excerpts = {} if no_excerpts else typical_excerpts(model, topics)
    sent = "words and excerpts" if any(excerpts.values()) else "words only"
    logger.info(
        "%ss to ask about: %d. The prompts hold %s.", model.level.noun.capitalize(), len(topics), sent
    )
    parents = dict(enumerate(model.whole.names))
    return {
        row["topic"]: Prompt.of(
            row["words"], excerpts.get(row["topic"], []), row["label"], parents.get(row.get("parent"))
        )
        for row in model.topics.to_pylist()
        if row["topic"] in topics
    }


def _publish(runtime: Runtime, model: StoredModel, unfinished: UnfinishedNames) -> None:
    """Every row holds its top topic's name, so this rewrites all the rows."""
    if found := _still_wanted(model, unfinished):
        whole = model.whole
        edits, children = whole.edits, whole.manifest.subtopics
        if children and model is not whole:
            children = children.with_edits(children.edits.with_generated(found))
        else:
            edits = edits.with_generated(found)
        names = edits.named(whole.names, {}) if model is whole else whole.names
        rewrite(runtime, whole, whole.path, names, {}, edits, {"subtopics": children})
        logger.info("Names stored at %s: %d.", model.path, len(found))
    unfinished.discard()
    if found:
        refresh_report(runtime, model.path)
