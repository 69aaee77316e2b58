"""The checkpoint beside a model, from which the same command goes on after any failure."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._store.manifests import CheckpointManifest
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import clear_up, discard, is_whole
from gibbsflow._store.state import State


def checkpoint_beside(model: UPath) -> UPath:
    return model.with_name(f"{model.name}.checkpoint")


def subtopics_checkpoint_beside(model: UPath) -> UPath:
    return model.with_name(f"{model.name}.subtopics.checkpoint")


def checkpointed_identity(model: UPath) -> str | None:
    """That of the chain whose checkpoint lies beside the model."""
    found = _manifest_at(checkpoint_beside(model))
    return found.identity if found else None


@dataclass(frozen=True)
class CheckpointFolder:
    """The checkpoints of the chain that has this `identity`, up to so many `iterations`."""

    runtime: Runtime
    path: UPath
    identity: str
    iterations: int

    def latest(self) -> State | None:
        found = _manifest_at(self.path)
        is_ours = found and found.identity == self.identity and found.iterations <= self.iterations
        return State.stored_in(self.path, found) if found and is_ours else None

    def save(self, iteration: int, write: Callable[[UPath], State]) -> None:
        with self.runtime.publish(self.path, "checkpoint") as draft:
            draft.manifest = write(draft.folder).as_checkpoint(self.identity)


def clear_up_after(model: StoredModel) -> None:
    """Remove what a run left beside its model, if it was killed just after publishing that."""
    clear_up(model.path)
    path, own = checkpoint_beside(model.path), model.manifest
    with suppress(InputError):  # The folder is someone else's, or another run is writing it.
        found = _manifest_at(path)
        if found is None or (found.identity == own.identity and found.iterations <= own.iterations):
            discard(path, "checkpoint")
        found = _manifest_at(path := subtopics_checkpoint_beside(model.path))
        if found and own.subtopics and found.identity == own.subtopics.fingerprint:
            discard(path, "checkpoint")


def _manifest_at(path: UPath) -> CheckpointManifest | None:
    """A damaged manifest raises, so that hours of training are not given up without a word."""
    return CheckpointManifest.read(path) if is_whole(path, "checkpoint") else None
