"""A model's largest topics as plain HTML: for notebooks, and for viewers that run no scripts."""

import pyarrow as pa

from gibbsflow._report.page import template
from gibbsflow._store.model import StoredModel


def largest_topics(model: StoredModel, most: int) -> pa.Table:
    """The rows of `model.topics` with the largest shares, the largest first."""
    return model.topics.sort_by([("share", "descending")])[:most]


def notebook_html(model: StoredModel, most: int = 20) -> str:
    """A table of the `most` largest topics, in the order of their numbers."""
    largest = largest_topics(model, most).sort_by("topic").to_pylist()
    return template("summary.html").render(model=model.manifest, size=len(model.topics), topics=largest)
