"""Everything that the page shows, as JSON values. Its size depends on the topics, never on the documents."""

import re
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._analysis.growth import find_growth
from gibbsflow._analysis.shares import ShareSums
from gibbsflow._columns.axes import Axis
from gibbsflow._columns.groups import Groups
from gibbsflow._columns.periods import Periods
from gibbsflow._output.report.digest import Digest, DigestBuilder
from gibbsflow._output.report.marks import with_marks
from gibbsflow._output.report.page import largest_topics
from gibbsflow._output.report.scope import describe_scope, rows_in_window
from gibbsflow._output.report.search import search_rules
from gibbsflow._output.report.topics import describe_topics
from gibbsflow._output.report.typical import ShownDocument, as_text, describe_documents, for_the_page
from gibbsflow._settings.job import DECLARATIONS
from gibbsflow._settings.report import Reporting
from gibbsflow._store.last_night import summarise_last_night
from gibbsflow._store.manifests import Growth
from gibbsflow._store.model import StoredModel

MOST_WITH_INTERVALS = 2048
"""Intervals take twice the room of the shares, so only so many of the largest topics have them."""
_HISTORY_POINTS = 400
_PATH_SETTINGS = {name for name, each in DECLARATIONS.items() if each.path or each.may_be_path}
_PATH = re.compile(
    r"""
    (?<![^\s'"(`]) (?: [\w+:]+:// | [A-Za-z]:\\ | \\\\ | /(?=\S) )   # The start of a URL or an absolute path
    (?: (?: [^\s/\\]* | [^\s/\\.,]+ (?:[ ][^\s/\\.,]+){1,3} ) [/\\] )*   # Folders, of up to four words each
    (?P<name> [^\s/\\?]* ) (?: \?\S* )?   # A URL's query may hold a token.
    """,
    re.VERBOSE,
)
_RISING_EXAMPLES = 3


def gather(
    client: Client | None,
    model: StoredModel,
    wanted: Reporting,
    excerpts: UPath | None,
    earlier: Digest | None,
    labels: dict[int, str],
) -> tuple[dict[str, Any], Digest, Growth | None]:
    """The page's data, the digest that the next night may give as `earlier`, and what is growing."""
    manifest, builder = model.manifest, DigestBuilder(client, model, wanted, excerpts)
    sums, tonight = builder.digest(earlier)
    axes = sums.summary.axes(wanted.date_order)
    data, rows = describe_topics(model), rows_in_window(client, model, sums.leading)
    marked = with_marks(model, sums.typical)
    for topic in data["topics"]:
        number = topic["number"]
        typical = marked.get(number, [])
        topic |= {"label": labels[number], "leads": int(rows.leading[number]), "documents": typical}
    data |= {
        "scope": describe_scope(model, rows),
        "time": None,
        "group": None,
        "news": _describe_news(model, builder, tonight, excerpts),
        "fits": sums.fits.for_the_page(),
        "about": builder.shown_columns(axes),
        "kept": [name for name in builder.columns if name != "id"],
        "run": _describe_run(model, int(sums.leading.sum())),
        "search": search_rules(model, data["words"]),
        "warnings": [without_folders(warning) for warning in manifest.corpus.warnings],
    }
    for topic in data["news"]["rising"] if data["news"] else []:
        topic["label"] = labels[topic["topic"]]
    largest, growth = largest_topics(model, MOST_WITH_INTERVALS), None
    for axis, shares, cluster in zip(axes, sums.shares, sums.clusters, strict=True):
        data["time" if isinstance(axis, Periods) else "group"] = _describe_axis(axis) | {
            "column": axis.column,
            "cluster": cluster,
            **describe_shares(shares, largest["topic"].to_numpy()),
        }
        if isinstance(axis, Periods):
            growth = find_growth(model, axis, shares)
    return data | {"growth": growth and growth.model_dump(exclude={"model"})}, sums, growth


def describe_shares(sums: ShareSums, with_intervals: np.ndarray) -> dict[str, Any]:
    """Shares and the ends of their intervals are in millionths, by topic and then by period or group."""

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
    """Reports are shared, so each path or URL in a message is cut to its last name."""
    return _PATH.sub(r"\g<name>", message)


