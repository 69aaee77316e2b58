"""Importing the workers' modules while a command imports its own. Either takes over a second."""

import sys
from collections.abc import Mapping
from typing import Any

import click

_MODULES = [
    "distributed",
    "pandas",
    "gibbsflow._training.worker_group",
    "gibbsflow._inference.labelling",
    "gibbsflow._preparing.build",
]
"""Arrow imports pandas when it first meets a NumPy array, and every task waits for that."""


def head_start(given: Mapping[str, Any]) -> None:
    """Call it first in a command that samples, with its settings. Only a GPU or --workers needs processes."""
    is_our_process = click.get_current_context().obj
    if not is_our_process or sys.platform != "linux" or given.get("scheduler") or given.get("scheduler_file"):
        return
    from gibbsflow._cluster.fork_server import start_fork_server
    from gibbsflow._cluster.gpus import gpu_obstacle

    for_gpus = given.get("device") != "cpu" and gpu_obstacle() is None
    if for_gpus or given.get("workers"):
        start_fork_server(_MODULES, for_gpus)
