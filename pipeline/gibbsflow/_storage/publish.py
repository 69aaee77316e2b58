"""Replacing an output folder as a whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._storage.files import read_manifest


def existing(output: UPath, kind: str) -> dict[str, Any] | None:
    """The manifest of the result now at `output`, or None if there is none. Writes nothing.

    Raises InputError if `output` holds anything else.
    """
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return None
    if not (output / f"{kind}.json").exists():
        raise InputError(f"{output} holds files that are not a gibbsflow {kind}. Choose another output.")
    return read_manifest(output, kind)


@contextmanager
def publish(output: UPath, kind: str) -> Iterator[UPath]:
    """Yield an empty folder to fill, `<kind>.json` included; on success it becomes `output`."""
    existing(output, kind)
    staging = output.with_name(f".{output.name}.partial")
    shutil.rmtree(str(staging), ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        shutil.rmtree(str(output), ignore_errors=True)
        staging.rename(output)
    finally:
        shutil.rmtree(str(staging), ignore_errors=True)
