"""The dashboard of a cluster that gibbsflow starts. Bokeh is slow to import, so it waits for a visitor."""

from typing import Any

from distributed import Scheduler
from tornado.web import Application


class DashboardOnDemand(Application):
    """Dask offers a request to each of its applications in turn, including any that this one adds."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler, self._loaded = scheduler, False

    def find_handler(self, request: Any, **options: Any) -> Any:
        if not self._loaded:
            from distributed.dashboard.scheduler import connect

            from gibbsflow._monitoring.page import add_page

            self._loaded = True
            connect(self._scheduler.http_application, self._scheduler.http_server, self._scheduler)
            add_page(self._scheduler)
        return super().find_handler(request, **options)
