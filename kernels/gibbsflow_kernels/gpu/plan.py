"""How the sampling kernel is shaped for a chunk. The shape changes its speed, never its result."""

from functools import cache
from typing import NamedTuple

_RESERVED = 2048  # bytes of a block's shared memory that the kernel and the driver keep


class Plan(NamedTuple):
    name: str
    threads: int
    together: int  # documents that a team takes at once
    teams: int  # in a block
    quads: int  # 16-byte pieces in one document's counts
    shared: int


@cache
def plan(topics: int, head_size: int, width: int, shared_memory: int) -> Plan:
    """Fit as many documents as possible into a multiprocessor that has `shared_memory` bytes."""
    team, count = ("BLOCK", 4) if width > 32 else ("WARP", 2) if width == 32 else ("PART_OF_WARP", 1)
    quads, alpha = -(-topics * count // 16), -(-topics // 4) * 16
    room = shared_memory - _RESERVED
    if 3 * alpha > room:
        alpha = 0  # better read from global memory than displacing documents
    fit = (room - alpha) // (16 * quads)
    if team == "BLOCK":
        threads, teams, together = width, 1, 1
    else:
        together = max(1, min(32 // width, fit // 8))
        warps = fit // together
        teams = 8 if warps >= 40 else min(warps, 32)
        threads = 32 * teams
    name = f"sample<{head_size}, {team}, u{8 * count}, {'true' if alpha else 'false'}>"
    return Plan(name, threads, together, teams, quads, alpha + 16 * quads * together * teams)


def most_topics(shared_memory: int) -> int:
    """One document's counts, at four bytes a topic, must fit in shared memory."""
    return (shared_memory - _RESERVED) // 16 * 4
