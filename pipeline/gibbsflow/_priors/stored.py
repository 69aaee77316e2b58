"""The source that a stored model was trained with."""

from gibbsflow._priors.covariates import Covariates
from gibbsflow._priors.embeddings import Embeddings
from gibbsflow._priors.labels import Labels
from gibbsflow._priors.source import LearnedSource, Source
from gibbsflow._store.manifests import StoredCovariates, StoredEmbeddings, StoredLabels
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


def for_new_documents(source: Source | None) -> Source | None:
    """The labels of a new document are what the model predicts, so they are never read."""
    return source if isinstance(source, LearnedSource) else None
