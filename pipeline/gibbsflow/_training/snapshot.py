"""A worker's part of the sampler's state, from its device to the store."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

from upath import UPath

from gibbsflow._store.manifests import AssignmentsFile
from gibbsflow._store.state import write_assignments, write_pending
from gibbsflow._training.capacity import Share
from gibbsflow._training.documents import Slab
from gibbsflow._training.shard import Shard
from gibbsflow_kernels.layout import Cells
from gibbsflow_kernels.priors import Priors

Saved = tuple[Priors, list[AssignmentsFile]]


class Snapshot(NamedTuple):
    """It holds until the documents are sampled again, whatever becomes of the table."""

    priors: Priors
    pending: Cells | None
    """The total that a lag has kept from the table. Only the first rank saves it."""
    slabs: list[Slab]
    threads: int

    @classmethod
    def of(cls, shard: Shard, share: Share) -> Self:
        pending = shard.pending() if shard.recipe.lag and share.rank == 0 else None
        return cls(shard.priors, pending, shard.documents.slabs, share.threads)

    def write(self, folder: UPath) -> Saved:
        def write_slab(slab: Slab) -> list[AssignmentsFile]:
            return write_assignments(folder, slab.first, slab.batch.lengths, slab.batch.topics(), writers)

        # A slab leaves the device while the one before it is being written.
        with ThreadPoolExecutor(self.threads + 1) as writers, ThreadPoolExecutor(2) as pool:
            beside = None if self.pending is None else writers.submit(write_pending, folder, self.pending)
            files = [file for own in pool.map(write_slab, self.slabs) for file in own]
            if beside:
                beside.result()
        return self.priors, files
