"""New documents to a `document_topics` dataset, across a cluster."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.connect import connect
from gibbsflow._inference.groups import in_groups, rows_of_each
from gibbsflow._inference.inputs import EncodedPartition, open_documents
from gibbsflow._inference.worker_model import WorkerModel, map_with_model
from gibbsflow._priors.stored import source_of
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading
from gibbsflow._store.files import fingerprint, part_name
from gibbsflow._store.manifests import InferenceManifest
from gibbsflow._store.mixtures import with_names, write_rows
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_output, existing, publish
from gibbsflow._version import __version__

logger = logging.getLogger("gibbsflow")

_COUNTS = "documents", "empty_documents", "tokens", "unknown_tokens"


def run_inference(
    model: StoredModel, source: Any, folder: UPath, settings: Mapping[str, Any], client: Client | None
) -> dict[str, Any]:
    """Write the mixtures of `source` to `folder`, unless they are up to date, and return the totals."""
    machine = Machine.take(settings)
    documents = open_documents(model, source, Reading.take(settings))
    reading = documents.reading.model_dump(mode="json", exclude={"vocabulary"})
    digest = fingerprint(__version__, model.manifest.fingerprint, documents.input.identity(), reading)
    manifest = existing(folder, InferenceManifest)
    if manifest and manifest.fingerprint == digest and not machine.force:
        logger.info("The mixtures at %s are up to date.", folder)
    else:
        check_output(folder, InferenceManifest.kind)
        prior_source = source_of(model)
        with (
            publish(folder, InferenceManifest.kind) as draft,
            connect(machine, client, [draft, *documents.paths]) as connected,
            documents.input.unchanged(),
        ):
            pieces = documents.pieces(model, connected)
            parts = [(piece, draft / part_name(number)) for number, piece in enumerate(pieces)]
            may_join = documents.corpus is not None and not prior_source
            calls = [(group,) for group in in_groups(parts, len(connected.nthreads()) or 1, may_join)]
            counts = list(chain(*map_with_model(connected, machine, model, infer_parts, calls)))
            totals: dict[str, Any] = {name: sum(each[name] for each in counts) for name in _COUNTS}
            manifest = InferenceManifest(
                release=__version__, fingerprint=digest, model=model.origin, settings=reading, **totals
            )
            manifest.write(draft)
        if prior_source:
            prior_source.warn(sum(each["assumed"] for each in counts))
    if manifest.unknown_tokens > manifest.tokens:
        logger.warning("Most words are unknown to the model. Check the language, and --text-column.")
    return {"output": str(folder)} | manifest.model_dump(include=set(_COUNTS))


def infer_parts(loaded: WorkerModel, parts: Sequence[tuple[EncodedPartition, UPath]]) -> list[dict[str, int]]:
    tables = [piece() for piece, _ in parts]
    features = list(map(loaded.scorer().features, tables))
    scored = rows_of_each(loaded.scorer(), tables, "The input", [each.values for each in features])
    return [
        _write(loaded.model, rows, path) | {"assumed": int(own.assumed.sum())}
        for (_, path), rows, own in zip(parts, scored, features, strict=True)
    ]


def _write(model: StoredModel, rows: pa.Table, path: UPath) -> dict[str, int]:
    """Returns the numbers that `_COUNTS` names."""
    empty = int((rows["tokens"].to_numpy() == 0).sum())
    rows = with_names(model.mapping.rows(rows, model.manifest.source), model.names)
    write_rows(path, rows)
    return {
        "documents": len(rows),
        "empty_documents": empty,
        "tokens": pc.sum(rows["tokens"], min_count=0).as_py(),
        "unknown_tokens": pc.sum(rows["unknown"], min_count=0).as_py(),
    }
