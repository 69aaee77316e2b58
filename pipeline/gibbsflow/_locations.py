"""Paths and URLs as users give them."""

import os

from upath import UPath

from gibbsflow._errors import InputError

Location = str | os.PathLike[str] | UPath

OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"}


def locate(location: Location) -> UPath:
    """A path that means the same on every worker, whatever its working directory."""
    if not isinstance(location, str | os.PathLike | UPath) or location == "":
        shown = "an empty one" if isinstance(location, str) else f"a {type(location).__name__}"
        raise InputError(f"A path or URL is needed, not {shown}.")
    try:
        path = UPath(location)
        if path.protocol in ("", "file", "local"):
            return UPath(path.path).expanduser().resolve()
        if path.protocol in OBJECT_STORES:  # Other processes write there, so a cached listing would lie.
            path = UPath(path, use_listings_cache=False)
        path.fs  # noqa: B018  (fails here if the protocol's package is missing)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}") from None
    return path
