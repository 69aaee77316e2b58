"""Perplexity and coherence against the number of topics, as one SVG picture. It holds only numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_PANELS = {"perplexity": "Held-out perplexity (lower is better)", "npmi": "NPMI coherence (higher is better)"}
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 320, 70, 415, 50, 260


def plot(rows: list[dict[str, Any]], recommended: int) -> str:
    sizes = [row["topics"] for row in rows]
    panels = [
        f'<g transform="translate({place * _WIDTH})">'
        + "".join(_panel(title, sizes, [row[name] for row in rows], recommended))
        + "</g>\n"
        for place, (name, title) in enumerate(_PANELS.items())
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {len(panels) * _WIDTH} {_HEIGHT}" role="img" '
        'font-family="sans-serif" font-size="12" text-anchor="middle" fill="#222">\n'
        f"<title>Perplexity and coherence by number of topics. Recommended: {recommended}.</title>\n"
        f'<rect width="100%" height="100%" fill="white"/>\n{"".join(panels)}</svg>\n'
    )


def _panel(title: str, sizes: list[int], values: list[float], recommended: int) -> Iterator[str]:
    ticks = _ticks(min(values), max(values))
    xs = np.interp(np.log(sizes), np.log([sizes[0], sizes[-1]]), [_LEFT + 12, _RIGHT - 12])
    ys, levels = (np.interp(np.array(each), ticks[[0, -1]], [_BOTTOM, _TOP]) for each in (values, ticks))
    middle, labelled = (_LEFT + _RIGHT) / 2, -np.inf
    yield f'<text x="{middle}" y="24" font-size="14" font-weight="bold">{title}</text>'
    yield f'<text x="{middle}" y="{_BOTTOM + 42}">Topics (log scale); {recommended} is recommended</text>'
    for tick, y in zip(ticks, levels, strict=True):
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{tick:,g}</text>'
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    yield f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="2"/>'
    for size, value, x, y in zip(sizes, values, xs, ys, strict=True):
        look = 'r="7" fill="#d55e00"' if size == recommended else 'r="4" fill="#0072b2"'
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" {look}><title>{size} topics: {value:,.3f}</title></circle>'
        if x - labelled > 8 * len(str(size)) + 4:
            labelled = x
            yield f'<text x="{x:.1f}" y="{_BOTTOM + 20}">{size}</text>'


def _ticks(low: float, high: float) -> np.ndarray:
    """About five round numbers that span the values."""
    rough = max(high - low, abs(high) / 1000, 0.001) / 4
    step = min(each for each in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough)) if each >= rough)
    return np.arange(np.floor(low / step), np.floor(high / step) + 2) * step
