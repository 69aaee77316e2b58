"""Everything that the page shows, as JSON values. Its size depends on the topics, never on the documents."""

import logging
import re
from typing import Any

import numpy as np
from distributed import Client
from upath import UPath

from gibbsflow._report.axes import Axis
from gibbsflow._report.dates import PLAIN, SPREADSHEET
from gibbsflow._report.digest import Digest, Rows
from gibbsflow._report.groups import Groups
from gibbsflow._report.news import describe_news
from gibbsflow._report.periods import Periods
from gibbsflow._report.search import search_rules
from gibbsflow._report.shares import ShareSums
from gibbsflow._report.summary import largest_topics
from gibbsflow._report.topics import describe_topics
from gibbsflow._report.typical import as_text
from gibbsflow._settings.report import Reporting
from gibbsflow._store.model import StoredModel

logger = logging.getLogger("gibbsflow")

MOST_WITH_INTERVALS = 2048
"""Intervals take twice the room of the shares, so only so many of the largest topics have them."""
_HISTORY_POINTS = 400
_PATH_SETTINGS = {"vocabulary", "stop_words", "tokenizer", "start_from"}
_PATH = re.compile(
    r"""
    (?<![^\s'"(`]) (?: [\w+:]+:// | [A-Za-z]:\\ | \\\\ | /(?=\S) )   # The start of a URL or an absolute path
    (?: (?: [^\s/\\]* | [^\s/\\.,]+ (?:[ ][^\s/\\.,]+){1,3} ) [/\\] )*   # Folders, of up to four words each
    (?P<name> [^\s/\\?]* ) (?: \?\S* )?   # A URL's query may hold a token.
    """,
    re.VERBOSE,
)


def gather(
    client: Client | None,
    model: StoredModel,
    wanted: Reporting,
    excerpts: UPath | None,
    earlier: Digest | None,
) -> tuple[dict[str, Any], Digest]:
    """The page's data, and the digest that the next night may give as `earlier`."""
    facts, rows = model.manifest, Rows(client, model, wanted, excerpts)
    sums, tonight = rows.digest(earlier)
    axes = sums.surveys.axes(wanted.date_order)
    data = describe_topics(model)
    for topic in data["topics"]:
        number = topic["number"]
        typical = [
            {key: each[key] for key in each if key != "score"} for each in sums.typical.get(number, [])
        ]
        topic |= {"leads": int(sums.leading[number]), "documents": typical}
    data |= {
        "time": None,
        "group": None,
        "news": describe_news(model, rows, tonight, excerpts),
        "about": rows.about(axes),
        "kept": [name for name in rows.columns if name != "id"],
        "run": _run(model, int(sums.leading.sum()), quoting=excerpts is not None),
        "search": search_rules(model, data["words"]),
        "warnings": [without_folders(warning) for warning in facts.corpus.warnings],
    }
    largest = largest_topics(model, MOST_WITH_INTERVALS)
    for axis, shares in zip(axes, sums.shares, strict=True):
        data["time" if isinstance(axis, Periods) else "group"] = _labels(axis) | {
            "column": axis.column,
            **_shares(shares, largest["topic"].to_numpy()),
        }
    return data, sums


def _shares(sums: ShareSums, with_intervals: np.ndarray) -> dict[str, Any]:
    """Shares and the ends of their intervals are in millionths, by topic and then by place."""

    def per_million(shares: np.ndarray) -> list[list[int]]:
        return (1e6 * shares.T).round().astype(int).tolist()

    ends = zip(*map(per_million, sums.intervals(with_intervals)), strict=True)
    return {
        "documents": sums.rows[:-1].tolist(),
        "without": int(sums.rows[-1]),
        "tokens": sums.lengths.round().astype(np.int64).tolist(),
        "perMillion": per_million(sums.shares),
        "intervals": dict(zip(with_intervals.tolist(), ends, strict=True)),
    }


def without_folders(message: str) -> str:
    """A report gets mailed, so of each path or URL in a message it tells only the last name."""
    return _PATH.sub(r"\g<name>", message)


def _labels(axis: Axis) -> dict[str, Any]:
    if isinstance(axis, Groups):
        return {"names": [name[:1000] for name in as_text(axis.values)]}
    log_reading(axis)
    order = axis.reading if axis.guessable else None
    left_out = {"unread": axis.unread, "remote": axis.remote}
    return {
        "edges": axis.edges.tolist(),
        "unit": axis.unit,
        "order": order,
        "reading": axis.reading,
    } | left_out


def log_reading(axis: Periods) -> None:
    """Say what is not plain about how the time column was read."""
    if axis.unread:
        logger.warning(
            "%s values of column %r are not dates, such as %r. They count as undated.",
            f"{axis.unread:,}",
            axis.column,
            axis.example,
        )
    if axis.reading == SPREADSHEET:
        logger.warning(
            "Column %r (--time-column) is read as a spreadsheet's dates, where 45366 is 15 March 2024.",
            axis.column,
        )
    elif axis.reading == PLAIN:
        logger.info(
            "Column %r (--time-column) holds numbers that are not dates. They go on a plain axis.",
            axis.column,
        )


def _run(model: StoredModel, with_words: int, quoting: bool) -> dict[str, Any]:
    """A report gets mailed, so of a path it tells only the last name."""
    facts, history = model.manifest, model.history
    settings = {"Preparing": facts.corpus.settings or {}, "Training": facts.settings}
    curves = {}
    for name in ("log_likelihood", "held_out_perplexity", "tokens_per_second"):
        points = np.stack([history["iteration"].to_numpy(), history[name].to_numpy()], axis=1)
        points = points[np.isfinite(points[:, 1])]
        picked = np.unique(
            np.linspace(0, len(points) - 1, min(len(points), _HISTORY_POINTS)).round().astype(int)
        )
        curves[name] = points[picked].round(4).tolist()
    dropped = facts.corpus.dropped.model_dump() if facts.corpus.dropped else None
    if (
        dropped and dropped["cleaning"] and not quoting
    ):  # Boilerplate is the documents' text, as excerpts are.
        dropped["cleaning"]["boilerplate"] = []
    shown = {"documents", "tokens", "trained_tokens", "words", "iterations", "hardware", "release"}
    return facts.model_dump(include=shown) | {
        "empty": facts.documents - with_words,
        "dropped": dropped,
        "copyTokens": sum(part.copy_tokens for part in facts.parts),
        "seconds": history["seconds"][-1].as_py() if len(history) else 0,
        "beta": facts.priors.beta,
        "curves": curves,
        "settings": {
            stage: {name: _setting(name, value) for name, value in values.items()}
            for stage, values in settings.items()
        },
    }


def _setting(name: str, value: Any) -> str | None:
    """None for a setting that is unset or off."""
    if isinstance(value, dict):
        return "; ".join(f"{key} = {_setting('', each)}" for key, each in value.items()) or None
    if isinstance(value, list):
        return ", ".join(map(str, value)) or None
    if value is None or isinstance(value, bool):
        return "yes" if value else None
    return (
        str(value).replace("\\", "/").rstrip("/").rpartition("/")[2] if name in _PATH_SETTINGS else str(value)
    )
