"""Training as a cluster of one worker does it, in this process and with nothing on disk."""

from collections.abc import Iterator

import numpy as np
import psutil
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._cluster.gpus import OpenGpu, open_gpu
from gibbsflow._cluster.survey import WorkerInfo, WorkerPool
from gibbsflow._errors import InputError
from gibbsflow._formats.readers import memory
from gibbsflow._inference.scorer import device_for
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import unpack_words
from gibbsflow._training.capacity import MOST_TOKENS_OF_A_WORD, assign
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.documents import Documents, Piece, in_slabs
from gibbsflow._training.loop import alone, iterate
from gibbsflow._training.merging import MergeSchedule
from gibbsflow._training.shard import Shard
from gibbsflow_kernels.layout import SparseCounts
from gibbsflow_kernels.priors import Priors


def this_machine(device: str, threads: int) -> WorkerPool:
    gpu = None if device == "cpu" else open_gpu()
    free = psutil.virtual_memory().available
    if isinstance(gpu, OpenGpu):
        return WorkerPool("gpu", [WorkerInfo("", "this machine", threads, gpu.free, free, gpu.name)])
    if device == "gpu":
        raise InputError(f"device='gpu' needs a usable GPU, but {gpu}. Or use device='cpu'.")
    return WorkerPool("cpu", [WorkerInfo("", "this machine", threads, free, free, "")])


def id_lists(counts: csr_array) -> Iterator[pa.ChunkedArray]:
    """The rows as lists of word ids, a few million tokens at a time."""
    for partition in memory.read(counts, Reading()).partitions:
        yield from (table["ids"] for table in partition())


def train_here(counts: csr_array, training: Training, pool: WorkerPool) -> tuple[SparseCounts, Priors]:
    """The counts and priors that `train` gives for this matrix."""
    word_counts = _word_counts(counts)
    sizes = counts.shape[0], int(word_counts.sum()), counts.shape[1]
    config = SamplerConfig.of(training, *sizes, merging=MergeSchedule.of(training))
    [(_, rank_plan)] = assign(pool, config, word_counts)
    device = device_for(rank_plan.device, rank_plan.threads, config.first_topics)
    slabs = in_slabs(_pieces(counts, config), rank_plan.slab_tokens)
    documents = Documents(config, device, slabs, rank_plan.resident_bytes)
    priors = config.prior.first_priors(training, surplus=config.merging.surplus)
    priors = config.merging.smoothed(priors, config.tokens, config.words)
    documents.randomise(priors.link(device))

    shard = Shard(config, documents, documents.word_counts, priors)
    shard.apply(shard.count())
    iterate(shard, alone, range(config.iterations), record=lambda _: None)
    return shard.finish().sparse_counts(), shard.priors


def _word_counts(counts: csr_array) -> np.ndarray:
    """Rounded up, so that a fraction is refused for what it is, when the rows are read."""
    totals = np.ceil(counts.astype(np.float64).sum(axis=0))
    if not totals.any():
        raise InputError("X holds no counts above 0, so there is nothing to train on.")
    if totals.max() > MOST_TOKENS_OF_A_WORD:
        raise InputError(
            f"Column {totals.argmax()} of X sums to {totals.max():,.0f}, above the limit of "
            f"{MOST_TOKENS_OF_A_WORD:,} for one word. Drop that column."
        )
    return totals.astype(np.int64)


def _pieces(counts: csr_array, config: SamplerConfig) -> Iterator[tuple[Piece, int]]:
    """Each piece of the matrix, with its tokens."""
    first = 0
    for lists in id_lists(counts):
        lengths, words = unpack_words(lists, config.words, "X")
        yield Piece.of(config, first, lengths, words), len(words)
        first += len(lengths)
