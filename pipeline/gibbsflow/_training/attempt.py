"""One attempt, on one group of workers: iterate to the end, with checkpoints, and write the results."""

import time

from upath import UPath

from gibbsflow._cluster.monitoring.runs import RECOVERING, WRITING
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.worker_state import Lost
from gibbsflow._logs import logger
from gibbsflow._progress import progress
from gibbsflow._store.state import State, remove_assignments, write_link
from gibbsflow._training.config import CHECK_EVERY
from gibbsflow._training.history import History, LiveFigures
from gibbsflow._training.request import Checkpoints, Destination, Sampled, SamplerInput
from gibbsflow._training.worker_group import WorkerGroup

_LONGEST_CHAIN = 1000
"""Iterations. The scheduler can forget a chain of tasks only once the workers have come to rest."""
_LEAST_SECONDS_APART = 60.0
_TRAINING_PER_CHECKPOINT = 30
"""By default, training lasts at least this many times as long as the checkpoint before it took."""


class Attempt:
    def __init__(
        self,
        runtime: Runtime,
        job: SamplerInput,
        group: WorkerGroup,
        state: State,
        checkpoints: Checkpoints,
        destination: Destination,
    ) -> None:
        """Brings the group to `state`."""
        self._job, self._group, self._checkpoints, self._destination = job, group, checkpoints, destination
        self._signals, self._on_iteration = runtime.signals, runtime.on_iteration
        self._history = History(state)
        words = job.corpus.vocabulary["word"]
        self._live = LiveFigures(
            runtime.progress, job.config.iterations, group.workers, self._history, words, destination.names
        )
        self._tokens = group.start(state, score_all=runtime.on_iteration is not None)
        self._checkpoint_time = time.monotonic() + _LEAST_SECONDS_APART

    def complete(self) -> Sampled:
        try:
            self._signals.defer()
            self._iterate()
        except BaseException as error:
            self._live.send(RECOVERING if isinstance(error, Lost) else "interrupted")  # With the last rows.
            raise
        self._live.send(WRITING)
        final, digest = self._write_results()
        self._live.finish(self._destination.folder)
        return Sampled(final, digest, self._tokens, self._group.hardware())

    def _iterate(self) -> None:
        """The workers come to rest only where there may be a checkpoint to save, or a reason to stop."""
        group, iterations = self._group, self._job.config.iterations
        with progress(iterations, group.iteration) as show:
            while not self._is_finished():
                for reports in group.iterate(self._next_pause(), self._may_go_on):
                    row = self._history.add(reports, self._tokens)
                    show(row["iteration"], row["tokens_per_second"], row["log_likelihood"])
                    self._live.add(reports)
                    if self._on_iteration:
                        self._on_iteration(row)
                if self._signals.received or (self._checkpoint_is_due() and not self._is_finished()):
                    self._save_checkpoint()
        if group.iteration < iterations:
            logger.info("Stopped at iteration %d: held-out perplexity no longer improves.", group.iteration)

    def _is_finished(self) -> bool:
        config = self._job.config
        return self._group.iteration == config.iterations or (
            config.stop_early and self._history.stalled(config.topics)
        )

    def _may_go_on(self) -> bool:
        is_timed = self._job.resources.checkpoint_every is None
        return not self._signals.received and not (is_timed and self._checkpoint_is_due())

    def _checkpoint_is_due(self) -> bool:
        if every := self._job.resources.checkpoint_every:
            return (self._group.iteration - self._job.start.iteration) % every == 0
        return time.monotonic() > self._checkpoint_time

    def _next_pause(self) -> int:
        now, config = self._group.iteration, self._job.config
        pauses = [config.iterations, now + _LONGEST_CHAIN]
        if every := self._job.resources.checkpoint_every:
            pauses.append(now + every - (now - self._job.start.iteration) % every)
        if config.stop_early:
            pauses.append(now + CHECK_EVERY - now % CHECK_EVERY)
        return min(pauses)

    def _save_checkpoint(self) -> None:
        started = time.monotonic()
        self._checkpoints.save(
            self._group.iteration, lambda folder: self._completed(folder, self._group.save(folder))
        )
        if self._signals.received:
            logger.info("Saved a checkpoint at iteration %d.", self._group.iteration)
            self._signals.obey()
        spacing = _TRAINING_PER_CHECKPOINT * (time.monotonic() - started)
        self._checkpoint_time = time.monotonic() + max(spacing, _LEAST_SECONDS_APART)

    def _completed(self, folder: UPath, state: State) -> State:
        """Add the client's files to those that the workers have saved."""
        self._history.write(folder)
        write_link(folder, state.priors)
        return state

    def _write_results(self) -> tuple[State, str]:
        """The mixtures can take long. If they are cut short, the trained state becomes the checkpoint."""
        folder = self._destination.folder
        remove_assignments(folder)  # An attempt on other workers may have cut them differently.
        final = self._completed(folder, self._group.finish(self._destination))
        try:
            self._signals.obey()
            digest = self._group.write_results(self._destination)
            self._signals.defer()
        except (KeyboardInterrupt, Lost):
            self._checkpoints.save(final.iteration, final.move)
            logger.info("Saved a checkpoint at iteration %d.", final.iteration)
            raise
        return final, digest
