"""One worker's documents on its device, where they stay for the whole run."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.sparse import coo_array

from gibbsflow._inference.held_out import held_out_draws
from gibbsflow._inference.priors.base import Features, Sample, joined
from gibbsflow._store.corpus import emptied
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.seed_words import follow_seeds
from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.device import Device, fetched
from gibbsflow_kernels.inference import Completion, start, warm_start
from gibbsflow_kernels.layout import WARP, Array, Chunk, Link, no_features, sweep_key, uniform
from gibbsflow_kernels.table import Table

_SCORED_TOKENS = 500_000
"""Held-out perplexity is measured on about so many of the held-out tokens, at most."""

Item = TypeVar("Item")


class Piece(NamedTuple):
    """Consecutive documents on the host, from number `first` on. Those that are held out have length 0."""

    first: int
    lengths: np.ndarray
    words: np.ndarray
    word_counts: np.ndarray
    features: Features
    scored: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """The lengths, words, numbers and features of the held-out documents that perplexity is measured on."""

    @classmethod
    def of(
        cls,
        config: SamplerConfig,
        first: int,
        lengths: np.ndarray,
        words: np.ndarray,
        features: Features | None = None,
    ) -> Self:
        numbers = first + np.arange(len(lengths))
        features = features or Features.none(len(lengths))
        # A held-out document is scored as a new one would be.
        unseen = no_features(len(lengths)) if config.prior.is_supervised else features.values
        scored = lengths[:0], words[:0], numbers[:0], unseen[:0].copy()
        if config.held_out:
            draws = held_out_draws(numbers, config.seed)
            is_held_out = draws < config.held_out
            is_scored = is_held_out & (draws < config.fraction_with(_SCORED_TOKENS))
            scored = (
                lengths[is_scored],
                words[np.repeat(is_scored, lengths)],
                numbers[is_scored],
                unseen[is_scored],
            )
            lengths, words = emptied(is_held_out, lengths, words)
        # This is np.bincount, but for the GIL, which that would keep from the threads that read other pieces.
        word_counts = coo_array((np.ones(len(words), np.int32), (words,)), (config.words,)).toarray()
        return cls(first, lengths, words, word_counts, features, scored)


class Slab(NamedTuple):
    """Consecutive documents, from number `first` on, that are loaded, streamed and saved together."""

    first: int
    batch: Batch


def in_slabs(items: Iterable[tuple[Item, int]], slab_tokens: int) -> Iterator[list[Item]]:
    """Group consecutive items, each given with its tokens, so that a group has at most so many."""
    group: list[Item] = []
    filled = 0
    for item, tokens in items:
        if group and filled + tokens > slab_tokens:
            yield group
            group, filled = [], 0
        group.append(item)
        filled += tokens
    yield group


class Documents:
    def __init__(
        self, config: SamplerConfig, device: Device, slabs: Iterable[list[Piece]], resident_bytes: float
    ) -> None:
        """Slabs beyond `resident_bytes` are offloaded to host memory, and streamed through the device."""
        self._config, self.device = config, device
        self.slabs: list[Slab] = []
        self.word_counts = np.zeros(config.words, np.int64)
        self.assumed = 0
        """How many documents lack what their prior needs."""
        scored, loaded_bytes = [], 0
        for pieces in slabs:
            self.word_counts += np.sum([piece.word_counts for piece in pieces], axis=0, dtype=np.int64)
            scored += [piece.scored for piece in pieces]
            lengths = np.concatenate([piece.lengths for piece in pieces])
            numbers = pieces[0].first + np.arange(len(lengths))
            words = [piece.words for piece in pieces]
            features = joined([piece.features.values for piece in pieces])
            self.assumed += sum(int(piece.features.assumed.sum()) for piece in pieces)
            batch = Batch(device, lengths, words, numbers, config.waves_of(numbers, lengths), features)
            self.slabs.append(Slab(pieces[0].first, batch))
            loaded_bytes += batch.nbytes
            if loaded_bytes > resident_bytes:
                batch.offload()
        columns = map(np.concatenate, zip(*scored, strict=True))
        self.held_out = Completion(device, *columns) if config.held_out else None

    def chunks(self, wave: int) -> list[Chunk]:
        """Long documents, then large chunks: small ones fill the device while the last of those finish."""
        found = [
            chunk
            for _, batch in self.slabs
            for chunk, group in zip(batch.chunks, batch.groups, strict=True)
            if group == wave
        ]
        return sorted(found, key=lambda chunk: (-max(chunk.width, WARP), -len(chunk.words)))

    def sampled(self, fraction: float, salt: int) -> Sample:
        """A random fraction of the documents."""
        chosen = []
        for first, batch in self.slabs:
            for chunk, members in zip(batch.chunks, batch.members, strict=True):
                places = np.flatnonzero(uniform(first + members, salt) < fraction)
                if len(places):
                    chosen.append((chunk, places))
        return chosen

    def randomise(self, link: Link) -> None:
        """Give the tokens their first topics at random, leaning towards seed words unless labels forbid."""
        config, device = self._config, self.device
        for _, batch in self.slabs:
            with fetched(device, batch.chunks) as chunks:
                for chunk in chunks:
                    start(device, chunk, link, sweep_key(config.seed, 0))
                    if config.seeds is not None and not config.prior.is_supervised:
                        on_host = map(device.get, (chunk.starts, chunk.words, chunk.topics))
                        chunk.topics[:] = device.put(follow_seeds(config.seeds, *on_host))

    def renumber(self, numbers: Array) -> None:
        """Give the tokens of topic k the topic `numbers[k]`."""
        for _, batch in self.slabs:
            with fetched(self.device, batch.chunks) as chunks:
                for chunk in chunks:
                    self.device.renumber(chunk.topics, numbers)

    def infer(self, earlier: Table) -> None:
        """Give the tokens their first topics as an earlier model sees them."""
        for _, batch in self.slabs:
            with fetched(self.device, batch.chunks) as chunks:
                warm_start(earlier, chunks)
