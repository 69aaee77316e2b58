"""`gibbsflow.infer`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of, stored_model
from gibbsflow._inference.infer import run_inference
from gibbsflow._locations import Location, locate
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._settings.base import check
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading


@takes(Reading, Machine)
@reporting_outages()
def infer(
    model: Model | Location, source: Any, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Write the mixture of each document of `source` to the folder `output`, unless that is up to date.

    `source` is anything that `prepare` takes. Returns `output` and the numbers of `documents`,
    `empty_documents`, `tokens` and `unknown_tokens`.
    """
    check(settings, Reading, Machine)
    return run_inference(stored_model(model), path_of(source), locate(output), settings, client)
