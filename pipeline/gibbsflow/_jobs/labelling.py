"""Labelling the units of an input that have no labels yet, and making a result's parts of old and new."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from gibbsflow._cluster.monitoring.runs import LABELLING, WRITING
from gibbsflow._cluster.partitions import TaskProgress, map_partitions
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError, RunError
from gibbsflow._inference.assembly import agreed_types, make_parts, plan_parts
from gibbsflow._inference.inputs import naming_prior_columns
from gibbsflow._inference.labelling import Labelled, LabellingPass, label_files
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._inference.units import Task, Units
from gibbsflow._inference.worker_model import each_with_model
from gibbsflow._logs import logger
from gibbsflow._preparing.encode import Contents
from gibbsflow._progress import labelling_progress
from gibbsflow._store.labels import INDEX, Segment, StoredLabels, Unfinished, totals, write_segments
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import Draft
from gibbsflow._unicode import replace_surrogates

Finished = dict[str, list[Segment]]
"""All the segments of some units, by the units' keys."""

_MUCH_TEXT = 2**27
"""Bytes as they are stored. Less is labelled in the time that more workers would take to start."""
_SECONDS_BETWEEN_JOURNALS = 10.0
_MOST_ASSEMBLY_TASKS = 1024
_ALMOST = 0.999
"""The share that is shown once all is read, until it is labelled too."""


def write_parts(
    runtime: Runtime,
    model: StoredModel,
    units: Units,
    draft: Draft,
    unfinished: Unfinished,
    earlier: StoredLabels | None,
) -> list[Segment]:
    """Fill the draft, and return its segments. `earlier` is the result that it replaces, if reusable."""
    new = unfinished.finished()
    old = earlier.finished() if earlier else {}
    with _forgetting_changed(units, unfinished), units.unchanged():
        new |= _label(runtime, model, units, unfinished, old | new)
        segments = _in_order(units, old | new)
        if earlier and (name := _retyped(earlier, segments)):
            # A stored value may not take the new type as the input's would: 7.0 has become 7.
            logger.info("Column %r changes its type, so the earlier files are labelled again.", name)
            new |= _label(runtime, model, units, unfinished, new)
            segments = _in_order(units, new)
    if not any(segment.documents for segment in segments):
        raise InputError("The input holds no documents.")
    runtime.progress.send(WRITING)
    placed = _assemble(runtime, segments, draft, unfinished, earlier)
    write_segments(draft.folder / INDEX, placed)
    prior_of(model).warn(sum(segment.assumed for segment in segments))
    return placed


@contextmanager
def _forgetting_changed(units: Units, unfinished: Unfinished) -> Iterator[None]:
    """The labels of a file that changed meanwhile may be of either version, and the first may come back."""
    try:
        yield
    except RunError:
        with suppress(RunError):  # The store may be out of reach.
            unfinished.forget(units.changed())
        raise


def _retyped(earlier: StoredLabels, segments: Sequence[Segment]) -> str | None:
    """A column whose type differs from that in the `earlier` parts, if any of those is reused."""
    if {part.path.name for part in earlier.parts}.isdisjoint(segment.part for segment in segments):
        return None
    old, new = agreed_types(earlier.segments), agreed_types(segments)
    return next((name for name in old if new.get(name, old[name]) != old[name]), None)


def _in_order(units: Units, finished: Finished) -> list[Segment]:
    """With their places in the input."""
    segments = []
    for unit in units.all:
        name, row = None if unit.path is None else replace_surrogates(str(unit.path)), 0
        for segment in finished[unit.key]:
            segments.append(segment._replace(input=name, input_row=row))
            row += segment.documents
    return segments


def _label(
    runtime: Runtime, model: StoredModel, units: Units, unfinished: Unfinished, finished: Finished
) -> Finished:
    """Label all but the `finished` units."""
    left = [unit for unit in units.all if unit.key not in finished]
    if not left:
        return {}
    if len(left) < len(units.all):
        logger.info("Labelling %s of %s files. The rest are done.", f"{len(left):,}", f"{len(units.all):,}")
    documents, prior = units.documents, prior_of(model)
    # Word ids hardly need the GIL, and each worker would load a sentence encoder of its own.
    if not documents.corpus and not prior.embedder and sum(unit.size for unit in left) >= _MUCH_TEXT:
        runtime.expect_much_text()
    client = runtime.client(unfinished.folder.parent, *documents.paths)
    contents = None if documents.corpus else Contents.of(units.input, units.reading)
    job = LabellingPass(
        unfinished, contents, units.reading.keeps_all and bool(contents), units.input.source.untyped
    )
    with naming_prior_columns(model):
        if documents.corpus:
            tasks = units.encoded_tasks(may_join=not prior.columns)
        else:
            tasks = units.tasks(sum(client.nthreads().values()) or 1, finished)
        events = each_with_model(runtime, model, label_files, [(job, task) for task in tasks])
        with (
            closing(events),
            closing(_Journal(unfinished)) as journal,
            _showing(runtime, units, tasks, finished) as show,
        ):
            for number, event in events:
                if not isinstance(event, TaskProgress):
                    units.warn(event.warnings)
                    journal.add(tasks[number], event.segments)
                show(number, event)
    return journal.finished


