"""`gibbsflow.evaluate`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of, stored_model
from gibbsflow._evaluation.evaluate import run_evaluation
from gibbsflow._locations import Location
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._report.notebook import Findings
from gibbsflow._settings.base import check
from gibbsflow._settings.evaluation import Evaluation
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading


@takes(Evaluation, Reading, Machine)
@reporting_outages()
def evaluate(
    model: Model | Location, source: Any = None, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Judge a model on `source`, which is anything that `prepare` takes, or else on its own corpus.

    Returns `perplexity`, `npmi`, `umass` and `diversity`, what they were measured on, and a table of the
    `topics`.
    """
    check(settings, Evaluation, Reading, Machine)
    return Findings(run_evaluation(stored_model(model), path_of(source), settings, client))
