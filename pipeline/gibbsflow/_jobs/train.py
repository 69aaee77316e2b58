"""A corpus to a model: plan, sample, publish."""

from upath import UPath

from gibbsflow._cluster.runtime import Runtime
from gibbsflow._inference.priors.base import DocumentPrior, Run
from gibbsflow._jobs.changes import log_replacement
from gibbsflow._jobs.checkpoint import clear_up_after
from gibbsflow._jobs.losses import check_losses, check_subtopic_loss
from gibbsflow._jobs.plan import TrainingPlan, plan_training
from gibbsflow._jobs.publish import drafting_model
from gibbsflow._jobs.rewrite import divide, name_topics, rename
from gibbsflow._jobs.subtopics import SubtopicPlan, check_subtopics
from gibbsflow._logs import logger
from gibbsflow._settings.job import JobSettings, Retrains
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.manifests import Nights, PartAge, Window
from gibbsflow._store.model import StoredModel
from gibbsflow._store.state import State
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.request import SamplerInput
from gibbsflow._training.seed_words import seed_counts
from gibbsflow._training.warm_start import WarmStart
from gibbsflow._training.window import apply_window


def train_model(
    runtime: Runtime,
    corpus: StoredCorpus,
    output: UPath,
    settings: JobSettings,
    window: Window | None = None,
    prior: DocumentPrior | None = None,
) -> StoredModel:
    """Documents that are outside the `window` stay out of the counts. `prior` is that of `plan_training`."""
    if named := _only_to_name(corpus, output, settings):
        renamed = name_topics(runtime, named, settings.training.topic_names)
        return _current(named, divide(runtime, renamed, settings))
    return train_as_planned(runtime, checked_plan(runtime, corpus, output, settings, window, prior), settings)


def train_as_planned(runtime: Runtime, plan: TrainingPlan, settings: JobSettings) -> StoredModel:
    corpus = plan.lineage.corpus
    if plan.existing and plan.is_current:
        renamed = rename(runtime, plan.existing, plan.lineage.names, plan.training.topic_names)
        return _current(plan.existing, divide(runtime, renamed, settings, corpus))
    if plan.existing:
        log_replacement(plan.existing, plan, settings.overwrites)

    with drafting_model(runtime, plan.lineage) as draft:
        parts, nights = _within(runtime, corpus, plan.window)
        job = sampler_input(runtime, plan, parts, settings, draft.scratch)
        start = WarmStart.match(plan.subtopics_from, corpus) if plan.subtopics_from else None
        subtopics = SubtopicPlan.of(corpus, plan.lineage.output, settings, start)
        sampled = draft.sample(job, corpus.parts, plan.lineage.names)
        draft.complete(sampled, job.config.prior, nights, subtopics)
    return StoredModel.open(plan.lineage.output)


def checked_plan(
    runtime: Runtime,
    corpus: StoredCorpus,
    output: UPath,
    settings: JobSettings,
    window: Window | None,
    prior: DocumentPrior | None = None,
) -> TrainingPlan:
    """As `plan_training`, but refuse a plan that would lose what users have put into the model there."""
    plan = plan_training(runtime, corpus, output, settings, window, prior)
    check_subtopics(corpus, plan.training.topics, plan.training.subtopics)
    check_subtopic_loss(plan.existing, settings)
    if plan.existing and not plan.is_current:
        check_losses(plan.existing, plan.kept_names, plan.lineage.edits, allowed=settings.overwrites)
    return plan


def _only_to_name(corpus: StoredCorpus, output: UPath, settings: JobSettings) -> StoredModel | None:
    """The model at the output, if the job is only to name its topics."""
    names_only = settings.retrains in (Retrains.ON_NEW_INPUT, Retrains.NEVER)
    model = StoredModel.replaceable_at(output) if names_only else None
    if model is None or model.trained_on(corpus):
        return model
    if settings.retrains == Retrains.ON_NEW_INPUT:
        return None
    logger.warning("The model at %s was not trained on %s. Only its names change.", output, corpus.path)
    return model


def _current(before: StoredModel, named: StoredModel) -> StoredModel:
    clear_up_after(named)
    if named is before:
        logger.info("The model at %s is up to date.", named.path)
    return named


def _within(
    runtime: Runtime, corpus: StoredCorpus, window: Window | None
) -> tuple[list[Part], Nights | None]:
    """The parts, with their expired documents marked, and what later nights need to know of them."""
    if window is None:
        return corpus.parts, None
    parts, ages = list(corpus.parts), [PartAge(sampled=1)] * len(corpus.parts)
    apply_window(runtime.client(corpus.path), parts, ages, range(len(parts)), window)
    return parts, Nights(count=1, ages=ages, window=window)


def sampler_input(
    runtime: Runtime, plan: TrainingPlan, parts: list[Part], settings: JobSettings, scratch: UPath
) -> SamplerInput:
    run, prior = Run(plan.lineage.corpus, plan.training, plan.start), plan.prior
    corpus, training, start = run
    warm_start = WarmStart.match(start, corpus).kept_in(scratch / "start") if start else None
    seeds = seed_counts(corpus, training, plan.lineage.seeded)
    if plan.existing and plan.resumes:
        plan.existing.check_unchanged(names=False)
        prior, state = prior.for_corpus(corpus), plan.existing.state
    else:
        priors = prior.first_priors(training, start, plan.merging.surplus)
        priors = plan.merging.smoothed(priors, corpus.tokens, corpus.words)
        state = State(0, prior.with_first_weights(priors, run, seeds))
    seeds = prior.pseudo_counts(runtime.client(corpus.path), run, seeds)
    config = SamplerConfig.of(
        training,
        corpus.documents,
        corpus.tokens,
        corpus.words,
        prior=prior,
        seeds=seeds,
        merging=plan.merging,
    )
    return SamplerInput(corpus, parts, config, state, settings.resources, warm_start)
