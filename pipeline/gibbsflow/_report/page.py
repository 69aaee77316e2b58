"""The templates, and the marks by which a report is known again."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._outages import is_folder
from gibbsflow._store.faults import refusing_unwritable

ASSETS = Path(__file__).with_name("assets")
DEFAULT_TITLE = "Topic model"
EXCERPTS_UNWANTED = "Excerpts were left out of this report."
_MARK = re.compile(rb'<meta name="gibbsflow-report" content="(\w+) (\w+)">')


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template(name)


def render(
    data: dict[str, Any], summary: str, fingerprints: tuple[str, str], choices: dict[str, Any]
) -> Iterator[bytes]:
    """The page in pieces. With thousands of topics, each copy of the whole would be large."""
    pieces = template("report.html").generate(
        data,
        data=_embedded(data),
        choices=_embedded(choices),
        summary=Markup(summary),
        fingerprints=fingerprints,
        asset=lambda name: Markup((ASSETS / name).read_text(encoding="utf-8")),
    )
    return (piece.encode(errors="replace") for piece in pieces)


def _embedded(value: Any) -> Markup:
    """JSON for a script element. With no `<` in it, nothing in it can end the element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))


def choices_at(output: UPath) -> dict[str, Any]:
    """The settings that were chosen for the report now at `output`. Raises if something else is there."""
    fingerprints_at(output)
    with refusing_unwritable(output):
        if not output.exists():
            return {}
        with output.open("rb") as file:
            head = file.read(2**16)
            if (choices := _extracted(head, "choices")) is not None:
                return choices
            # A report of release 0.1 has no such record, but its data shows what was chosen.
            data = _extracted(head + file.read(), "data") or {}
    time, group = data.get("time") or {}, data.get("group") or {}
    shown = {
        "title": data.get("title") != DEFAULT_TITLE and data.get("title"),
        "subtitle": data.get("subtitle"),
        "time_column": time.get("column"),
        "date_order": time.get("order"),
        "group_column": group.get("column"),
        "no_excerpts": data.get("noExcerpts") == EXCERPTS_UNWANTED,
    }
    return {name: value for name, value in shown.items() if value}


def _extracted(page: bytes, name: str) -> dict[str, Any] | None:
    """What `_embedded` put in the element of this name, or None if that is missing or damaged."""
    found = re.search(f'<script type="application/json" id="{name}">([^<]*)</script>'.encode(), page)
    try:
        return json.loads(found[1]) if found else None
    except ValueError:
        return None


def fingerprints_at(output: UPath) -> tuple[str, ...]:
    """Those of the whole report now at `output`, if any. Raises if something else is there."""
    with refusing_unwritable(output):
        if is_folder(output):
            raise InputError(f"{output} is a folder. Give the name of a file, such as report.html.")
        if not output.exists():
            return ()
        with output.open("rb") as file:
            head = file.read(512)
            if head and not (mark := _MARK.search(head)):
                raise InputError(f"{output} is not a gibbsflow report. Move it, or choose another output.")
            file.seek(max(file.seek(0, 2) - 16, 0))
            whole = file.read().rstrip().endswith(b"</html>")
    return tuple(each.decode() for each in mark.groups()) if whole and mark else ()
