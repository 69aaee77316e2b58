"""A model's largest topics as plain HTML: for notebooks, and for viewers that run no scripts."""

from gibbsflow._report.page import template
from gibbsflow._store.model import StoredModel


def notebook_html(model: StoredModel, most: int = 20) -> str:
    """A table of the `most` largest topics, in the order of their numbers."""
    table = model.topics
    largest = table.sort_by([("share", "descending")])[:most].sort_by("topic").to_pylist()
    return template("summary.html").render(model=model.manifest, size=len(table), topics=largest)
