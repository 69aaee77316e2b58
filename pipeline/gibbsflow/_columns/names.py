"""The one rule by which a name that the user gives matches a column, and what a kept column is called."""

import re
from collections.abc import Collection

from gibbsflow._errors import InputError

KEPT = "kept_"
"""It goes before the name of a kept column if the results have one of that name. Both spellings match."""
_RESULT_COLUMNS = ("id", "words", "tokens", "top_topic", "topics", "weights", "name", "unknown")
_ADDED_COLUMNS = ("passage", "members", "predicted_label", "dropped", "fit")
"""Only some results have these, and only there is a kept column renamed."""


def kept_name(name: str) -> str:
    """What the results call a column of the input."""
    return KEPT + name if name.lower() in _RESULT_COLUMNS else name


def normalized_name(name: str) -> str:
    """A column's name without letter case, spaces, underscores or dashes."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def matching_columns(names: Collection[str], wanted: str) -> list[str]:
    """The names that equal `wanted`; or else do once both are normalized; or else do without `KEPT`."""
    for spelled in (str, normalized_name, lambda name: normalized_name(name.removeprefix(KEPT))):
        if found := [name for name in names if spelled(name) == spelled(wanted)]:
            return found
    return []


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The first name that matches `wanted`, as `names` spells it."""
    return next(iter(matching_columns(names, wanted)), None)


def require_column(names: Collection[str], wanted: str, setting: str | None = None) -> str:
    """As `find_column`, for a kept column that `setting` names. Raises if there is none.

    A name that the results use means the kept column, except that `id` means the ids.
    """
    if wanted in _ADDED_COLUMNS and KEPT + wanted in names:
        return KEPT + wanted
    found = find_column(names, wanted if wanted == "id" else kept_name(wanted))
    if found is None:
        raise InputError(
            f"The documents have no column {wanted!r}, only {', '.join(map(repr, names))}.",
            f"Prepare them with --keep-column {wanted}, and train on that corpus.",
            setting=setting,
        )
    return found
