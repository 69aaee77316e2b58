"""Holding topics to their labels when only some of the documents have any.

The labelled documents' words count again, as seed words do, or the others would pull the topics their way.
"""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._priors.labels import Labels
from gibbsflow._settings.training import Training
from gibbsflow._store.cells import as_cells, as_matrix
from gibbsflow._store.corpus import Part, StoredCorpus, read_part, read_part_words
from gibbsflow._training.recipe import held_out_in
from gibbsflow_kernels.layout import Cells

_STRENGTH = 0.5
"""The most that a word counts again, as a share of its uses in the documents without labels."""


def with_anchors(
    seeds: Cells | None, labels: Labels, corpus: StoredCorpus, training: Training
) -> Cells | None:
    """`seeds`, and the words of the documents that have one label."""
    if labels.cover_all:
        return seeds
    shape = corpus.words, training.topics

    def count_part(part: Part) -> tuple[csr_array, int]:
        topics = labels.features(read_part(part, list(labels.columns))).values
        is_trained = ~held_out_in(part, training.seed, training.held_out)
        listed = (topics >= 0).sum(axis=1)
        if not listed.any():
            return csr_array(shape, dtype=np.int64), part.tokens
        lengths, words = read_part_words(part, corpus.words)
        chosen = np.repeat(is_trained & (listed == 1), lengths)
        cells = words[chosen], np.repeat(topics[:, 0].astype(np.int32), lengths)[chosen]
        return csr_array((np.ones(len(cells[0]), np.int64), cells), shape), int(lengths[listed == 0].sum())

    def add(pieces: list[tuple[csr_array, int]]) -> tuple[csr_array, int]:
        counts, tokens = zip(*pieces, strict=True)
        return add_up(counts), sum(tokens)

    counts, unlabelled_tokens = map_reduce(None, count_part, [(part,) for part in corpus.parts], add)
    if not unlabelled_tokens or not counts.nnz:
        return seeds
    # A word that the few labelled documents have by chance must not outweigh all its other uses.
    uses = corpus.vocabulary["count"].to_numpy() * (unlabelled_tokens / corpus.tokens)
    weights = np.minimum(unlabelled_tokens / counts.sum(), _STRENGTH * uses / counts.sum(axis=1).clip(1))
    counts.data = np.rint(counts.data * np.repeat(weights, np.diff(counts.indptr))).astype(np.int64)
    counts.eliminate_zeros()
    return as_cells(counts if seeds is None else counts + as_matrix(seeds, training.topics))
