"""What the formats have in common: a folder that appears whole, and mixtures with every topic in them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._store.manifests import ExportManifest, StoredEmbeddings
from gibbsflow._store.mixtures import weights
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import publish

CELLS_AT_ONCE = 1 << 21


@contextmanager
def export_folder(model: StoredModel, output: UPath, format: str) -> Iterator[UPath]:
    """Yield a folder to fill. It gains a manifest, and becomes `output`."""
    with publish(output, "export") as folder:
        yield folder
        targets = model.mapping.targets
        names = [name if targets[topic] == topic else None for topic, name in enumerate(model.names)]
        ExportManifest(format=format, model=model.origin, names=names).write(folder)


def exported(output: UPath) -> list[UPath]:
    return [output / name for name in ExportManifest.read(output).files if name != "export.json"]


def dense_batches(model: StoredModel) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Some rows of `document_topics`, and their weights as (rows, topics)."""
    step = CELLS_AT_ONCE // model.size
    for part in model.document_parts():
        for first in range(0, len(part), step):
            rows = part[first : first + step]
            yield rows, weights(rows, model.size).toarray()


def alpha_of(model: StoredModel) -> np.ndarray:
    """A merged topic has the sum of its topics' priors, and one that is gone has 0."""
    return model.mapping.summed(model.priors.alpha)


def smoothed(rows: pa.Table, dense: np.ndarray, model: StoredModel) -> np.ndarray:
    alpha = alpha_of(model)
    if isinstance(
        model.manifest.source, StoredEmbeddings
    ):  # Such weights hold the document's own alpha already.
        return np.where(dense.any(axis=1, keepdims=True), dense, alpha / alpha.sum())
    # theta_dk = (n_d weight_dk + alpha_k) / (n_d + sum alpha)
    counts = dense * rows["tokens"].to_numpy()[:, None] + alpha
    return counts / counts.sum(axis=1, keepdims=True)


def number_rows(matrix: np.ndarray, separator: str) -> pa.Array:
    """A string for each row."""
    numbers = pa.array(matrix.ravel()).cast(pa.string())
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pc.binary_join(pa.ListArray.from_arrays(starts, numbers), separator)
