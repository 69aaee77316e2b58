"""Each topic's commonest words, as `topics.parquet` and the dashboard list them."""

import numpy as np
import pyarrow as pa

from gibbsflow_kernels.layout import Cells, offsets

_WORDS_LISTED = 50


def top_words(cells: Cells, topics: np.ndarray, most: int, least_count: int = 1) -> list[np.ndarray]:
    """For each of `topics`, the ids of its commonest words. Ties go to the lower id."""
    chosen = np.flatnonzero(cells.counts >= least_count)
    chosen = chosen[np.isin(cells.topics[chosen], topics)]
    # One key sorts the cells by topic, and within a topic by falling count.
    keys = ((cells.topics[chosen].astype(np.int64) + 1) << 32) - cells.counts[chosen]
    order = np.argsort(keys, kind="stable")
    begins, ends = np.searchsorted(keys[order], [topics << 32, (topics + 1) << 32])
    best = [chosen[order[begin : min(begin + most, end)]] for begin, end in zip(begins, ends, strict=True)]
    starts = offsets(cells.lengths)
    return [np.searchsorted(starts, places, side="right") - 1 for places in best]


def listed_words(cells: Cells, topics: np.ndarray, vocabulary: pa.Table) -> pa.ListArray:
    """The column `words` for these topics."""
    # Sorting every cell would take seconds, and the largest tenth has all the words of nearly every topic.
    large = int(np.quantile(cells.counts[::100], 0.9)) + 1 if len(cells.counts) else 1
    best = top_words(cells, topics, _WORDS_LISTED, large)
    short = np.flatnonzero([len(ids) < _WORDS_LISTED for ids in best])
    for place, ids in zip(short, top_words(cells, topics[short], _WORDS_LISTED), strict=True):
        best[place] = ids
    starts = pa.array(offsets(np.array([len(ids) for ids in best])), pa.int32())
    return pa.ListArray.from_arrays(starts, vocabulary["word"].combine_chunks().take(np.concatenate(best)))
