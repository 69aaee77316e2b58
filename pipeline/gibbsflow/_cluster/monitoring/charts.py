"""The page's charts, in Bokeh as Dask's own are. They start empty, and page.js finds their data by name."""

from typing import Any

from bokeh.models import (
    ColumnDataSource,
    CustomJSTickFormatter,
    FactorRange,
    HoverTool,
    NumeralTickFormatter,
)
from bokeh.plotting import figure

_BLUE, _ORANGE, _GREEN = "#2f6fb0", "#eaa14d", "#4f9d69"
_WITH_PREFIX = """
    const [size, unit] = [[1e9, " G"], [1e6, " M"], [1e3, " k"]].find(([size]) => tick >= size) ?? [1, ""]
    return tick / size + unit
"""


def charts() -> dict[str, Any]:
    speed = _curve("speed", "Tokens/s", "0,0")
    speed.yaxis.formatter = CustomJSTickFormatter(code=_WITH_PREFIX)
    speed.y_range.start = 0

    likelihood = _curve("likelihood", "Log-likelihood per token", "0.000")
    merging = ColumnDataSource({"x": [], "y": []}, name="merging")
    likelihood.line("x", "y", source=merging, color=_ORANGE, line_width=2, legend_label="with extra topics")
    likelihood.legend.update(name="phase", location="bottom_right", border_line_alpha=0, visible=False)

    workers = ColumnDataSource({"worker": [], "sampling": [], "exchange": [], "memory": []}, name="workers")
    addresses = FactorRange(name="addresses")
    memory = _bars("GPU memory", addresses, "0.[0] b", "@memory{0.0 b}")
    memory.hbar(y="worker", right="memory", height=0.7, color=_GREEN, source=workers)
    return {
        "likelihood": likelihood,
        "speed": speed,
        "time": _time(workers, addresses),
        "memory": memory,
    }


def _time(workers: ColumnDataSource, addresses: FactorRange) -> Any:
    chart = _bars("Each worker's time", addresses, "0%", "@sampling{0%} sampling, @exchange{0%} exchange")
    chart.hbar_stack(
        ["sampling", "exchange"],
        y="worker",
        height=0.7,
        color=[_BLUE, _ORANGE],
        legend_label=["sampling", "exchange and waiting"],
        source=workers,
    )
    chart.legend.update(orientation="horizontal", border_line_alpha=0, background_fill_alpha=0, padding=0)
    chart.add_layout(chart.legend[0], "below")
    chart.x_range.end = 1
    return chart


def _curve(name: str, title: str, numbers: str) -> Any:
    hover = HoverTool(tooltips=f"Iteration @x: @y{{{numbers}}}", mode="vline")
    chart = _chart(title, hover, x_axis_label="Iteration")
    points = ColumnDataSource({"x": [], "y": []}, name=name)
    hover.renderers = [chart.line("x", "y", source=points, color=_BLUE, line_width=2)]
    chart.xaxis.ticker.update(desired_num_ticks=4, num_minor_ticks=0, min_interval=1)
    chart.yaxis.ticker.num_minor_ticks = 0
    return chart


def _bars(title: str, addresses: FactorRange, numbers: str, tip: str) -> Any:
    chart = _chart(title, HoverTool(tooltips=f"@worker: {tip}"), y_range=addresses)
    chart.x_range.start, chart.grid.visible = 0, False
    chart.xaxis.formatter = NumeralTickFormatter(format=numbers)
    chart.xaxis.ticker.update(desired_num_ticks=3, num_minor_ticks=0)
    return chart


def _chart(title: str, hover: HoverTool, **more: Any) -> Any:
    room: dict[str, Any] = {"sizing_mode": "stretch_both", "min_border_right": 20}
    return figure(title=title, tools=[hover], toolbar_location=None, **room, **more)
