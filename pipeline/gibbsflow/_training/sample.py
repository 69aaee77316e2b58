"""Running the sampler on a cluster: make attempts, each from the furthest saved state, until one ends."""

from collections import Counter
from contextlib import ExitStack, suppress
from threading import Thread

from gibbsflow._cluster.monitoring.runs import RECOVERING
from gibbsflow._cluster.pinned import ExchangeFailed
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.signals import Signals
from gibbsflow._cluster.survey import survey
from gibbsflow._cluster.worker_state import Lost, Reserved, close_abandoned_runs, wait_while_reserved
from gibbsflow._errors import RunError
from gibbsflow._logs import logger
from gibbsflow._training.attempt import Attempt
from gibbsflow._training.exchange_choice import form_group
from gibbsflow._training.request import Checkpoints, Destination, Sampled, SamplerInput
from gibbsflow._training.worker_group import WorkerGroup

# Both count the attempts that fail with no checkpoint between them.
_MOST_FAILURES = 6
_FAILURES_OF_NCCL = 2


def sample(
    runtime: Runtime, job: SamplerInput, checkpoints: Checkpoints, destination: Destination
) -> Sampled:
    """Every command that trains or draws does it through this function."""
    client = runtime.client()
    failures: Counter[int] = Counter()
    distrust_nccl = False
    last_loss: str | None = None
    while True:
        saved = checkpoints.latest()
        state = saved if saved and saved.iteration >= job.start.iteration else job.start
        if last_loss:
            place = f"the checkpoint of iteration {state.iteration:,}" if state.folder else "the start"
            runtime.progress.send(RECOVERING, setback=f"Went back to {place}, because {last_loss}.")
        try:
            with ExitStack() as stack:
                close_abandoned_runs(client)  # Before the survey, which counts free memory.
                pool = survey(client, runtime.machine, [job.corpus.path, destination.folder])
                group = form_group(client, runtime.machine, job, pool, distrust_nccl)
                stack.callback(_close, group, runtime.signals)
                if state.folder is not None and (saved or not job.is_for_draws):
                    fields = {"resumed": state.iteration}
                    logger.info("Resuming from iteration %d.", state.iteration, extra={"fields": fields})
                return Attempt(runtime, job, group, state, checkpoints, destination).complete()
        except Reserved as worker:
            logger.info("Waiting for the run that uses NCCL on worker %s. --exchange auto would not.", worker)
            runtime.progress.send("waiting for another run")
            wait_while_reserved(client, str(worker))
        except Lost as loss:
            runtime.signals.obey()
            if client.status != "running":
                raise
            failures[state.iteration] += 1
            if failures[state.iteration] == _MOST_FAILURES:
                raise _giving_up(loss, state.iteration) from None
            if isinstance(loss, ExchangeFailed) and failures[state.iteration] >= _FAILURES_OF_NCCL:
                distrust_nccl = True
            logger.warning("Going back to the last checkpoint, because %s.", loss)
            last_loss = str(loss)


def _close(group: WorkerGroup, signals: Signals) -> None:
    """Closing a group waits for every worker. After a second signal, the user need not."""

    def close_quietly() -> None:
        with suppress(Exception):  # The client may close first.
            group.close()

    if signals.repeated:
        Thread(target=close_quietly, daemon=True).start()
    else:
        group.close()


def _giving_up(loss: Lost, iteration: int) -> RunError:
    if isinstance(loss, ExchangeFailed):
        problem, advice = "Exchanging counts keeps failing", "Check the network between the workers"
    else:
        problem, advice = "Workers keep dying", "They may be short of memory"
    return RunError(
        f"{problem} after iteration {iteration}; last, {loss}. {advice}: see their logs. "
        "The same command resumes."
    )
