"""Planning to train: whether the model is current, goes on, or starts afresh, and what it inherits."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import DocumentPrior, Run
from gibbsflow._inference.priors.kinds import (
    fit_prior,
    prior_columns,
    prior_from,
    prior_of,
    with_corpus_vectors,
)
from gibbsflow._jobs.checkpoint import checkpointed_identity
from gibbsflow._jobs.fingerprints import chain_identity, chain_settings, overrides_beta
from gibbsflow._jobs.losses import chosen_names, discards_subtopics
from gibbsflow._jobs.publish import Lineage
from gibbsflow._locations import locate
from gibbsflow._logs import logger
from gibbsflow._settings.job import JobSettings, changes
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import fingerprint
from gibbsflow._store.manifests import Edits, Window
from gibbsflow._store.manifests.migration import prior_of_earlier_release
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import is_whole
from gibbsflow._training.capacity import check_counts
from gibbsflow._training.merging import MergeSchedule, fewest_iterations
from gibbsflow._training.seed_words import check_topic_numbers, names_of_seeds, place_seeds


@dataclass(frozen=True)
class TrainingPlan:
    lineage: Lineage
    training: Training
    """With what the corpus and the start imply, such as the number of topics."""
    prior: DocumentPrior
    merging: MergeSchedule
    start: StoredModel | None
    """The model that gives the tokens their first topics."""
    existing: StoredModel | None
    """The model that is at the output now."""
    resumes: bool
    """Whether that model is a state of this very chain, to go on from."""
    window: Window | None
    """Documents that are outside it stay out of the counts."""

    @property
    def subtopics_from(self) -> StoredModel | None:
        """The model whose sub-topics go on. As with edits, it is one whose topics the job's will be."""
        model = self.existing
        is_same = model and (
            model.manifest.identity == self.lineage.identity or _has_topics_of(model, self.start)
        )
        if not (model and is_same and any(model.subtopic_names)):
            model = self.start
        if model is None or model.manifest.subtopics is None:
            return None
        return model if model.manifest.settings["subtopics"] == self.training.subtopics else None

    def on(self, corpus: StoredCorpus) -> Self:
        """The plan that was made for a draft, once that is published as `corpus`."""
        return replace(self, lineage=self.lineage._replace(corpus=corpus))

    @property
    def kept_names(self) -> set[str | None]:
        """The new model's names, and the old ones that the job itself replaces."""
        old = self.existing.names if self.existing else []
        children = self.existing if discards_subtopics(self.training) else self.subtopics_from
        return {
            *self.lineage.names,
            *(children.subtopic_names if children else []),
            *(name for topic, name in enumerate(old) if topic in self.training.topic_names),
        }

    @property
    def is_current(self) -> bool:
        """Whether that model is also the last state, so that at most its names change."""
        if not (self.existing and self.resumes):
            return False
        manifest = self.existing.manifest
        stopped_early = manifest.iterations < manifest.settings["iterations"]
        return manifest.iterations == self.training.iterations or (stopped_early and self.training.stop_early)


class _Chain(NamedTuple):
    """What decides the states of a run, besides its corpus."""

    training: Training
    prior: DocumentPrior
    seeded: dict[str, int]
    started_from: str | None
    merging: MergeSchedule = MergeSchedule()

    def variants(self) -> list["_Chain"]:
        """The chain that the job would begin, and then a plain one that it may go on with.

        That is the chain of a run that was too short to merge, or of a release that did not merge.
        """
        is_plain = self.started_from or not self.prior.merges_down
        own = self if is_plain else self._replace(merging=MergeSchedule.of(self.training))
        return [own, self._replace(training=self.training.model_copy(update={"no_merge": False}))]

    def long_enough_to_merge(self) -> "_Chain":
        longer = self.training.model_copy(update={"iterations": fewest_iterations()})
        return self._replace(training=longer).variants()[0]


