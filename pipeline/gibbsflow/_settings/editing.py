"""What `edit` does to a model's topics."""

from numbers import Integral
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from gibbsflow._settings.base import Settings


class Editing(Settings):
    name: dict[int, str] = Field({}, description="Name a topic: 3=Space. With 3= it has none. Repeatable.")
    merge: tuple[tuple[int, ...], ...] = Field(
        (), description="Make one topic of several, with the first one's number: 4,7. Repeatable."
    )
    drop: tuple[int, ...] = Field((), description="Leave out a topic, or several: 5,9. Repeatable.")
    undo: bool = Field(False, description="First take back all earlier merges and drops.")

    @field_validator("merge", mode="before")
    @classmethod
    def _as_groups(cls, value: Any) -> Any:
        """One group may come as it is, and a group may be text."""
        if isinstance(value, str | Integral):
            return [_numbers(value)]
        if not isinstance(value, list | tuple) or not value:
            return value
        is_one_group = all(isinstance(each, Integral) for each in value)
        return [value] if is_one_group else [_numbers(group) for group in value]

    @field_validator("drop", mode="before")
    @classmethod
    def _as_numbers(cls, value: Any) -> Any:
        return _numbers(value)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.name or self.merge or self.drop or self.undo):
            raise ValueError("Say what to change: --name 3=Space, --merge 4,7, --drop 5 or --undo.")
        for group in self.merge:
            if len(set(group)) < 2:
                given = ",".join(map(str, group))
                raise ValueError(f"--merge takes two topics or more, such as 4,7. It was given {given!r}.")
            if both := set(group) & set(self.drop):
                raise ValueError(f"Topic {min(both)} is both merged and dropped. Choose one.")
        return self


def _numbers(value: Any) -> Any:
    """5, "5,9" and [5, "9"] as lists. What is none of these is left for validation to refuse."""
    if isinstance(value, str):
        return value.split(",")
    if isinstance(value, list | tuple):
        return [number for each in value for number in (each.split(",") if isinstance(each, str) else [each])]
    return [value] if isinstance(value, Integral) else value
