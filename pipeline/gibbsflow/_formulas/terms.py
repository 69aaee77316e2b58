"""Which of a design's terms are worth showing."""

import re
from collections.abc import Iterable

_MEANS_NOTHING_ALONE = re.compile(r"^Intercept$|\bb?s\(")


def readable_alone(terms: Iterable[str]) -> list[str]:
    """All but the intercept and the pieces of splines."""
    return [term for term in terms if not _MEANS_NOTHING_ALONE.search(term)]
