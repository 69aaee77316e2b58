"""Which topics have a larger share of tonight's documents than their own past nights would explain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_reduce
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import RisingTopic
from gibbsflow._store.mapping import TopicMapping
from gibbsflow._store.mixtures import weights

FILE = "nights.parquet"
_NIGHTS_KEPT = 30
_LEAST_SCORE = 4.0
_LEAST_RATIO = 1.5
_LEAST_DOCUMENTS = 5
"""The topic must have gained the weight of so many whole documents."""


class Tally(NamedTuple):
    """One night's documents that have words, and each topic's weights in them."""

    documents: int
    weights: np.ndarray
    squares: np.ndarray
    tokens: np.ndarray

    def edited(self, mapping: TopicMapping) -> "Tally":
        """Roughly the tally of the edited rows: it takes documents to have lost weight alike."""
        if mapping.is_identity:
            return self
        size = len(self.weights)  # Topics may have been added since.
        padded = np.pad(np.array(self[1:]), [(0, 0), (0, len(mapping.targets) - size)])
        summed, squares, tokens = mapping.summed(padded)
        size = max(size, np.flatnonzero(summed).max(initial=0) + 1)
        scale = self.documents / max(summed.sum(), 1e-9)
        return Tally(self.documents, scale * summed[:size], scale**2 * squares[:size], tokens[:size])


def tally_of(client: Client, files: Sequence[UPath], topics: int) -> Tally:
    return map_reduce(client, tally_weights, [(path, topics) for path in files], add_tallies)


def tally_weights(path: UPath, topics: int) -> Tally:
    table = read_table(path, ["tokens", "topics", "weights"])
    rows = weights(table, topics).astype(np.float64)
    documents = int(np.count_nonzero(np.diff(rows.indptr)))
    return Tally(documents, rows.sum(axis=0), rows.power(2).sum(axis=0), table["tokens"].to_numpy() @ rows)


def add_tallies(tallies: list[Tally]) -> Tally:
    documents, *by_topic = zip(*tallies, strict=True)
    return Tally(sum(documents), *np.sum(by_topic, axis=1))


def read_tallies(model: UPath) -> list[Tally]:
    rows = map(dict.values, read_table(model / FILE).to_pylist())
    return [Tally(documents, *map(np.array, by_topic)) for documents, *by_topic in rows]


def write_tallies(model: UPath, tallies: list[Tally]) -> None:
    write_table(model / FILE, pa.Table.from_pylist([each._asdict() for each in tallies[-_NIGHTS_KEPT:]]))


def drift_of(gained: np.ndarray, tonight: Tally, replayed: int) -> np.ndarray:
    """The share of the `replayed` old tokens that each topic won by being sampled again, if any.

    A young model's topics still widen and narrow, which is no news. `gained` has the tokens that training
    added to each topic, of which the rest are tonight's.
    """
    if not (replayed and tonight.documents):
        return np.zeros(len(gained))
    return np.maximum(gained - gained.sum() * tonight.tokens / tonight.tokens.sum(), 0) / replayed


def find_rising(tonight: Tally, past: list[Tally], drift: np.ndarray) -> list[RisingTopic]:
    """The topics that stand out, the furthest first. A topic's past begins with the night that added it.

    Shares are compared as square roots, whose sampling error is about the same for large and small topics.
    """
    past = [night for night in past if night.documents]
    if not (past and tonight.documents):
        return []
    size = len(tonight.weights)

    def by_night(values: list[np.ndarray]) -> np.ndarray:
        return np.array([np.pad(each, (0, size - len(each))) for each in values])

    existed = by_night([np.ones(len(night.weights)) for night in past])
    is_added = ~existed.any(axis=0)
    existed[:, is_added] = 1  # A topic that is added tonight has had no share so far.
    documents = existed * np.array([[night.documents] for night in past])
    totals = by_night([night.weights for night in past])
    share, usual = tonight.weights / tonight.documents, totals.sum(axis=0) / documents.sum(axis=0)

    # Weights w with mean p give a square root of p the variance E[w^2] / E[w] / 4n, at most.
    squares = by_night([night.squares for night in past]).sum(axis=0) + tonight.squares
    spread = squares / (totals.sum(axis=0) + tonight.weights).clip(1e-9)
    by_chance = spread / 4 * (1 / tonight.documents + 1 / documents.sum(axis=0))
    gaps = np.sqrt(totals / documents.clip(1)) - np.sqrt(usual)
    between_nights = np.average(gaps**2, axis=0, weights=documents) * (1 + 1 / existed.sum(axis=0))
    usual = np.where(is_added, 0, usual + drift)
    score = (np.sqrt(share) - np.sqrt(usual)) / np.sqrt(np.maximum(by_chance, between_nights).clip(1e-12))

    is_large = (share >= _LEAST_RATIO * usual) & ((share - usual) * tonight.documents >= _LEAST_DOCUMENTS)
    found = np.flatnonzero(is_large & (score >= _LEAST_SCORE))
    return [
        RisingTopic(
            topic=int(k),
            share=round(float(share[k]), 6),
            usual=round(float(usual[k]), 6),
            score=round(float(score[k]), 1),
        )
        for k in found[np.argsort(-score[found], kind="stable")]
    ]
