"""`gibbsflow.edit`."""

from typing import Any

from gibbsflow._api.arguments import stored_model
from gibbsflow._locations import Location
from gibbsflow._model.job_folder import changing, new_place
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._settings.base import check
from gibbsflow._settings.editing import Editing
from gibbsflow._settings.keywords import takes
from gibbsflow._steering.editing import edit_model


@takes(Editing)
@reporting_outages()
def edit(model: Model | Location, output: Location | None = None, **settings: Any) -> Model:
    """Name, merge and drop topics without training, and return the edited model.

    For example, `name={3: "Space"}, merge=[[4, 7]], drop=[5]`. A merged topic takes the first number, and no
    other topic's number changes. `undo=True` first takes back all earlier merges and drops.

    Without an `output` the model is edited in place, and a report that lies beside it is written again.
    """
    check(settings, Editing)
    opened = stored_model(model)
    place = opened.path if output is None else new_place(output, opened)
    with changing(place):
        edited = edit_model(opened.reopened(), place, Editing.take(settings))
    return Model(edited)
