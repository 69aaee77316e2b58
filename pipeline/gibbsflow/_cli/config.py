"""A whole job in a TOML file: `input`, `output`, and settings named as their flags are."""

import os
import tomllib
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from upath import UPath

from gibbsflow._cli.options import from_text, pairs_from_text
from gibbsflow._errors import InputError
from gibbsflow._locations import locate
from gibbsflow._outages import is_file, is_folder, reporting_outages
from gibbsflow._settings.base import check, refuse_unknown
from gibbsflow._settings.job import JOB_GROUPS
from gibbsflow._settings.words import Words

# A scheduled job's working directory is anyone's guess, so relative paths start from the file's folder.
_PATHS = {"codebook", "metrics_file", "scheduler_file", "start_from", "vocabulary"}
_PATHS_OR_NAMES = {"stop_words", "tokenizer"}


_PLACES = ("input", "output")
_FIELDS = {name: field for group in JOB_GROUPS for name, field in group.model_fields.items()}
_NAMES_BY_FLAG = {
    flag.lstrip("-").replace("-", "_"): name
    for group in JOB_GROUPS
    for name in group.model_fields
    for flag in group.flags(name)
}

_BACKSLASHES = "A path or pattern with backslashes goes in 'single quotes'."
_SYNTAX = f'Write one key = value a line, with text in "straight quotes", and true or false. {_BACKSLASHES}'


class JobFile(NamedTuple):
    inputs: list[str]
    output: str | None
    settings: dict[str, Any]


def read_config(location: str) -> JobFile:
    path = locate(location)
    try:
        with reporting_outages(path):
            text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror or 'not found'}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        return _job(tomllib.loads(text), path.parent)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_SYNTAX}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _job(table: dict[str, Any], folder: UPath) -> JobFile:
    given: dict[str, Any] = {}
    for key, value in table.items():
        name = _name_of(key)
        if name in given:
            raise InputError(f"{name} is given twice.")
        if isinstance(value, dict) and name not in _FIELDS:
            raise InputError(f"Unknown section [{key}]. Remove that line: settings go at the top level.")
        given[name] = _value_of(name, value) if name in _FIELDS else value
    refuse_unknown(given, *JOB_GROUPS, also=_PLACES)

    inputs, output = given.pop("input", []), given.pop("output", None)
    inputs = inputs if isinstance(inputs, list) else [inputs]
    if not all(each and isinstance(each, str) for each in inputs):
        raise InputError("input should be a path in quotes, or a list of them.")
    if output is not None and not (output and isinstance(output, str)):
        raise InputError("output should be a path in quotes.")

    for name, value in given.items():
        if isinstance(value, str) and name in _PATHS | _PATHS_OR_NAMES:
            beside = _beside(folder, value)
            given[name] = beside if name in _PATHS or _is_file(beside) else value
    if isinstance(model := given.get("embed"), str) and model and is_folder(locate(_beside(folder, model))):
        given["embed"] = _beside(folder, model)
    if extra := Words.take(given).extra_stop_words:
        files = {item: _beside(folder, item) for item in extra if "." in item or "/" in item}
        given["extra_stop_words"] = [files[item] if _is_file(files.get(item, "")) else item for item in extra]
    check(given, *JOB_GROUPS)
    return JobFile([_beside(folder, each) for each in inputs], output and _beside(folder, output), given)


def _name_of(key: str) -> str:
    """A key is a setting's name, or its flag: `topic_names` or `topic-name`."""
    name = key.replace("-", "_")
    return _NAMES_BY_FLAG.get(name, name)


def _value_of(name: str, value: Any) -> Any:
    annotation = _FIELDS[name].annotation
    if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
        raise InputError(f"{name} cannot be {str(value).lower()}: it takes a value, as its flag does.")
    if get_origin(annotation) is not dict:
        return value
    inner = get_args(annotation)[1]
    if isinstance(value, dict):
        _refuse_settings_inside(name, value)
        return {key: from_text(inner, each) if isinstance(each, str) else each for key, each in value.items()}
    try:
        return pairs_from_text(inner, map(str, value if isinstance(value, list) else [value]))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _refuse_settings_inside(section: str, table: dict[str, Any]) -> None:
    """Every line below `[section]` belongs to it, even a setting that was added at the end of the file."""
    for key, value in table.items():
        name = _name_of(key)
        if name in _PLACES or (name in _FIELDS and _is_valid(name, value)):
            raise InputError(
                f"{key} is below the line [{section}], which makes it part of that table. Move it above. "
                f'If it is a topic\'s name, write {section} = ["{key}=..."].'
            )


def _is_valid(name: str, value: Any) -> bool:
    try:
        TypeAdapter(_FIELDS[name].rebuild_annotation()).validate_python(value)
    except ValidationError:
        return False
    return True


def _beside(folder: UPath, text: str) -> str:
    # In double quotes, "C:\new" holds a newline, and the pattern "\bword" a backspace.
    if set(text) & set("\b" if text.startswith("regex:") else "\b\t\n\f\r"):
        raise InputError(f"{text!r} holds a control character. {_BACKSLASHES}")
    return text if "://" in text or text.startswith("~") or os.path.isabs(text) else str(folder / text)


def _is_file(text: str) -> bool:
    return is_file(locate(text)) if "://" in text else os.path.isfile(text)
