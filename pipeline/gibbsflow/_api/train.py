"""`gibbsflow.train`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of
from gibbsflow._corpus.corpus import Corpus
from gibbsflow._locations import Location, locate
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._settings.base import check
from gibbsflow._settings.job import TRAIN_GROUPS
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._steering.codebook import with_codebook
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._training.train import run_training


@takes(*TRAIN_GROUPS, Machine)
@reporting_outages()
def train(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> Model:
    """Train a model on `corpus` and write it to `output`, unless the one there is already up to date.

    An interrupted run resumes from its checkpoint, and a finished one goes on if it is asked for more
    iterations. Without a `client`, a local cluster lasts for the call.
    """
    check(settings, *TRAIN_GROUPS, Machine)
    trained = run_training(
        StoredCorpus.open(path_of(corpus)), locate(output), with_codebook(settings), client
    )
    return Model(trained)
