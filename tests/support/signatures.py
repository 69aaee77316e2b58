"""The stub from which editors complete the settings.

To write it again, and the manual's reference with it: python tests/support/signatures.py
"""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import gibbsflow as gf
from reference_pages import pages

STUB = Path(__file__).parents[2] / "pipeline/gibbsflow/_api/signatures.pyi"
HEAD = """\
# Written by `python tests/support/signatures.py`, from `_api/` and `_settings/`. Do not edit it.

from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa
from distributed import Client
from matplotlib.figure import Figure
from upath import UPath

from gibbsflow._api.corpus import Corpus
from gibbsflow._api.model import Model
from gibbsflow._locations import Location
"""


def with_settings():
    """The public functions that have `**settings` in their source."""
    functions = filter(inspect.isfunction, (getattr(gf, name) for name in gf.__all__))
    return [each for each in functions if inspect.unwrap(each).__code__.co_flags & inspect.CO_VARKEYWORDS]


def declaration(function):
    """The function's own parameters are copied from its source, where types have their short names.

    So is its docstring, which leaves the description of each setting to `help`.
    """
    [source] = ast.parse(inspect.getsource(function)).body
    own = [*source.args.args, *source.args.kwonlyargs]
    annotations = {each.arg: ast.unparse(each.annotation) for each in own}
    lines = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        annotation = annotations.get(name) or inspect.formatannotation(parameter.annotation)
        annotation = re.sub(r"^Optional\[(.*)]$", r"\1 | None", annotation)
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        lines.append(f"{name}: {annotation}{default}".replace("'", '"'))
    parameters = "".join(f"    {line},\n" for line in lines)
    docstring = textwrap.indent(f'"""{ast.get_docstring(source)}\n"""\n', "    ")
    return f"def {function.__name__}(\n{parameters}) -> {ast.unparse(source.returns)}:\n{docstring}"


def stub():
    return "\n".join([HEAD, *map(declaration, with_settings())])


if __name__ == "__main__":
    for path, text in ({STUB: stub()} | pages()).items():
        path.write_text(text, encoding="utf-8")
