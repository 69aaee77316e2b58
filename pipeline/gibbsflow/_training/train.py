"""A corpus to a model: choose the workers, go on from any checkpoint, iterate, and write the results."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from distributed import Client
from upath import UPath

import gibbsflow
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.survey import survey
from gibbsflow._corpus.corpus import Corpus
from gibbsflow._errors import RunError
from gibbsflow._model.model import Model
from gibbsflow._settings.base import check
from gibbsflow._settings.job import TRAIN_GROUPS
from gibbsflow._settings.machine import Machine
from gibbsflow._storage.files import Location, locate, write_manifest
from gibbsflow._storage.publish import discard, publish
from gibbsflow._storage.swap import remove
from gibbsflow._training import checkpoint
from gibbsflow._training.capacity import assign
from gibbsflow._training.history import Announcer, History, Row
from gibbsflow._training.job import Job, plan
from gibbsflow._training.loop import iterate
from gibbsflow._training.seats import Lost
from gibbsflow._training.team import Team

logger = logging.getLogger("gibbsflow")

_LOSSES_WITHOUT_PROGRESS = 5

Listener = Callable[[Row], None] | None


def train(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> Model:
    """Train a model on `corpus` and write it to `output`, unless the one there is already up to date.

    `settings` are the flags of `gibbsflow train`, with underscores. An interrupted run resumes from its
    checkpoint, and a finished one goes on if it is asked for more iterations. Without a `client`, a local
    cluster lasts for the call.
    """
    check(settings, *TRAIN_GROUPS, Machine)
    return run_training(
        Corpus(corpus.path if isinstance(corpus, Corpus) else corpus), locate(output), settings, client
    )


def run_training(
    corpus: Corpus,
    output: UPath,
    settings: Mapping[str, Any],
    client: Client | None = None,
    *,
    on_iteration: Listener = None,
) -> Model:
    """`on_iteration` gets each row of the history, whose log-likelihood then covers every token."""
    job = plan(corpus, output, settings, score_all=on_iteration is not None)
    if job.current:
        logger.info("The model at %s is up to date.", output)
        return Model(output)
    with publish(output, "model") as folder, connect(job.machine, client) as connected:
        if job.machine.force:
            discard(checkpoint.folder_for(output), "checkpoint")
        losses: Counter[int] = Counter()
        while True:
            state = checkpoint.latest(output, job.identity, job.training.iterations, not job.machine.force)
            state = state or checkpoint.State(0, job.priors)
            try:
                _attempt(connected, job, state, folder, on_iteration)
                break
            except Lost as loss:
                losses[state.iteration] += 1
                if losses[state.iteration] > _LOSSES_WITHOUT_PROGRESS:
                    raise RunError(
                        f"Workers keep dying after iteration {state.iteration}; last, {loss}. They may be "
                        "short of memory: see their logs. The same command resumes."
                    ) from None
                logger.warning("Going back to the last checkpoint, because %s.", loss)
    discard(checkpoint.folder_for(output), "checkpoint")
    return _described(Model(output), job)


def _attempt(
    client: Client, job: Job, state: checkpoint.State, folder: UPath, on_iteration: Listener
) -> None:
    """Train from `state` to the end on the workers that there are now, and fill `folder`."""
    corpus, recipe, vocabulary = job.corpus, job.recipe, job.corpus.vocabulary
    crew = survey(client, job.machine, [corpus.path, folder, *(recipe.origin or ())])
    members = assign(
        crew, recipe, vocabulary["count"].to_numpy(), job.machine.workers, job.resources.gpu_memory
    )
    if state.folder is not None:
        logger.info(
            "Resuming from iteration %d.", state.iteration, extra={"fields": {"resumed": state.iteration}}
        )
    history, words = History(state.folder), vocabulary["word"]
    with Team(client, recipe, members) as team:
        team.start(state)
        facts = {"run": job.identity, "model": str(job.output), "iterations": recipe.iterations}
        announcer = Announcer(client, team, facts, lambda ids: words.take(np.array(ids, int)).to_pylist())
        status = "stopped"
        try:
            iterate(job, team, history, announcer, on_iteration)
            status = "finished"
        finally:
            announcer.send(status)
        remove(folder / "assignments")  # An attempt on other workers may have cut them differently.
        final = team.save(folder)
        team.write_results(corpus.path, folder, job.names)
    history.write(folder)
    manifest = {
        "release": gibbsflow.__version__,
        "fingerprint": job.fingerprint,
        "identity": job.identity,
        "started_from": job.started_from,
        "settings": job.training.model_dump(mode="json"),
        "text": corpus._manifest["text"],
        "corpus": {"path": str(corpus.path)}
        | {key: corpus._manifest.get(key) for key in ("fingerprint", "settings", "dropped")},
        "documents": recipe.documents,
        "tokens": recipe.tokens,
        "trained_tokens": team.tokens,
        "words": recipe.words,
        "topics": recipe.topics,
        "hardware": {
            "device": crew.device,
            "workers": [{"name": each.hardware, "threads": each.threads} for each in team.workers],
        },
        "parts": corpus._manifest["parts"],
    }
    write_manifest(folder, "model", manifest | final.fields())


def _described(model: Model, job: Job) -> Model:
    if job.recipe.origin:
        moved = model.topics["moved"].to_numpy()
        logger.info(
            "Topics moved by %.2f on average, and topic %d furthest, by %.2f (0: not at all, 1: wholly).",
            moved.mean(),
            moved.argmax(),
            moved.max(),
        )
    return model
