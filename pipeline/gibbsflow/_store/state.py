"""The sampler's stored state: all that training needs to go on from the end of an iteration.

A checkpoint and a finished model hold it alike, whatever the number of workers. `assignments/*.parquet` has
each document's topics, token by token. `pending.parquet` has the changes that are not yet in the word-topic
counts. The manifest has alpha and beta, `link.parquet` the weights of any document prior, and
`history.parquet` a row for each iteration.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._store.cells import read_cells, write_cells
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import AssignmentsFile, CheckpointManifest, ModelManifest, StoredPriors
from gibbsflow._store.swap import files_in, link_files, remove, take_files
from gibbsflow_kernels.layout import SparseCounts, offsets
from gibbsflow_kernels.priors import Priors

LINK_FILE = "link.parquet"
_FILE_TOKENS = 1 << 22
_QUICKLY: dict[str, Any] = {  # A dictionary makes the files an eighth smaller, in nearly twice the time.
    "compression": "none",
    "write_statistics": False,
    "use_dictionary": False,
    "column_encoding": "DELTA_BINARY_PACKED",
}
_STATE_FILES = "assignments/", "pending.parquet", "history.parquet", LINK_FILE


class State(NamedTuple):
    iteration: int
    priors: Priors
    folder: UPath | None = None
    """None at the very start, when there is nothing to read."""
    files: tuple[AssignmentsFile, ...] = ()

    @classmethod
    def stored_in(cls, folder: UPath, manifest: CheckpointManifest | ModelManifest) -> Self:
        return cls(
            manifest.iterations, read_priors(folder, manifest.priors), folder, tuple(manifest.assignments)
        )

    def as_checkpoint(self, identity: str) -> CheckpointManifest:
        return CheckpointManifest(
            identity=identity,
            iterations=self.iteration,
            priors=StoredPriors.of(self.priors),
            assignments=list(self.files),
        )

    def move(self, folder: UPath) -> Self:
        """Move the state's files to another folder of the same filesystem."""
        return self._transfer(take_files, folder)

    def copy(self, folder: UPath) -> Self:
        """As `move`, but the files stay too. They may be hard links, so none may be written again."""
        return self._transfer(link_files, folder)

    def _transfer(self, transfer: Callable[[UPath, UPath, list[str]], None], folder: UPath) -> Self:
        assert self.folder is not None
        names = [name for name in files_in(self.folder) if name.startswith(_STATE_FILES)]
        transfer(self.folder, folder, names)
        return self._replace(folder=folder)


class Assignments(NamedTuple):
    trained: np.ndarray
    """For each document, whether it has topics. An empty or held-out one has none."""
    topics: np.ndarray
    """The topics of those documents' tokens, end to end."""


def write_assignments(
    folder: UPath, first: int, lengths: np.ndarray, topics: np.ndarray, pool: Executor
) -> list[AssignmentsFile]:
    """Store the topics of the documents from number `first` on, in files of a few million tokens."""

    def write(begin: int, end: int) -> AssignmentsFile:
        file = AssignmentsFile(first + int(begin), int(end - begin))
        bounds = starts[begin : end + 1]
        lists = pa.ListArray.from_arrays(
            pa.array(bounds - bounds[0], pa.int32()), topics[bounds[0] : bounds[-1]]
        )
        write_table(file.path(folder), pa.table({"topics": lists}), **_QUICKLY)
        return file

    starts = offsets(lengths)
    file_of_document = starts[:-1] // _FILE_TOKENS
    cuts = np.unique([0, *np.flatnonzero(np.diff(file_of_document)) + 1, len(lengths)])
    return list(pool.map(write, cuts, cuts[1:]))


def read_assignments(
    state: State, first: int, lengths: np.ndarray, pool: Executor | None = None, *, held_out: bool = False
) -> Assignments:
    """The topics of the documents from number `first` on, which must have these lengths.

    With `held_out`, the lengths are the corpus's own, and a document that training left out has no topics.
    """
    folder = state.folder
    assert folder is not None
    stop = first + len(lengths)

    def read(file: AssignmentsFile) -> tuple[np.ndarray, np.ndarray]:
        path = file.path(folder)
        begin, end = max(first, file.first), min(stop, file.first + file.documents)
        lists = read_table(path)["topics"][begin - file.first : end - file.first].combine_chunks()
        sizes, topics = np.diff(lists.offsets), lists.flatten().to_numpy()
        expected = lengths[begin - first : end - first]
        if held_out and len(sizes) == len(expected):
            expected = np.where(sizes > 0, expected, 0)
        in_range = topics.dtype == np.uint16 and topics.max(initial=0) < len(state.priors.alpha)
        if not (in_range and np.array_equal(sizes, expected)):
            raise _mismatch(path)
        return sizes > 0, topics

    files = [file for file in state.files if file.first < stop and first < file.first + file.documents]
    pieces = list(pool.map(read, files) if pool else map(read, files))
    trained = np.concatenate([np.empty(0, bool), *(flags for flags, _ in pieces)])
    if len(trained) != len(lengths):
        raise _mismatch(folder / "assignments")
    return Assignments(trained, np.concatenate([np.empty(0, np.uint16), *(topics for _, topics in pieces)]))


def remove_assignments(folder: UPath) -> None:
    remove(folder / "assignments")


def _mismatch(path: UPath) -> InputError:
    return InputError(f"{path} does not match the corpus. Restore it, or train afresh with --force.")


def write_pending(folder: UPath, changes: SparseCounts) -> None:
    write_cells(folder / "pending.parquet", changes)


def read_pending(state: State, words: int) -> SparseCounts | None:
    """The changes that were not yet in the word-topic counts, if the run applies them a step late."""
    if state.folder is None or not (state.folder / "pending.parquet").exists():
        return None
    return read_cells(state.folder / "pending.parquet", words)


def write_link(folder: UPath, priors: Priors) -> None:
    """A row for each topic."""
    if len(priors.weights):
        weights = pa.FixedSizeListArray.from_arrays(priors.weights.T.ravel(), len(priors.weights))
        write_table(folder / LINK_FILE, pa.table({"weights": weights}))


def read_priors(folder: UPath, stored: StoredPriors) -> Priors:
    alpha = np.array(stored.alpha)
    if not stored.link:
        return Priors(alpha, stored.beta)
    rows = read_table(folder / LINK_FILE, ["weights"])["weights"].combine_chunks()
    weights = rows.flatten().to_numpy(zero_copy_only=False)
    if len(rows) != len(alpha) or not np.isfinite(weights).all():
        raise InputError(f"{folder / LINK_FILE} does not match its manifest. Restore it, or train again.")
    return Priors(alpha, stored.beta, stored.link, weights.reshape(len(alpha), -1).T.copy())
