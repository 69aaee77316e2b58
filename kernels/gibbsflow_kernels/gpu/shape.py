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
    topics: int, width: int, same_alpha: bool, shared_memory: int, own_alpha: bool = False
) -> LaunchShape:
    """Fit as many documents as possible into a multiprocessor that has `shared_memory` bytes."""
    team, count = ("BLOCK", 4) if width > WARP else ("WARP", 2) if width == WARP else ("PART_OF_WARP", 1)
    quads, room = -(-topics * count // 16), shared_memory - _RESERVED
    place, alpha = "IN_SHARED_MEMORY", -(-topics // 4) * 16
    if own_alpha:
        place, alpha = "OWN", 0
    elif same_alpha:
        place, alpha = "SAME", 0
    elif 4 * alpha > room:  # It is better read from global memory than displacing documents.
        place, alpha = "IN_SCALES", 0
    if team == "BLOCK":
        threads, teams, together = width, 1, 1
    else:
        together = max(1, min(WARP // width, (room - alpha) // (8 * 16 * quads)))
        warps = (room - alpha) // (16 * quads * together)
        teams = 8 if warps >= 40 else min(warps, 32)
        threads = WARP * teams
    # Where few warps fit, each has registers to spare, and must keep more loads in flight itself.
    tries, most_threads = (2, 512) if team != "BLOCK" and warps <= 16 else (1, 1024)
    # In small blocks, 40 or 48 warps run at once. Their registers are too few for several documents' alphas.
    if team != "BLOCK" and warps >= 96 and not (own_alpha and together > 1):
        most_threads = 256
    parameters = head_size(topics), tries, most_threads, team, f"u{8 * count}", place
    name = f"sample<{', '.join(map(str, parameters))}>"
    shared = alpha + 16 * quads * together * teams
    return LaunchShape(name, threads, together, teams, quads, shared)


def most_topics(shared_memory: int) -> int:
    """One document's counts, at four bytes a topic, must fit in shared memory."""
    return (shared_memory - _RESERVED) // 16 * 4
