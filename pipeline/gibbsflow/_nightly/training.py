"""A night's training: its documents and some old ones are sampled on top of the counts of all the others."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from distributed import Client
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._nightly import rising
from gibbsflow._nightly.continuation import Continuation
from gibbsflow._nightly.replay import TakenOut, choose_replay, take_out
from gibbsflow._nightly.themes import Theme, find_themes
from gibbsflow._nightly.window import apply_window, day_of, is_due
from gibbsflow._priors.embeddings import Embeddings
from gibbsflow._priors.labels import Labels, labels_of, with_named_topics
from gibbsflow._priors.source import LearnedSource, Source, column_sums
from gibbsflow._priors.stored import source_to_train
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.nightly import Nightly
from gibbsflow._settings.training import Resources, Training
from gibbsflow._steering.seeds import seed_counts, seeded_topics, seeds_by_topic
from gibbsflow._store.cells import as_cells, as_matrix, write_cells
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.files import fingerprint, read_table
from gibbsflow._store.manifests import AssignmentsFile, ModelManifest, Nights, PartAge, RisingTopic, Window
from gibbsflow._store.mapping import TopicMapping
from gibbsflow._store.model import UNEDITED, StoredModel
from gibbsflow._store.swap import files_in, remove, take_files
from gibbsflow._training.job import Job, check_counts
from gibbsflow._training.recipe import Partial, Recipe
from gibbsflow._training.train import Train, publish_model
from gibbsflow_kernels.inference import BURN_IN
from gibbsflow_kernels.layout import MAX_TOPICS
from gibbsflow_kernels.priors import Priors

logger = logging.getLogger("gibbsflow")

_FEWEST_ITERATIONS = 5
_SMOOTHING = 4.0
"""Draws take beta to be at least this over the number of topics."""


def train_night(
    corpus: StoredCorpus,
    before: StoredModel,
    settings: Mapping[str, Any],
    window: Window | None,
    client: Client | None,
) -> StoredModel:
    """`corpus` is that of the model `before`, with tonight's parts after its own."""
    check_counts(corpus)
    night = _Night.after(before, corpus, settings, window)
    return publish_model(night.job(), client, night.fill, keep=night.kept)


