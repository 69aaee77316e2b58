"""New documents to a `document_topics` dataset, across a cluster."""

import logging
from typing import Any

import pyarrow.compute as pc
from distributed import Client
from upath import UPath

import gibbsflow
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.survey import check_paths
from gibbsflow._inference.inputs import Piece, open_documents
from gibbsflow._inference.scorer import write_rows
from gibbsflow._inference.spread import Lease, spread
from gibbsflow._model.model import Model, as_model
from gibbsflow._settings.base import check
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading
from gibbsflow._storage.files import Location, fingerprint, locate, part_name, write_manifest
from gibbsflow._storage.publish import check_output, existing, publish

logger = logging.getLogger("gibbsflow")

_KIND = "_inference"
"""Readers of Parquet datasets pass over a file whose name starts with an underscore."""
_COUNTS = "documents", "empty_documents", "tokens", "unknown_tokens"


def infer(
    model: Model | Location, source: Any, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Write the mixture of each document of `source` to the folder `output`, unless that is up to date.

    `source` is anything that `prepare` takes, and `settings` are the flags of `gibbsflow infer`, with
    underscores. Returns `output` and the numbers of `documents`, `empty_documents`, `tokens` and
    `unknown_tokens`.
    """
    check(settings, Reading, Machine)
    model, folder, machine = as_model(model), locate(output), Machine.take(settings)
    documents = open_documents(model, source, Reading.take(settings))
    reading = documents.reading.model_dump(mode="json", exclude={"vocabulary"})
    origin = {"path": str(model.path), "fingerprint": model._manifest["fingerprint"]}
    digest = fingerprint(gibbsflow.__version__, origin["fingerprint"], documents.input.identity(), reading)
    manifest = existing(folder, _KIND) or {}
    if manifest.get("fingerprint") == digest and not machine.force:
        logger.info("The mixtures at %s are up to date.", folder)
    else:
        check_output(folder, _KIND)
        with publish(folder, _KIND) as draft, connect(machine, client) as connected:
            check_paths(connected, documents.paths)
            calls = [
                (piece, draft / part_name(n)) for n, piece in enumerate(documents.pieces(model, connected))
            ]
            counts = spread(connected, machine, model, infer_part, calls)
            manifest = dict(zip(_COUNTS, map(sum, zip(*counts, strict=True)), strict=True))
            facts = {
                "release": gibbsflow.__version__,
                "fingerprint": digest,
                "model": origin,
                "settings": reading,
            }
            write_manifest(draft, _KIND, facts | manifest)
    if manifest["unknown_tokens"] > manifest["tokens"]:
        logger.warning("Most words are unknown to the model. Check the language, and --text-column.")
    return {"output": str(folder)} | {name: manifest[name] for name in _COUNTS}


def infer_part(lease: Lease, piece: Piece, path: UPath) -> tuple[int, ...]:
    """Returns the numbers that `_COUNTS` names."""
    documents = piece()
    rows = lease.scorer().rows(documents)
    write_rows(path, rows)
    totals = (pc.sum(rows[name], min_count=0).as_py() for name in ("tokens", "unknown"))
    return len(rows), rows["top_topic"].null_count, *totals
