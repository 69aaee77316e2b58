"""What the figures share: a page's width, a plain style, and showing in a notebook."""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 6.5
"""Inches: the text of a letter or A4 page."""
INK, GRID = "#0072b2", "#e3e3e3"
MOST_PANELS = 60
_CONTROL = re.compile(r"[\x00-\x1f\ufffe\uffff]")

style = matplotlib.rc_context(
    {
        "font.size": 8,
        "axes.titlesize": 8,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "text.parse_math": False,  # A word or a name may have dollar signs.
        "text.usetex": False,
    }
)
"""A decorator. Whatever it leaves out, such as the font, follows the user's own settings."""


class PaperFigure(Figure):
    """A figure that shows in a notebook without pyplot, and that publishers accept as it is saved."""

    def savefig(self, *arguments: Any, dpi: Any = 300, **options: Any) -> None:
        # Many journals refuse the Type 3 fonts that matplotlib embeds by default.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, dpi=dpi, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=220)
        return picture.getvalue(), {"width": round(110 * self.get_figwidth())}


def percent(share: float, _position: float) -> str:
    """The label of a tick."""
    return f"{100 * share:g}%"


def mark_shares(axes: Axes, lowest: float = 0) -> None:
    """The vertical axis, in percent. Call it after drawing."""
    axes.set_ylim(bottom=lowest)
    axes.grid(axis="y", color=GRID)
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(percent)


def mark_dates(axes: Axes) -> None:
    locator = dates.AutoDateLocator(minticks=2, maxticks=5)
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


def printable(text: str) -> str:
    """With a control character in it, an SVG file would not open."""
    return _CONTROL.sub(" ", text)


def clipped(text: str, most: int) -> str:
    """At most so many characters. The cut comes between words, unless that would waste half of them."""
    if len(text) > most:
        end = text.rfind(" ", most // 2, most)
        text = text[: end if end > 0 else most - 1].rstrip(",") + "…"
    return printable(text)


def new_figure(height: float) -> Figure:
    return PaperFigure(figsize=(WIDTH, height), layout="constrained")


def panels(titles: Sequence[str], most_columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each title, in rows that are `height` inches high."""
    rows = math.ceil(len(titles) / most_columns)
    columns = math.ceil(len(titles) / rows)
    figure = new_figure(rows * height + 0.2)
    grid = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(textwrap.fill(printable(title), 76 // columns, max_lines=2, placeholder="…"))
    return figure, grid
