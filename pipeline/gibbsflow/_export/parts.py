"""What the formats have in common: a folder that appears whole, and mixtures with every topic in them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._model.documents import weights
from gibbsflow._model.model import Model
from gibbsflow._storage.files import read_manifest, write_manifest
from gibbsflow._storage.publish import publish

CELLS_AT_ONCE = 1 << 21


@contextmanager
def export_folder(model: Model, output: UPath, format: str) -> Iterator[UPath]:
    """The manifest has the topics' names, for which other tools' layouts have no place."""
    with publish(output, "export") as folder:
        yield folder
        origin = {"path": str(model.path), "fingerprint": model._manifest["fingerprint"]}
        write_manifest(
            folder, "export", {"format": format, "model": origin, "names": model.topics["name"].to_pylist()}
        )


def exported(output: UPath) -> list[UPath]:
    return [output / name for name in read_manifest(output, "export")["files"] if name != "export.json"]


def dense_batches(model: Model) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Some rows of `document_topics`, and their weights as (rows, topics)."""
    step = CELLS_AT_ONCE // model._size
    for part in model._document_parts():
        for first in range(0, len(part), step):
            yield (rows := part[first : first + step]), weights(rows, model._size).toarray()


def smoothed(rows: pa.Table, dense: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    # theta_dk = (n_d weight_dk + alpha_k) / (n_d + sum alpha)
    counts = dense * rows["tokens"].to_numpy()[:, None] + alpha
    return counts / counts.sum(axis=1, keepdims=True)


def number_rows(matrix: np.ndarray, separator: str) -> pa.Array:
    """A string for each row."""
    numbers = pa.array(matrix.ravel()).cast(pa.string())
    starts = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pc.binary_join(pa.ListArray.from_arrays(starts, numbers), separator)
