"""Publishing a trained model: its edits are applied, and its manifest is written once."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._inference.priors.base import DocumentPrior
from gibbsflow._jobs.checkpoint import CheckpointFolder, checkpoint_beside, subtopics_checkpoint_beside
from gibbsflow._jobs.describe import describe_draft, write_spellings
from gibbsflow._jobs.fingerprints import named_fingerprint, unnamed_fingerprint
from gibbsflow._jobs.rewrite import with_edits
from gibbsflow._jobs.subtopics import SubtopicPlan
from gibbsflow._logs import logger
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.manifests import (
    CorpusOrigin,
    Edits,
    ModelManifest,
    Nights,
    RecordedSettings,
    StoredPriors,
    check_recordable,
)
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import Draft, check_output, discard
from gibbsflow._store.swap import remove
from gibbsflow._training.request import Destination, Sampled, SamplerInput
from gibbsflow._training.sample import sample
from gibbsflow._training.seed_words import SEEDS_WITHIN, lost_seeds
from gibbsflow._version import __version__

_SCRATCH = "scratch"
_MOVED_FAR = 0.7
"""The Hellinger distance of two topics that share about half of their words."""


class Lineage(NamedTuple):
    """All that a model's manifest says and the sampler does not know. `ModelManifest` explains the fields."""

    corpus: StoredCorpus
    output: UPath
    settings: RecordedSettings
    identity: str
    started_from: str | None
    overrides_beta: bool
    seeded: dict[str, int]
    names: list[str | None]
    edits: Edits
    merged_from: int | None


class ModelDraft(NamedTuple):
    """A model that is being trained."""

    runtime: Runtime
    lineage: Lineage
    draft: Draft

    @property
    def folder(self) -> UPath:
        return self.draft.folder

    @property
    def keep(self) -> set[str]:
        return self.draft.keep

    @property
    def scratch(self) -> UPath:
        """For files that training needs, and the model does not."""
        return self.folder / _SCRATCH

    def sample(self, job: SamplerInput, mixtures: Sequence[Part], names: list[str | None]) -> Sampled:
        """Sample into this draft, with checkpoints beside the model. --force first discards those."""
        path = checkpoint_beside(self.lineage.output)
        if self.runtime.machine.force:
            discard(path, "checkpoint")
        checkpoints = CheckpointFolder(self.runtime, path, self.lineage.identity, job.config.iterations)
        sampled = sample(self.runtime, job, checkpoints, Destination(self.folder, mixtures, names))
        if self.lineage.settings.get("subtopics"):  # They train next, which may be cut short.
            checkpoints.save(sampled.state.iteration, sampled.state.copy)
        return sampled

    def complete(
        self, sampled: Sampled, prior: DocumentPrior, nights: Nights | None, subtopics: SubtopicPlan
    ) -> None:
        lineage, final, corpus = self.lineage, sampled.state, self.lineage.corpus.manifest
        lineage.corpus.check_unchanged()
        remove(self.scratch)
        names = lineage.names + [None] * (len(final.priors.alpha) - len(lineage.names))  # Nights add topics.
        unnamed = unnamed_fingerprint(lineage.identity, final, sampled.counts_digest)
        manifest = ModelManifest(
            release=__version__,
            fingerprint=named_fingerprint(unnamed, names),
            unnamed_fingerprint=unnamed,
            identity=lineage.identity,
            started_from=lineage.started_from,
            overrides_beta=lineage.overrides_beta,
            seeded=lineage.seeded,
            settings=lineage.settings,
            text=corpus.text,
            corpus=CorpusOrigin(
                path=str(lineage.corpus.path),
                fingerprint=corpus.fingerprint,
                settings=corpus.settings,
                dropped=corpus.dropped,
                warnings=corpus.warnings,
            ),
            date_order=corpus.date_order,
            documents=corpus.documents,
            tokens=corpus.tokens,
            trained_tokens=sampled.tokens,
            words=corpus.words,
            topics=len(names),
            merged_from=lineage.merged_from,
            hardware=sampled.hardware,
            nights=nights,
            source=prior.stored,
            parts=corpus.parts,
            iterations=final.iteration,
            priors=StoredPriors.of(final.priors),
            assignments=list(final.files),
        )
        if subtopics.training.subtopics:
            manifest = subtopics.write(self.runtime, self.folder, manifest)
        client = self.runtime.client()
        manifest = with_edits(client, self.folder, manifest, lineage.edits, prior.topics_by_label)
        write_spellings(client, self.folder, lineage.corpus, manifest)
        before = StoredModel.open(lineage.output) if nights and nights.first_part else None
        describe_draft(client, self.folder, manifest, before)
        self.draft.manifest = manifest


@contextmanager
def drafting_model(runtime: Runtime, lineage: Lineage, keep: Collection[str] = ()) -> Iterator[ModelDraft]:
    """Yield a draft to sample into and to `complete`. It then replaces the model, and the checkpoint goes."""
    output, checkpoint = lineage.output, checkpoint_beside(lineage.output)
    check_recordable(lineage.corpus.path, *lineage.settings.values())
    check_output(checkpoint, "checkpoint")
    with runtime.signals, runtime.progress.stage(output, "starting"):
        with runtime.publish(output, "model", keep) as draft:
            yield ModelDraft(runtime, lineage, draft)
        discard(checkpoint, "checkpoint")
        discard(subtopics_checkpoint_beside(output), "checkpoint")
    model = StoredModel.open(output)
    _log_movement(model)
    _warn_of_outdated_edits(model)
    _warn_of_lost_seeds(model)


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
    merged = (topic for group in edits.merged for topic in group)
    edited = {*edits.names, *edits.generated, *edits.dropped, *merged}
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
