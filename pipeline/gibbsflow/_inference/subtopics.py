"""A document's weights for sub-topics: each topic's weight, shared out among its children.

Each token joins the piece of its likeliest topic. The piece's mixture of the children gives the shares.
So they depend on the model and the document alone, whatever its prior.
"""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._inference.priors.children import Children
from gibbsflow._inference.scorer import Scorer, device_for
from gibbsflow._store.corpus import unpack_words
from gibbsflow._store.mixtures import weights
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.subtopics import with_subtopics
from gibbsflow_kernels.caching import compiled
from gibbsflow_kernels.layout import offsets
from gibbsflow_kernels.table import Table


class SubtopicScorer:
    def __init__(self, model: StoredModel, device: str, threads: int) -> None:
        view, stored, cells = SubtopicView.of(model), model.manifest.subtopics, model.cells()
        assert stored is not None
        self._children = Children(stored.parents)
        priors = self._children.priors(stored.priors.alpha, stored.priors.beta)
        table = Table(device_for(device, threads, view.size), view.cells(), priors)
        self._scorer = Scorer(table, [], self._children)
        self._counts = offsets(cells.lengths), cells.topics, cells.counts, model.priors.beta
        totals = np.bincount(cells.topics, cells.counts, model.size)
        self._totals = totals + len(cells.lengths) * model.priors.beta

    def rows(self, rows: pa.Table, words: pa.ChunkedArray, place: object) -> pa.Table:
        """The unedited `rows` of the documents that have these `words`, with the columns of sub-topics."""
        mixtures = weights(rows, len(self._totals)).sorted_indices()
        return with_subtopics(rows, self.weights(mixtures, words, place), self._children.parents)

    def weights(self, mixtures: csr_array, words: pa.ChunkedArray, place: object) -> csr_array:
        """(documents, sub-topics), given their unedited `mixtures` of topics."""
        lengths, ids = unpack_words(words, len(self._scorer.table.regions), place)
        topics = mixtures.indices.astype(np.int64)
        scaled = mixtures.data / self._totals[topics]
        listed = mixtures.indptr.astype(np.int64), topics, scaled
        pieces, best = _join_pieces(offsets(lengths), ids, *listed, *self._counts, len(self._totals))
        # A light topic may be no token's likeliest. Its piece is the one word that speaks most for it.
        lacking = np.flatnonzero(np.bincount(pieces, minlength=len(topics)) == 0)
        pieces, ids = np.append(pieces, lacking), np.append(ids, ids[best[lacking]])
        in_order = ids[np.argsort(pieces, kind="stable")]
        shares = self._scorer.weights(np.bincount(pieces), in_order, self._children.of_topics[topics])
        shares.data *= np.repeat(mixtures.data, np.diff(shares.indptr))
        shape = len(lengths), shares.shape[1]
        return csr_array((shares.data, shares.indices, shares.indptr[mixtures.indptr]), shape)


@compiled
def _join_pieces(
    starts: np.ndarray,
    words: np.ndarray,
    first_pieces: np.ndarray,
    topics: np.ndarray,
    scaled: np.ndarray,
    first_cells: np.ndarray,
    cell_topics: np.ndarray,
    cell_counts: np.ndarray,
    beta: float,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's piece, and each piece's best token. A document has a piece for each of its `topics`.

    p(k | w, d) is in proportion to θ(d, k) (n(k, w) + β) / (n(k) + Vβ). `scaled` is that without the middle.
    """
    pieces, best = np.empty(len(words), np.int64), np.empty(len(topics), np.int64)
    piece_of, joint, highest = np.full(size, -1), np.empty(len(topics)), np.zeros(len(topics))
    for document in range(len(starts) - 1):
        begin, end = first_pieces[document], first_pieces[document + 1]
        for piece in range(begin, end):
            piece_of[topics[piece]] = piece
        for token in range(starts[document], starts[document + 1]):
            for piece in range(begin, end):
                joint[piece] = scaled[piece] * beta
            for cell in range(first_cells[words[token]], first_cells[words[token] + 1]):
                piece = piece_of[cell_topics[cell]]
                if piece >= begin:  # Others are left from earlier documents.
                    joint[piece] = scaled[piece] * (cell_counts[cell] + beta)
            total, likeliest = 0.0, begin
            for piece in range(begin, end):
                total += joint[piece]
                if joint[piece] > joint[likeliest]:
                    likeliest = piece
            pieces[token] = likeliest
            for piece in range(begin, end):
                if joint[piece] / total > highest[piece]:
                    highest[piece], best[piece] = joint[piece] / total, token
    return pieces, best
