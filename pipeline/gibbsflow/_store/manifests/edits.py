"""What `edit` and `stability` add to `model.json`."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt

from gibbsflow._store.files import fingerprint
from gibbsflow._store.manifests.base import Fields


class Edits(Fields):
    """All that `gibbsflow edit` has done to a model, in the numbers of the sampler's topics."""

    merged: list[Annotated[list[NonNegativeInt], Field(min_length=2)]] = []
    """Each group goes by the number of its first topic."""
    dropped: list[NonNegativeInt] = []
    names: dict[NonNegativeInt, str] = {}
    former_names: dict[NonNegativeInt, list[str]] = {}
    """Those that `names` replaced. A scheduled job may still give them."""

    @property
    def regroups(self) -> bool:
        """Whether more changes than names."""
        return bool(self.merged or self.dropped)

    @property
    def is_empty(self) -> bool:
        return not (self.regroups or self.names)

    def mark(self, unedited: str) -> str:
        """A fingerprint that also tells the merges and drops apart."""
        return fingerprint(unedited, self.merged, self.dropped) if self.regroups else unedited

    def over(self, chosen: Mapping[int, str]) -> dict[int, str]:
        """A job's names together with these, which win over any that they have replaced."""
        new = {topic: name for topic, name in chosen.items() if name not in self.former_names.get(topic, [])}
        return self.names | new

    def given(self, names: list[str | None]) -> Self:
        """With the topics' present names, as a job may have given new ones."""
        return self.model_copy(update={"names": {topic: names[topic] or "" for topic in self.names}})


class SeedRun(Fields):
    seed: NonNegativeInt
    perplexity: float


class Stability(Fields):
    """What `gibbsflow stability` found."""

    runs: list[SeedRun] = Field(min_length=2)
    """The first is the model itself."""
    scores: dict[NonNegativeInt, float]
    """By topic. One that was merged afterwards has none."""

    @property
    def best(self) -> SeedRun:
        return min(self.runs, key=lambda run: run.perplexity)
