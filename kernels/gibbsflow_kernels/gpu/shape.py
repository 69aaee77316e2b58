"""How the sampling kernel is shaped for a chunk. The shape changes its speed, never its result."""

from functools import cache
from typing import NamedTuple

from gibbsflow_kernels.layout import WARP, head_size

_RESERVED = 6400  # bytes of a block's shared memory that the kernel and the driver keep


class LaunchShape(NamedTuple):
    name: str
    threads: int
    together: int  # documents that a team takes at once
    teams: int  # in a block
    quads: int  # 16-byte pieces in one document's counts
    shared: int


@cache
def launch_shape(
    topics: int,
    width: int,
    same_alpha: bool,
    shared_memory: int,
    own_alpha: bool = False,
    final_size: int = 0,
) -> LaunchShape:
    """Fit as many documents as possible into a multiprocessor that has `shared_memory` bytes.

    Topics that will merge down to a `final_size` use the kernel for that size.
    """
    team, count = ("BLOCK", 4) if width > WARP else ("WARP", 2) if width == WARP else ("PART_OF_WARP", 1)
    final_size, room = final_size or topics, shared_memory - _RESERVED
    place = "OWN" if own_alpha else "SAME" if same_alpha else "IN_SHARED_MEMORY"
    if place == "IN_SHARED_MEMORY" and 4 * 16 * _quads(final_size, 4) > room:
        place = "IN_SCALES"  # Alpha is better read from global memory than displacing documents.

    def packing(size: int) -> tuple[int, int, int]:
        """The bytes of alpha, the documents that a warp takes at once, and the warps that fit."""
        alpha = 16 * _quads(size, 4) if place == "IN_SHARED_MEMORY" else 0
        documents = (room - alpha) // (16 * _quads(size, count))
        together = max(1, min(WARP // width, documents // 8))
        return alpha, together, documents // together

    _, together, warps = packing(final_size)
    # Where few warps fit, each has registers to spare, and must keep more loads in flight itself.
    tries, most_threads = (2, 512) if team != "BLOCK" and warps <= 16 else (1, 1024)
    # In small blocks, 40 or 48 warps run at once. Their registers are too few for several documents' alphas.
    if team != "BLOCK" and warps >= 96 and not (own_alpha and together > 1):
        most_threads = 256
    parameters = head_size(final_size), tries, most_threads, team, f"u{8 * count}", place
    name = f"sample<{', '.join(map(str, parameters))}>"

    (alpha, together, warps), quads = packing(topics), _quads(topics, count)
    teams = 1 if team == "BLOCK" else 8 if warps >= 40 else min(warps, most_threads // WARP)
    shared = alpha + 16 * quads * together * teams
    return LaunchShape(name, max(width, WARP) * teams, together, teams, quads, shared)


def _quads(values: int, each: int) -> int:
    """The 16-byte pieces that hold so many values of `each` bytes."""
    return -(-values * each // 16)


def lanes_for_a_token(topics: int) -> int:
    """In the kernel of mixtures, so many lanes share a token's cells. More topics give a word more cells."""
    return 4 if topics <= 256 else WARP


def most_topics(shared_memory: int) -> int:
    """One document's counts, at four bytes a topic, must fit in shared memory."""
    return (shared_memory - _RESERVED) // 16 * 4
