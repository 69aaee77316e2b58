"""What the formats have in common: a folder that appears whole, and mixtures with every topic in them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._store.manifests import ExportManifest
from gibbsflow._store.mixtures import weights
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import publish

CELLS_AT_ONCE = 1 << 21


@contextmanager
def export_folder(model: StoredModel, output: UPath, format: str) -> Iterator[UPath]:
    """Yield a folder to fill. It gains a manifest, and becomes `output`."""
    with publish(output, "export") as draft:
        yield draft.folder
        targets = model.mapping.targets
        names = [name if targets[topic] == topic else None for topic, name in enumerate(model.names)]
        draft.manifest = ExportManifest(format=format, model=model.origin, names=names)


def exported(output: UPath) -> list[UPath]:
    return [output / name for name in ExportManifest.read(output).files if name != "export.json"]


def dense_batches(
    model: StoredModel, parts: Iterable[pa.Table] | None = None
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Some rows of `parts`, by default the model's `document_topics`, and their weights as (rows, topics)."""
    step = CELLS_AT_ONCE // model.size
    for part in model.document_parts() if parts is None else parts:
        for first in range(0, len(part) or 1, step):  # An empty part still tells the columns.
            rows = part[first : first + step]
            yield rows, weights(rows, model.size, model.level).toarray()


def alpha_of(model: StoredModel) -> np.ndarray:
    """A merged topic has the sum of its topics' priors, and one that is gone has 0."""
    return model.mapping.summed(model.priors.alpha)


def smoothed(rows: pa.Table, dense: np.ndarray, model: StoredModel) -> np.ndarray:
    """The mixtures with alpha added, as MALLET and pyLDAvis expect them."""
    alpha = alpha_of(model)
    if prior_of(model.whole).counts_in_mixtures:
        return np.where(dense.any(axis=1, keepdims=True), dense, alpha / alpha.sum())
    # theta_dk = (n_d weight_dk + alpha_k) / (n_d + sum alpha)
    counts = dense * rows["tokens"].to_numpy()[:, None] + alpha
    return counts / counts.sum(axis=1, keepdims=True)


def number_rows(matrix: np.ndarray, separator: str) -> pa.Array:
    """A string for each row."""
    numbers = pa.array(matrix.ravel()).cast(pa.string())
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pc.binary_join(pa.ListArray.from_arrays(starts, numbers), separator)