@contextmanager
def _showing(
    runtime: Runtime, units: Units, tasks: Sequence[Task], finished: Finished
) -> Iterator[Callable[[int, Labelled | TaskProgress], None]]:
    """Yield a call for each event of a task. It brings the bar and the dashboard up to date."""
    sizes = [sum(split.size for split in task) for task in tasks]
    total = sum(unit.size for unit in units.all)
    so_far = [(0.0, 0)] * len(tasks)  # Each task's bytes and documents.
    read, ended = total - sum(sizes), 0
    documents = sum(segment.documents for unit in units.all for segment in finished.get(unit.key, ()))

    def show(number: int, event: Labelled | TaskProgress) -> None:
        nonlocal read, documents, ended
        if isinstance(event, TaskProgress):
            now = event.value
        else:
            now, ended = (sizes[number], totals(event.segments)["documents"]), ended + 1
        before, so_far[number] = so_far[number], now
        read, documents = read + now[0] - before[0], documents + now[1] - before[1]
        by_bytes = total > 0 and ended < len(tasks)
        update(min(read / total, _ALMOST) if by_bytes else ended / len(tasks), documents)

    def send(figures: dict[str, Any]) -> None:
        runtime.progress.send(LABELLING, labelling=figures)

    with labelling_progress(total, read / total if total else 0.0, send) as update:
        yield show


class _Journal:
    """Gathers the tasks' segments, and now and then notes the units that have become whole."""

    def __init__(self, unfinished: Unfinished) -> None:
        self.finished: Finished = {}
        self._unfinished = unfinished
        self._begun: Finished = {}
        self._splits: Counter[str] = Counter()
        self._types: dict[bytes, bytes] = {}
        self._unnoted: list[Segment] = []
        self._due = time.monotonic() + _SECONDS_BETWEEN_JOURNALS

    def add(self, task: Task, segments: Sequence[Segment]) -> None:
        for segment in segments:
            types = self._types.setdefault(segment.types, segment.types)  # Most segments have the same.
            self._begun.setdefault(segment.unit, []).append(segment._replace(types=types))
        for split in task:
            key = split.unit.key
            self._splits[key] += 1
            if self._splits[key] == split.of:
                whole = sorted(self._begun.pop(key, [Segment(key)]), key=lambda segment: segment.partition)
                self.finished[key] = whole
                self._unnoted += whole
        if time.monotonic() > self._due:
            self.close()

    def close(self) -> None:
        unnoted, self._unnoted = self._unnoted, []
        self._unfinished.note_finished(unnoted)
        self._due = time.monotonic() + _SECONDS_BETWEEN_JOURNALS


def _assemble(
    runtime: Runtime,
    segments: list[Segment],
    draft: Draft,
    unfinished: Unfinished,
    earlier: StoredLabels | None,
) -> list[Segment]:
    """Make the parts, and return the segments in them. An earlier part that is still right is not touched."""
    placed, plans = plan_parts(segments)
    old = {part.path.name: part.documents for part in earlier.parts} if earlier else {}
    types, needed = agreed_types(segments), []
    has_same_columns = earlier and list(agreed_types(earlier.segments)) == list(types)
    for plan in plans:
        is_unmoved = plan.source == plan.name and plan.rows == range(old[plan.name])
        if is_unmoved and plan.has_its_ids and has_same_columns:
            draft.keep.add(plan.name)
        else:
            needed.append((earlier.path if earlier and plan.source in old else unfinished.folder, plan))
    step = len(needed) // _MOST_ASSEMBLY_TASKS + 1
    calls = [(needed[start : start + step], types, draft.folder) for start in range(0, len(needed), step)]
    map_partitions(runtime.joined_client(draft.folder) if calls else None, make_parts, calls)
    return placed
