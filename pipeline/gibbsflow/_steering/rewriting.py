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

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._logs import logger
from gibbsflow._steering.identity import named_fingerprint
from gibbsflow._steering.seeds import seeded_topics
from gibbsflow._store.cells import as_cells, as_matrix, read_cells, write_cells
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import Edits, ModelManifest, StoredSource
from gibbsflow._store.mapping import TopicMapping
from gibbsflow._store.mixtures import with_names, write_rows
from gibbsflow._store.model import UNEDITED, StoredModel
from gibbsflow._store.publish import publish
from gibbsflow._store.swap import copy_files, files_in, take_files
from gibbsflow._store.top_words import listed_words

_EDITED_TABLES = "topics.parquet", "word_topic.parquet", "document_topics/"


def chosen_names(model: StoredModel) -> dict[int, str]:
    """Every name that was given for the model, as it was trained or since."""
    return {int(topic): name for topic, name in model.manifest.settings.get("topic_names", {}).items()}


def rewrite(
    model: StoredModel, output: UPath, names: list[str | None], chosen: Mapping[int, str], edits: Edits
) -> StoredModel:
    """Publish the model again, with these names and edits. It needs no corpus and no cluster."""
    manifest, there = model.manifest, StoredModel.replaceable_at(output)
    if output != model.path and there and there.unnamed_fingerprint != model.unnamed_fingerprint:
        logger.warning("Replacing another model, at %s.", output)
    parts = [f"document_topics/{entry.name}" for entry in manifest.parts]
    others = [name for name in manifest.files if not name.startswith((*_EDITED_TABLES, UNEDITED))]
    all_chosen = {str(topic): name for topic, name in {**chosen_names(model), **chosen}.items()}
    changes = {
        "fingerprint": named_fingerprint(model.unnamed_fingerprint, names),
        "unnamed_fingerprint": model.unnamed_fingerprint,
        "seeded": seeded_topics(model),
        "settings": manifest.settings | {"topic_names": all_chosen},
        "edits": Edits(),
        **_findings_that_hold(model, TopicMapping(edits, model.size)),
    }
    with publish(output, "model") as folder, model.reading():
        copy_files(model.path, folder, [name for name in others if name != "model.json"])
        copy_files(model.unedited_folder, folder, ["word_topic.parquet"])
        write_table(folder / "topics.parquet", _replaced(model.unedited_topics, name=names))
        calls = [(model.unedited_folder / part, folder / part, names) for part in parts]
        map_partitions(None, write_part, calls)
        manifest.model_copy(update=changes).write(folder)
        apply_edits(None, folder, edits)
    return StoredModel.open(output)


def _findings_that_hold(model: StoredModel, mapping: TopicMapping) -> dict[str, Any]:
    """Fields of the manifest, without what they say of topics that `mapping` makes into other ones."""
    before, after = model.mapping.targets, mapping.targets
    changed = {*before[before != after], *after[before != after]}
    findings: dict[str, Any] = {}
    if nights := model.manifest.nights:
        rising = [each for each in nights.rising if each.topic not in changed]
        findings["nights"] = nights.model_copy(update={"rising": rising})
    if stability := model.manifest.stability:
        scores = {topic: score for topic, score in stability.scores.items() if topic not in changed}
        findings["stability"] = stability.model_copy(update={"scores": scores})
    return findings


def apply_edits(client: Client | None, folder: UPath, edits: Edits) -> None:
    """Edit the model that was just written to `folder`, before it is published. It has its names already."""
    if edits.is_empty:
        return
    manifest, topics = ModelManifest.read(folder), read_table(folder / "topics.parquet")
    names = topics["name"].to_pylist()
    if edits.regroups:
        mapping, unedited = TopicMapping(edits, manifest.topics), folder / UNEDITED
        tables = [name for name in files_in(folder) if name.startswith(_EDITED_TABLES)]
        take_files(folder, unedited, tables)
        _write_topics(folder, topics, mapping, manifest.words)
        parts = [name for name in tables if name.startswith("document_topics/")]
        calls = [(unedited / part, folder / part, names, mapping, manifest.source) for part in parts]
        map_partitions(client, write_part, calls)
    changes = {"edits": edits.given(names), "fingerprint": edits.mark(manifest.fingerprint)}
    manifest.model_copy(update=changes).write(folder)


def write_part(
    path: UPath,
    target: UPath,
    names: list[str | None],
    mapping: TopicMapping | None = None,
    source: StoredSource | None = None,
) -> None:
    rows = read_table(path)
    write_rows(target, with_names(mapping.rows(rows, source) if mapping else rows, names))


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
