"""One result from many part files, which no process ever holds all at once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dask import delayed
from distributed import Client, KilledWorker

from gibbsflow._errors import RunError

Result = TypeVar("Result")

_FAN_IN = 8


def fold(
    client: Client | None,
    task: Callable[..., Result],
    calls: Sequence[tuple[Any, ...]],
    merge: Callable[[list[Result]], Result],
) -> Result:
    """Merge the results of `task(*call)` in a tree, keeping their order. With no client, threads do it."""
    level = [delayed(task, pure=False)(*(delayed(each, traverse=False) for each in call)) for call in calls]
    while len(level) > 1:
        level = [delayed(merge, pure=False)(level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
    try:
        return level[0].compute(scheduler=client or "threads")
    except KilledWorker as error:
        raise RunError(f"Workers died while running {task.__name__}; they may be short of memory.") from error
