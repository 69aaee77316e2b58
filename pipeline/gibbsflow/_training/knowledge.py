"""Which source gives a job's documents their own priors, and the weights that its training starts from."""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._formulas.formula import columns_of
from gibbsflow._logs import logger
from gibbsflow._preparing.network import EMBEDDING, are_alike
from gibbsflow._priors.covariates import Covariates
from gibbsflow._priors.embeddings import SAMPLED_DOCUMENTS, Embeddings
from gibbsflow._priors.kmeans import k_means
from gibbsflow._priors.labels import (
    Labels,
    check_kept_beside_labels,
    check_labels,
    labels_of,
    with_named_topics,
)
from gibbsflow._priors.source import Source
from gibbsflow._priors.stored import embedder_of, source_of, source_to_train
from gibbsflow._readers.columns import loosely
from gibbsflow._settings.training import SOURCE_SETTINGS, Training
from gibbsflow._store.cells import as_matrix
from gibbsflow._store.corpus import StoredCorpus, unpack_words
from gibbsflow._store.files import kept_columns
from gibbsflow._store.manifests import Embedder, StoredEmbeddings, StoredLabels
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.layout import Cells, offsets, sweep_key
from gibbsflow_kernels.priors import Priors

_REGRESSION_ITERATIONS = 200
"""With fewer, coefficients that start from 0 get too few Newton steps."""


def wanted_columns(training: Training) -> list[tuple[str, str]]:
    """Each column that the priors need, after the setting that names it."""
    if training.covariates:
        return [("covariates", name) for name in columns_of(training.covariates)]
    return [(setting, name) for setting in SOURCE_SETTINGS if (name := getattr(training, setting))]


def inherited_source(training: Training, earlier: StoredModel | None) -> dict[str, str]:
    """The setting of the earlier model's source, if the job gives none of the three, not even empty."""
    if earlier and (source := source_of(earlier)) and training.model_fields_set.isdisjoint(SOURCE_SETTINGS):
        return {source.setting: earlier.manifest.settings[source.setting]}
    return {}


def with_implied_source(training: Training, corpus: StoredCorpus, earlier: StoredModel | None) -> Training:
    """A job that names no source takes the earlier model's, or else the corpus's vectors from --embed."""
    training = training.model_copy(update=inherited_source(training, earlier))
    is_open = not wanted_columns(training) and "embedding_column" not in training.model_fields_set
    if is_open and corpus.manifest.embedder:
        training = training.model_copy(update={"embedding_column": EMBEDDING})
    if earlier and training.embedding_column == EMBEDDING:
        _check_embedded(corpus, earlier)
    for setting, name in wanted_columns(training):
        _kept_name(corpus, name, Training.flags(setting)[-1])
    return training


def _check_embedded(corpus: StoredCorpus, earlier: StoredModel) -> None:
    if (embedder := embedder_of(earlier)) and EMBEDDING not in kept_columns(corpus.parts[0].path):
        raise InputError(
            f"{earlier.path} was trained with --embed {embedder.model}. Prepare {corpus.path} with that too, "
            'or give --embedding-column "" to do without.'
        )


def warn_of_surprises(training: Training, corpus: StoredCorpus) -> None:
    """Where a source does less than its user would think."""
    wanted = wanted_columns(training)
    is_embedded = corpus.manifest.embedder and training.embedding_column == EMBEDDING
    if wanted and not is_embedded:
        flag = Training.flags(wanted[0][0])[-1]
        if corpus.manifest.embedder:
            logger.warning("The vectors of --embed are not used, as %s sets the documents' priors.", flag)
        if corpus.manifest.settings.get("group", 1) > 1:
            logger.warning("With --group, %s reads only the first document of each group.", flag)


def _embedder(corpus: StoredCorpus, column: str) -> Embedder | None:
    """A corpus from --embed may have a column of the user's own vectors too."""
    return corpus.manifest.embedder if column == EMBEDDING else None


def _kept_name(corpus: StoredCorpus, name: str, flag: str) -> str:
    kept = list(kept_columns(corpus.parts[0].path))
    found = [name] if name in kept else [other for other in kept if loosely(other) == loosely(name)]
    if not found:
        raise InputError(
            f"{corpus.path} has no column {name!r} ({flag}), only {', '.join(kept)}. "
            f"Prepare it with --keep-column {name}."
        )
    return found[0]


