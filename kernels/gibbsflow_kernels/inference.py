"""Work with the word-topic counts held fixed: documents' mixtures, held-out scores and warm starts."""

import math

import numpy as np

from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.device import Device, pack
from gibbsflow_kernels.layout import (
    COMMON,
    LABELS,
    LENGTHS,
    REGRESSION,
    WIDTHS,
    Chunk,
    Counts,
    Link,
    Mixtures,
    Rows,
    SparseCounts,
    Topics,
    offsets,
    sweep_key,
    uniform,
)
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import Table

BURN_IN = 10  # sweeps that give a warm start its first topics
_RANDOM, _SWEEPS, _STARTS = (sweep_key(0, number) for number in range(3))
_HOT_ALPHA = 1 << 20  # a sum of alpha beside which a document's other tokens count for nothing
EVERY_WORD = 1 << 40
_CELLS_AT_ONCE = 1 << 22
SPARE_TOPICS = 128  # A mixture lists at most these, and two for each token.


def start(device: Device, chunk: Chunk, link: Link, key: np.uint64) -> None:
    """Give the tokens topics at random, by their documents' own alpha if they have one."""
    if link.kind == COMMON:
        device.randomise(chunk, len(link.alpha), key)
    else:
        device.draw_from_alpha(chunk, link, key)


def warm_start(table: Table, chunks: list[Chunk]) -> None:
    """Give the tokens their first topics for training, as the table sees them.

    A random start will do if alpha lets a chain move, or if a document has tokens enough to try every topic.
    """
    device, shortest = table.device, dict(zip(WIDTHS, LENGTHS, strict=True))
    for chunk in chunks:
        start(device, chunk, table.rows.link, _RANDOM)
    if table.priors.alpha_sum < 1:
        short = [chunk for chunk in chunks if shortest[chunk.width] < 4 * table.size]
        device.fit(short, _for_starts(table), _STARTS, 1)
    device.fit(chunks, table.rows, _SWEEPS, BURN_IN)


def _for_starts(table: Table) -> Rows:
    """The rows with an alpha so large that each token takes a topic by its own word, about as n_wk + beta.

    A chain cannot start at random: under a small alpha, it seldom finds a topic that its document lacks.
    """
    device, rows = table.device, table.rows
    link, scales = rows.link, device.get(rows.scales).copy()
    if link.kind == REGRESSION:
        # The intercept raises the sum of alpha to about 64, as each must be under 128.
        weights = device.get(link.weights).copy()
        weights[0] += max(6 - math.frexp(table.priors.alpha_sum)[1], 0)
        return rows._replace(link=link._replace(weights=device.put(weights)))
    # Short chains lose small topics to large ones. The power of 7/8 was measured to make up for that.
    sizes = scales[:, 2].astype(np.float64)
    sizes /= np.sqrt(np.sqrt(np.sqrt(sizes)))
    hot = Priors(sizes * (_HOT_ALPHA / math.fsum(sizes)), table.priors.beta)
    scales[:, 3] = hot.alpha
    return rows._replace(
        scales=device.put(scales),
        alias=device.put(hot.alias),
        link=Link(LABELS if link.kind == LABELS else COMMON, link.weights, device.put(scales[:, 3])),
        alpha_sum=np.float32(hot.alpha_sum),
        same_alpha=np.float32(0),
    )


def inference_batch(
    device: Device, lengths: np.ndarray, words: np.ndarray, features: np.ndarray | None = None
) -> Batch:
    """Mixtures take no random numbers, so the documents need neither numbers nor waves."""
    zeros = np.zeros(len(lengths), np.int64)
    return Batch(device, lengths, [words], zeros, zeros, features)


def _infer(table: Table, batch: Batch, room: np.ndarray, hidden: list[Chunk] | None = None) -> Mixtures:
    """Each document lists as many topics as it has `room` for."""
    device, starts = table.device, offsets(room)
    cells = device.zeros(starts[-1], np.uint16), device.zeros(starts[-1], np.float32)
    counts = Counts(device.put(starts), device.zeros(len(room), np.int32), *cells)
    out = Mixtures(counts, device.zeros(len(room), np.int64))
    # Sizes say best how common the topics are. But beside labels, an uneven alpha says which are favoured.
    by_size = table.priors.kind != LABELS or np.ptp(table.priors.alpha) == 0
    topics = Topics(table.counts, table.totals, table.rows, int(by_size))
    device.mixtures(batch.chunks, batch.members, hidden, topics, out)
    return out


def mixtures(table: Table, batch: Batch) -> tuple[SparseCounts, np.ndarray]:
    """Each document's topics, the largest first, with their expected counts; and its log-likelihood.

    That is the sum over its tokens, each given the others.
    """
    out = _infer(table, batch, np.minimum(2 * batch.lengths + SPARE_TOPICS, table.size))
    return pack(table.device, out.counts), table.device.get(out.log_likelihoods) / (1 << 24)


def with_alpha(table: Table, counts: SparseCounts, features: np.ndarray) -> SparseCounts:
    """Mixtures with each document's own alpha added, if it has tokens and features.

    A topic that its mixture lacks is left out if it weighs under a twentieth of the heaviest.
    """
    device, starts, pieces = table.device, offsets(counts.lengths), []
    has_words = device.get(table.totals) > 0
    for documents in np.array_split(
        np.arange(len(features)), len(features) * table.size // _CELLS_AT_ONCE + 1
    ):
        some, lengths = features[documents], counts.lengths[documents]
        shares = device.get(device.alphas(device.put(some), table.rows.link))
        shares = shares * ((some.any(axis=1) & (lengths > 0))[:, None] & has_words)
        cells = slice(*starts[[documents[0], documents[-1] + 1]]) if len(documents) else slice(0)
        has_tokens = np.repeat(np.arange(len(some)), lengths), counts.topics[cells]
        shares[has_tokens] += counts.counts[cells]
        is_kept = 20 * shares > shares.max(axis=1, keepdims=True)
        is_kept[has_tokens] = True
        rows, topics = np.nonzero(is_kept)
        order = np.lexsort((-shares[is_kept], rows))
        pieces.append((is_kept.sum(axis=1), topics[order].astype(np.uint16), shares[is_kept][order]))
    return SparseCounts._make(map(np.concatenate, zip(*pieces, strict=True)))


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
        self._seen = inference_batch(device, lengths - hidden, words[seen], features)
        self._hidden = []
        on_device = device.put(words[~seen])
        for chunk, members in zip(self._seen.chunks, self._seen.members, strict=True):
            targets = offsets(hidden[members])
            gathered = device.zeros(targets[-1], np.int32)
            device.copy_runs(hidden[members], on_device, offsets(hidden)[members], gathered, targets)
            self._hidden.append(chunk._replace(starts=device.put(targets), words=gathered))

    def score(self, table: Table) -> np.ndarray:
        """The scored half's log-likelihood in units of 2^-24, and its tokens. See `mean_log`."""
        out = _infer(table, self._seen, np.zeros_like(self._seen.lengths), self._hidden)
        tokens = sum(len(chunk.words) for chunk in self._hidden)
        return np.array([table.device.get(out.log_likelihoods).sum(), tokens])


def mean_log(scores: list[np.ndarray]) -> float | None:
    """The mean log-likelihood of a token over several scores, if they cover any."""
    total, tokens = (sum(int(score[column]) for score in scores) for column in (0, 1))
    return total / (tokens << 24) if tokens else None
