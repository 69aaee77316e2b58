"""One attempt at a run, on one team of workers: iterate to the end, with checkpoints, and write the model."""

import logging
from collections.abc import Callable

from upath import UPath

from gibbsflow._cluster.residents import Lost
from gibbsflow._monitoring.announcer import Announcer
from gibbsflow._monitoring.runs import WRITING
from gibbsflow._progress import progress
from gibbsflow._store.priors import write_link
from gibbsflow._store.state import State, remove_assignments
from gibbsflow._training import checkpoint
from gibbsflow._training.checkpoint import CheckpointTimer
from gibbsflow._training.history import History, LiveFigures, Row
from gibbsflow._training.job import Job
from gibbsflow._training.recipe import CHECK_EVERY
from gibbsflow._training.results import write_manifest
from gibbsflow._training.signals import Signals
from gibbsflow._training.team import Team

logger = logging.getLogger("gibbsflow")

_LONGEST_CHAIN = 1000
"""Iterations. The scheduler can forget a chain of tasks only once the workers have come to rest."""

Listener = Callable[[Row], None] | None


class Attempt:
    def __init__(self, announcer: Announcer, job: Job, team: Team, state: State, signals: Signals) -> None:
        """Brings the team to `state`."""
        self._job, self._team, self._signals = job, team, signals
        self._history = History(state.folder)
        self._live = LiveFigures(announcer, job, team.workers, self._history)
        self._tokens = team.start(state)

    def complete(self, folder: UPath, on_iteration: Listener) -> None:
        """Train to the end, and fill `folder` with the model."""
        try:
            self._signals.defer()
            self._iterate(on_iteration)
        except BaseException:
            self._live.send("interrupted")  # The board gets the last rows.
            raise
        self._live.send(WRITING)
        final, counts = self._write_results(folder)
        self._live.finish(folder)
        write_manifest(folder, self._job, final, counts, self._tokens, self._team.hardware())

    def _iterate(self, on_iteration: Listener) -> None:
        """The workers come to rest only where there may be a checkpoint to save, or a reason to stop."""
        team, training = self._team, self._job.training
        timer = CheckpointTimer(self._job.resources.checkpoint_every)

        def carry_on() -> bool:
            return not self._signals.received and not timer.time_is_up()

        with progress(training.iterations, team.iteration) as show:
            while not self._finished():
                for reports in team.iterate(self._next_pause(), carry_on):
                    row = self._history.add(reports, self._tokens)
                    show(row["iteration"], row["tokens_per_second"], row["log_likelihood"])
                    self._live.add(reports)
                    if on_iteration:
                        on_iteration(row)
                if self._signals.received or (timer.is_due(team.iteration) and not self._finished()):
                    with timer.saving():
                        self._save_checkpoint()
        if team.iteration < training.iterations:
            logger.info("Stopped at iteration %d: held-out perplexity no longer improves.", team.iteration)

    def _finished(self) -> bool:
        training = self._job.training
        return self._team.iteration == training.iterations or (
            training.stop_early and self._history.stalled()
        )

    def _next_pause(self) -> int:
        periods = [_LONGEST_CHAIN]
        if every := self._job.resources.checkpoint_every:
            periods.append(every)
        if self._job.training.stop_early:
            periods.append(CHECK_EVERY)
        next_multiples = [(self._team.iteration // period + 1) * period for period in periods]
        return min(self._job.training.iterations, *next_multiples)

    def _save_checkpoint(self) -> None:
        checkpoint.save(self._job.output, self._job.identity, self._write_state)
        if self._signals.received:
            logger.info("Saved a checkpoint at iteration %d.", self._team.iteration)
            self._signals.obey()

    def _write_state(self, folder: UPath) -> State:
        return self._completed(folder, self._team.save(folder))

    def _completed(self, folder: UPath, state: State) -> State:
        """Add the client's files to those that the workers have saved."""
        self._history.write(folder)
        write_link(folder, state.priors)
        return state

    def _write_results(self, folder: UPath) -> tuple[State, str]:
        """The mixtures can take long. If they are cut short, the trained state becomes the checkpoint."""
        remove_assignments(folder)  # An attempt on other workers may have cut them differently.
        final = self._completed(folder, self._team.finish(folder))
        try:
            self._signals.obey()
            counts = self._team.write_results(folder)
            self._signals.defer()
        except (KeyboardInterrupt, Lost):
            checkpoint.save(self._job.output, self._job.identity, final.move)
            logger.info("Saved a checkpoint at iteration %d.", final.iteration)
            raise
        return final, counts