def _describe_axis(axis: Axis) -> dict[str, Any]:
    axis.log_caveats()
    if isinstance(axis, Groups):
        return {"names": [name[:1000] for name in as_text(axis.values)]}
    return {
        "edges": axis.edges.tolist(),
        "unit": axis.unit,
        "order": axis.date_format if axis.is_ambiguous else None,
        "reading": axis.date_format,
        "unread": axis.unread,
        "remote": axis.outliers,
    }


def _describe_merging(history: pa.Table) -> dict[str, int] | None:
    """How many `topics` a chain started with, and the `first` and `last` iterations after which it merged."""
    topics = history["topics"].to_numpy() if "topics" in history.column_names else []
    merges = (np.flatnonzero(np.diff(topics)) + 1).tolist()
    return {"topics": int(topics[0]), "first": merges[0], "last": merges[-1]} if merges else None


def _describe_run(model: StoredModel, with_words: int) -> dict[str, Any]:
    """The model's sizes, settings and curves."""
    manifest, history = model.manifest, model.history
    settings = {"Preparing": manifest.corpus.settings, "Training": manifest.settings}
    curves = {}
    for name in ("log_likelihood", "held_out_perplexity", "tokens_per_second"):
        points = np.stack([history["iteration"].to_numpy(), history[name].to_numpy()], axis=1)
        points = points[np.isfinite(points[:, 1])]
        picked = np.unique(
            np.linspace(0, len(points) - 1, min(len(points), _HISTORY_POINTS)).round().astype(int)
        )
        curves[name] = points[picked].round(4).tolist()
    unshown = {"cleaning": {"repeated_words"}}
    dropped = manifest.corpus.dropped.model_dump(exclude=unshown) if manifest.corpus.dropped else None
    shown = {"documents", "tokens", "iterations", "hardware", "release"}
    return manifest.model_dump(include=shown) | {
        "empty": manifest.documents - with_words,
        "dropped": dropped,
        "nights": manifest.nights.count if manifest.nights else 1,
        "seconds": history["seconds"][-1].as_py() if len(history) else 0,
        "beta": manifest.priors.beta,
        "curves": curves,
        "merging": _describe_merging(history),
        "settings": {
            stage: {name: _shown_setting(name, value) for name, value in values.items()}
            for stage, values in settings.items()
        },
    }


def _shown_setting(name: str, value: Any) -> str | None:
    """None for a setting that is unset or off. Reports are shared, so a path is cut to its last name."""
    if isinstance(value, dict):
        return "; ".join(f"{key} = {_shown_setting('', each)}" for key, each in value.items()) or None
    if isinstance(value, list):
        return ", ".join(_shown_setting(name, each) or "" for each in value) or None
    if value is None or isinstance(value, bool):
        return "yes" if value else None
    text = str(value)
    if name in _PATH_SETTINGS and not text.startswith("regex:"):
        return PureWindowsPath(text.partition("?")[0]).name or text  # It splits at both kinds of slash.
    return text


def _describe_news(
    model: StoredModel, builder: DigestBuilder, tonight: Digest | None, excerpts: UPath | None
) -> dict[str, Any] | None:
    """What the last night brought, with example documents. None unless it added documents to earlier ones."""
    news, nights = summarise_last_night(model), model.manifest.nights
    if tonight is None or nights is None:
        return None
    places = [(part, row) for word in nights.new_words for part, row in word.examples]
    documents: dict[tuple[int, int], ShownDocument] = {}
    for part in {part for part, _ in places}:
        wanted = [place for place in places if place[0] == part]
        found = describe_documents(builder.path(part), excerpts, np.array(wanted)[:, 1], [])
        documents |= dict(zip(wanted, found, strict=True))
    for topic in news["rising"]:
        examples = tonight.typical.get(topic["topic"], [])[:_RISING_EXAMPLES]
        topic["examples"] = list(map(for_the_page, examples))
    for word, stored in zip(news["new_words"], nights.new_words, strict=True):
        word["examples"] = [documents[place] for place in stored.examples]
    return news
