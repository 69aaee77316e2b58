"""Checking a training job and working out what it is, before any cluster starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._locations import locate
from gibbsflow._logs import logger
from gibbsflow._priors.embeddings import STRENGTH
from gibbsflow._priors.labels import Labels
from gibbsflow._priors.stored import labels_of_model
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources, Training
from gibbsflow._steering.identity import overrides_beta, run_identity
from gibbsflow._steering.origin import Origin
from gibbsflow._steering.rewriting import chosen_names
from gibbsflow._steering.seeds import (
    check_topic_numbers,
    names_of_seeds,
    place_seeds,
    seed_counts,
    seeded_topics,
    seeds_by_topic,
    with_chosen,
)
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.manifests import Edits, StoredEmbeddings, check_recordable
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_output, is_whole
from gibbsflow._training import checkpoint
from gibbsflow._training.anchors import with_anchors
from gibbsflow._training.capacity import MOST_TOKENS_OF_A_WORD
from gibbsflow._training.knowledge import first_source, place_labels, warn_of_surprises, with_implied_source
from gibbsflow._training.recipe import Recipe
from gibbsflow_kernels.priors import Priors


@dataclass(frozen=True)
class Job:
    corpus: StoredCorpus
    sampled: list[Part]
    """The parts whose topics are drawn. On a later night, they are only some of the corpus's."""
    unpublished: list[Part]
    """The parts whose mixtures are written."""
    output: UPath
    training: Training
    resources: Resources
    machine: Machine
    recipe: Recipe
    priors: Priors
    origin: Origin | None
    names: list[str | None]
    edits: Edits
    """Training ignores them. They are applied to its result."""
    seeded: dict[str, int]
    """The topic for each key of the seed words."""
    score_all: bool
    """Whether the log-likelihood covers every token of every iteration, and not a sample."""
    identity: str
    started_from: str | None
    """The fingerprint, without its names, of the model that --start-from named."""
    there: StoredModel | None
    """The model that is at the output now."""
    goes_on: bool
    """Whether that model is a state of this very run, to go on from."""
    trained: bool
    """Whether that model is also the last state, so that at most its names change."""

    @property
    def overrides_beta(self) -> bool:
        return overrides_beta(self.training, self.started_from)


class _Course(NamedTuple):
    """What a run's identity is made of, besides the corpus and the settings."""

    seeded: dict[str, int]
    started_from: str | None


def plan(
    corpus: StoredCorpus,
    output: UPath,
    settings: Mapping[str, Any],
    score_all: bool = False,
    afresh: bool = False,
    labels: Labels | None = None,
) -> Job:
    """A job that starts `afresh` does not go on from the model at the output.

    One that is given `labels` has topics for those alone, whatever others its corpus has.
    """
    training, machine = Training.take(settings), Machine.take(settings)
    if output == corpus.path or corpus.path in output.parents:
        raise InputError(f"{output} is the corpus, or inside it. Choose another output for the model.")
    there = StoredModel.replaceable_at(output)
    is_continued = there is not None and not machine.force and _keeps_edits(there, training, corpus)
    earlier = there if is_continued else earlier_model(training, output)
    training = with_implied_source(_with_topics_of(earlier, training), corpus, earlier)

    under_way = None if afresh or machine.force else _course_of(there, corpus, training, earlier)
    labels = labels or (labels_of_model(there) if under_way else place_labels(training, corpus, earlier))
    training = _with_topics_for(labels, training)
    check_topic_numbers(training.topic_names, training.topics)
    unchosen = _unchosen_names(training, earlier, labels)
    course = under_way or _new_course(training, earlier, labels, unchosen)
    identity = run_identity(corpus, training, *course)
    edits = _inherited_edits(there, earlier, identity)
    training = _with_inherited_names(training, edits, there, identity)

    job = Job(
        corpus=corpus,
        sampled=corpus.parts,
        unpublished=corpus.parts,
        output=output,
        training=training,
        resources=Resources.take(settings),
        machine=machine,
        recipe=Recipe.of(training, corpus.documents, corpus.tokens, corpus.words),
        priors=first_priors(training, earlier),
        origin=None,
        names=with_chosen(unchosen, names_of_seeds(course.seeded, earlier) | training.topic_names),
        edits=edits,
        seeded=course.seeded,
        score_all=score_all,
        identity=identity,
        started_from=course.started_from,
        there=there,
        goes_on=under_way is not None,
        trained=there is not None and under_way is not None and _is_finished(there, training),
    )
    if job.trained:
        return job
    if is_continued and not under_way:
        logger.info("Starting from the model at %s, to keep its edits. --force starts afresh.", output)
    return _ready_to_sample(job, earlier, labels)


def _ready_to_sample(job: Job, earlier: StoredModel | None, labels: Labels | None) -> Job:
    """The checks and the reading that a model which is up to date is spared."""
    corpus, training = job.corpus, job.training
    check_recordable(corpus.path, *training.model_dump().values())
    check_output(job.output, "model")
    check_output(checkpoint.folder_for(job.output), "checkpoint")
    check_counts(corpus)
    warn_of_surprises(training, corpus)
    origin = Origin.match(earlier, corpus) if earlier else None
    seeds = seed_counts(corpus, seeds_by_topic(training.seed_words, job.seeded), training.topics)
    source, priors = first_source(training, corpus, earlier, labels, job.priors, seeds)
    if labels:
        seeds = with_anchors(seeds, labels, corpus, training)
    recipe = Recipe.of(training, corpus.documents, corpus.tokens, corpus.words, seeds, source)
    return replace(job, recipe=recipe, priors=priors, origin=origin)


