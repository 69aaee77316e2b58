"""The manual's reference, from the declarations of the commands, the settings and the public functions.

To write it again: python tests/support/signatures.py
"""

import inspect
import re
from pathlib import Path

import click

import gibbsflow as gf
from gibbsflow._cli import _SECTIONS, _gibbsflow

FOLDER = Path(__file__).parents[2] / "docs/reference"
NOTICE = "<!-- Written by `python tests/support/signatures.py`, from the declarations. Do not edit it. -->"
COMMANDS_HEAD = """\
# Commands and flags

`gibbsflow COMMAND --help` prints the same. A flag that several commands share is described under the
first of them. The flags of `run` are the keys of a [job file](../scheduled-runs.md#a-job-in-one-file).
[Python](python.md) has the same settings as keywords, and the [index](../README.md) lists the other pages."""
PYTHON_HEAD = """\
# Python functions and classes

These are all the public names, after `import gibbsflow as gf`. `help(gf.run)` prints the same, and editors
complete the settings. A setting that several functions share is described under the first of them.
[Commands](commands.md) has the settings as flags, and the [index](../README.md) lists the other pages."""


def link(heading):
    anchor = re.sub(r"[^\w\-]", "", heading.lower())
    return f"[`{heading}`](#{anchor})"


def fenced(text):
    return f"```text\n{text}\n```"


def settings_tables(owner, rows, described):
    """`rows` are (heading, name, cell, meaning). `described` has the first owner of each cell and meaning."""
    tables, shared = {}, {}
    for heading, name, cell, meaning in rows:
        first = described.setdefault((cell, meaning), owner)
        if first == owner:
            cells = (each.replace("|", r"\|") for each in (f"`{cell}`", meaning))
            tables.setdefault(heading, []).append("| {} | {} |".format(*cells))
        else:
            shared.setdefault(first, []).append(f"`{name}`")
    for heading, lines in tables.items():
        yield "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])
    for first, names in shared.items():
        yield f"As in {link(first)}: {', '.join(names)}."


def flag_row(heading, option):
    """Click's own rows differ between its releases, so this one is made from the declaration."""
    value = option.metavar or "|".join(getattr(option.type, "choices", ()))
    cell = f"{', '.join([*option.opts, *option.secondary_opts])} {value}".strip()
    meaning = re.sub(r" +\[default: (.*)]", r" Default: \1.", option.help)
    meaning += f" Default: {option.default}." if option.show_default else " Required." * option.required
    return heading, option.opts[-1], cell, meaning


def command_section(name, described):
    command = _gibbsflow.get_command(click.Context(_gibbsflow), name)
    context = click.Context(command)
    yield f"### `{name}`"
    yield fenced(" ".join(["gibbsflow", name, *command.collect_usage_pieces(context)]))
    yield inspect.cleandoc(command.help)
    yield fenced("\n".join(f"gibbsflow {example}" for example in command.examples))
    rows = [
        flag_row(heading, option)
        for heading, options in command._options_by_heading(context).items()
        for option in options
        if "--help" not in option.opts
    ]
    yield from settings_tables(name, rows, described)


def commands_page():
    yield COMMANDS_HEAD
    yield "\n".join(f"- {title}: {', '.join(map(link, names))}" for (_, title), names in _SECTIONS.items())
    described = {}
    for (_, title), names in _SECTIONS.items():
        yield f"## {title}"
        for name in names:
            yield from command_section(name, described)


def call_of(name, function):
    """The call as it is written, with `**settings` and without types."""
    parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return fenced(f"{name}{inspect.Signature(plain)}")


def function_section(name, function, described):
    text, _, keywords = inspect.getdoc(function).partition("\n\nKeyword Args:")
    yield from (f"### `{name}`", call_of(name, function), text)
    parameters, rows = inspect.signature(function).parameters, []
    for keyword, meaning in re.findall(r"^ {4}(\w+): (.*)", re.sub(r"\n {8}", " ", keywords), re.MULTILINE):
        rows.append(("Setting", keyword, f"{keyword}={parameters[keyword].default!r}", meaning))
    yield from settings_tables(name, rows, described)


def class_section(name, kind):
    yield f"### `{name}`"
    if "__init__" in vars(kind):
        yield call_of(name, kind.__init__)
    text, *sections = re.split(r"\n\n(?=\w+\n-+\n)", inspect.getdoc(kind))
    yield from (text, *map(fenced, sections))
    for member, value in vars(kind).items():
        if not member.startswith("_") and is_ours(value):
            yield f"#### `{kind.__name__}.{member}`"
            if inspect.isfunction(value):
                yield call_of(member, value)
            yield inspect.getdoc(value)


def is_ours(member):
    """scikit-learn adds members of its own to an estimator's class."""
    return getattr(member, "fget", member).__module__.startswith("gibbsflow")


def python_page():
    public = {f"gf.{name}": getattr(gf, name) for name in sorted(gf.__all__, key=lambda name: name != "run")}
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    classes = {name: value for name, value in public.items() if name not in functions}
    yield PYTHON_HEAD
    yield f"- Functions: {', '.join(map(link, functions))}\n- Classes: {', '.join(map(link, classes))}"
    yield "## Functions"
    described = {}
    for name, function in functions.items():
        yield from function_section(name, function, described)
    yield "## Classes"
    for name, kind in classes.items():
        yield from class_section(name, kind)


def pages():
    """Each page's path, and the text that it should have."""
    made = {"commands.md": commands_page(), "python.md": python_page()}
    return {FOLDER / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in made.items()}
