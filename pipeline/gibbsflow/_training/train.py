"""A corpus to a model: make attempts, each from the furthest saved state, until one reaches the end."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import Thread
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._cluster.pinned import ExchangeFailed
from gibbsflow._cluster.residents import Lost, close_abandoned_runs
from gibbsflow._cluster.survey import survey
from gibbsflow._errors import InputError, RunError
from gibbsflow._monitoring.announcer import Announcer
from gibbsflow._steering.naming import Naming, rename
from gibbsflow._steering.rewriting import apply_edits
from gibbsflow._steering.seeds import SEEDS_WITHIN, lost_seeds
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.from_cluster import publish_from_cluster
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import clear_up, discard
from gibbsflow._store.state import State
from gibbsflow._store.swap import remove
from gibbsflow._training import checkpoint
from gibbsflow._training.attempt import Attempt, Listener
from gibbsflow._training.changes import log_replacement
from gibbsflow._training.choice import form_team
from gibbsflow._training.job import Job, plan
from gibbsflow._training.signals import Signals
from gibbsflow._training.team import Team

logger = logging.getLogger("gibbsflow")

_MOVED_FAR = 0.7
"""The Hellinger distance of two topics that share about half of their words."""

# Both count the attempts that fail with no checkpoint between them.
_MOST_FAILURES = 6
_FAILURES_OF_NCCL = 2

Train = Callable[[Job], None]


def run_training(
    corpus: StoredCorpus,
    output: UPath,
    settings: Mapping[str, Any],
    client: Client | None = None,
    *,
    on_iteration: Listener = None,
) -> StoredModel:
    """`on_iteration` gets each row of the history, whose log-likelihood then covers every token."""
    if naming := Naming.find(output, settings):
        if naming.is_all_to_do(corpus):
            if not naming.model.trained_on(corpus):
                logger.warning(
                    "The model at %s was not trained on %s. Only its names change.", output, corpus.path
                )
            manifest = naming.model.manifest
            checkpoint.clear_up_after(output, manifest.identity, manifest.iterations)
            return naming.carry_out()
        settings = naming.completed(settings)
    return train_as_given(corpus, output, settings, client, on_iteration)


def train_as_given(
    corpus: StoredCorpus,
    output: UPath,
    settings: Mapping[str, Any],
    client: Client | None = None,
    on_iteration: Listener = None,
) -> StoredModel:
    """Settings that are left out have their defaults, even if topics are named."""
    job = plan(corpus, output, settings, score_all=on_iteration is not None)
    if job.there and job.trained:
        checkpoint.clear_up_after(output, job.identity, job.training.iterations)
        return rename(job.there, job.names, job.training.topic_names)
    if job.there and job.there.has_grown and not job.machine.force:
        raise InputError(
            f"{output} has grown night by night, and training would replace all its published rows. "
            "Choose another output, or add --force."
        )
    if job.there:
        log_replacement(job.there, job)
    return publish_model(job, client, lambda _, folder, train: train(job), on_iteration=on_iteration)


def publish_model(
    job: Job,
    client: Client | None,
    fill: Callable[[Client, UPath, Train], None],
    keep: Collection[str] = (),
    on_iteration: Listener = None,
) -> StoredModel:
    """`fill` gets the new model's folder, and a call that trains into it.

    It gives that call the job, completed with what only a cluster can work out. `keep` is that of `publish`.
    """
    output, machine = job.output, job.machine
    announcer = Announcer.of_stage(output, "starting", job.training.iterations)
    with Signals() as signals:
        result = publish_from_cluster(output, "model", machine, client, announcer, keep=keep)
        with ExitStack() as afterwards, result as (folder, connected):
            afterwards.callback(clear_up, checkpoint.folder_for(output))

            def train(completed: Job) -> None:
                if job.origin:
                    completed = replace(completed, origin=job.origin.kept_in(folder / "origin"))
                _persist(connected, completed, folder, signals, announcer, on_iteration)
                remove(folder / "origin")

            fill(connected, folder, train)
            apply_edits(connected, folder, job.edits)
        discard(checkpoint.folder_for(output), "checkpoint")
    model = StoredModel.open(output)
    _log_movement(model)
    _warn_of_outdated_edits(model)
    _warn_of_lost_seeds(model)
    return model


def _persist(
    client: Client, job: Job, folder: UPath, signals: Signals, announcer: Announcer, on_iteration: Listener
) -> None:
    if job.machine.force:
        discard(checkpoint.folder_for(job.output), "checkpoint")
    failures: Counter[int] = Counter()
    distrust_nccl = False
    last_loss: str | None = None
    while True:
        state = checkpoint.latest(job.output, job.identity, job.training.iterations, job.goes_on)
        state = state or State(0, job.priors)
        if last_loss:
            place = f"the checkpoint of iteration {state.iteration:,}" if state.folder else "the start"
            announcer.send("recovering", setback=f"Went back to {place}, because {last_loss}.")
        try:
            with ExitStack() as stack:
                close_abandoned_runs(client)  # Before the survey, which counts free memory.
                pool = survey(client, job.machine, [job.corpus.path, folder])
                team = form_team(client, job, pool, distrust_nccl)
                stack.callback(_close, team, signals)
                if state.folder is not None:
                    fields = {"resumed": state.iteration}
                    logger.info("Resuming from iteration %d.", state.iteration, extra={"fields": fields})
                return Attempt(announcer, job, team, state, signals).complete(folder, on_iteration)
        except Lost as loss:
            signals.obey()
            if client.status != "running":
                raise
            failures[state.iteration] += 1
            if failures[state.iteration] == _MOST_FAILURES:
                raise _giving_up(loss, state.iteration) from None
            if isinstance(loss, ExchangeFailed) and failures[state.iteration] >= _FAILURES_OF_NCCL:
                distrust_nccl = True
            logger.warning("Going back to the last checkpoint, because %s.", loss)
            last_loss = str(loss)


def _close(team: Team, signals: Signals) -> None:
    """Closing a team waits for every worker. After a second signal, the user need not."""

    def close_quietly() -> None:
        with suppress(Exception):  # The client may close first.
            team.close()

    if signals.repeated:
        Thread(target=close_quietly, daemon=True).start()
    else:
        team.close()


def _giving_up(loss: Lost, iteration: int) -> RunError:
    if isinstance(loss, ExchangeFailed):
        problem, advice = "Exchanging counts keeps failing", "Check the network between the workers"
    else:
        problem, advice = "Workers keep dying", "They may be short of memory"
    return RunError(
        f"{problem} after iteration {iteration}; last, {loss}. {advice}: see their logs. "
        "The same command resumes."
    )


def _warn_of_lost_seeds(model: StoredModel) -> None:
    for topic, words in lost_seeds(model).items():
        logger.warning(
            "Topic %d has none of its seed words (%s) among its top %d words, so it may be about something "
            "else. Give it commoner words, or train more topics.",
            topic,
            ", ".join(words),
            SEEDS_WITHIN,
        )


def _warn_of_outdated_edits(model: StoredModel) -> None:
    """Edits go by number, and on very different input a number comes to stand for another theme."""
    edits, moved = model.edits, model.unedited_topics["moved"].fill_null(0).to_numpy()
    edited = {*edits.names, *edits.dropped, *(topic for group in edits.merged for topic in group)}
    if far := sorted(topic for topic in edited if moved[topic] > _MOVED_FAR):
        logger.warning(
            "Topics that were named, merged or dropped now have mostly other words: %s. "
            "Check that their edits still make sense.",
            ", ".join(map(str, far)),
        )


def _log_movement(model: StoredModel) -> None:
    measured = model.topics.select(["topic", "moved"]).drop_null()
    moved = measured["moved"].to_numpy()
    if not len(moved):
        return
    logger.info(
        "Topics moved by %.2f on average, and topic %d furthest, by %.2f (0: not at all, 1: wholly).",
        moved.mean(),
        measured["topic"][moved.argmax()].as_py(),
        moved.max(),
    )
