"""The sampler with the word-topic counts held fixed: new documents' mixtures, and held-out scores."""

import numpy as np

from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.device import Device
from gibbsflow_kernels.layout import COMMON, Array, Cells, Chunk, Link, Samples, offsets, sweep_key, uniform
from gibbsflow_kernels.table import Table

BURN_IN, KEPT = 10, 20  # sweeps that are passed over, and sweeps that are averaged
_START, _SWEEPS = sweep_key(0, 0), sweep_key(0, 1)
EVERY_WORD = 1 << 40
_CELLS_AT_ONCE = 1 << 22


def start(device: Device, chunk: Chunk, link: Link, key: np.uint64) -> None:
    """Give the tokens their first topics, by their documents' own alpha if they have one."""
    if link.kind == COMMON:
        device.randomise(chunk, len(link.alpha), key)
    else:
        device.draw_from_alpha(chunk, link, key)


def fit(table: Table, chunks: list[Chunk], kept: int = KEPT) -> list[Array]:
    """Draw topics for documents that the table lacks. Returns each chunk's samples, (kept, tokens)."""
    for chunk in chunks:
        start(table.device, chunk, table.rows.link, _START)
    return table.device.fit(chunks, table.rows, _SWEEPS, BURN_IN + kept, kept)


def alike(
    device: Device, lengths: np.ndarray, words: np.ndarray, features: np.ndarray | None = None
) -> Batch:
    """Documents that all get the same random numbers, so that a result cannot depend on its place."""
    zeros = np.zeros(len(lengths), np.int64)
    return Batch(device, lengths, [words], zeros, zeros, features)


def mixtures(table: Table, batch: Batch) -> Cells:
    """Each document's topics, the commonest first, with their counts over KEPT samples."""
    device = table.device
    everyone = device.put(np.arange(len(batch.lengths)))
    samples = [
        Samples(everyone[: len(members)], device.put(members), chunk.starts, topics)
        for chunk, members, topics in zip(batch.chunks, batch.members, fit(table, batch.chunks), strict=True)
    ]
    return device.count_topics(samples, len(batch.lengths), table.size)


def with_alpha(table: Table, counts: Cells, features: np.ndarray) -> Cells:
    """Mixtures with each document's own alpha added, where it has any features. The counts become floats.

    A topic that no token has is left out if it weighs under a twentieth of the heaviest.
    """
    device, starts, pieces = table.device, offsets(counts.lengths), []
    for documents in np.array_split(
        np.arange(len(features)), len(features) * table.size // _CELLS_AT_ONCE + 1
    ):
        some = features[documents]
        shares = device.get(device.alphas(device.put(some), table.rows.link)) * some.any(
            axis=1, keepdims=True
        )
        cells = slice(*starts[[documents[0], documents[-1] + 1]]) if len(documents) else slice(0)
        has_tokens = np.repeat(np.arange(len(some)), counts.lengths[documents]), counts.topics[cells]
        shares[has_tokens] += counts.counts[cells] / KEPT
        is_kept = 20 * shares > shares.max(axis=1, keepdims=True)
        is_kept[has_tokens] = True
        rows, topics = np.nonzero(is_kept)
        order = np.lexsort((-shares[is_kept], rows))
        pieces.append((is_kept.sum(axis=1), topics[order].astype(np.uint16), shares[is_kept][order]))
    return Cells._make(map(np.concatenate, zip(*pieces, strict=True)))


class Completion:
    """Documents cut at random into a half that fits their mixture and a half that is scored."""

    def __init__(
        self,
        device: Device,
        lengths: np.ndarray,
        words: np.ndarray,
        numbers: np.ndarray,
        features: np.ndarray | None = None,
    ) -> None:
        starts, owners = offsets(lengths), np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(len(words)) - starts[owners]
        seen = (uniform(numbers[owners] << 32 | positions, 0) < 0.5) | (positions == 0)
        hidden = np.bincount(owners[~seen], minlength=len(lengths))
        self._seen = alike(device, lengths - hidden, words[seen], features)
        self._hidden = []
        on_device = device.put(words[~seen])
        for chunk, members in zip(self._seen.chunks, self._seen.members, strict=True):
            targets = offsets(hidden[members])
            gathered = device.zeros(targets[-1], np.int32)
            device.copy_runs(hidden[members], on_device, offsets(hidden)[members], gathered, targets)
            self._hidden.append(chunk._replace(starts=device.put(targets), words=gathered))

    def score(self, table: Table) -> np.ndarray:
        """The scored half's log-likelihood in units of 2^-24, and its tokens. See `mean_log`."""
        device, chunks = table.device, self._seen.chunks
        sums = device.zeros(2, np.int64)
        for chunk, hidden, samples in zip(chunks, self._hidden, fit(table, chunks), strict=True):
            everyone = device.put(np.arange(len(chunk.numbers)))
            device.score(everyone, chunk.starts, samples, hidden, EVERY_WORD, table.counts, table.rows, sums)
        return device.get(sums)


def mean_log(scores: list[np.ndarray]) -> float | None:
    """The mean log-likelihood of a token over several scores, if they cover any."""
    total, tokens = (sum(int(score[column]) for score in scores) for column in (0, 1))
    return total / (tokens << 24) if tokens else None
