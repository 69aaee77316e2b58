"""Draws from the posterior: a finished model's chain goes on, and its state is saved now and then."""

import tempfile
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._cluster.residents import Lost, close_abandoned_runs
from gibbsflow._cluster.survey import check_paths, survey
from gibbsflow._errors import InputError, RunError
from gibbsflow._priors.labels import Labels
from gibbsflow._priors.stored import source_to_train
from gibbsflow._progress import progress
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources, Training
from gibbsflow._steering.seeds import seed_counts, seeded_topics, seeds_by_topic
from gibbsflow._store.corpus import Part, StoredCorpus, read_part_words
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import State, read_assignments
from gibbsflow._store.swap import remove
from gibbsflow._training.anchors import with_anchors
from gibbsflow._training.choice import form_team
from gibbsflow._training.history import History
from gibbsflow._training.job import Job
from gibbsflow._training.recipe import CHECK_EVERY, Recipe

_SPACING = CHECK_EVERY
"""Iterations between draws. The priors are learned at least as often, so each draw has its own."""

# Training sees some counts late. In a small corpus of short documents, that makes the learned alpha too small
# and effects some 7% too large. So there one worker goes on in finer waves, and first lets the priors settle.
_SMALL_TOKENS = 1 << 20
_FINE_WAVES, _FINE_LEARN_EVERY, _SETTLING = 16, 2, 50


def draws_along_chain(
    client: Client, machine: Machine, model: StoredModel, corpus: StoredCorpus, count: int, together: int
) -> Generator[list[State], None, None]:
    """Yield `count` states, so many `together`. Their files last until the next are asked for."""
    state, history = model.state, History(None)
    is_small = corpus.tokens < _SMALL_TOKENS
    first = state.iteration + (_SETTLING if is_small else 0)
    job = _continuing(client, machine, model, corpus, first + count * _SPACING)
    if is_small:
        recipe = replace(job.recipe, waves=_FINE_WAVES, learn_every=_FINE_LEARN_EVERY)
        job = replace(job, recipe=recipe, machine=machine.model_copy(update={"workers": 1}))
    close_abandoned_runs(client)
    pool = survey(client, machine, [model.path, corpus.path])
    try:
        with (
            _scratch(client, model) as folder,
            closing(form_team(client, job, pool, distrust_nccl=False)) as team,
            progress(job.training.iterations, state.iteration) as show,
        ):
            tokens = team.start(state)
            draws: list[State] = []
            for number in range(1, count + 1):
                for reports in team.iterate(first + number * _SPACING, carry_on=lambda: True):
                    row = history.add(reports, tokens)
                    show(row["iteration"], row["tokens_per_second"], row["log_likelihood"])
                draws.append(team.save(folder / str(len(draws))))
                if len(draws) == together or number == count:
                    yield draws
                    draws = []
    except Lost as loss:
        raise RunError(f"Sampling stopped, because {loss}. Run the command again.") from None


def _continuing(client: Client, machine: Machine, model: StoredModel, corpus: StoredCorpus, last: int) -> Job:
    """The job that trains the model up to iteration `last`. It has nothing to publish."""
    training = Training.take(model.manifest.settings | {"topics": model.size, "iterations": last})
    seeded, source, parts = seeded_topics(model), source_to_train(model, corpus), corpus.parts
    seeds = seed_counts(corpus, seeds_by_topic(training.seed_words, seeded), model.size)
    if isinstance(source, Labels):
        seeds = with_anchors(seeds, source, corpus, training)
    if model.manifest.nights and model.manifest.nights.window:
        parts = map_partitions(client, mark_expired, [(part, corpus.words, model.state) for part in parts])
    return Job(
        corpus=corpus,
        sampled=parts,
        unpublished=[],
        output=model.path,
        training=training,
        resources=Resources.take({}),
        machine=machine,
        recipe=Recipe.of(training, corpus.documents, corpus.tokens, corpus.words, seeds, source),
        priors=model.priors,
        origin=None,
        names=model.names,
        edits=model.edits,
        seeded=seeded,
        score_all=False,
        identity=model.manifest.identity,
        started_from=model.manifest.started_from,
        there=model,
        goes_on=True,
        trained=False,
    )


def mark_expired(part: Part, words: int, state: State) -> Part:
    """The documents that have left a window are those without topics."""
    lengths, _ = read_part_words(part, words)
    return part._replace(expired=~read_assignments(state, part.first, lengths, held_out=True).trained)


@contextmanager
def _scratch(client: Client, model: StoredModel) -> Iterator[UPath]:
    """A temporary folder of this machine if the workers can see it, and otherwise one beside the model."""
    with tempfile.TemporaryDirectory(prefix="gibbsflow-draws-") as local:
        folder = UPath(local)
        try:
            check_paths(client, [folder])
        except InputError:
            folder = model.path.with_name(f".{model.path.name}.draws-{uuid.uuid4().hex}")
        try:
            yield folder
        finally:
            remove(folder)
