"""The pass of `--embed`: in each stored batch, the texts give way to their vectors."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
from distributed import Client, get_worker
from upath import UPath

from gibbsflow._cluster.partitions import map_with_state
from gibbsflow._errors import InputError
from gibbsflow._preparing.batch import TEXT
from gibbsflow._preparing.network import EMBEDDING, Network
from gibbsflow._preparing.spill import Spill, spill
from gibbsflow._readers.columns import loosely
from gibbsflow._settings.machine import Machine
from gibbsflow._store.manifests import Embedder

logger = logging.getLogger("gibbsflow")

_TASK_DOCUMENTS = 5_000


def check_embeddable(kind: str, keep: tuple[str, ...]) -> None:
    if kind != "text":
        raise InputError(f"embed (--embed) applies to raw text, and this input holds {kind}.")
    if EMBEDDING in map(loosely, keep):
        raise InputError(
            f"Cannot keep a column named {EMBEDDING!r} (--keep-column): --embed adds one. To use your own "
            f"vectors, give --embedding-column {EMBEDDING} in place of --embed."
        )


def try_model(name: str) -> Embedder:
    """Load the model here, so that a faulty one is refused before any document is read."""
    logger.info("Loading the embedding model %s.", name)
    network = Network(name, "cpu")
    if network.longest_text:
        logger.info("It reads the first %s word pieces of each text.", f"{network.longest_text:,}")
    return network.embedder


def with_vectors(
    client: Client, spills: list[Spill], embedder: Embedder, machine: Machine, work: UPath
) -> list[Spill]:
    """The same documents in the same order, in smaller batches."""
    logger.info("Computing the vectors of %s documents.", f"{sum(each.documents for each in spills):,}")
    calls = [
        (stored, range(start, min(start + _TASK_DOCUMENTS, stored.documents)), work)
        for stored in spills
        for start in range(0, stored.documents, _TASK_DOCUMENTS)
    ]
    workers = sorted(client.nthreads())[: machine.workers]
    load = partial(_load_on_worker, embedder, machine.device)
    batches, devices = zip(*map_with_state(client, workers, load, embed_batch, calls), strict=True)
    logger.info("Computed them on %s.", " and ".join(sorted(set(devices))))
    return list(batches)


def _load_on_worker(embedder: Embedder, device: str) -> Network:
    return Network.stored(embedder, device, get_worker().state.nthreads)


def embed_batch(network: Network, stored: Spill, rows: range, work: UPath) -> tuple[Spill, str]:
    """The new batch, and the device that did the work."""
    batch = stored.load().take(np.array(rows))
    columns = dict(batch.columns)
    columns[EMBEDDING] = network.vectors(columns.pop(TEXT))
    return spill(replace(batch, columns=columns), work), network.device