def plan_training(
    runtime: Runtime,
    corpus: StoredCorpus,
    output: UPath,
    settings: JobSettings,
    window: Window | None = None,
    prior: DocumentPrior | None = None,
) -> TrainingPlan:
    """A `prior` replaces the one that would be fitted to the corpus. A current model costs no pass."""
    if output == corpus.path or corpus.path in output.parents:
        raise InputError(f"{output} is the corpus, or inside it.", "Choose another output for the model.")
    existing = StoredModel.replaceable_at(output)
    usable = None if settings.overwrites else existing
    asked = with_corpus_vectors(settings.training, corpus)
    is_own_start = usable is not None and _is_own_start(usable, corpus, asked, settings)
    start = usable if is_own_start else start_model(asked, output)
    sized = _with_topics_of(start, asked, settings)

    def identity_of(chain: _Chain) -> str:
        identity = chain_identity(corpus, chain.training, chain.seeded, chain.started_from)
        identity = fingerprint(identity, chain.merging.merges) if chain.merging.surplus else identity
        identity = fingerprint(identity, prior.topics_by_label) if prior else identity
        return fingerprint(identity, window.model_dump()) if window else identity

    chains = _chains_through(usable, sized, start) if usable else []
    chain = next((each for each in chains if usable and identity_of(each) == usable.manifest.identity), None)
    resumes = chain is not None
    if chain is None:
        checkpointed = None if settings.machine.force else checkpointed_identity(output)
        chains = _new_chains(runtime, Run(corpus, sized, start), prior)
        chain = next((each for each in chains if identity_of(each) == checkpointed), chains[0])
        if checkpointed != identity_of(chain) and checkpointed == identity_of(chain.long_enough_to_merge()):
            logger.warning(
                "Starting afresh: the checkpoint is of a run that merges its topics, and only "
                "--iterations %d or more resumes that.",
                fewest_iterations(),
            )
        if is_own_start:
            logger.info(
                "Starting from the model at %s, to keep its names and edits. --force starts afresh.", output
            )
    training, fitted, seeded, started_from, merging = chain
    if chains[0].merging.surplus and not merging.surplus:
        logger.info("This chain began without merging topics, and stays so. --force starts one that merges.")
    check_topic_numbers(training.topic_names, training.topics)

    identity = identity_of(chain)
    edits = _inherited_edits(existing, start, identity)
    chosen = edits.names_with(training.topic_names)
    if existing and (existing.manifest.identity == identity or _has_topics_of(existing, start)):
        chosen = chosen_names(existing) | chosen  # They are the same topics, so their names stay.
    training = training.model_copy(update={"topic_names": chosen})
    names = edits.named(_names_before(training, start, fitted), names_of_seeds(seeded, start) | chosen)
    # A rebuilt nightly job goes on recording the number of topics that it began with.
    recorded = training.recorded() | asked.model_dump(include={"topics"}, exclude_unset=True)
    recorded["no_merge"] = asked.no_merge if started_from else not merging.surplus
    beta = overrides_beta(training, started_from)
    merged_from = training.topics + merging.surplus if merging.surplus else None
    lineage = Lineage(
        corpus, output, recorded, identity, started_from, beta, seeded, names, edits, merged_from
    )
    return TrainingPlan(lineage, training, fitted, merging, start, existing, resumes, window)


def start_model(training: Training, output: UPath) -> StoredModel | None:
    """That of --start-from. A scheduled job may name its own output, which its first run lacks."""
    if training.start_from is None:
        return None
    own = [output, output.parent] if output.name == "model" else [output]
    if locate(training.start_from) in own and not is_whole(output, "model"):
        return None
    return StoredModel.open(training.start_from)


