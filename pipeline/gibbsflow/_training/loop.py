"""Iterating to the end, with checkpoints on the way and on a signal."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gibbsflow._progress import progress
from gibbsflow._storage.files import write_manifest
from gibbsflow._storage.publish import publish
from gibbsflow._training import checkpoint
from gibbsflow._training.history import Announcer, History, Row
from gibbsflow._training.job import Job
from gibbsflow._training.recipe import CHECK_EVERY
from gibbsflow._training.team import Team

logger = logging.getLogger("gibbsflow")

_SECONDS_BETWEEN_CHECKPOINTS = 60.0
_TRAINING_PER_CHECKPOINT = 30
"""Training lasts at least this many times as long as the checkpoint before it took."""


def iterate(
    job: Job, team: Team, history: History, announcer: Announcer, on_iteration: Callable[[Row], None] | None
) -> None:
    total, every, stop_early = (
        job.training.iterations,
        job.resources.checkpoint_every,
        job.training.stop_early,
    )
    pauses = [each for each in (every, stop_early and CHECK_EVERY) if each]
    due = float("inf") if every else time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS

    def carry_on() -> bool:
        return not signalled.is_set() and time.monotonic() < due

    def finished() -> bool:
        return team.iteration == total or (stop_early and history.stalled())

    with _signals_deferred() as signalled, progress(total, team.iteration) as show:
        while not finished():
            pause = min([total, *(team.iteration // each * each + each for each in pauses)])
            for reports in team.iterate(pause, carry_on):
                row = history.add(reports, team.tokens)
                show(row["iteration"], row["tokens_per_second"], row["log_likelihood"])
                announcer.add(row, reports)
                if on_iteration:
                    on_iteration(row)
            wanted = team.iteration % every == 0 if every else not carry_on()
            if signalled.is_set() or (wanted and not finished()):
                started = time.monotonic()
                _save(job, team, history)
                spacing = _TRAINING_PER_CHECKPOINT * (time.monotonic() - started)
                due = max(due, time.monotonic() + max(spacing, _SECONDS_BETWEEN_CHECKPOINTS))
            if signalled.is_set():
                logger.info("Saved a checkpoint at iteration %d.", team.iteration)
                raise KeyboardInterrupt
    if team.iteration < total:
        logger.info("Stopped at iteration %d: held-out perplexity no longer improves.", team.iteration)


def _save(job: Job, team: Team, history: History) -> None:
    with publish(checkpoint.folder_for(job.output), "checkpoint") as folder:
        history.write(folder)
        write_manifest(folder, "checkpoint", {"identity": job.identity} | team.save(folder).fields())


@contextmanager
def _signals_deferred() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event. A second one interrupts at once."""
    signalled, received = threading.Event(), []

    def defer(number: int, _: object) -> None:
        if signalled.is_set():
            raise KeyboardInterrupt
        received.append(number)
        signalled.set()

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.getsignal(number) for number in numbers}
    before = {number: handler for number, handler in before.items() if handler not in (None, signal.SIG_IGN)}
    for number in before:
        signal.signal(number, defer)
    try:
        yield signalled
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:  # Now the program's own handler has its say.
            signal.raise_signal(received[0])