def _unchosen_names(
    training: Training, earlier: StoredModel | None, labels: Labels | None
) -> list[str | None]:
    """The topics' names, before the job gives any."""
    if earlier:
        return earlier.names
    return labels.names(training.topics) if labels else [None] * training.topics


def _with_inherited_names(
    training: Training, edits: Edits, there: StoredModel | None, identity: str
) -> Training:
    names = edits.over(training.topic_names)
    if there and there.manifest.identity == identity:  # They are the same topics, so their names stay.
        names = chosen_names(there) | names
    return training.model_copy(update={"topic_names": names})


def _keeps_edits(there: StoredModel, training: Training, corpus: StoredCorpus) -> bool:
    """Whether this is the job that made an edited model. On new input, it must keep that model's topics."""
    if there.edits.is_empty or training.start_from is not None:
        return False
    recorded, free = Training.take(there.manifest.settings), {"iterations", "stop_early", "topic_names"}
    if training.label_column and "topics" not in training.model_fields_set:
        free.add("topics")
    return with_implied_source(training, corpus, None).model_dump(exclude=free) == recorded.model_dump(
        exclude=free
    )


def _inherited_edits(there: StoredModel | None, earlier: StoredModel | None, identity: str) -> Edits:
    """Edits go by number, so they come only from a model whose topics the job's will be."""
    if there and there.manifest.identity == identity:
        return there.edits
    if earlier is None:
        return Edits()
    if there and not there.edits.is_empty and there.manifest.started_from == earlier.unnamed_fingerprint:
        return there.edits
    return earlier.edits


def _new_course(
    training: Training, earlier: StoredModel | None, labels: Labels | None, names: list[str | None]
) -> _Course:
    seeded = place_seeds(training, earlier, names, labels.stored.topics if labels else {})
    return _Course(seeded, earlier.unnamed_fingerprint if earlier else None)


def _course_of(
    there: StoredModel | None, corpus: StoredCorpus, training: Training, earlier: StoredModel | None
) -> _Course | None:
    """The course that the model at the output took, if this job passes through that very model."""
    if there is None:
        return None
    training = _with_topics_for(labels_of_model(there), training)
    manifest, seeded = there.manifest, seeded_topics(there)
    might_stop_sooner = training.stop_early and not manifest.settings.get("stop_early")
    if manifest.iterations > training.iterations or might_stop_sooner:
        return None
    if seeded.keys() != training.seed_words.keys():
        return None
    started_from = earlier.unnamed_fingerprint if earlier else None
    if earlier and earlier.path == there.path:
        started_from = manifest.started_from  # The model may be this job's own result, and not its start.
    course = _Course(seeded, started_from)
    return course if run_identity(corpus, training, *course) == manifest.identity else None


def _is_finished(there: StoredModel, training: Training) -> bool:
    stopped_early = there.manifest.iterations < Training.take(there.manifest.settings).iterations
    return there.manifest.iterations == training.iterations or (stopped_early and training.stop_early)


def earlier_model(training: Training, output: UPath) -> StoredModel | None:
    """A nightly job names its own output, or the folder of its `run`, which its first night lacks."""
    if training.start_from is None:
        return None
    own = [output, output.parent] if output.name == "model" else [output]
    if locate(training.start_from) in own and not is_whole(output, "model"):
        return None
    return StoredModel.open(training.start_from)


def _with_topics_for(labels: Labels | None, training: Training) -> Training:
    """By default, each label has a topic and none is free."""
    if labels is None or "topics" in training.model_fields_set:
        return training
    return training.model_copy(update={"topics": len(labels.stored.topics)})


def _with_topics_of(earlier: StoredModel | None, training: Training) -> Training:
    if earlier is None:
        return training
    size = earlier.manifest.topics
    if "topics" in training.model_fields_set and training.topics != size:
        raise InputError(
            f"{earlier.path} has {size} topics, and --topics asks for {training.topics}. "
            "A model keeps its number of topics: drop --topics, or --start-from."
        )
    return training.model_copy(update={"topics": size})


def first_priors(training: Training, earlier: StoredModel | None = None) -> Priors:
    """An earlier model's priors carry on, unless others are given.

    With embeddings, alpha is the weight of a document's vector. That is never learned, and means nothing to
    a model without them.
    """
    usual = STRENGTH / training.topics if training.embedding_column else min(5 / training.topics, 0.1)
    alpha = np.full(training.topics, training.alpha or usual)
    if earlier is None:
        return Priors(alpha, training.beta)
    beta = training.beta if "beta" in training.model_fields_set else earlier.priors.beta
    is_alike = bool(training.embedding_column) == isinstance(earlier.manifest.source, StoredEmbeddings)
    return Priors(earlier.priors.alpha if is_alike and not training.alpha else alpha, beta)


def check_counts(corpus: StoredCorpus) -> None:
    if not corpus.tokens:
        raise InputError(f"{corpus.path} has no tokens to train on. Prepare it with looser filters.")
    vocabulary = corpus.vocabulary
    commonest = vocabulary.take([np.argmax(vocabulary["count"].to_numpy())]).to_pylist()[0]
    if commonest["count"] > MOST_TOKENS_OF_A_WORD:
        raise InputError(
            f"{commonest['word']!r} occurs {commonest['count']:,} times in {corpus.path}, above the limit of "
            f"{MOST_TOKENS_OF_A_WORD:,} for one word. Prepare the corpus with it among the --stop-words."
        )
