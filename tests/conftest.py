"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def client():
    """A real in-process cluster of three workers, shared because starting one takes time."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        LocalCluster(n_workers=3, threads_per_worker=2, protocol="tcp", memory_limit=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def shared():
    """The folder of corpora that may not ship with the project."""
    folder = Path(os.environ.get("GIBBSFLOW_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no shared data at {folder}; set GIBBSFLOW_SHARED")
    return folder
