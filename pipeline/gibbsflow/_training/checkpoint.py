"""All that training needs to go on from the end of an iteration, whatever the number of workers.

A checkpoint and a finished model hold it alike: `assignments/*.parquet` with each document's topics, token by
token; `pending.parquet` with the changes that the table has yet to take; and the priors and history.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._model.cells import as_matrix, from_columns
from gibbsflow._storage.files import read_table, write_manifest, write_table
from gibbsflow._storage.publish import clear_up, discard, existing, publish
from gibbsflow._storage.swap import files_in, take_files
from gibbsflow_kernels.layout import MAX_TOPICS, Cells, offsets
from gibbsflow_kernels.priors import Priors

_FILE_TOKENS = 1 << 22
_STATE_FILES = "assignments/", "pending.parquet", "history.parquet"


class File(NamedTuple):
    """A file of `assignments/`."""

    first: int
    documents: int

    def path(self, folder: UPath) -> UPath:
        return folder / "assignments" / f"part-{self.first:010d}.parquet"


class State(NamedTuple):
    iteration: int
    priors: Priors
    folder: UPath | None = None
    """None at the very start, when there is nothing to read."""
    files: tuple[File, ...] = ()

    def fields(self) -> dict[str, Any]:
        priors = {"alpha": self.priors.alpha.tolist(), "beta": self.priors.beta}
        return {"iterations": self.iteration, "priors": priors, "assignments": self.files}

    def move(self, folder: UPath) -> "State":
        assert self.folder is not None
        names = [name for name in files_in(self.folder) if name.startswith(_STATE_FILES)]
        take_files(self.folder, folder, names)
        return self._replace(folder=folder)


def folder_for(model: UPath) -> UPath:
    return model.with_name(f"{model.name}.checkpoint")


def save(model: UPath, identity: str, fill: Callable[[UPath], State]) -> None:
    """Replace the checkpoint of `model` with the state that `fill` writes to a folder."""
    with publish(folder_for(model), "checkpoint") as folder:
        write_manifest(folder, "checkpoint", {"identity": identity} | fill(folder).fields())


def clear_up_after(model: UPath, identity: str, iterations: int) -> None:
    """Remove what a run left beside its model, if it was killed just after publishing that."""
    clear_up(model)
    with suppress(InputError):  # Someone else's folder, or another run's at work.
        found = existing(folder_for(model), "checkpoint")
        if found is None or (found["identity"] == identity and found["iterations"] <= iterations):
            discard(folder_for(model), "checkpoint")


def latest(model: UPath, identity: str, iterations: int, trust_model: bool) -> State | None:
    """The furthest state of this very run, in its checkpoint or its model, that is not past `iterations`."""
    places = [(folder_for(model), "checkpoint"), (model, "model")][: 1 + trust_model]
    states = [
        State(
            found["iterations"],
            Priors(np.array(found["priors"]["alpha"]), found["priors"]["beta"]),
            folder,
            tuple(map(File._make, found["assignments"])),
        )
        for folder, kind in places
        if (found := existing(folder, kind))
        and found.get("identity") == identity
        and found["iterations"] <= iterations
    ]
    return max(states, key=lambda state: state.iteration, default=None)


def write_assignments(
    folder: UPath, first: int, lengths: np.ndarray, topics: np.ndarray, pool: Executor
) -> list[File]:
    def write(begin: int, end: int) -> File:
        file, rows = File(first + int(begin), int(end - begin)), starts[begin : end + 1]
        lists = pa.ListArray.from_arrays(pa.array(rows - rows[0], pa.int32()), topics[rows[0] : rows[-1]])
        write_table(
            file.path(folder), pa.table({"topics": lists}), compression="none", write_statistics=False
        )
        return file

    starts = offsets(lengths)
    cuts = np.unique([0, *np.flatnonzero(np.diff(starts[:-1] // _FILE_TOKENS)) + 1, len(lengths)])
    return list(pool.map(write, cuts, cuts[1:]))


def read_assignments(state: State, first: int, lengths: np.ndarray, size: int, pool: Executor) -> np.ndarray:
    """The topics of the documents from `first` on, which have these lengths."""

    def read(file: File) -> np.ndarray:
        assert state.folder is not None
        begin, end = max(first, file.first), min(first + len(lengths), file.first + file.documents)
        path = file.path(state.folder)
        lists = read_table(path)["topics"][begin - file.first : end - file.first].combine_chunks()
        topics = lists.flatten().to_numpy()
        fits = np.array_equal(np.diff(lists.offsets), lengths[begin - first : end - first])
        if not fits or topics.dtype != np.uint16 or topics.max(initial=0) >= size:
            raise InputError(f"{path} does not match the corpus. Start afresh with --force.")
        return topics

    files = [file for file in state.files if first - file.documents < file.first < first + len(lengths)]
    return np.concatenate([np.empty(0, np.uint16), *pool.map(read, files)])


def write_cells(path: UPath, cells: Cells) -> None:
    """`word_id`, `topic` and `count`, sorted."""
    rows = as_matrix(cells, MAX_TOPICS).sorted_indices()
    words = np.repeat(np.arange(len(cells.lengths), dtype=np.int32), cells.lengths)
    topics, counts = rows.indices.astype(np.int32), rows.data.astype(np.int32)
    write_table(path, pa.table({"word_id": words, "topic": topics, "count": counts}))


def read_pending(state: State, words: int) -> Cells | None:
    if state.folder is None or not (state.folder / "pending.parquet").exists():
        return None
    word, topic, count = (column.to_numpy() for column in read_table(state.folder / "pending.parquet"))
    return from_columns(word, topic, count, words)
