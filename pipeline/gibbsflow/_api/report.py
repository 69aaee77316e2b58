"""`gibbsflow.report`."""

from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._api.arguments import stored_model
from gibbsflow._locations import Location, locate
from gibbsflow._model.job_folder import report_beside
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._report.report import plan
from gibbsflow._settings.base import refuse_unknown
from gibbsflow._settings.job import REPORT_MACHINE
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.report import Excerpts, Reporting


@takes(Reporting, Excerpts, Machine, leaving_out=Machine.model_fields.keys() - REPORT_MACHINE)
@reporting_outages()
def report(
    model: Model | Location, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> UPath:
    """Write a model's report, one HTML file that opens offline, unless it is up to date. Returns its path.

    By default it goes beside the model: `out/report.html` for `out/model`, and `news-report.html` for `news`.
    Without a `client` or a scheduler to join, the work is done in this process.

    A report that is made again keeps the settings that are not given. Give None to clear one.
    """
    refuse_unknown(settings, Reporting, Excerpts, also=REPORT_MACHINE)
    opened = stored_model(model).reopened()
    page = report_beside(opened.path) if output is None else locate(output)
    return plan(opened, page, settings).carry_out(client)
