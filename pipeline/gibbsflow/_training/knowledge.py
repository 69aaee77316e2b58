"""Which source gives a job's documents their own priors, and the weights that its training starts from."""

import numpy as np
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._formulas.formula import parse
from gibbsflow._preparing.network import EMBEDDING, are_alike
from gibbsflow._priors.covariates import Covariates
from gibbsflow._priors.embeddings import SAMPLED_DOCUMENTS, Embeddings
from gibbsflow._priors.kmeans import k_means
from gibbsflow._priors.labels import Labels, find_labels
from gibbsflow._priors.source import Source
from gibbsflow._priors.stored import source_of, source_to_train
from gibbsflow._readers.columns import loosely
from gibbsflow._settings.training import SOURCE_SETTINGS, Training
from gibbsflow._store.cells import as_matrix
from gibbsflow._store.corpus import StoredCorpus, unpack_words
from gibbsflow._store.files import kept_columns
from gibbsflow._store.manifests import Embedder, StoredEmbeddings, StoredLabels
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.layout import Cells, offsets, sweep_key
from gibbsflow_kernels.priors import Priors


def wanted_columns(training: Training) -> list[tuple[str, str]]:
    """Each column that the priors need, after the setting that names it."""
    if training.covariates:
        return [("covariates", name) for name in parse(training.covariates).columns]
    return [(setting, name) for setting in SOURCE_SETTINGS if (name := getattr(training, setting))]


def with_implied_source(training: Training, corpus: StoredCorpus, earlier: StoredModel | None) -> Training:
    """A job that names no source takes the earlier model's, or else the corpus's vectors from --embed."""
    if training.model_fields_set.isdisjoint(SOURCE_SETTINGS):
        if earlier and (source := source_of(earlier)):
            training = training.model_copy(update={source.setting: earlier.manifest.settings[source.setting]})
        elif corpus.manifest.embedder:
            training = training.model_copy(update={"embedding_column": EMBEDDING})
    for setting, name in wanted_columns(training):
        _kept_name(corpus, name, Training.flags(setting)[-1])
    return training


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
    labels = find_labels(corpus, column)
    if earlier is None:
        if "topics" in training.model_fields_set and training.topics < len(labels):
            raise InputError(
                f"Column {column!r} has {len(labels):,} labels, and each takes a topic. "
                f"Give --topics {len(labels)} or more, or leave it out."
            )
        return Labels(StoredLabels(column=column, topics={label: at for at, label in enumerate(labels)}))

    before = earlier.manifest.source
    topics = dict(before.topics) if isinstance(before, StoredLabels) else {}
    named = {name: topic for topic, name in enumerate(earlier.names) if topic not in topics.values()}
    topics |= {label: named[label] for label in labels if label in named and label not in topics}
    if topics.keys().isdisjoint(labels):
        raise InputError(
            f"No topic of {earlier.path} is named after a label in {column!r}, such as {labels[0]!r}. "
            "Name its topics with `gibbsflow edit`, or drop --start-from."
        )
    return Labels(StoredLabels(column=column, topics=topics))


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
