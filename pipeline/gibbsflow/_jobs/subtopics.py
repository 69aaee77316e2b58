"""`--subtopics`: train the children of a draft's topics, and give its rows their weights for them."""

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
from gibbsflow._store.manifests import Edits, ModelManifest, Nights, StoredPriors, Subtopics
from gibbsflow._store.mixtures import write_rows
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import discard
from gibbsflow._store.state import State, write_link
from gibbsflow._store.swap import copy_files, remove
from gibbsflow._training.config import OnlineUpdate, SamplerConfig
from gibbsflow._training.request import Destination, SamplerInput
from gibbsflow._training.sample import sample
from gibbsflow._training.subtopics import (
    EarlierChildren,
    count_children,
    shared_out,
    write_pieces,
)
from gibbsflow._training.warm_start import WarmStart
from gibbsflow_kernels.layout import MAX_TOPICS
from gibbsflow_kernels.priors import Priors

_FIRST_ALPHA = 0.1
_SMOOTHING = 4.0
"""A night's draws take beta to be at least this over the number of sub-topics."""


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


@dataclass(frozen=True)
class SubtopicPlan:
    corpus: StoredCorpus
    output: UPath
    training: Training
    resources: Resources
    earlier: _Earlier | None = None
    """The sub-topics that go on, with their numbers and their names."""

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
        first = night.first_part if (night := self._night(manifest)) else 0
        calls = [(part, folder / "document_topics" / part.path.name) for part in self.corpus.parts[first:]]
        if calls:
            map_with_model(runtime, model, write_subtopic_weights, calls, [self.corpus.path])
        remove(scratch)
        return manifest

    def _train(self, runtime: Runtime, folder: UPath, manifest: ModelManifest, scratch: UPath) -> Subtopics:
        """Write the sub-topics' counts to `folder`. A night takes only the parts that it has sampled."""
        corpus, earlier, night = self.corpus, self.earlier, self._night(manifest)
        parts = corpus.parts
        if night:
            parts = [part for part, age in zip(parts, night.ages, strict=True) if age.sampled == night.count]
        client, state = runtime.client(corpus.path, folder), State.stored_in(folder, manifest)
        pieces = write_pieces(client, parts, state, corpus.words, scratch / "pieces")
        counts = as_matrix(read_cells(folder / "word_topic.parquet", corpus.words), manifest.topics)
        children, priors = self._children(counts.sum(axis=0, dtype=np.int64))
        size, start = len(children.parents), None
        course = size, manifest.settings["iterations"], earlier.stored.fingerprint if earlier else None
        identity = fingerprint(manifest.unnamed_fingerprint, course)
        if earlier:
            frozen = shared_out(counts - pieces.counts, earlier.counts, children.parents)
            write_cells(folder / subtopics.CELLS, as_cells(frozen))
            write_cells(scratch / "earlier.parquet", as_cells(earlier.counts))
            paths = scratch / "earlier.parquet", folder / subtopics.CELLS
            start = EarlierChildren(earlier.start.model, earlier.start.rows, priors, *paths)
        if pieces.parts:  # A night may have no token to sample.
            config = self._config(manifest, pieces.parts, children, priors)
            job = SamplerInput(corpus, pieces.parts, config, State(0, priors), self.resources, start)
            priors = self._sample(runtime, job, identity, scratch / "sampled")
            cells = read_cells(scratch / "sampled" / "word_topic.parquet", corpus.words)
            write_cells(folder / subtopics.CELLS, cells)
        return Subtopics(
            fingerprint=identity,
            origin=earlier.stored.origin if earlier else identity,
            parents=children.parents.tolist(),
            priors=StoredPriors.of(Priors(priors.alpha, priors.beta)),
            edits=earlier.stored.edits if earlier else Edits(),
        )

    def _night(self, manifest: ModelManifest) -> Nights | None:
        """None unless the sub-topics go on from those of the night before."""
        return manifest.nights if self.earlier and manifest.nights and manifest.nights.count > 1 else None

    def _config(
        self, manifest: ModelManifest, pieces: list[Part], children: Children, priors: Priors
    ) -> SamplerConfig:
        documents, tokens = sum(part.documents for part in pieces), sum(part.tokens for part in pieces)
        size, iterations, online = len(children.parents), manifest.settings["iterations"], None
        if self._night(manifest):
            iterations = manifest.iterations
            online = OnlineUpdate(tokens / manifest.trained_tokens, priors, _SMOOTHING / size)
        own = {"topics": size, "iterations": iterations, "held_out": 0, "stop_early": False}
        training = self.training.model_copy(update=own)
        return SamplerConfig.of(training, documents, tokens, self.corpus.words, prior=children, online=online)

    def _sample(self, runtime: Runtime, job: SamplerInput, identity: str, folder: UPath) -> Priors:
        logger.info("Training %s sub-topics.", f"{job.config.topics:,}")
        path = subtopics_checkpoint_beside(self.output)
        if runtime.machine.force:
            discard(path, "checkpoint")
        checkpoints = CheckpointFolder(runtime, path, identity, job.config.iterations)
        destination = Destination(folder, [], [None] * job.config.topics)
        return sample(runtime, job, checkpoints, destination).state.priors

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
