"""Writing a model's names and edits into its files, which trains nothing.

The sampler knows nothing of merges and drops. Its own tables move to `unedited/`, and those at the top of the
folder are worked out from them. So edits never build on rounded weights, and they can be undone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._analysis.rising import edited_tokens, find_rising, read_tallies
from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._jobs.checkpoint import subtopics_checkpoint_beside
from gibbsflow._jobs.describe import describe_draft
from gibbsflow._jobs.fingerprints import named_fingerprint
from gibbsflow._jobs.losses import check_copy, check_subtopic_loss, chosen_names
from gibbsflow._jobs.subtopics import SubtopicPlan, check_subtopics
from gibbsflow._logs import logger
from gibbsflow._settings.job import JobSettings
from gibbsflow._store import subtopics
from gibbsflow._store.cells import as_cells, as_matrix, listed_words, read_cells, write_cells
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import fingerprint, read_table, write_table
from gibbsflow._store.manifests import Edits, ModelManifest
from gibbsflow._store.mapping import TopicMapping, with_descriptions
from gibbsflow._store.mixtures import with_names, write_rows
from gibbsflow._store.model import UNEDITED, StoredModel
from gibbsflow._store.publish import discard
from gibbsflow._store.swap import copy_files, files_in, take_files
from gibbsflow._training.seed_words import check_topic_numbers

_EDITED_TABLES = "topics.parquet", "word_topic.parquet", "document_topics/"


def name_topics(runtime: Runtime, model: StoredModel, given: Mapping[int, str]) -> StoredModel:
    """Give the model a job's --topic-name, except for names that `edit` has since replaced."""
    check_topic_numbers(given, model.size)
    chosen = model.edits.names_with(given)
    return rename(runtime, model, model.edits.named(model.names, chosen), chosen)


def rename(
    runtime: Runtime, model: StoredModel, names: list[str | None], chosen: Mapping[int, str]
) -> StoredModel:
    if names == model.names:
        return model
    renamed = rewrite(runtime, model, model.path, names, chosen, model.edits)
    logger.info("Changed the names of the topics at %s. Nothing was trained.", model.path)
    return renamed


def divide(
    runtime: Runtime, model: StoredModel, settings: JobSettings, corpus: StoredCorpus | None = None
) -> StoredModel:
    """Give a finished model the sub-topics that the job asks for. Its topics are not trained again."""
    each = settings.training.subtopics
    if each == model.manifest.settings.get("subtopics", 0):
        return model
    check_subtopic_loss(model, settings)
    plan = None
    if each:
        corpus = corpus or model.needed_corpus("Training sub-topics")
        check_subtopics(corpus, model.size, each)
        plan = SubtopicPlan.of(corpus, model.path, settings)
    changes = {"subtopics": None, "settings": model.manifest.settings | {"subtopics": each}}
    with runtime.signals, runtime.progress.stage(model.path, "starting"):
        divided = rewrite(runtime, model, model.path, model.names, {}, model.edits, changes, plan)
    discard(subtopics_checkpoint_beside(model.path), "checkpoint")
    done = "Gave new sub-topics to" if each else "Took the sub-topics from"
    logger.info("%s the model at %s. Its topics are as they were.", done, model.path)
    return divided


def rewrite(
    runtime: Runtime,
    model: StoredModel,
    output: UPath,
    names: list[str | None],
    chosen: Mapping[int, str],
    edits: Edits,
    fields: Mapping[str, Any] | None = None,
    plan: SubtopicPlan | None = None,
) -> StoredModel:
    """Publish the model again, with these names and edits. It needs no corpus and no cluster.

    `names` has every topic's name. `chosen` has those that the user has just given, where "" is none.
    `fields` replace those of the manifest. Only a `plan` for new sub-topics needs the corpus and a cluster.
    """
    manifest = model.manifest.model_copy(update=fields)
    loses_subtopics = bool(model.manifest.subtopics and not manifest.subtopics)
    check_copy(model, names, edits, output, runtime.machine.force)
    parts = [f"document_topics/{entry.name}" for entry in manifest.parts]
    lost = (subtopics.CELLS, f"{subtopics.STATE}/") if loses_subtopics else ()
    rewritten = *_EDITED_TABLES, UNEDITED, subtopics.TABLE, *lost
    others = [name for name in manifest.files if not name.startswith(rewritten)]
    # A name that was taken away must not take away one that was generated since.
    earlier = {topic: name for topic, name in chosen_names(model).items() if name or not names[topic]}
    all_chosen = {str(topic): name for topic, name in {**earlier, **chosen}.items()}
    changes = {
        "fingerprint": named_fingerprint(model.unnamed_fingerprint, names),
        "settings": manifest.settings | {"topic_names": all_chosen},
        "edits": Edits(),
        **_findings_that_hold(model, TopicMapping(edits, model.size)),
    }
    with runtime.publish(output, "model") as draft, model.reading():
        folder, client = draft.folder, runtime.joined_client(model.path, draft.folder)
        copy_files(model.path, folder, [name for name in others if name != "model.json"])
        copy_files(model.unedited_folder, folder, ["word_topic.parquet"])
        own = [name for name in model.unedited_topics.column_names if name not in ("documents", "label")]
        write_table(folder / "topics.parquet", _replaced(model.unedited_topics.select(own), name=names))
        calls = [(model.unedited_folder / part, folder / part, names, loses_subtopics) for part in parts]
        map_partitions(client, write_renamed_part, calls)
        renamed = manifest.model_copy(update=changes)
        renamed = plan.write(runtime, folder, renamed) if plan else renamed
        draft.manifest = edited = with_edits(client, folder, renamed, edits, prior_of(model).topics_by_label)
        describe_draft(client, folder, edited)
    return StoredModel.open(output)


