"""What `model.json` says of a model that grows by nights."""

from pydantic import NonNegativeInt, PositiveInt

from gibbsflow._store.manifests.base import Fields
from gibbsflow._store.manifests.corpus import NewWord


class PartAge(Fields):
    """Where one part stands in a model that grows by nights."""

    sampled: PositiveInt
    """The night in which its topics were last drawn."""
    oldest: float | None = None
    """Under a window, the moment of its oldest document that is still in the counts."""
    undated: float | None = None
    """Under a window, the moment that its documents without a date count as having."""
    expired: bool = False
    """Whether all its documents have left the counts."""


class Window(Fields):
    span: str
    column: str
    reading: str
    """How the column's values become moments, which are seconds from 1970."""
    newest: float
    start: float
    """Documents before this moment are not in the counts."""


class RisingTopic(Fields):
    topic: NonNegativeInt
    share: float
    """Its mean weight in the night's documents."""
    usual: float
    score: float
    """By how many of its own standard deviations the share is above the usual one."""


class Nights(Fields):
    """What a model that grows by nights knows of them. The run that began it is night 1."""

    count: PositiveInt
    previous: str | None = None
    """The unnamed fingerprint of the night before's model."""
    first_part: NonNegativeInt = 0
    """The last night brought the parts from this one on."""
    ages: list[PartAge]
    window: Window | None = None
    added_topics: list[NonNegativeInt] = []
    rising: list[RisingTopic] = []
    new_words: list[NewWord] = []
