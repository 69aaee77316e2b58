"""What a `run` that names topics does about the corpus, whose settings it need not repeat."""

from collections.abc import Mapping
from typing import Any

from upath import UPath

from gibbsflow._api.arguments import path_of
from gibbsflow._errors import InputError
from gibbsflow._logs import logger
from gibbsflow._preparing.prepare import plan
from gibbsflow._readers.columns import loosely
from gibbsflow._report.choices import COLUMN_SETTINGS
from gibbsflow._settings.reading import PREPARE_GROUPS
from gibbsflow._settings.report import Reporting
from gibbsflow._steering.naming import Naming, spelled
from gibbsflow._store.files import kept_columns
from gibbsflow._store.manifests import CorpusManifest, RecordedSettings
from gibbsflow._store.publish import existing
from gibbsflow._version import __version__

_STAND_INS = {"vocabulary": "list", "stop_words": "list", "tokenizer": "function"}
"""What a manifest records in place of a Python value that it cannot hold."""


def settings_to_prepare(
    naming: Naming, source: Any, corpus: UPath, given: dict[str, Any]
) -> dict[str, Any] | None:
    """`given`, with the stored settings that it leaves out. None if the corpus is to stay as it is."""
    origin = naming.model.manifest.corpus
    left_out = _left_out(_recorded(naming), given)
    if left_out is None:
        return given
    lost = [name for name, stand_in in _STAND_INS.items() if left_out.get(name) == stand_in]
    if lost and naming.goes_on:
        raise InputError(f"{corpus} was prepared with a Python value for {lost[0]}. Give that again.")
    if lost and not (naming.is_new or naming.is_alone):
        return given  # A scheduled job whose list was taken out. It could never train again otherwise.
    settings = given | left_out
    if not (lost or naming.is_alone or _is_upgrading(naming, corpus)):
        naming.log_kept(left_out)
        return settings
    if lost or plan(path_of(source), corpus, settings).fingerprint != origin.fingerprint:
        logger.warning(
            "Only the names change, though the input or the release may have changed since the model was "
            "trained. To train again, give --force and all the job's settings: %s.",
            spelled(naming.stored | naming.given | left_out) or "it had only the defaults",
        )
    return None


def check_columns_are_kept(naming: Naming, given: Mapping[str, Any]) -> None:
    """A column can be added only by preparing and training again, which naming must not lead to."""
    model = naming.model
    kept = set(map(loosely, kept_columns(model.part_file(model.manifest.parts[0]))))
    for setting in COLUMN_SETTINGS:
        if (name := given.get(setting)) and loosely(name) not in kept:
            flag = Reporting.flags(setting)[-1]
            raise InputError(
                f"The model at {model.path} has no column {name!r} ({flag}), and naming its topics never "
                f"trains it again. Leave out {flag}, or first run the job with it and without --topic-name."
            )


def _is_upgrading(naming: Naming, corpus: UPath) -> bool:
    """A new release prepares any corpus again, and would then train again, which naming must not lead to."""
    prepared = existing(corpus, CorpusManifest) or naming.model.manifest
    return prepared.release != __version__ and naming.is_new and not naming.goes_on


def _recorded(naming: Naming) -> RecordedSettings:
    """Release 0.1 had neither --strip nor --language, and treated raw text as these values do."""
    manifest = naming.model.manifest
    recorded = manifest.corpus.settings or {}
    if "strip" in recorded or manifest.text.input != "text":
        return recorded
    return recorded | {"strip": "none", "language": "auto" if manifest.text.named else "en"}


def _left_out(recorded: RecordedSettings, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """The recorded settings that `given` lacks, or None if `given` contradicts one."""
    left_out: dict[str, Any] = {}
    for group in PREPARE_GROUPS:
        asked, stored = group.take(given), group.take(recorded)
        names = asked.model_fields_set
        if not all(_agrees(name, getattr(asked, name), getattr(stored, name)) for name in names):
            return None
        left_out |= stored.model_dump(exclude_defaults=True, exclude=names)
    return left_out


def _agrees(name: str, asked: Any, stored: Any) -> bool:
    if name == "keep_column":  # The report's columns are among those stored.
        return set(asked) <= set(stored)
    if name in _STAND_INS and stored == _STAND_INS[name]:
        return not isinstance(asked, str | None)
    return asked == stored
