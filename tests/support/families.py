"""Made-up text whose themes have sub-themes, and what must hold of any model with sub-topics."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gibbsflow._store.cells import as_matrix
from gibbsflow._store.mixtures import weights
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.subtopics import SUBTOPICS

KINDS = [(theme, theme + kind) for theme in ("fruit", "army", "bank") for kind in ("red", "blue")]
SETTINGS = {"topics": 3, "subtopics": 2, "iterations": 30, "device": "cpu", "language": "en", "strip": "none"}


def write_families(folder, night, kinds=KINDS * 15):
    """A document for each of `kinds`: words of its theme and of its kind, such as fruit3 and fruitred2."""
    draw = np.random.default_rng(night)
    texts = [
        " ".join(f"{pair[int(draw.random() < 0.3)]}{word}" for word in draw.integers(0, 6, 40))
        for pair in kinds
    ]
    table = {
        "id": [f"{night}-{row}" for row in range(len(texts))],
        "text": texts,
        "kind": [kind for _, kind in kinds],
        "date": np.datetime64("2024-01-01") + (10 * night + np.arange(len(texts)) % 10).astype("m8[D]"),
    }
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(table), folder / f"night-{night}.parquet")
    return folder / f"night-{night}.parquet"


def kinds_of(rows):
    """Each kind of document's sub-topic. All its documents must agree, and no two kinds."""
    pairs = set(zip(rows["kind"].to_pylist(), rows["top_subtopic"].to_pylist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
    return dict(pairs)


def check_sums(model, rows=None):
    """Children's counts, shares and weights sum to their parents', and the top one is of the top topic."""
    stored = model._stored
    parents, table = stored.mapping.parents, stored.subtopics
    belongs = parents[:, None] == np.arange(stored.size)
    counts = as_matrix(stored.subtopic_cells, len(parents)).toarray()
    assert np.array_equal(counts @ belongs, model.word_topic.toarray())
    _check_tokens(stored, counts * (parents >= 0))
    shares = np.bincount(table["topic"], table["share"], stored.size)
    assert np.allclose(shares[stored.mapping.numbers], model.topics["share"])
    documents = np.bincount(table["topic"], table["documents"], stored.size)
    assert np.array_equal(documents[stored.mapping.numbers], model.topics["documents"])

    rows = model.document_topics if rows is None else rows
    dense = weights(rows, len(parents), SUBTOPICS).toarray()
    assert np.allclose(dense @ belongs, weights(rows, stored.size).toarray(), atol=1e-6)
    assert rows["top_subtopic"].is_valid().equals(rows["top_topic"].is_valid())
    tops = rows["top_topic"].fill_null(-1).to_numpy()
    heaviest = (dense * (parents == tops[:, None])).argmax(axis=1)
    assert np.array_equal(rows["top_subtopic"].drop_null(), heaviest[tops >= 0])


def _check_tokens(stored, counts):
    """Each token's sub-topic is a child of its topic, and the tokens add up to the sub-topics' `counts`."""
    view, found = SubtopicView.of(stored), np.zeros_like(counts)
    for part in stored.training_corpus().parts:
        _, words, children = view.assigned_tokens(part)
        assert np.array_equal(stored.mapping.parents[children], stored.assigned_tokens(part)[2])
        np.add.at(found, (words, children), 1)
    assert np.array_equal(found, counts)
    files = {name for name in stored.manifest.files if name.startswith("subtopics/")}
    assert files == {f"subtopics/{file.name}" for file in view.state.files}