def place_labels(training: Training, corpus: StoredCorpus, earlier: StoredModel | None) -> Labels | None:
    """The labels take the first topics. In an earlier model, one that is new goes by a topic's name."""
    if not training.label_column:
        return None
    column = _kept_name(corpus, training.label_column, "--label-column")
    labels, cover_all = labels_of(corpus.parts, column)
    check_labels(labels, column, corpus.documents)
    check_kept_beside_labels(kept_columns(corpus.parts[0].path))
    if earlier is None:
        if "topics" in training.model_fields_set and training.topics < len(labels):
            raise InputError(
                f"Column {column!r} has {len(labels):,} labels, and each takes a topic. "
                f"Give --topics {len(labels)} or more, or leave it out."
            )
        topics = {label: topic for topic, label in enumerate(labels)}
        return Labels(StoredLabels(column=column, topics=topics), cover_all)

    before = earlier.manifest.source
    topics = with_named_topics(
        before.topics if isinstance(before, StoredLabels) else {}, labels, earlier.names
    )
    if topics.keys().isdisjoint(labels):
        raise InputError(
            f"No topic of {earlier.path} is named after a label in {column!r}, such as {labels[0]!r}. "
            "Name its topics with `gibbsflow edit`, or drop --start-from."
        )
    return Labels(StoredLabels(column=column, topics=topics), cover_all and topics.keys() >= set(labels))


def first_source(
    training: Training,
    corpus: StoredCorpus,
    earlier: StoredModel | None,
    labels: Labels | None,
    priors: Priors,
    seeds: Cells | None,
) -> tuple[Source | None, Priors]:
    """An earlier model's source carries on, with its weights, if the job asks for the same."""
    source: Source
    if labels:
        source = labels
    elif earlier and _asks_for(training, corpus, earlier) and (inherited := source_to_train(earlier, corpus)):
        return inherited, inherited.with_weights(priors, earlier.priors.weights)
    elif training.covariates:
        if training.iterations < _REGRESSION_ITERATIONS:
            logger.warning(
                "The coefficients of --covariates start from 0, and need --iterations %d or more to settle.",
                _REGRESSION_ITERATIONS,
            )
        source = Covariates.fit(training.covariates, corpus, training.topics)
    elif training.embedding_column:
        return _clustered(training, corpus, priors, seeds, is_fresh=earlier is None)
    else:
        return None, priors
    return source, source.with_weights(priors, source.first_weights(priors.alpha))


def _asks_for(training: Training, corpus: StoredCorpus, earlier: StoredModel) -> bool:
    """Whether the job asks for the earlier model's source. Another model's vectors are another source."""
    source, stored = source_of(earlier), earlier.manifest.source
    if source is None:
        return False
    if isinstance(stored, StoredEmbeddings) and not are_alike(
        stored.embedder, _embedder(corpus, stored.column)
    ):
        return False
    return getattr(training, source.setting) == earlier.manifest.settings[source.setting]


def _clustered(
    training: Training, corpus: StoredCorpus, priors: Priors, seeds: Cells | None, is_fresh: bool
) -> tuple[Embeddings, Priors]:
    """The centroids start from k-means, and a seeded topic's from the documents that have its seed words.

    An earlier model's topics have none until they are first learned.
    """
    column = _kept_name(corpus, str(training.embedding_column), "--embedding-column")
    sample = corpus.spread_rows(SAMPLED_DOCUMENTS, ["id", "words", column])
    source = Embeddings.fit(column, sample, _embedder(corpus, column))
    centroids = source.first_weights(priors.alpha).T
    if is_fresh:
        vectors, is_missing = source.features(sample)
        if seeds is not None:
            lengths, words = unpack_words(sample["words"], corpus.words, corpus.path)
            counts = csr_array((np.ones(len(words)), words, offsets(lengths)), (len(sample), corpus.words))
            centroids = (counts @ as_matrix(seeds, training.topics) > 0).T @ vectors.astype(np.float64)
        centroids = k_means(vectors[~is_missing], centroids, sweep_key(training.seed, 0))
    return source, source.with_weights(priors, source.weights_for(centroids))
