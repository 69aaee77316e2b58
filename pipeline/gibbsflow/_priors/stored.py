"""The source that a stored model was trained with."""

from gibbsflow._priors.covariates import Covariates
from gibbsflow._priors.embeddings import SAMPLED_DOCUMENTS, Embeddings
from gibbsflow._priors.labels import Labels
from gibbsflow._priors.source import LearnedSource, Source
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.manifests import Embedder, StoredCovariates, StoredEmbeddings, StoredLabels
from gibbsflow._store.model import StoredModel


def source_of(model: StoredModel) -> Source | None:
    match stored := model.manifest.source:
        case StoredCovariates():
            return Covariates(stored)
        case StoredLabels():
            return Labels(stored)
        case StoredEmbeddings():
            return Embeddings(stored)
    return None


def labels_of_model(model: StoredModel | None) -> Labels | None:
    source = source_of(model) if model else None
    return source if isinstance(source, Labels) else None


def source_to_train(model: StoredModel, corpus: StoredCorpus) -> Source | None:
    """The model's source, ready to go on learning from this corpus."""
    source = source_of(model)
    if isinstance(source, Embeddings):
        return source.measured(corpus.spread_rows(SAMPLED_DOCUMENTS, list(source.columns)))
    return source


def embedder_of(model: StoredModel) -> Embedder | None:
    """What is to compute the vectors of new texts, if the model needs that done."""
    stored = model.manifest.source
    return stored.embedder if isinstance(stored, StoredEmbeddings) else None


def for_new_documents(source: Source | None) -> Source | None:
    """The labels of a new document are what the model predicts, so they are never read."""
    return source if isinstance(source, LearnedSource) else None
