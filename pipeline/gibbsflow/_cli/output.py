"""Results on standard output: text for people, or one JSON line."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import category, east_asian_width

import click

from gibbsflow._logs import json_line, lines, printable

if TYPE_CHECKING:
    from gibbsflow._api.model import Model
    from gibbsflow._store.manifests import Growth, TopicChange

TOPICS_SHOWN, WORDS_SHOWN = 30, 10
_CHANGES_SHOWN = 3


def emit(summary: dict[str, Any], text: Iterable[str]) -> None:
    """Print `summary` under --json, and otherwise the lines of `text`, which may hold users' words."""
    if lines.as_json:
        click.echo(json_line(summary))
    else:
        for line in text:
            click.echo(printable(line))


def table(rows: Sequence[Sequence[object]], right: int = 0) -> list[str]:
    """Lines of aligned columns, the first `right` of them to the right. A row is never wrapped."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            (cell.rjust if column < right else cell.ljust)(width - _width(cell) + len(cell))
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    """In a terminal, a Chinese character takes two columns and an accent none."""
    if text.isascii():
        return len(text)
    return sum((category(each) != "Mn") + (east_asian_width(each) in ("W", "F")) for each in text)


def title(topic: dict[str, Any]) -> str:
    return topic["name"] or topic["label"]


def topic_lines(topics: list[dict[str, Any]], words: int = WORDS_SHOWN) -> list[str]:
    """A column that no topic fills is left out. Any `subtopics` of a topic follow it, indented."""
    topics = [each for topic in topics for each in (topic, *topic.get("subtopics", []))]
    called = "Name" if any(topic["name"] for topic in topics) else "Label"
    columns = {
        "Topic": [str(topic.get("topic", "")) for topic in topics],
        "Sub-topic": [str(topic.get("subtopic", "")) for topic in topics],
        "Share": [f"{topic['share']:.1%}" for topic in topics],
        "Documents": ["" if topic["documents"] is None else f"{topic['documents']:,}" for topic in topics],
        "Change": [_points(topic) if topic.get("trend") else "" for topic in topics],
        called: ["  " * ("subtopic" in topic) + title(topic) for topic in topics],
        "Top words": [" ".join(topic["words"][:words]) for topic in topics],
    }
    filled = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    heading, *listed = table(list(zip(*filled, strict=True)), right=len(filled) - 2)
    text = [heading]
    for topic, line in zip(topics, listed, strict=True):
        text.append(line)
        if description := topic.get("description"):
            text.append(" " * (heading.index(called) + 2 * ("subtopic" in topic)) + description)
    return text


def _points(topic: dict[str, Any]) -> str:
    points = 100 * (topic["share_after"] - topic["share_before"])
    return f"{points:+.1f}" if abs(points) >= 0.1 else f"{points:+.1g}"


def _from_to(change: "TopicChange") -> str:
    """Among many topics, both shares may be far below 1%."""
    digits = 1 + sum(max(change.before, change.after) < limit for limit in (0.01, 0.001))
    return f"from {change.before:.{digits}%} to {change.after:.{digits}%}"


def growth_lines(growth: "Growth", topics: list[dict[str, Any]]) -> list[str]:
    """The largest changes each way."""
    tokens = "the window's tokens" if growth.in_window else "the tokens"
    compared = f"share of {tokens} before {growth.since}"
    if not growth.changes:
        return ["", f"No topic's {compared} differs clearly from its share since."]
    titles = {topic["topic"]: title(topic) for topic in topics}
    text = ["", f"Change compares a topic's {compared} with its share since, in points, if beyond chance."]
    for trend, changes in (("growing", growth.changes), ("shrinking", growth.changes[::-1])):
        text += [
            f"{trend.title()}: topic {each.topic} ({titles[each.topic]}), {_from_to(each)}."
            for each in changes[:_CHANGES_SHOWN]
            if each.trend == trend
        ]
    return text


def night_lines(night: dict[str, Any]) -> list[str]:
    if night["night"] == 1:
        return []
    text = ["", f"Night {night['night']:,} brought {night['new_documents']:,} documents."]
    for each in night["rising"]:
        before = "new" if each["added"] else f"usually {each['usual']:.1%}"
        share = f"{each['share']:.1%} of their tokens"
        text.append(f"Rising: topic {each['topic']} ({title(each)}) has {share}, {before}.")
    if night["added_topics"]:
        text.append(f"Added topics: {', '.join(map(str, night['added_topics']))}")
    if night["new_words"]:
        text.append(f"New words: {' '.join(each['word'] for each in night['new_words'])}")
    return text


def emit_model(model: "Model", night: dict[str, Any] | None = None, **more: Any) -> None:
    """The end of a command that trains: the largest topics, what a night brought, and where the model is."""
    topics = model.topics.to_pylist()
    largest = sorted(topics, key=lambda topic: -topic["share"])[:TOPICS_SHOWN]
    text = topic_lines(sorted(largest, key=lambda topic: topic["topic"]))
    if len(topics) > len(largest):
        text.append(f"These are the largest of {len(topics):,} topics. `gibbsflow topics` prints them all.")
    if children := model._stored.subtopics:
        text.append(f"They have {len(children):,} sub-topics, which `gibbsflow topics` prints.")
    sizes = model._stored.manifest.model_dump(include={"documents", "tokens", "words", "iterations"})
    places = {"model": model.path, **more}
    emit(
        places | sizes | {"topics": len(topics)} | (night or {}),
        [
            *text,
            *(night_lines(night) if night else []),
            "",
            *(f"{name.title()}: {value}" for name, value in places.items()),
        ],
    )
