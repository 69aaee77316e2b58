"""Draws from the posterior: a finished model's chain goes on, and its state is saved now and then."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import Run
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._logs import logger
from gibbsflow._settings.training import Resources, Training
from gibbsflow._store.corpus import Part, StoredCorpus, read_part_words
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import State, read_assignments
from gibbsflow._store.swap import remove
from gibbsflow._training.config import CHECK_EVERY, SamplerConfig
from gibbsflow._training.request import Destination, SamplerInput
from gibbsflow._training.sample import sample
from gibbsflow._training.seed_words import seed_counts

_SPACING = CHECK_EVERY
"""Iterations between draws. The priors are learned at least as often, so each draw has its own."""

UseDraws = Callable[[list[State], bool], None]
"""Takes some draws, whose files last until it returns, and whether they are the last ones."""


def draw_from_posterior(
    runtime: Runtime, model: StoredModel, corpus: StoredCorpus, count: int, together: int, use: UseDraws
) -> None:
    """Make `count` draws, and `use` them, so many `together`."""
    trained = model.manifest.iterations
    iterations = range(trained + _SPACING, trained + (count + 1) * _SPACING, _SPACING)
    job = _continuing(runtime, model, corpus, iterations[-1])
    logger.info("Making %d draws, in iterations beyond the model's last. The model stays as it is.", count)
    with _scratch(runtime, model) as folder:
        draws = _Draws(folder, iterations, together, use)
        last = sample(runtime, job, draws, Destination(folder / "last", [], model.names)).state
        draws.save(last.iteration, last.move)


class _Draws:
    """The draws are the run's checkpoints, so it goes back to the latest if a worker dies."""

    def __init__(self, folder: UPath, iterations: range, together: int, use: UseDraws) -> None:
        self._folder, self._due, self._together, self._use = folder, iterations, together, use
        self._unused: list[State] = []
        self._used: list[State] = []

    def latest(self) -> State | None:
        return next(reversed(self._used + self._unused), None)

    def save(self, iteration: int, write: Callable[[UPath], State]) -> None:
        if iteration not in self._due[:1]:
            return
        remove(folder := self._folder / str(iteration))  # A failed attempt may have begun to write it.
        self._unused.append(write(folder))
        self._due = self._due[1:]
        while self._used:
            remove(self._folder / str(self._used.pop().iteration))
        if len(self._unused) == self._together or not self._due:
            self._use(self._unused, not self._due)
            self._used, self._unused = self._unused, []


def _continuing(runtime: Runtime, model: StoredModel, corpus: StoredCorpus, last: int) -> SamplerInput:
    """The model's own chain, up to iteration `last`."""
    client = runtime.client(model.path, corpus.path)
    training = Training.take(model.manifest.settings | {"topics": model.size})
    prior, parts = prior_of(model).for_corpus(corpus), corpus.parts
    seeds = prior.pseudo_counts(
        client, Run(corpus, training), seed_counts(corpus, training, model.manifest.seeded)
    )
    if model.window:
        parts = map_partitions(client, mark_expired, [(part, corpus.words, model.state) for part in parts])
    sizes = corpus.documents, corpus.tokens, corpus.words
    config = SamplerConfig.of(training, *sizes, prior=prior, seeds=seeds, iterations=last, stop_early=False)
    resources = Resources(checkpoint_every=_SPACING)
    return SamplerInput(corpus, parts, config, model.state, resources, is_for_draws=True)


def mark_expired(part: Part, words: int, state: State) -> Part:
    """The documents that have left a window are those without topics."""
    lengths, _ = read_part_words(part, words)
    return part._replace(expired=~read_assignments(state, part.first, lengths, held_out=True).trained)


@contextmanager
def _scratch(runtime: Runtime, model: StoredModel) -> Iterator[UPath]:
    """A temporary folder of this machine if the workers can see it, and otherwise one beside the model."""
    with tempfile.TemporaryDirectory(prefix="gibbsflow-draws-") as local:
        folder = UPath(local)
        try:
            runtime.client(folder)
        except InputError:
            folder = model.path.with_name(f".{model.path.name}.draws-{uuid.uuid4().hex}")
        try:
            yield folder
        finally:
            remove(folder)
