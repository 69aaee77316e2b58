"""New documents to a `document_topics` dataset, unless that is current, or to one file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from upath import UPath

from gibbsflow._cluster.monitoring.runs import LABELLING
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.words_only import WordsOnlyModel
from gibbsflow._inference.scorer import warn_of_unknown_words
from gibbsflow._inference.units import Units, open_units
from gibbsflow._jobs.labelling import write_parts
from gibbsflow._logs import logger
from gibbsflow._outages import is_folder
from gibbsflow._output.export.table_file import is_table_file, publish_table
from gibbsflow._settings.reading import Reading
from gibbsflow._store.files import fingerprint, read_table
from gibbsflow._store.labels import StoredLabels, Unfinished, totals
from gibbsflow._store.manifests import InferenceManifest
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import (
    Draft,
    check_output,
    check_outside,
    clear_up,
    discard_unfinished,
    existing,
    unfinished_beside,
)
from gibbsflow._store.swap import remove
from gibbsflow._version import __version__


def run_inference(
    runtime: Runtime, model: StoredModel, source: Any, output: UPath, reading: Reading
) -> dict[str, Any]:
    """Returns the output and its totals."""
    check_outside(output, model.path)
    units = open_units(model, source, reading)
    if any(output in (file, file.parent) for file in units.input.files or []):
        raise InputError(f"{output} is or holds one of the inputs.", "Choose an output apart from them.")
    counts = (_to_file if is_table_file(output) else label)(runtime, model, units, output).totals
    warn_of_unknown_words(counts["unknown_tokens"], counts["tokens"])
    return {"output": str(output)} | counts


def label(runtime: Runtime, model: StoredModel, units: Units, folder: UPath) -> StoredLabels:
    """Bring the labels at `folder` up to date."""
    facts, is_forced = _facts(model, units), runtime.machine.force
    manifest = existing(folder, InferenceManifest)
    if manifest and manifest.fingerprint == facts["fingerprint"] and not is_forced and _stored(folder):
        logger.info("The mixtures at %s are up to date.", folder)
        clear_up(folder)  # The run that made them may have died while publishing.
    else:
        check_output(folder, InferenceManifest.kind)
        with (
            runtime.progress.stage(folder, LABELLING),
            runtime.publish(folder, InferenceManifest.kind) as draft,
            _keeping_finished_work(units, folder),
        ):
            earlier = None if is_forced else _stored(folder)
            draft.manifest = manifest = _fill(runtime, model, units, facts, draft, folder, earlier)
    discard_unfinished(folder)
    return StoredLabels(folder, manifest)


def current_labels(model: StoredModel, units: Units, folder: UPath) -> StoredLabels | None:
    """The labels at `folder`, if they are this model's for this input, whatever their columns and names."""
    with suppress(InputError):
        manifest = existing(folder, InferenceManifest)
        if manifest and manifest.rows == _facts(model, units)["rows"]:
            return _stored(folder)
    return None


def _stored(folder: UPath) -> StoredLabels | None:
    """The result at `folder`, if its manifest and its segments can be read. It may lack parts."""
    with suppress(InputError):
        if (labels := StoredLabels.open(folder)).segments:
            return labels
    return None


@contextmanager
def unpublished_labels(
    runtime: Runtime, model: StoredModel, units: Units, beside: UPath
) -> Iterator[StoredLabels]:
    """Labels for the block that writes `beside`. They lie next to it, and outlast only a failure."""
    with (
        runtime.progress.stage(beside, LABELLING),
        runtime.publish(beside.with_name(f".{beside.name}.parts"), InferenceManifest.kind) as draft,
        _keeping_finished_work(units, beside),
    ):
        manifest = _fill(runtime, model, units, _facts(model, units), draft, beside, None)
        yield StoredLabels(draft.folder, manifest)
        remove(unfinished_beside(beside))


@contextmanager
def _keeping_finished_work(units: Units, output: UPath) -> Iterator[None]:
    """After bad input, say where that work is, as it may hold the input's text. The output must be locked."""
    place = unfinished_beside(output)
    resumes = is_folder(place)  # The fault may then be a mistyped flag, which must not cost the earlier work.
    try:
        yield
    except InputError:
        if len(units.all) == 1 and not resumes:  # Mending the only unit will void the work.
            remove(place)
        elif is_folder(place):
            logger.info("The finished work is kept in %s, for the next run.", place)
        raise


def _facts(model: StoredModel, units: Units) -> dict[str, Any]:
    """The fields of the manifest that are known before any work."""
    settings = units.reading.model_dump(mode="json", exclude={"vocabulary"})
    names = None if units.input.names is None else units.input.names.to_pylist()
    settings["words_only"] = isinstance(model, WordsOnlyModel)
    shared = __version__, model.edited_fingerprint, fingerprint(names), settings | {"keep_column": None}
    settings["keep_all_columns"] = units.reading.keeps_all
    method, keys = fingerprint(shared, model.names, settings), [unit.key for unit in units.all]
    return {
        "release": __version__,
        "fingerprint": fingerprint(method, keys),
        "model": model.origin,
        "settings": settings,
        "method": method,
        "topics": model.edited_fingerprint,
        "rows": fingerprint(shared, keys),
    }


def _fill(
    runtime: Runtime,
    model: StoredModel,
    units: Units,
    facts: dict[str, Any],
    draft: Draft,
    output: UPath,
    earlier: StoredLabels | None,
) -> InferenceManifest:
    """Write the draft's parts, with what can be reused of the `earlier` result and of a failed run."""
    place = unfinished_beside(output)
    if runtime.machine.force:
        remove(place)
    if earlier and earlier.manifest.method != facts["method"]:
        earlier = None
    segments = write_parts(runtime, model, units, draft, Unfinished(place / facts["method"]), earlier)
    return InferenceManifest.model_validate(facts | totals(segments))


def _to_file(runtime: Runtime, model: StoredModel, units: Units, file: UPath) -> StoredLabels:
    with publish_table(model, file) as write, unpublished_labels(runtime, model, units, file) as labels:
        write((read_table(part.path) for part in labels.parts), labels.totals["documents"])
    return labels