@dataclass
class _Night:
    before: StoredModel
    corpus: StoredCorpus
    settings: Mapping[str, Any]
    window: Window | None
    number: int
    parts: list[Part]
    """The corpus's. Those that tonight touches come to know their expired documents."""
    ages: list[PartAge]
    kept: set[str]
    """The files of the model that stay as they are."""

    @classmethod
    def after(
        cls, before: StoredModel, corpus: StoredCorpus, settings: Mapping[str, Any], window: Window | None
    ) -> "_Night":
        nights = before.manifest.nights or Nights(
            count=1, ages=[PartAge(sampled=1)] * len(before.manifest.parts)
        )
        number = nights.count + 1
        ages = nights.ages + [PartAge(sampled=number)] * (len(corpus.parts) - len(nights.ages))
        lasting = "document_topics/", f"{UNEDITED}/document_topics/", "assignments/"
        kept = {name for name in before.manifest.files if name.startswith(lasting)}
        return cls(before, corpus, settings, window, number, list(corpus.parts), ages, kept)

    @property
    def first_new(self) -> int:
        return len(self.before.manifest.parts)

    def job(self) -> Job:
        """The job as far as it is known without reading documents."""
        before, corpus = self.before, self.corpus
        training = Training.take(self.settings).model_copy(update={"topics": before.size})
        window = self.window and self.window.model_dump()
        course = training.iterations, Nightly.take(self.settings).add_topics, window
        return Job(
            corpus=corpus,
            sampled=self.parts[self.first_new :],
            unpublished=corpus.parts[self.first_new :],
            output=before.path,
            training=training,
            resources=Resources.take(self.settings),
            machine=Machine.take(self.settings),
            recipe=Recipe.of(training, corpus.documents, corpus.tokens, corpus.words),
            priors=before.priors,
            origin=None,
            names=before.names,
            edits=before.edits,
            seeded=seeded_topics(before),
            score_all=False,
            identity=fingerprint(before.unnamed_fingerprint, corpus.manifest.fingerprint, course),
            started_from=before.manifest.started_from,
            there=before,
            goes_on=False,
            trained=False,
        )

    def fill(self, client: Client, folder: UPath, train: Train) -> None:
        scratch = folder / "night"
        expiring, replayed = self._choose_documents(client)
        themes = self._find_themes(client)
        shape = self.corpus.words, self.before.size + len(themes)
        old = self.parts[: self.first_new]
        taken = take_out(client, self.before, old, set(replayed), set(expiring), shape, scratch)
        train(self._completed(self.job(), replayed, themes, taken, scratch))

        take_files(scratch, folder, [name for name in files_in(scratch) if name.startswith("assignments/")])
        remove(scratch)
        self.kept -= {file.name for file in taken.superseded}
        self._write_manifest(client, folder, taken)

    def _choose_documents(self, client: Client) -> tuple[list[int], list[int]]:
        """The places of the old parts that lose documents to the window, and of those that are replayed."""
        parts, ages, window = self.parts, self.ages, self.window
        due = [place for place, age in enumerate(ages) if window and is_due(age, window)]
        if window:
            apply_window(client, parts, ages, due, window)
            logger.info("The window starts on %s.", day_of(window.start))
        live = [part for part, age in zip(parts, ages, strict=True) if not age.expired]
        if not any(part.tokens for part in live):
            raise InputError("No document in the window has any words. Give a longer --window.")
        new_tokens = sum(part.tokens for part in live if part.first >= self.before.manifest.documents)
        replayed = choose_replay(parts, ages[: self.first_new], new_tokens)
        if window:  # What expired on earlier nights must stay out of a replay.
            apply_window(client, parts, ages, sorted(set(replayed) - set(due)), window)
        for place in replayed:
            ages[place] = ages[place].model_copy(update={"sampled": self.number})
        return [
            place for place in due if place < self.first_new and parts[place].expired is not None
        ], replayed

    def _find_themes(self, client: Client) -> list[Theme]:
        live = [place for place, age in enumerate(self.ages) if not age.expired]
        old = [self.parts[place] for place in live if place < self.first_new]
        new = [self.parts[place] for place in live if place >= self.first_new]
        most = min(Nightly.take(self.settings).add_topics, MAX_TOPICS - self.before.size)
        return find_themes(client, self.before, new, old, self.corpus.words, most)

    def _completed(
        self, job: Job, replayed: list[int], themes: list[Theme], taken: TakenOut, scratch: UPath
    ) -> Job:
        before, (words, topics) = self.before, taken.expired.shape
        sampled = [self.parts[place] for place in replayed] + self.parts[self.first_new :]
        documents, tokens = (sum(getattr(part, size) for part in sampled) for size in ("documents", "tokens"))
        new_tokens = sum(part.tokens for part in job.unpublished)
        iterations = _iterations(job.training.iterations, new_tokens / tokens)
        training = job.training.model_copy(update={"topics": topics, "iterations": iterations})
        logger.info(
            "Night %d: sampling %s new and %s earlier tokens, %d times.",
            self.number,
            f"{new_tokens:,}",
            f"{tokens - new_tokens:,}",
            iterations,
        )

        alpha = np.append(before.priors.alpha, [np.median(before.priors.alpha)] * len(themes))
        priors = Priors(alpha, before.priors.beta)
        if source := self._source(sampled):
            weights = source.first_weights(alpha)
            if isinstance(source, LearnedSource):
                weights[:, : before.size] = before.priors.weights
            if isinstance(source, Embeddings) and themes:
                weights[:, before.size :] = source.weights_for(self._centroids(source, themes))
            priors = source.with_weights(priors, weights)
        partial = Partial(tokens / (tokens + self._standing_tokens(taken)), priors, _SMOOTHING / topics)
        seeds = seed_counts(self.corpus, seeds_by_topic(training.seed_words, job.seeded), topics)
        founding = _as_columns(themes, words, topics)
        if themes:  # Without these, the large topics would take a theme's everyday words and its documents.
            seeds = as_cells(founding + as_matrix(seeds, topics) if seeds else founding)
        recipe = replace(Recipe.of(training, documents, tokens, words, seeds, source), partial=partial)

        paths = scratch / "expired.parquet", scratch / "replayed.parquet"
        for path, counts in zip(paths, (taken.expired, taken.replayed), strict=True):
            write_cells(path, as_cells(counts))
        rows = np.minimum(np.arange(words), before.manifest.words)
        origin = Continuation(before, rows, partial.smoothed(priors), *paths, founding)
        names = job.names + [None] * len(themes)
        return replace(
            job, sampled=sampled, training=training, recipe=recipe, priors=priors, origin=origin, names=names
        )

    def _source(self, sampled: list[Part]) -> Source | None:
        """A label that is new takes the topic that has been given its name."""
        source = source_to_train(self.before, self.corpus)
        if not isinstance(source, Labels):
            return source
        labels = labels_of(sampled, source.stored.column).names
        topics = with_named_topics(source.stored.topics, labels, self.before.names)
        return Labels(source.stored.model_copy(update={"topics": topics}))

    def _centroids(self, source: Embeddings, themes: list[Theme]) -> np.ndarray:
        """A night moves weights only by its share of the tokens, so an added topic's must start right."""
        vectors: list[list[np.ndarray]] = [[] for _ in themes]
        for part in self.parts[self.first_new :]:
            numbers = part.first + np.arange(part.documents)
            for theme, found in zip(themes, vectors, strict=True):
                if (is_member := np.isin(numbers, theme.documents)).any():
                    members = read_part(part, list(source.columns)).filter(is_member)
                    found.append(source.features(members).values)
        return np.array([column_sums(np.concatenate(found)) for found in vectors])

    def _standing_tokens(self, taken: TakenOut) -> int:
        return self.before.manifest.trained_tokens - int(taken.expired.sum() + taken.replayed.sum())

    def _write_manifest(self, client: Client, folder: UPath, taken: TakenOut) -> None:
        """Training wrote it as if the sampled documents were all that there is."""
        before, manifest = self.before.manifest, ModelManifest.read(folder)
        trained_tokens = manifest.trained_tokens + self._standing_tokens(taken)
        untouched: set[AssignmentsFile] = set(before.assignments) - set(taken.superseded)
        addition = self.corpus.manifest.addition if self.first_new < len(self.parts) else None
        nights = Nights(
            count=self.number,
            previous=self.before.unnamed_fingerprint,
            first_part=self.first_new,
            ages=self.ages,
            window=self.window,
            added_topics=list(range(before.topics, manifest.topics)),
            rising=self._find_rising(client, folder, manifest.topics, trained_tokens, taken),
            new_words=addition.new_words if addition else [],
        )
        given = Training.take(self.settings).model_dump(include={"iterations", "stop_early"})
        changes = {
            "nights": nights,
            "assignments": sorted([*untouched, *taken.rewritten, *manifest.assignments]),
            "trained_tokens": trained_tokens,
            "settings": before.settings | given,
            "overrides_beta": before.overrides_beta,
        }
        manifest.model_copy(update=changes).write(folder)

    def _find_rising(
        self, client: Client, folder: UPath, topics: int, trained_tokens: int, taken: TakenOut
    ) -> list[RisingTopic]:
        def tally(model: UPath, parts: list[Part], size: int) -> rising.Tally:
            return rising.tally_of(
                client, [model / "document_topics" / part.path.name for part in parts], size
            )

        before = self.before
        if rising.FILE in before.manifest.files:
            past = rising.read_tallies(before.path)
        else:
            past = [tally(before.unedited_folder, self.parts[: self.first_new], before.size)]
        tonight = [tally(folder, new, topics)] if (new := self.parts[self.first_new :]) else []
        rising.write_tallies(folder, past + tonight)
        if not tonight:
            return []
        gained = read_table(folder / "topics.parquet")["share"].to_numpy() * trained_tokens
        gained += taken.expired.sum(axis=0)
        gained[: before.size] -= before.unedited_topics["share"].to_numpy() * before.manifest.trained_tokens
        mapping = TopicMapping(before.edits, topics)
        drift = rising.drift_of(gained, tonight[0], taken.replayed.sum())
        edited_past = [night.edited(mapping) for night in past]
        return rising.find_rising(tonight[0].edited(mapping), edited_past, mapping.summed(drift))


def _iterations(asked: int, new_share: float) -> int:
    """As many draws as the new tokens alone would have had, so a night costs the same whatever it replays."""
    return max(math.ceil((asked + BURN_IN) * new_share) - BURN_IN, min(asked, _FEWEST_ITERATIONS))


def _as_columns(themes: list[Theme], words: int, topics: int) -> csr_array:
    """(words, topics), with the themes in the last columns."""
    last = csr_array(np.array([theme.counts for theme in themes], np.int64).reshape(len(themes), words).T)
    return csr_array((last.data, last.indices + topics - len(themes), last.indptr), (words, topics))
