"""Training a model again with other seeds, and storing how often its topics recur."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._evaluation.evaluate import common_perplexity
from gibbsflow._nightly.first import train_first_night
from gibbsflow._priors.labels import Labels, labels_of
from gibbsflow._priors.stored import labels_of_model
from gibbsflow._settings.base import belonging
from gibbsflow._settings.job import TRAIN_GROUPS
from gibbsflow._settings.machine import Machine
from gibbsflow._stability.matching import matched_cosines
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.lock import lock
from gibbsflow._store.manifests import SeedRun, Stability
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import publish
from gibbsflow._store.swap import copy_files, remove

logger = logging.getLogger("gibbsflow")

_NOT_REPEATED = {"start_from", "topic_names"}
"""Runs that start from one model would all have its topics, and names go by number."""


@dataclass(frozen=True)
class Reruns:
    """A model's training, to be repeated with other seeds. Call its methods within `one_cluster`."""

    model: StoredModel
    corpus: StoredCorpus
    given: Mapping[str, Any]
    """How to use the machine."""
    labels: Labels | None
    """The model's, if they are not the corpus's, as when a later night's label got no topic."""

    @classmethod
    def of(cls, model: StoredModel, given: Mapping[str, Any]) -> Self:
        corpus = model.needed_corpus("Training it with other seeds")
        labels = labels_of_model(model)
        if labels and set(labels_of(corpus.parts, labels.stored.column).names) == set(labels.stored.topics):
            labels = None
        return cls(model, corpus, belonging(given, *TRAIN_GROUPS, Machine), labels)

    def train(self, seed: int, output: UPath) -> StoredModel:
        manifest = self.model.manifest
        recorded = {name: value for name, value in manifest.settings.items() if name not in _NOT_REPEATED}
        settings = {**recorded, **self.given, "topics": self.model.size, "seed": seed}
        window = manifest.nights.window if manifest.nights else None
        return train_first_night(self.corpus, output, settings, window, None, self.labels)

    def compare(self, count: int) -> Stability:
        """The runs lie beside the model until all are done, so the same command resumes."""
        model = self.model
        if model.manifest.started_from or model.has_grown:
            logger.info("The model began from an earlier one. The other runs start afresh, on its corpus.")
        folder = model.path.with_name(f".{model.path.name}.runs")
        own, runs, cosines = model.topic_word, [self._judged(model)], []
        with lock(model.path, folder.with_name(f"{folder.name}.lock")):
            for number in range(1, count + 1):
                seed = (runs[0].seed + number) % 2**64
                logger.info(
                    "Run %d of %d, with seed %d.", number, count, seed, extra={"fields": {"seed": seed}}
                )
                other = self.train(seed, folder / f"seed-{seed}")
                runs.append(self._judged(other))
                cosines.append(matched_cosines(own, other.topic_word))
            remove(folder)
        # The median, so that one unlucky run which merges two topics does not count against them.
        scores = np.median(cosines, axis=0).round(4).tolist()
        return Stability(runs=runs, scores=dict(zip(model.mapping.numbers.tolist(), scores, strict=True)))

    def _judged(self, model: StoredModel) -> SeedRun:
        perplexity = common_perplexity(model, self.corpus, Machine.take(self.given))
        if perplexity is None:
            raise InputError(
                f"{self.corpus.path} has too few documents of two words or more to compare runs."
            )
        return SeedRun(seed=model.manifest.settings["seed"], perplexity=perplexity)


def stored_stability(model: StoredModel, count: int) -> Stability | None:
    """What the model has already, if it is of so many runs and no topic has been merged since."""
    found = model.manifest.stability
    is_whole = found and len(found.runs) == count + 1 and list(found.scores) == model.mapping.numbers.tolist()
    return found if is_whole else None


def store_stability(model: StoredModel, stability: Stability) -> StoredModel:
    """Only the manifest changes. The topics may have been named meanwhile."""
    kept: set[str] = set()
    with publish(model.path, "model", kept) as folder:
        model.check_unchanged(names=False)
        manifest = model.reopened().manifest
        kept |= {name for name in manifest.files if "document_topics/" in name or "assignments/" in name}
        copy_files(model.path, folder, sorted(set(manifest.files) - kept - {"model.json"}))
        manifest.model_copy(update={"stability": stability}).write(folder)
    return StoredModel.open(model.path)
