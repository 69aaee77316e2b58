"""Stored priors. The manifest has alpha and beta, and `link.parquet` the weights of any link."""

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import StoredPriors
from gibbsflow_kernels.layout import COMMON
from gibbsflow_kernels.priors import Priors

LINK_FILE = "link.parquet"


def write_link(folder: UPath, priors: Priors) -> None:
    """A row for each topic."""
    if priors.kind != COMMON:
        weights = pa.FixedSizeListArray.from_arrays(priors.weights.T.ravel(), len(priors.weights))
        write_table(folder / LINK_FILE, pa.table({"weights": weights}))


def read_priors(folder: UPath, stored: StoredPriors) -> Priors:
    alpha = np.array(stored.alpha)
    if stored.link == COMMON:
        return Priors(alpha, stored.beta)
    rows = read_table(folder / LINK_FILE, ["weights"])["weights"].combine_chunks()
    weights = rows.flatten().to_numpy(zero_copy_only=False)
    if len(rows) != len(alpha) or not np.isfinite(weights).all():
        raise InputError(f"{folder / LINK_FILE} does not match its manifest. Restore it, or train again.")
    return Priors(alpha, stored.beta, stored.link, weights.reshape(len(alpha), -1).T.copy())
