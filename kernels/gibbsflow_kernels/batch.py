"""Documents on a device, regrouped into the chunks that the kernels take."""

from collections.abc import Iterator

import numpy as np

from gibbsflow_kernels.device import Device, fetched
from gibbsflow_kernels.layout import LENGTHS, WIDTHS, Chunk, no_features, offsets


def batch_bytes(documents: int, tokens: int, features: int = 0) -> int:
    return (16 + 4 * features) * documents + 6 * tokens


class Batch:
    """Consecutive documents, cut into chunks by group and by width. Empty documents are in no chunk."""

    def __init__(
        self,
        device: Device,
        lengths: np.ndarray,
        words: list[np.ndarray],
        numbers: np.ndarray,
        groups: np.ndarray,
        features: np.ndarray | None = None,
    ) -> None:
        """`words` come in pieces. `groups` has a small whole number for each document, such as its wave."""
        self.device, self.lengths = device, lengths.astype(np.int64)
        self.starts = offsets(self.lengths)
        self.chunks: list[Chunk] = []
        self.groups: list[int] = []  # of each chunk
        self.members: list[np.ndarray] = []  # each chunk's documents, by their place in the batch

        features = no_features(len(lengths)) if features is None else features
        self.nbytes = batch_bytes(len(lengths), int(self.starts[-1]), features.shape[1])
        on_device = device.join(words)
        for group, width, members in self._regroup(groups):
            starts = offsets(self.lengths[members])
            chunk = Chunk(
                device.put(starts),
                device.zeros(starts[-1], np.int32),
                device.zeros(starts[-1], np.uint16),
                device.put(numbers[members].astype(np.int64)),
                device.put(features[members]),
                width,
            )
            device.copy_runs(self.lengths[members], on_device, self.starts[members], chunk.words, starts)
            self.chunks.append(chunk)
            self.groups.append(group)
            self.members.append(members)

    def _regroup(self, groups: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        order = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        widths = WIDTHS[np.searchsorted(LENGTHS, self.lengths[order], side="right") - 1]
        for members in np.split(order, np.flatnonzero(np.diff(widths)) + 1) if len(order) else []:
            width, widths = int(widths[0]), widths[len(members) :]
            for group in np.flatnonzero(np.bincount(groups[members])):
                yield int(group), width, members[groups[members] == group]

    def set_topics(self, topics: np.ndarray) -> None:
        """Give the tokens these topics, listed in the documents' own order."""
        on_device = self.device.put(topics)
        with fetched(self.device, self.chunks) as chunks:
            for chunk, members in zip(chunks, self.members, strict=True):
                lengths = self.lengths[members]
                self.device.copy_runs(
                    lengths, on_device, self.starts[members], chunk.topics, offsets(lengths)
                )

    def topics(self) -> np.ndarray:
        """The tokens' topics, in the documents' own order."""
        ordered = self.device.zeros(self.starts[-1], np.uint16)
        for chunk, members in zip(self.chunks, self.members, strict=True):
            lengths, topics = self.lengths[members], self.device.fetch(chunk).topics
            self.device.copy_runs(lengths, topics, offsets(lengths), ordered, self.starts[members])
        return self.device.get(ordered)

    def park(self) -> None:
        """Leave the device for host memory, from where the chunks are streamed."""
        self.chunks = [self.device.park(chunk) for chunk in self.chunks]
