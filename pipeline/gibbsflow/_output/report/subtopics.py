"""What the page shows of sub-topics. It is worked out as for topics, from the model's `SubtopicView`."""

from typing import Any

import pyarrow as pa

from gibbsflow._analysis.growth import find_growth
from gibbsflow._columns.periods import Periods
from gibbsflow._output.report.contents import MOST_WITH_INTERVALS, describe_shares
from gibbsflow._output.report.digest import Digest
from gibbsflow._output.report.marks import with_marks
from gibbsflow._output.report.page import largest_topics
from gibbsflow._output.report.topics import shown_labels, topic_words
from gibbsflow._store.subtopic_view import SubtopicView

_SEARCHABLE = 30
"""Of each sub-topic's words. With more, a search would find most of a topic's children."""


def describe_subtopics(
    view: SubtopicView, sums: Digest, date_order: str | None, *, words_only: bool
) -> dict[str, Any]:
    """It has the layout of the page's own data, with fewer fields."""
    data, marked = topic_words(view, _SEARCHABLE), with_marks(view, sums.typical)
    labels = shown_labels(view, words_only=words_only)
    columns = view.topics.select(["topic", "parent", "share", "name", "description"])
    leading = view.topics["documents"] if view.window else pa.array(sums.leading[view.mapping.numbers])
    rows = columns.rename_columns({"topic": "number"}).append_column("leads", leading).to_pylist()
    for child, row in zip(data["topics"], rows, strict=True):
        child |= row | {"label": labels[row["number"]], "documents": marked.get(row["number"], [])}
        child["share"] = float(f"{child['share']:.5g}")
    largest = largest_topics(view, MOST_WITH_INTERVALS)["topic"].to_numpy()
    for axis, shares in zip(sums.summary.axes(date_order), sums.shares, strict=True):
        data["time" if isinstance(axis, Periods) else "group"] = describe_shares(shares, largest)
        if isinstance(axis, Periods) and (growth := find_growth(view, axis, shares)):
            data["changes"] = [change.model_dump() for change in growth.changes]
    return data
