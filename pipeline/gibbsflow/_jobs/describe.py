"""The last step before a model is published: each topic's `documents` and `label`."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._analysis.labels import spellings
from gibbsflow._analysis.labels.choice import choose_labels
from gibbsflow._analysis.leading import count_leading, documents_of
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._outages import is_file
from gibbsflow._store import subtopics
from gibbsflow._store.cells import as_matrix, listed_words, read_cells
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import ModelManifest, PartEntry
from gibbsflow._store.mapping import DROPPED, TopicMapping, with_descriptions
from gibbsflow._store.model import StoredModel
from gibbsflow._training.window import still_counted
from gibbsflow_kernels.layout import SparseCounts


def write_spellings(client: Client, folder: UPath, corpus: StoredCorpus, manifest: ModelManifest) -> None:
    """A corpus without excerpts has none. Documents that have left a window are passed over."""
    with suppress(InputError):  # The report names a damaged file. It must not cost the training.
        parts = still_counted(client, corpus.parts, manifest.nights)
        excerpts = spellings.sample_excerpts(corpus, parts, manifest.topics)
        write_table(folder / spellings.FILE, spellings.find_spellings(corpus, excerpts))


def without_spellings(runtime: Runtime, model: StoredModel) -> StoredModel:
    """Publish the model again with nothing of the excerpts: its labels are words of the vocabulary."""
    manifest, topics = model.manifest, model.topics
    if spellings.FILE not in manifest.files:
        return model
    labels = choose_labels(topics, model.word_topic, model.vocabulary, manifest.text, None)
    keep = [
        name for name in manifest.files if name not in (spellings.FILE, "topics.parquet", subtopics.TABLE)
    ]
    with runtime.publish(model.path, "model", keep) as draft:
        model.check_unchanged()
        topics = topics.set_column(topics.column_names.index("label"), "label", [labels])
        write_table(draft.folder / "topics.parquet", topics)
        if children := model.subtopics:
            documents = np.zeros(len(model.mapping.parents))
            documents[children["subtopic"]] = children["documents"]
            table = _subtopics_table(manifest, model.subtopic_cells, documents, model.vocabulary, None)
            write_table(draft.folder / subtopics.TABLE, table)
        draft.manifest = manifest
    return StoredModel.open(model.path)


def describe_draft(
    client: Client | None, folder: UPath, manifest: ModelManifest, before: StoredModel | None = None
) -> None:
    """Add the columns to the edited topics in `folder`. A night leaves the older rows with `before`."""
    topics = read_table(folder / "topics.parquet")
    leading = _count_documents(client, folder, manifest, before)
    documents = leading[topics["topic"].to_numpy()]
    counts = as_matrix(read_cells(folder / "word_topic.parquet", manifest.words), manifest.topics)
    vocabulary = read_table(folder / "vocabulary.parquet", ["word"])
    spelled = read_table(folder / spellings.FILE) if is_file(folder / spellings.FILE) else None
    labels = pa.array(choose_labels(topics, counts, vocabulary, manifest.text, spelled), pa.string())
    topics = topics.append_column("documents", pa.array(documents, pa.int64())).append_column("label", labels)
    write_table(folder / "topics.parquet", with_descriptions(topics, manifest.edits))
    if manifest.subtopics:
        cells = read_cells(folder / subtopics.CELLS, manifest.words)
        table = _subtopics_table(manifest, cells, leading[manifest.topics :], vocabulary, spelled)
        write_table(folder / subtopics.TABLE, table)


def _subtopics_table(
    manifest: ModelManifest,
    cells: SparseCounts,
    documents: np.ndarray,
    vocabulary: pa.Table,
    spelled: pa.Table | None,
) -> pa.Table:
    """`documents` has a count for every sub-topic. Those of dropped topics get no row."""
    assert manifest.subtopics is not None
    parents = TopicMapping(manifest.edits, manifest.topics, manifest.subtopics).parents
    numbers, counts = np.flatnonzero(parents != DROPPED), as_matrix(cells, len(parents))
    tokens = counts.sum(axis=0)[numbers]
    columns = {
        "topic": numbers.astype(np.int32),
        "parent": parents[numbers].astype(np.int32),
        "share": tokens / max(tokens.sum(), 1),
        "words": listed_words(cells, numbers, vocabulary),
        "name": pa.array(manifest.subtopics.names, pa.string()).take(numbers),
        "documents": documents[numbers].astype(np.int64),
    }
    labels = choose_labels(pa.table(columns), counts, vocabulary, manifest.text, spelled)
    table = with_descriptions(pa.table(columns | {"label": labels}), manifest.subtopics.edits)
    return table.rename_columns({"topic": "subtopic", "parent": "topic"})


def _count_documents(
    client: Client | None, folder: UPath, manifest: ModelManifest, before: StoredModel | None
) -> np.ndarray:
    kept = {entry.name for entry in before.manifest.parts} if before else set()

    def file_of(entry: PartEntry) -> UPath:
        return (
            before.part_file(entry)
            if before and entry.name in kept
            else folder / "document_topics" / entry.name
        )

    if not before or before.window or (manifest.nights and manifest.nights.window):
        return count_leading(client, manifest, file_of)
    documents = count_leading(client, manifest, file_of, len(kept))
    documents[before.mapping.numbers] += documents_of(before)
    if children := before.subtopics:
        documents[manifest.topics + children["subtopic"].to_numpy()] += children["documents"].to_numpy()
    return documents
