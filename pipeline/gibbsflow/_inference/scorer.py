"""A model's counts on a device, ready to turn encoded documents into mixtures."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._preparing.network import LazyNetwork, computed_columns
from gibbsflow._priors.embeddings import Embeddings
from gibbsflow._priors.labels import Labels, check_kept_beside_labels
from gibbsflow._priors.source import Features, Source, features_of
from gibbsflow._priors.stored import embedder_of, for_new_documents, source_of
from gibbsflow._store.corpus import unpack_words
from gibbsflow._store.mixtures import PREDICTED_LABEL, predicted_labels
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.device import Device, open_device
from gibbsflow_kernels.inference import alike, mixtures, with_alpha
from gibbsflow_kernels.layout import SOFTMAX, Cells, no_features, offsets
from gibbsflow_kernels.table import Table

_PIECE_TOKENS = 1 << 24
_PIECES_AHEAD = 3
"""So many are copied to the device while one is sampled, as copying takes the host longer."""
BYTES_PER_TOKEN = 56
"""Device memory that a token takes while its mixture is worked out, mostly for the kept samples."""


def cut_pieces(starts: np.ndarray) -> list[int]:
    """The documents at which pieces start, and where the last one ends."""
    return [0, *np.flatnonzero(np.diff(starts[:-1] // _PIECE_TOKENS)) + 1, len(starts) - 1]


def device_for(kind: str, threads: int, topics: int) -> Device:
    device = open_device(kind, threads)
    if topics > device.most_topics:
        raise InputError(
            f"This GPU's shared memory holds at most {device.most_topics:,} topics, not {topics:,}. "
            "Use fewer topics, or --device cpu."
        )
    return device


class Scorer:
    def __init__(
        self,
        table: Table,
        names: Sequence[str | None],
        source: Source | None = None,
        network: LazyNetwork | None = None,
        has_spare_room: bool = True,
    ) -> None:
        self.table, self.source, self._network = table, source, network
        self._names = pa.array(names, pa.string()) if any(names) else None
        # One piece keeps the whole device busy, so sampling a second at once would only take more memory.
        self.device_lock = threading.Lock()
        self._places = threading.Semaphore(1 + _PIECES_AHEAD * has_spare_room)

    @classmethod
    def of(cls, model: StoredModel, device: str, threads: int | None = None) -> "Scorer":
        threads = threads or os.cpu_count() or 1
        table = Table(device_for(device, threads, model.manifest.topics), model.cells(), model.priors)
        network = LazyNetwork(embedder, device, threads) if (embedder := embedder_of(model)) else None
        return cls(table, model.names, source_of(model), network)

    def features(self, documents: pa.Table) -> Features:
        """Those of new documents."""
        if self._network:
            documents = self._network.with_vectors(documents)
        return features_of(for_new_documents(self.source), documents)

    def _mixtures(self, lengths: np.ndarray, words: np.ndarray, features: np.ndarray) -> Cells:
        """An embedding tells more of a short text than its words do, so that prior counts in the mixture."""
        table = self.table
        with self._places:
            batch = alike(table.device, lengths, words, features)
            with self.device_lock:
                counts = mixtures(table, batch)
                return with_alpha(table, counts, features) if table.rows.link.kind == SOFTMAX else counts

    def weights(
        self, lengths: np.ndarray, words: np.ndarray, features: np.ndarray | None = None
    ) -> csr_array:
        """(documents, topics). Each row lists its largest weight first, and sums to 1 unless it is empty."""
        starts = offsets(lengths)
        cuts = cut_pieces(starts)
        features = no_features(len(lengths)) if features is None else features
        pieces = [
            self._mixtures(lengths[begin:end], words[starts[begin] : starts[end]], features[begin:end])
            for begin, end in pairwise(cuts)
        ]
        rows = offsets(np.concatenate([piece.lengths for piece in pieces]))
        topics, weights = np.empty(rows[-1], np.int32), np.empty(rows[-1])

        def weigh(piece: Cells, first: int) -> None:
            cells, shape = slice(first, first + len(piece.topics)), (len(piece.lengths), self.table.size)
            topics[cells], weights[cells] = piece.topics, piece.counts
            counts = csr_array(
                (weights[cells], topics[cells], offsets(piece.lengths).astype(np.int32)), shape
            )
            # This is `sum` and `np.repeat`, but for the GIL, which those would keep from other threads.
            weights[cells] /= (counts @ np.ones(self.table.size)).take(counts.tocoo(copy=False).row)

        with ThreadPoolExecutor() as pool:
            list((pool.map if len(pieces) > 1 else map)(weigh, pieces, rows[cuts[:-1]]))
        rows = rows.astype(np.int32 if rows[-1] < 2**31 else np.int64)
        return csr_array((weights, topics, rows), (len(lengths), self.table.size))

    def dense(self, documents: pa.Table) -> np.ndarray:
        lengths, words = unpack_words(documents["words"], len(self.table.regions), "The input")
        features = self.features(documents)
        if self.source:
            self.source.warn(int(features.assumed.sum()))
        return self.weights(lengths, words, features.values).toarray()

    def rows(self, documents: pa.Table, place: object, features: np.ndarray) -> pa.Table:
        """The `document_topics` rows of a table that has `id`, `words` and columns to carry along."""
        lengths, words = unpack_words(documents["words"], len(self.table.regions), place)
        weights = self.weights(lengths, words, features)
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
        if isinstance(self.source, Labels):
            check_kept_beside_labels(documents.column_names)
            columns[PREDICTED_LABEL] = predicted_labels(columns["topics"], self.source.stored.by_topic)
        vectors = [self.source.stored.column] if isinstance(self.source, Embeddings) else []
        left_out = {"id", "words", *vectors, *computed_columns(documents.schema)}
        carried = documents.select([name for name in documents.column_names if name not in left_out])
        return pa.table(columns | dict(zip(carried.column_names, carried.columns, strict=True)))
