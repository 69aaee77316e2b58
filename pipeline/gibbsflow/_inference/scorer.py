"""A model's counts on a device, ready to turn encoded documents into mixtures."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import DocumentPrior, Features, joined
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._logs import logger
from gibbsflow._preparing.text.sentence_encoder import LazySentenceEncoder, computed_columns
from gibbsflow._store.corpus import unpack_words
from gibbsflow._store.mixtures import with_fit
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.backends import open_device
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.inference import SPARE_TOPICS, inference_batch, mixtures, with_alpha
from gibbsflow_kernels.layout import SparseCounts, no_features, offsets
from gibbsflow_kernels.table import Table

_PIECE_TOKENS = 1 << 24
_PIECES_AHEAD = 3
"""So many are copied to the device while it works on one, as copying takes the host longer."""
BYTES_PER_TOKEN = 56
"""Device memory that a token takes while its mixture is worked out, mostly as room for its result."""
_TOKENS_FOR_A_DOCUMENT = 6 * SPARE_TOPICS // BYTES_PER_TOKEN
"""However short a document is, its result may take the room of so many."""

_Piece = tuple[SparseCounts, np.ndarray]


def cut_pieces(starts: np.ndarray) -> list[int]:
    """The documents at which pieces start, and where the last one ends."""
    sizes = starts[:-1] + _TOKENS_FOR_A_DOCUMENT * np.arange(len(starts) - 1)
    return [0, *np.flatnonzero(np.diff(sizes // _PIECE_TOKENS)) + 1, len(starts) - 1]


def _in_threads(function: Callable[..., Any], pieces: Sequence[Any], more: Iterable[Any]) -> list[Any]:
    """As `map`. One piece needs no thread."""
    with ThreadPoolExecutor() as pool:
        return list((pool.map if len(pieces) > 1 else map)(function, pieces, more))


def device_for(kind: str, threads: int, topics: int) -> Device:
    device = open_device(kind, threads)
    if topics > device.most_topics:
        raise InputError(
            f"This GPU's shared memory holds at most {device.most_topics:,} topics, not {topics:,}. "
            "Use fewer topics, or --device cpu."
        )
    return device


def warn_of_unknown_words(unknown: int, known: int) -> None:
    if unknown > known:
        logger.warning("Most words are unknown to the model. Is this the kind of text that it learned from?")


class Scorer:
    def __init__(
        self,
        table: Table,
        names: Sequence[str | None],
        prior: DocumentPrior | None = None,
        encoder: LazySentenceEncoder | None = None,
        has_spare_room: bool = True,
    ) -> None:
        self.table, self.prior, self._encoder = table, prior or DocumentPrior(), encoder
        self._names = pa.array(names, pa.string()) if any(names) else None
        # An unknown word is as likely as one that the model has seen once.
        self._log_of_unknown = -math.log(max(table.device.get(table.totals).sum(), 1))
        # One piece keeps the whole device busy, so a second at once would only take more memory.
        self.device_lock = threading.Lock()
        self._places = threading.Semaphore(1 + _PIECES_AHEAD * has_spare_room)

    @classmethod
    def of(cls, model: StoredModel, device: str, threads: int | None = None) -> "Scorer":
        threads = threads or os.cpu_count() or 1
        table = Table(device_for(device, threads, model.manifest.topics), model.cells(), model.priors)
        prior = prior_of(model)
        encoder = LazySentenceEncoder(prior.embedder, device, threads) if prior.embedder else None
        return cls(table, model.names, prior, encoder)

    def features(self, documents: pa.Table) -> Features:
        """Those of new documents."""
        return self.prior.new_features(self._encoder.with_vectors(documents) if self._encoder else documents)

    def _mixtures(self, lengths: np.ndarray, words: np.ndarray, features: np.ndarray) -> _Piece:
        with self._places:
            batch = inference_batch(self.table.device, lengths, words, features)
            with self.device_lock:
                counts, log_likelihoods = mixtures(self.table, batch)
                if self.prior.counts_in_mixtures:
                    counts = with_alpha(self.table, counts, features)
        return counts, log_likelihoods

    def weights(
        self, lengths: np.ndarray, words: np.ndarray, features: np.ndarray | None = None
    ) -> csr_array:
        """(documents, topics). Each row lists its largest weight first, and sums to 1 unless it is empty."""
        return self._infer(lengths, words, no_features(len(lengths)) if features is None else features)[0]

    def _infer(
        self, lengths: np.ndarray, words: np.ndarray, features: np.ndarray
    ) -> tuple[csr_array, np.ndarray]:
        """The weights, and each document's log-likelihood."""
        starts = offsets(lengths)
        cuts = cut_pieces(starts)

        def infer(begin: int, end: int) -> _Piece:
            return self._mixtures(lengths[begin:end], words[starts[begin] : starts[end]], features[begin:end])

        pieces, logarithms = zip(*_in_threads(infer, cuts[:-1], cuts[1:]), strict=True)
        rows = offsets(np.concatenate([piece.lengths for piece in pieces]))
        topics, weights = np.empty(rows[-1], np.int32), np.empty(rows[-1])

        def weigh(piece: SparseCounts, first: int) -> None:
            cells, shape = slice(first, first + len(piece.topics)), (len(piece.lengths), self.table.size)
            topics[cells], weights[cells] = piece.topics, piece.counts
            counts = csr_array(
                (weights[cells], topics[cells], offsets(piece.lengths).astype(np.int32)), shape
            )
            # This is `sum` and `np.repeat`, but for the GIL, which those would keep from other threads.
            weights[cells] /= (counts @ np.ones(self.table.size)).take(counts.tocoo(copy=False).row)

        _in_threads(weigh, pieces, rows[cuts[:-1]])
        rows = rows.astype(np.int32 if rows[-1] < 2**31 else np.int64)
        return csr_array((weights, topics, rows), (len(lengths), self.table.size)), np.concatenate(logarithms)

    def dense(self, documents: pa.Table) -> np.ndarray:
        lengths, words = unpack_words(documents["words"], len(self.table.regions), "The input")
        features = self.features(documents)
        self.prior.warn(int(features.assumed.sum()))
        warn_of_unknown_words(documents["unknown"].to_numpy().sum(), len(words))
        return self.weights(lengths, words, features.values).toarray()

    def rows(self, documents: pa.Table, place: object, features: np.ndarray) -> pa.Table:
        """The `document_topics` rows of a table that has `id`, `words`, `unknown` and kept columns."""
        lengths, words = unpack_words(documents["words"], len(self.table.regions), place)
        weights, log_likelihoods = self._infer(lengths, words, features)
        unknown = documents["unknown"].to_numpy()
        fits = (log_likelihoods + unknown * self._log_of_unknown) / (lengths + unknown).clip(1)
        starts, topics = pa.array(weights.indptr, pa.int32()), pa.array(weights.indices, pa.int32())
        top = topics.take(pa.array(weights.indptr[:-1], mask=np.diff(weights.indptr) == 0))
        columns = {
            "id": documents["id"],
            "tokens": lengths.astype(np.int32),
            "top_topic": top,
            **({} if self._names is None else {"name": self._names.take(top)}),
            "topics": pa.ListArray.from_arrays(starts, topics),
            "weights": pa.ListArray.from_arrays(starts, pa.array(weights.data.astype(np.float32))),
        }
        columns |= self.prior.added_columns(documents.column_names, columns)
        left_out = {"id", "words", *self.prior.unpublished_columns, *computed_columns(documents.schema)}
        carried = documents.select([name for name in documents.column_names if name not in left_out])
        rows = pa.table(columns | dict(zip(carried.column_names, carried.columns, strict=True)))
        return with_fit(rows, pa.array(fits.astype(np.float32), mask=lengths + unknown == 0))


_LARGEST_GROUP = 4
"""So many parts make one piece on the device."""
_FEWEST_GROUPS = 16
"""For each worker. Its threads then all have work, and a group takes less memory than its documents did."""

Item = TypeVar("Item")


def in_groups(parts: Sequence[Item], workers: int, may_join: bool) -> list[Sequence[Item]]:
    size = min(len(parts) // (_FEWEST_GROUPS * workers), _LARGEST_GROUP) if may_join else 1
    size = max(size, 1)
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def rows_of_each(
    scorer: Scorer, parts: Sequence[pa.Table], place: object, features: Sequence[np.ndarray]
) -> Iterator[pa.Table]:
    """`Scorer.rows` for each part. Those of different nights may differ in their columns, and go apart."""
    for _, alike in groupby(zip(parts, features, strict=True), lambda pair: pair[0].schema):
        tables, values = zip(*alike, strict=True)
        rows = scorer.rows(pa.concat_tables(tables), place, joined(values))
        yield from (rows[start:stop] for start, stop in pairwise(offsets(np.array(list(map(len, tables))))))
