from typing import TYPE_CHECKING, Any

import click

import gibbsflow
from gibbsflow._cli.options import settings
from gibbsflow._cli.output import WORDS_SHOWN, emit, table, topic_lines
from gibbsflow._settings.report import Reporting

if TYPE_CHECKING:
    import pyarrow as pa


@click.command()
@click.argument("model")
@click.option(
    "--words", type=click.IntRange(1), default=WORDS_SHOWN, show_default=True, help="Words for each topic."
)
@click.option("--by", metavar="COLUMN", help="A kept column: show how each group or period words each topic.")
@click.option(
    "--relevance", type=float, help="With --by: below 1, favours a group's own words.  [default: 1]"
)
@settings(Reporting, only={"date_order"})
def command(model: str, words: int, by: str | None, relevance: float | None, **given: Any) -> None:
    """MODEL is a folder made by `gibbsflow train`, or the OUT of `gibbsflow run`."""
    if by is None and (given or relevance is not None):
        raise click.UsageError("--relevance and --date-order go with --by.")
    opened = gibbsflow.load(model)
    topics = [topic | {"words": topic["words"][:words]} for topic in opened.topics.to_pylist()]
    if by is None:
        emit({"topics": topics}, topic_lines(topics, words))
        return
    groups = _by_topic(
        opened.top_words(n=words, by=by, relevance=1 if relevance is None else relevance, **given)
    )
    topics = [topic | {"by": groups.get(topic["topic"], [])} for topic in topics]
    emit({"topics": topics}, [line for topic in topics for line in _lines(topic)][:-1])


def _by_topic(words: "pa.Table") -> dict[int, list[dict[str, Any]]]:
    """For each topic, the `value` and the `words` of each of its groups."""
    listed: dict[int, dict[Any, list[str]]] = {}
    for topic, value, word in zip(*(column.to_pylist() for column in words.columns[:3]), strict=True):
        listed.setdefault(topic, {}).setdefault(value, []).append(word)
    return {
        topic: [{"value": value, "words": found} for value, found in groups.items()]
        for topic, groups in listed.items()
    }


def _lines(topic: dict[str, Any]) -> list[str]:
    heading = f"Topic {topic['topic']}: {topic['name'] or ' '.join(topic['words'][:3])}"
    rows = [
        ("", "(none)" if group["value"] is None else group["value"], " ".join(group["words"]))
        for group in topic["by"]
    ]
    return [heading, *table(rows), ""]
