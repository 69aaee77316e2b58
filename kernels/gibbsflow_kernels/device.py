"""The one interface that the CPU and the GPU both implement."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from gibbsflow_kernels.layout import (
    COMMON,
    Array,
    Changes,
    Chunk,
    Counts,
    Link,
    Mixtures,
    OffloadedChunk,
    Rows,
    SparseCounts,
    Topics,
    offsets,
)


class Device(Protocol):
    """An `Array` lies on the device, and an `np.ndarray` on the host. A call may return before it is done."""

    most_topics: int

    def warm_up(self, size: int, kind: int = COMMON) -> None:
        """Compile now what training `size` topics with a link of this kind will need."""

    def put(self, array: np.ndarray) -> Array: ...

    def join(self, pieces: Sequence[np.ndarray]) -> Array:
        """Put arrays of one type end to end."""

    def get(self, array: Array) -> np.ndarray: ...

    def zeros(self, shape: Any, dtype: Any) -> Array: ...

    def offload(self, chunks: Sequence[Chunk]) -> list[OffloadedChunk]:
        """Move chunks to host memory. `sample` streams them together; other calls need `fetch` first."""

    def fetch(self, chunk: Chunk) -> Chunk:
        """The chunk on the device: itself, or a copy if it was offloaded."""

    def view(self, chunk: Chunk) -> Chunk:
        """As `fetch`, for calls that read only a few of its documents. Nothing is copied."""

    def wait(self) -> None:
        """Return once all earlier calls have finished."""

    def memory_used(self) -> int:
        """Bytes of GPU memory in use."""

    def copy_runs(
        self, lengths: np.ndarray, source: Array, sources: np.ndarray, target: Array, targets: np.ndarray
    ) -> None:
        """For each i, copy `lengths[i]` values from `source[sources[i]:]` to `target[targets[i]:]`."""

    def randomise(self, chunk: Chunk, size: int, key: np.uint64) -> None:
        """Give every token one of `size` topics, uniformly."""

    def draw_from_alpha(self, chunk: Chunk, link: Link, key: np.uint64) -> None:
        """Give every token a topic in proportion to its document's own alpha."""

    def alphas(self, features: Array, link: Link) -> Array:
        """Each document's own alpha: float32 (documents, K)."""

    def add_regression_sums(self, documents: Array, chunk: Chunk, link: Link, sums: Array) -> None:
        """Add the chosen documents' part in a Newton step for the weights of a REGRESSION.

        `sums` is int64 (features, features + 1, K), in SUM_UNITS. For each topic it has the lower triangle of
        the likelihood's curvature, and in the last column its gradient.
        """

    def add_tokens(self, chunk: Chunk, changes: Changes) -> None: ...

    def add_cells(self, cells: Counts, changes: Changes) -> None: ...

    def count_cells(self, changes: Changes) -> np.ndarray:
        """How many non-zero changes each word has."""

    def take_cells(self, changes: Changes, into: Counts) -> Array:
        """Move the non-zero changes out, leaving zeros. Returns their sum for each topic."""

    def tally(self, counts: Counts, bounds: Array) -> Array:
        """A histogram of the cells' counts (int64). Each bin ends at one of `bounds`, inclusive."""

    def tally_topics(self, documents: Array, chunk: Chunk, bounds: Array, tallies: Array) -> None:
        """Add to histograms with those bins: the documents' n_dk above 0 to row k, and lengths to row K."""

    def word_gains(self, counts: Counts, totals: Array, beta: float) -> Array:
        """What merging each two topics adds to the words' log-likelihood: int64 (K, K), in GAIN_UNITS.

        A pair is in the row of the topic with the smaller total, or else number. Other places hold NO_PAIR.
        """

    def add_document_gains(
        self, documents: Array, chunk: Chunk, totals: Array, alpha: Array, weight: float, gains: Array
    ) -> None:
        """Add the chosen documents' part in such gains, `weight` times. `alpha` is float64."""

    def renumber(self, topics: Array, numbers: Array) -> None:
        """Replace each topic k with `numbers[k]`. Both are uint16."""

    def list_cells(self, changes: Changes, hashed: Array, indexed: Array) -> Array:
        """List the non-zero changes of each kind of region, in no set order, and leave them where they are.

        A listed cell is the int64 word << 32 | count << 16 | topic, with a count of 16 bits. Returns the two
        lists' lengths (int64). A list is incomplete if its length is more than its array holds, which it
        also is if a count is beyond LISTED_COUNT.
        """

    def add_listed(self, lists: Array, own: int, changes: Changes) -> None:
        """Add every row of `lists` but row `own`. A row is a list of cells, padded with zeros."""

    def build_rows(
        self, counts: Counts, totals: Array, regions: Array, alpha: Array, v_beta: float, rows: Rows
    ) -> None: ...

    def sample(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, changes: Changes) -> None:
        """Redraw every token once. The rows include these tokens, and their moves go to `changes`."""

    def fit(self, chunks: Sequence[Chunk], rows: Rows, key: np.uint64, sweeps: int) -> None:
        """Sweep tokens that the rows do not count."""

    def mixtures(
        self,
        chunks: Sequence[Chunk],
        places: Sequence[np.ndarray],
        hidden: Sequence[Chunk] | None,
        topics: Topics,
        out: Mixtures,
    ) -> None:
        """Write each chunk's documents to their `places` in `out`, which starts as zeros.

        A document gets its topics' expected counts, the largest first. A topic needs over half a token, or
        over a twentieth of the largest count. The likelihood is that of each token given the others, or
        that of the same document's tokens in `hidden`.
        """

    def count_topics(self, documents: Array, chunk: Chunk, size: int) -> SparseCounts:
        """The chosen documents' topic counts, as sparse rows on the host, in no set order."""

    def score(
        self, documents: Array, chunk: Chunk, most: int, counts: Counts, rows: Rows, sums: Array
    ) -> None:
        """Add to `sums` (int64, 2) the log-likelihood in units of 2^-24, and the number of words.

        The words are up to `most`, evenly spaced, of each chosen document. Its tokens give its mixture.
        """


@contextmanager
def fetched(device: Device, chunks: Sequence[Chunk]) -> Iterator[list[Chunk]]:
    """The chunks on the device, for changing their topics. Offloaded ones are updated afterwards."""
    copies = [device.fetch(chunk) for chunk in chunks]
    yield copies
    for chunk, copy in zip(chunks, copies, strict=True):
        if isinstance(chunk, OffloadedChunk):
            chunk.topics[:] = device.get(copy.topics)


def pack(device: Device, counts: Counts) -> SparseCounts:
    """Copy counts to the host, without the unused space between their rows."""
    lengths, sources = device.get(counts.lengths).astype(np.int64), device.get(counts.starts)
    targets, columns = offsets(lengths), []
    for column in counts.topics, counts.counts:
        packed = device.zeros(targets[-1], column.dtype)
        device.copy_runs(lengths, column, sources, packed, targets)
        columns.append(device.get(packed))
    return SparseCounts(lengths.astype(np.int32), *columns)
