"""What the word-topic counts give the page: each topic's words, quality and relations."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._analysis import relations
from gibbsflow._analysis.evaluation.quality import topic_quality, topics_that_would_do
from gibbsflow._analysis.labels.choice import choose_labels
from gibbsflow._analysis.labels.spellings import FILE as SPELLINGS
from gibbsflow._analysis.ranking import relevance_scores
from gibbsflow._store.model import StoredModel

WORDS_SHOWN = 20
_RELEVANCES = np.linspace(0, 1, 11)[:, None]
"""The stops of the page's slider."""
_SEARCHABLE, _SEARCHABLE_IN_ALL = 500, 100_000
"""The most words that the page can search: of one topic, and of all together."""


def shown_labels(model: StoredModel, *, words_only: bool) -> dict[int, str]:
    """By topic. The model's own have phrases from the excerpts, which a report may have to leave out."""
    topics, labels = model.topics, model.topics["label"].to_pylist()
    if words_only and SPELLINGS in model.manifest.files:
        labels = choose_labels(topics, model.word_topic, model.vocabulary, model.manifest.text, None)
    return dict(zip(topics["topic"].to_pylist(), labels, strict=True))


def describe_topics(model: StoredModel) -> dict[str, Any]:
    counts, data = model.topic_word, topic_words(model, _SEARCHABLE)
    rows = relations.root_shares(counts)
    columns = model.topics.select(["topic", "share", "alpha", "name", "description", "moved"])
    topics = columns.rename_columns({"topic": "number"}).to_pylist()
    stability = model.manifest.stability
    judged = topic_quality(model)
    quality = judged.drop_columns("topic").to_pylist()
    for topic, words, judgement, near in zip(
        topics, data["topics"], quality, relations.nearest(rows), strict=True
    ):
        topic |= judgement | words
        topic |= {
            "stability": stability.scores.get(topic["number"]) if stability else None,
            "near": [(topics[row]["number"], overlap) for row, overlap in near],
        }
        topic |= {key: float(f"{value:.5g}") for key, value in topic.items() if isinstance(value, float)}

    sizes = counts.sum(axis=1)
    mapped = np.sort(np.argsort(-sizes, kind="stable")[: min(relations.MOST_MAPPED, np.count_nonzero(sizes))])
    for row, place, family in zip(mapped, *relations.topic_map(rows[mapped]), strict=True):
        topics[row] |= {"place": place.round(4).tolist(), "family": int(family)}
    distinct = topics_that_would_do(model, judged.to_pylist())
    return data | {"topics": topics, "wordsShown": WORDS_SHOWN, "distinct": distinct}


def topic_words(model: StoredModel, searchable: int) -> dict[str, Any]:
    """`words` lists every word that the page needs, and `totals` their counts. A topic's words index them."""
    counts = model.topic_word
    size, totals, beta = counts.shape[0], counts.sum(axis=0), model.priors.beta
    most = min(searchable, _SEARCHABLE_IN_ALL // size)
    chosen = [_chosen_words(counts, topic, totals, beta, most) for topic in range(size)]
    used = np.unique(np.concatenate([ids for ids, _ in chosen]))
    topics = [
        {"words": np.searchsorted(used, ids).tolist(), "counts": inside.tolist()} for ids, inside in chosen
    ]
    words = model.vocabulary["word"].take(used).to_pylist()
    return {"topics": topics, "words": words, "totals": totals[used].tolist()}


def _chosen_words(
    counts: csr_array, topic: int, totals: np.ndarray, beta: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` frequent words, and any that the slider can bring up, with their counts, largest first."""
    row = slice(*counts.indptr[topic : topic + 2])
    order = np.argsort(-counts.data[row], kind="stable")
    ids, inside = counts.indices[row][order], counts.data[row][order]
    kept = np.arange(len(ids)) < most
    scores = relevance_scores(inside, totals[ids], beta, _RELEVANCES)
    kept[np.argsort(-scores, kind="stable")[:, :WORDS_SHOWN]] = True
    return ids[kept], inside[kept]
