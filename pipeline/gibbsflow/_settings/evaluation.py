"""How a model is judged, and which numbers of topics or how many seeds are compared."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from gibbsflow._settings.base import Settings


class Evaluation(Settings):
    top_words: int = Field(10, ge=2, le=100, description="Words of each topic for coherence and diversity.")


class Candidates(Settings):
    topics: tuple[Annotated[int, Field(ge=1, le=32_768)], ...] = Field(
        (5, 10, 20, 40, 80),
        description="Numbers of topics to compare, with commas. Repeatable. Default: 5,10,20,40,80.",
        json_schema_extra={"flags": ["-k", "--topics"]},
    )
    held_out: float = Field(0.1, ge=0, le=0.5, description="Fraction of documents set aside for perplexity.")

    @field_validator("topics", mode="before")
    @classmethod
    def _with_commas(cls, value: Any) -> Any:
        items = [value] if isinstance(value, str | int) else value
        if not hasattr(items, "__iter__"):
            return value
        return [each for item in items for each in (item.split(",") if isinstance(item, str) else [item])]

    @field_validator("topics")
    @classmethod
    def _rising(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(value)) < 2:
            raise ValueError("give at least two numbers of topics to compare, such as 10,20,40")
        return tuple(sorted(set(value)))


class Repeating(Settings):
    runs: int = Field(5, ge=1, le=1000, description="Further seeds to train and compare the model with.")