def _is_own_start(
    model: StoredModel, corpus: StoredCorpus, training: Training, settings: JobSettings
) -> bool:
    """Whether the job starts from the model at its output, without saying so."""
    if training.start_from is not None:
        # The model's own start may have changed or gone since. That matters only if the job names it.
        return "start_from" in settings.inherited and model.trained_on(corpus)
    # The job whose model has been named or edited must keep its topics, even on new input.
    same_job = chain_settings(_with_topics_for(prior_of(model), training))
    if not training.no_merge:  # A plain chain is recorded as one, even if its job did not ask for that.
        del same_job["no_merge"]
    is_curated = not model.edits.is_empty or any(chosen_names(model).values()) or any(model.subtopic_names)
    return is_curated and not changes(model.manifest.settings, same_job)


def _chains_through(model: StoredModel, training: Training, start: StoredModel | None) -> list[_Chain]:
    """The job's chains, supposing that `model` is a state of one. There are none if it is out of reach."""
    manifest, prior = model.manifest, prior_of(model)
    might_stop_sooner = training.stop_early and not manifest.settings["stop_early"]
    has_same_seeds = manifest.seeded.keys() == training.seed_words.keys()
    if manifest.iterations > training.iterations or might_stop_sooner or not has_same_seeds:
        return []
    started_from = start.unnamed_fingerprint if start else None
    if start and start.path == model.path:  # The job finds its own result there, and no longer its start.
        started_from = manifest.started_from
    return _Chain(_with_topics_for(prior, training), prior, manifest.seeded, started_from).variants()


def _new_chains(runtime: Runtime, run: Run, prior: DocumentPrior | None) -> list[_Chain]:
    """The job's chain, and then any other that the same job had under an earlier release."""
    corpus, training, start = run
    check_counts(corpus)
    client = runtime.joined_client(corpus.path) if prior_columns(training) else None
    prior = prior or fit_prior(client, run)
    chains = [_chain_with(prior, training, start)]
    if earlier := prior_of_earlier_release(prior.stored):
        with suppress(InputError):  # Seed words may need the topics that it lacks.
            chains.append(_chain_with(prior_from(earlier), training, start))
    return [variant for chain in chains for variant in chain.variants()]


def _chain_with(prior: DocumentPrior, training: Training, start: StoredModel | None) -> _Chain:
    training = _with_topics_for(prior, training)
    seeded = place_seeds(training, start, _names_before(training, start, prior), prior.topics_by_label)
    return _Chain(training, prior, seeded, start.unnamed_fingerprint if start else None)


def _with_topics_of(start: StoredModel | None, training: Training, settings: JobSettings) -> Training:
    if start is None:
        return training
    allowed = {start.size}
    if settings.nightly.incremental or "topics" in settings.inherited:  # Nights may have added topics.
        allowed.add(start.manifest.settings["topics"])
    if "topics" in training.model_fields_set and training.topics not in allowed:
        raise InputError(
            f"{start.path} has {start.size} topics, and --topics asks for {training.topics}.",
            "A model keeps its number of topics: drop --topics, or --start-from.",
        )
    return training.model_copy(update={"topics": start.size})


def _with_topics_for(prior: DocumentPrior, training: Training) -> Training:
    if prior.default_topics is None or "topics" in training.model_fields_set:
        return training
    return training.model_copy(update={"topics": prior.default_topics})


def _names_before(training: Training, start: StoredModel | None, prior: DocumentPrior) -> list[str | None]:
    """The topics' names, before the job gives any."""
    labels = {topic: label for label, topic in prior.topics_by_label.items()}
    return start.names if start else list(map(labels.get, range(training.topics)))


def _inherited_edits(existing: StoredModel | None, start: StoredModel | None, identity: str) -> Edits:
    """Edits go by number, so they come only from a model whose topics the job's will be."""
    if existing and existing.manifest.identity == identity:
        return existing.edits
    if start is None:
        return Edits()
    if existing and not existing.edits.is_empty and _has_topics_of(existing, start):
        return existing.edits
    return start.edits


def _has_topics_of(model: StoredModel, start: StoredModel | None) -> bool:
    """Whether the model is that start, or began from it."""
    return start is not None and (
        start.path == model.path or model.manifest.started_from == start.unnamed_fingerprint
    )