def _findings_that_hold(model: StoredModel, mapping: TopicMapping) -> dict[str, Any]:
    """Fields of the manifest, for the topics of `mapping`. One that changes loses its stability."""
    before, after = model.mapping.targets, mapping.targets
    changed = {*before[before != after], *after[before != after]}
    findings: dict[str, Any] = {}
    nights = model.manifest.nights
    if changed and nights and 0 < nights.first_part < len(model.manifest.parts):
        parts = model.manifest.parts[nights.first_part :]
        files = [model.unedited_folder / "document_topics" / part.name for part in parts]
        with model.reading():
            tallies, tokens = read_tallies(model.folder), edited_tokens(None, files, mapping)
        rising = find_rising(tallies, np.array(nights.drift or [0.0] * model.size), mapping, tokens)
        findings["nights"] = nights.model_copy(update={"rising": rising})
    if stability := model.manifest.stability:
        scores = {topic: score for topic, score in stability.scores.items() if topic not in changed}
        findings["stability"] = stability.model_copy(update={"scores": scores})
    return findings


def with_edits(
    client: Client | None,
    folder: UPath,
    manifest: ModelManifest,
    edits: Edits,
    topics_by_label: Mapping[str, int],
) -> ModelManifest:
    """Edit the tables that were just written to `folder`, which have their names already."""
    topics = read_table(folder / "topics.parquet")
    names = topics["name"].to_pylist()
    edits = edits.with_current_names(names)
    topics = with_descriptions(topics, edits)
    write_table(folder / "topics.parquet", topics)
    if children := manifest.subtopics:
        divided = fingerprint(manifest.fingerprint, children.fingerprint, children.names)
        manifest = manifest.model_copy(update={"fingerprint": divided})
    if edits.is_empty:
        return manifest
    if edits.regroups:
        mapping, unedited = TopicMapping(edits, manifest.topics, children), folder / UNEDITED
        tables = [name for name in files_in(folder) if name.startswith(_EDITED_TABLES)]
        take_files(folder, unedited, tables)
        _write_topics(folder, topics, mapping, manifest.words)
        parts = [name for name in tables if name.startswith("document_topics/")]
        calls = [(unedited / part, folder / part, names, mapping, topics_by_label) for part in parts]
        map_partitions(client, write_edited_part, calls)
    changes = {"edits": edits, "fingerprint": edits.edited_fingerprint(manifest.fingerprint)}
    return manifest.model_copy(update=changes)


def write_renamed_part(path: UPath, target: UPath, names: list[str | None], loses_subtopics: bool) -> None:
    rows = read_table(path)
    write_rows(target, with_names(subtopics.without_subtopics(rows) if loses_subtopics else rows, names))


def write_edited_part(
    path: UPath,
    target: UPath,
    names: list[str | None],
    mapping: TopicMapping,
    topics_by_label: Mapping[str, int],
) -> None:
    write_rows(target, with_names(mapping.rows(read_table(path), topics_by_label), names))


def _write_topics(folder: UPath, topics: pa.Table, mapping: TopicMapping, words: int) -> None:
    unedited = as_matrix(read_cells(folder / UNEDITED / "word_topic.parquet", words), len(topics))
    counts = mapping.summed(unedited)
    cells, numbers = as_cells(counts), mapping.numbers
    write_cells(folder / "word_topic.parquet", cells)

    totals = counts.sum(axis=0)[numbers]
    is_merged = mapping.summed(np.ones(len(topics)))[numbers] > 1
    edited = _replaced(
        topics.take(numbers),
        share=totals / max(totals.sum(), 1),
        alpha=mapping.summed(topics["alpha"].to_numpy())[numbers],
        words=listed_words(cells, numbers, read_table(folder / "vocabulary.parquet", ["word"])),
        moved=topics["moved"].take(pa.array(numbers, mask=is_merged)),
    )
    write_table(folder / "topics.parquet", edited)


def _replaced(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names}, table.schema)
