"""Ranking words within each row of some counts."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._evaluation.ranking import best_of_rows, row_numbers
from gibbsflow._store.model import StoredModel


def best_words(
    model: StoredModel, keys: pa.Table, counts: csr_array, overall: np.ndarray, relevance: float, most: int
) -> pa.Table:
    """For each row of `keys` and of `counts`, its best words.

    `overall` has, for each entry of `counts`, the count that a `relevance` below 1 holds against it.
    """
    beta = model.priors.beta
    # Sievert and Shirley's relevance, less a constant: log p(w|k) - (1 - lambda) log p(w)
    best = best_of_rows(counts, most, np.log(counts.data + beta) - (1 - relevance) * np.log(overall))
    rows = row_numbers(best)
    columns = {
        "word": model.vocabulary["word"].take(best.indices),
        "count": best.data,
        "probability": (best.data + beta) / (counts.sum(axis=1)[rows] + counts.shape[1] * beta),
    }
    return pa.table({name: keys[name].take(rows) for name in keys.column_names} | columns)
