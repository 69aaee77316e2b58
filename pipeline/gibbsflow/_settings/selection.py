"""Which documents `select` writes."""

from numbers import Integral
from typing import Any, Self

from pydantic import field_validator, model_validator

from gibbsflow._settings.base import PathText, Settings, setting

UNIFORM = "uniform"
NOT_FOR_SELECT = {"keep_column", "keep_all_columns", "vocabulary", "exchange"}
"""Of the settings of `infer`."""


class Selection(Settings):
    heading = "Which documents"

    topic: tuple[int | str, ...] = setting(
        (),
        "Take the documents of this topic, by number or name, or of several: 3,5. Repeatable. Default: all.",
        common=True,
    )
    subtopic: tuple[int | str, ...] = setting(
        (), "Take the documents of this sub-topic, or of several. Weights and quotas then go by sub-topic."
    )
    exclude: tuple[int | str, ...] = setting(
        (), "Leave out the documents of this topic, or of several. Repeatable.", metavar="TOPIC", common=True
    )
    min_weight: float | None = setting(
        None,
        "Least weight of the topic in a document. With --topic and no quota, it need not be the top topic.",
        gt=0,
        le=1,
        common=True,
    )
    min_fit: float | None = setting(
        None,
        "Least fit of a document, such as -9. That is its mean log-likelihood for a word, so it is negative.",
        gt=-100,
        lt=0,
        common=True,
    )
    per_topic: int | None = setting(
        None, "Take a random sample of so many documents of each top topic.", ge=1, lt=2**53, common=True
    )
    tokens: int | None = setting(
        None, "Take a random sample of at most so many tokens in all.", ge=1, lt=2**53, common=True
    )
    mix: PathText | dict[int | str, float] | None = setting(
        None,
        "How the topics share --tokens: uniform, or a CSV file with the columns topic and share. "
        "Default: as in the input.",
        metavar="uniform|FILE",
        common=True,
    )
    seed: int = setting(0, "Random seed. The same seed gives the same sample anywhere.", ge=0, lt=2**64)

    @property
    def has_quotas(self) -> bool:
        return bool(self.per_topic or self.tokens)

    @field_validator("topic", "subtopic", "exclude", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        if isinstance(value, str | Integral):
            return [value]
        return () if value is None else value

    @model_validator(mode="after")
    def _one_quota(self) -> Self:
        if self.per_topic and self.tokens:
            raise ValueError("Give --per-topic or --tokens, not both.")
        if self.mix is not None and not self.tokens:
            raise ValueError("--mix shares out a budget, so give --tokens too.")
        return self
