"""Which old documents a night samples again, and taking theirs and the expired ones out of the counts."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np
from distributed import Client
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._store.corpus import Part, emptied, read_part_words
from gibbsflow._store.manifests import AssignmentsFile, PartAge
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import read_assignments, write_assignments
from gibbsflow_kernels.layout import offsets

REPLAYED = 5
"""A night samples up to this many old tokens for each new one. Without any, early mistakes would stay."""
_FEWEST_TOKENS = 20_000
"""A smaller night is made up to this, as the priors are learned from what is sampled."""


def choose_replay(parts: Sequence[Part], ages: Sequence[PartAge], new_tokens: int) -> list[int]:
    """The places of the parts that have waited longest, among those that fit in tonight's allowance."""
    live = [place for place, age in enumerate(ages) if parts[place].tokens and not age.expired]
    room, chosen = max(REPLAYED * new_tokens, _FEWEST_TOKENS), []
    for place in sorted(live, key=lambda place: ages[place].sampled):
        # Nights are never quite equal, so the last part may stick out by half.
        if parts[place].tokens <= 2 * room:
            chosen.append(place)
            room -= parts[place].tokens
    if live and not chosen and not new_tokens:
        chosen.append(min(live, key=lambda place: parts[place].tokens))
    return sorted(chosen)


class TakenOut(NamedTuple):
    expired: csr_array
    replayed: csr_array
    rewritten: list[AssignmentsFile]
    """New files, with what is left of the old ones that were touched."""
    superseded: list[AssignmentsFile]

    def remaining(self, before: Sequence[AssignmentsFile]) -> list[AssignmentsFile]:
        """The files of the documents that are not sampled again, given all that there were `before`."""
        return [*set(before) - set(self.superseded), *self.rewritten]


def take_out(
    client: Client,
    model: StoredModel,
    parts: Sequence[Part],
    replayed: Collection[int],
    expiring: Collection[int],
    shape: tuple[int, int],
    folder: UPath,
) -> TakenOut:
    """`replayed` and `expiring` are places among `parts`. `shape` is tonight's words and topics."""
    bounds = offsets(np.array([part.documents for part in parts]))
    calls = []
    for file in model.manifest.assignments:
        begin = np.searchsorted(bounds, file.first, side="right") - 1
        places = range(begin, np.searchsorted(bounds, file.first + file.documents))
        if any(place in replayed or place in expiring for place in places):
            inside = [(parts[place], place in replayed) for place in places]
            calls.append((model, file, inside, shape, folder))
    if not calls:
        return TakenOut(csr_array(shape, dtype=np.int64), csr_array(shape, dtype=np.int64), [], [])
    return map_reduce(client, take_out_of_file, calls, merge_taken)


def take_out_of_file(
    model: StoredModel,
    file: AssignmentsFile,
    parts: list[tuple[Part, bool]],
    shape: tuple[int, int],
    folder: UPath,
) -> TakenOut:
    """`parts` are those that the file has documents of, each with whether it is replayed."""
    pieces = [_documents_in(file, part, shape[0]) for part, _ in parts]
    lengths, words, is_expired = map(np.concatenate, zip(*pieces, strict=True))
    trained, topics = read_assignments(model.state, file.first, lengths, held_out=True)
    lengths, words = emptied(~trained, lengths, words)
    sizes, is_replayed = np.array([len(piece[0]) for piece in pieces]), np.array([each for _, each in parts])

    def counts_of(documents: np.ndarray) -> csr_array:
        tokens = np.repeat(documents, lengths)
        return csr_array((np.ones(tokens.sum(), np.int64), (words[tokens], topics[tokens])), shape)

    expired, replayed = counts_of(is_expired), counts_of(np.repeat(is_replayed, sizes) & ~is_expired)
    lengths, topics = emptied(is_expired, lengths, topics)
    bounds, starts, rewritten = offsets(sizes), offsets(lengths), []
    with ThreadPoolExecutor(1) as pool:
        for begin, end in zip(bounds[:-1][~is_replayed], bounds[1:][~is_replayed], strict=True):
            left = lengths[begin:end], topics[starts[begin] : starts[end]]
            rewritten += write_assignments(folder, file.first + int(begin), *left, pool)
    return TakenOut(expired, replayed, rewritten, [file])


def _documents_in(file: AssignmentsFile, part: Part, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the part's documents that the file has: their lengths, their words, and which have expired."""
    begin = max(file.first - part.first, 0)
    end = min(file.first + file.documents - part.first, part.documents)
    lengths, words = read_part_words(part._replace(expired=None), size)
    starts = offsets(lengths)
    is_expired = np.zeros(part.documents, bool) if part.expired is None else part.expired
    return lengths[begin:end], words[starts[begin] : starts[end]], is_expired[begin:end]


def merge_taken(pieces: list[TakenOut]) -> TakenOut:
    expired, replayed, rewritten, superseded = zip(*pieces, strict=True)
    return TakenOut(
        add_up(expired),
        add_up(replayed),
        list(chain.from_iterable(rewritten)),
        list(chain.from_iterable(superseded)),
    )
