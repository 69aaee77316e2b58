"""One way to get a Dask client, whoever started the cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster

from gibbsflow._settings.machine import Machine


@contextmanager
def connect(machine: Machine, client: Client | None = None) -> Iterator[Client]:
    """Yield the caller's client, or one that lasts for the block."""
    if client is not None:
        yield client
        return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": machine.workers or 1}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as own:
        yield own
