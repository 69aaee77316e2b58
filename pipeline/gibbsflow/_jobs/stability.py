"""Training a model again with other seeds, and storing how often its topics recur."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from distributed import Client
from upath import UPath

from gibbsflow._analysis.evaluation.evaluate import common_perplexity
from gibbsflow._analysis.matching import matched_cosines
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.base import DocumentPrior
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._jobs.folder import new_place
from gibbsflow._jobs.losses import check_copy
from gibbsflow._jobs.report import refresh_report
from gibbsflow._jobs.resolve import resolve
from gibbsflow._jobs.rewrite import rewrite
from gibbsflow._jobs.train import train_model
from gibbsflow._locations import Location
from gibbsflow._logs import logger
from gibbsflow._outages import reporting_outages
from gibbsflow._settings.evaluation import Repeating
from gibbsflow._settings.job import JobSettings
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.lock import lock
from gibbsflow._store.manifests import SeedRun, Stability
from gibbsflow._store.model import StoredModel
from gibbsflow._store.swap import remove


@reporting_outages()
def measure_stability(
    model: StoredModel, output: Location | None, given: Mapping[str, Any], client: Client | None = None
) -> Stability:
    """With an `output`, the best run is written there."""
    count = Repeating.take(given).runs
    # Runs that start from one model would all have its topics, and names go by number.
    own: dict[str, Any] = model.manifest.settings | {
        "no_merge": model.is_plain,
        "topics": model.size,
        "start_from": None,
        "topic_names": {},
    }
    settings = resolve(own | dict(given))
    place = None if output is None else new_place(output, model)
    model = model.reopened()
    found = None if settings.machine.force else _stored_stability(model, count)
    with Runtime(settings.machine, client) as runtime:
        if found:
            logger.info("The stability of the model at %s is up to date.", model.path)
        else:
            if place and not settings.machine.force:  # Refuse now, and not after all the runs.
                check_copy(model, model.names, model.edits, place, force=False)
            found = _Reruns.of(runtime, model, settings).compare(count)
            model = _store_stability(runtime, model, found)
        refresh_report(runtime, model.path)
        _log_best(found)
        if place:
            if found.best != found.runs[0]:  # The same seed gives the same model, so no run was kept.
                _Reruns.of(runtime, model, settings).train(found.best.seed, place)
            elif place != model.path:
                rewrite(runtime, model, place, model.names, {}, model.edits)
            refresh_report(runtime, place)
    return found


@dataclass(frozen=True)
class _Reruns:
    """A model's training, to be repeated with other seeds."""

    runtime: Runtime
    model: StoredModel
    corpus: StoredCorpus
    settings: JobSettings
    prior: DocumentPrior | None
    """The model's, unless each run can fit its own."""

    @classmethod
    def of(cls, runtime: Runtime, model: StoredModel, settings: JobSettings) -> Self:
        corpus, prior = model.needed_corpus("Training it with other seeds"), prior_of(model)
        is_usual = prior.can_be_refitted(runtime.joined_client(corpus.path), corpus)
        return cls(runtime, model, corpus, settings, None if is_usual else prior)

    def train(self, seed: int, output: UPath, **others: Any) -> StoredModel:
        settings = self.settings.with_values({"seed": seed, **others})
        return train_model(self.runtime, self.corpus, output, settings, self.model.window, self.prior)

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
                other = self.train(seed, folder / f"seed-{seed}", subtopics=0)
                runs.append(self._judged(other))
                cosines.append(matched_cosines(own, other.topic_word))
            remove(folder)
        # The median, so that one unlucky run which merges two topics does not count against them.
        scores = np.median(cosines, axis=0).round(4).tolist()
        return Stability(runs=runs, scores=dict(zip(model.mapping.numbers.tolist(), scores, strict=True)))

    def _judged(self, model: StoredModel) -> SeedRun:
        perplexity = common_perplexity(self.runtime, model, self.corpus)
        if perplexity is None:
            raise InputError(
                f"{self.corpus.path} has too few documents of two words or more to compare runs."
            )
        return SeedRun(seed=model.manifest.settings["seed"], perplexity=perplexity)


def _stored_stability(model: StoredModel, count: int) -> Stability | None:
    """What the model has already, if it is of so many runs and no topic has been merged since."""
    found = model.manifest.stability
    is_whole = found and len(found.runs) == count + 1 and list(found.scores) == model.mapping.numbers.tolist()
    return found if is_whole else None


def _store_stability(runtime: Runtime, model: StoredModel, stability: Stability) -> StoredModel:
    """Only the manifest changes. The topics may have been named meanwhile."""
    with runtime.publish(model.path, "model") as draft:
        model.check_unchanged(names=False)
        manifest = model.reopened().manifest
        draft.keep.update(manifest.files)
        draft.manifest = manifest.model_copy(update={"stability": stability})
    return StoredModel.open(model.path)


def _log_best(found: Stability) -> None:
    own, best = found.runs[0], found.best
    if best == own:
        logger.info("The best run is the model itself, with seed %d.", own.seed)
        return
    logger.info(
        "The best run has seed %d: its perplexity is %.1f, and the model's %.1f.",
        best.seed,
        best.perplexity,
        own.perplexity,
    )
