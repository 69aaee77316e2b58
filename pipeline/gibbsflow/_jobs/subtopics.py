"""`--subtopics`: train the children of a draft's topics, and give its rows their weights for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.children import Children
from gibbsflow._inference.worker_model import WorkerModel, map_with_model
from gibbsflow._jobs.checkpoint import CheckpointFolder, subtopics_checkpoint_beside
from gibbsflow._logs import logger
from gibbsflow._settings.job import JobSettings
from gibbsflow._settings.training import Resources, Training
from gibbsflow._store import subtopics
from gibbsflow._store.cells import as_cells, as_matrix, read_cells, write_cells
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.files import fingerprint, kept_columns, read_table
from gibbsflow._store.manifests import Edits, ModelManifest, StoredPriors, Subtopics
from gibbsflow._store.mixtures import write_rows
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import discard
from gibbsflow._store.state import State, write_link
from gibbsflow._store.swap import copy_files, remove
from gibbsflow._training.config import NIGHT_SMOOTHING, OnlineUpdate, SamplerConfig
from gibbsflow._training.replay import TakenOut
from gibbsflow._training.request import Destination, SamplerInput
from gibbsflow._training.sample import sample
from gibbsflow._training.subtopics import Cutting, EarlierChildren, count_children
from gibbsflow._training.warm_start import WarmStart, left_over
from gibbsflow_kernels.layout import MAX_TOPICS
from gibbsflow_kernels.priors import Priors

_FIRST_ALPHA = 0.1


def check_subtopics(corpus: StoredCorpus, topics: int, each: int) -> None:
    """Refuse before any training what would fail after it."""
    if topics * each > MAX_TOPICS:
        raise InputError(
            f"{topics:,} topics with {each:,} sub-topics each make {topics * each:,}, and a model can have "
            f"at most {MAX_TOPICS:,}.",
            setting="subtopics",
        )
    if each and (taken := [name for name in kept_columns(corpus.parts[0].path) if name in subtopics.COLUMNS]):
        raise InputError(
            f"Cannot keep a column named {taken[0]!r}: a model with sub-topics adds its own.",
            f"Keep it as --keep-column kept_{taken[0]}.",
        )


class _Earlier(NamedTuple):
    start: WarmStart
    stored: Subtopics
    counts: csr_array
    """(the corpus's words, sub-topics)"""


class SubtopicNight(NamedTuple):
    """A night treats the sub-topics as it does the topics."""

    sampled: Sequence[Part]
    new: Sequence[Part]
    taken: TakenOut


@dataclass(frozen=True)
class SubtopicPlan:
    corpus: StoredCorpus
    output: UPath
    training: Training
    resources: Resources
    earlier: _Earlier | None = None
    """The sub-topics that go on, with their numbers and their names."""
    night: SubtopicNight | None = None

    @classmethod
    def of(
        cls, corpus: StoredCorpus, output: UPath, settings: JobSettings, start: WarmStart | None = None
    ) -> Self:
        """The sub-topics of `start` are read now, as its model may be replaced while the topics train."""
        earlier = None
        if start and (stored := start.model.manifest.subtopics):
            cells = start.model.subtopic_cells
            padded = as_matrix(cells._replace(lengths=np.append(cells.lengths, 0)), len(stored.parents))
            earlier = _Earlier(start, stored, padded[start.rows].astype(np.int64))
        return cls(corpus, output, settings.training, settings.resources, earlier)

    def write(self, runtime: Runtime, folder: UPath, manifest: ModelManifest) -> ModelManifest:
        """Add the sub-topics to the unedited tables in `folder`, and return the manifest with them."""
        scratch = folder / "scratch"
        manifest = manifest.model_copy(update={"subtopics": self._train(runtime, folder, manifest, scratch)})
        # Workers load a model that has a manifest, which a draft gets only as it is published.
        model = StoredModel(scratch / "model", manifest)
        copy_files(folder, model.path, ["word_topic.parquet", subtopics.CELLS, "vocabulary.parquet"])
        write_link(model.path, State.stored_in(folder, manifest).priors)
        manifest.write(model.path)
        parts = self.night.new if self.night else self.corpus.parts
        calls = [(part, folder / "document_topics" / part.path.name) for part in parts]
        if calls:
            map_with_model(runtime, model, write_subtopic_weights, calls, [self.corpus.path])
        remove(scratch)
        return manifest

    def _train(self, runtime: Runtime, folder: UPath, manifest: ModelManifest, scratch: UPath) -> Subtopics:
        """Write the sub-topics' counts and assignments to `folder`."""
        corpus, earlier, client = self.corpus, self.earlier, runtime.client(self.corpus.path, folder)
        parts = self.night.sampled if self.night else corpus.parts
        cutting = Cutting(State.stored_in(folder, manifest), corpus.words)
        pieces = cutting.cut(client, parts, scratch / "pieces")
        counts = as_matrix(read_cells(folder / "word_topic.parquet", corpus.words), manifest.topics)
        children, priors = self._children(counts.sum(axis=0, dtype=np.int64))
        course = len(priors.alpha), manifest.settings["iterations"], earlier and earlier.stored.fingerprint
        identity = fingerprint(manifest.unnamed_fingerprint, course)
        start, state = self._start(priors, scratch), State(0, priors, scratch)
        counted = start.frozen if start else None
        if filled := [each for each in pieces if each.tokens]:  # A night may have no token to sample.
            config = self._config(manifest, filled, children, priors)
            job = SamplerInput(corpus, filled, config, State(0, priors), self.resources, start)
            state = self._sample(runtime, job, identity, scratch / "sampled")
            counted = scratch / "sampled" / "word_topic.parquet"
        assert counted is not None
        write_cells(folder / subtopics.CELLS, read_cells(counted, corpus.words))
        files = cutting.join(client, parts, pieces, state, folder / subtopics.STATE)
        if earlier and self.night:
            files += self.night.taken.remaining(earlier.stored.assignments)
        return Subtopics(
            fingerprint=identity,
            origin=earlier.stored.origin if earlier else identity,
            parents=children.parents.tolist(),
            priors=StoredPriors.of(Priors(state.priors.alpha, state.priors.beta)),
            assignments=sorted(files),
            edits=earlier.stored.edits if earlier else Edits(),
        )

    def _start(self, priors: Priors, scratch: UPath) -> EarlierChildren | None:
        if self.earlier is None:
            return None
        start, _, counts = self.earlier
        taken = self.night.taken.expired + self.night.taken.replayed if self.night else counts
        paths = scratch / "earlier.parquet", scratch / "frozen.parquet"
        for path, each in zip(paths, (counts, left_over(counts, taken, start.model)), strict=True):
            write_cells(path, as_cells(each))
        return EarlierChildren(start.model, start.rows, priors, *paths)

    def _config(
        self, manifest: ModelManifest, pieces: list[Part], children: Children, priors: Priors
    ) -> SamplerConfig:
        documents, tokens = sum(part.documents for part in pieces), sum(part.tokens for part in pieces)
        size, iterations, online = len(children.parents), manifest.settings["iterations"], None
        if self.night:
            iterations = manifest.iterations
            online = OnlineUpdate(tokens / manifest.trained_tokens, priors, NIGHT_SMOOTHING / size)
        own = {"topics": size, "iterations": iterations, "held_out": 0, "stop_early": False}
        training = self.training.model_copy(update=own)
        return SamplerConfig.of(training, documents, tokens, self.corpus.words, prior=children, online=online)

    def _sample(self, runtime: Runtime, job: SamplerInput, identity: str, folder: UPath) -> State:
        logger.info("Training %s sub-topics.", f"{job.config.topics:,}")
        path = subtopics_checkpoint_beside(self.output)
        if runtime.machine.force:
            discard(path, "checkpoint")
        checkpoints = CheckpointFolder(runtime, path, identity, job.config.iterations)
        destination = Destination(folder, [], [None] * job.config.topics)
        final = sample(runtime, job, checkpoints, destination).state
        checkpoints.save(final.iteration, final.copy)  # The rows' weights come next, and can take long.
        return final

    def _children(self, tokens: np.ndarray) -> tuple[Children, Priors]:
        """For topics with so many tokens. One that a night has added gets its children after the others."""
        counts, alpha, beta = count_children(tokens, self.training.subtopics), [], self.training.beta
        if self.earlier:
            stored = self.earlier.stored
            kept = np.bincount(stored.parents)
            counts[: len(kept)], alpha, beta = kept, stored.priors.alpha, stored.priors.beta
        if counts.sum() > MAX_TOPICS:
            raise InputError(
                f"The added topics would make over {MAX_TOPICS:,} sub-topics.", setting="add_topics"
            )
        children = Children(np.repeat(np.arange(len(tokens)), counts).tolist())
        return children, children.priors(alpha + [_FIRST_ALPHA] * (counts.sum() - len(alpha)), beta)


def write_subtopic_weights(loaded: WorkerModel, part: Part, path: UPath) -> None:
    words = read_part(part, ["words"])["words"]
    write_rows(path, loaded.with_subtopics(read_table(path), words, part.path))
