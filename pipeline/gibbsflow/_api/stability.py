"""`gibbsflow.stability`."""

from typing import Any

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._api.arguments import stored_model
from gibbsflow._cluster.connect import one_cluster
from gibbsflow._errors import InputError
from gibbsflow._locations import Location
from gibbsflow._logs import logger
from gibbsflow._model.job_folder import changing, new_place
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._report.notebook import readable
from gibbsflow._settings.base import check
from gibbsflow._settings.evaluation import Repeating
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources
from gibbsflow._stability.runs import Reruns, store_stability, stored_stability
from gibbsflow._steering.rewriting import rewrite
from gibbsflow._store.manifests import Stability
from gibbsflow._store.model import StoredModel


@takes(Repeating, Resources, Machine)
def stability(
    model: Model | Location, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> pa.Table:
    """Train `runs` more seeds with the model's own settings, and score each topic by how well it recurs.

    Returns `topic` and `stability`, from 0 to 1. The scores are also stored with the model, and its report
    shows them. The log says which run was best, and with an `output` that run is written there.
    """
    stored = stored_model(model)
    topics = stored.reopened().topics
    scores = measure_stability(stored, output, settings, client).scores
    table = pa.table({"topic": pa.array(scores, pa.int32()), "stability": list(scores.values())})
    return readable(table, topics)


@reporting_outages()
def measure_stability(
    model: StoredModel, output: Location | None, settings: dict[str, Any], client: Client | None = None
) -> Stability:
    check(settings, Repeating, Resources, Machine)
    count, machine = Repeating.take(settings).runs, Machine.take(settings)
    place = None if output is None else _place_of_best(output, model)
    model = model.reopened()
    found = None if machine.force else stored_stability(model, count)
    with one_cluster(machine, client):
        if found:
            logger.info("The stability of the model at %s is up to date.", model.path)
        else:
            found = Reruns.of(model, settings).compare(count)
            with changing(model.path):
                model = store_stability(model, found)
        _log_best(found)
        if place:
            with changing(place):
                _keep_best(model, found, place, settings)
    return found


def _place_of_best(output: Location, model: StoredModel) -> UPath:
    place = new_place(output, model)
    there = StoredModel.replaceable_at(place)
    if there and (there.has_grown or not there.edits.is_empty):
        raise InputError(
            f"The best run would not have the edits or the nights of {place}. Choose another output."
        )
    return place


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


def _keep_best(model: StoredModel, found: Stability, place: UPath, settings: dict[str, Any]) -> None:
    """The same seed gives the same model, so no run needs to be kept in case it is asked for later."""
    if found.best != found.runs[0]:
        Reruns.of(model, settings).train(found.best.seed, place)
    elif place != model.path:
        rewrite(model, place, model.names, {}, model.edits)
