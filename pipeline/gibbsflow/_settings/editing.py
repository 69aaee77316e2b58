"""What `edit` does to a model's topics."""

from numbers import Integral
from typing import Any, Self

from pydantic import field_validator, model_validator

from gibbsflow._settings.base import Settings, setting


class Editing(Settings):
    heading = "Edits"

    name: dict[int, str] = setting(
        {}, "Name a topic: 3=Space. 3= removes its name. Repeatable.", metavar="TOPIC=NAME", common=True
    )
    name_subtopic: dict[int, str] = setting(
        {}, "Name a sub-topic: 41=Rockets. 41= removes its name. Repeatable.", metavar="SUBTOPIC=NAME"
    )
    merge: tuple[tuple[int, ...], ...] = setting(
        (), "Merge topics into the first one listed: 4,7. Repeatable.", metavar="TOPICS", common=True
    )
    drop: tuple[int, ...] = setting(
        (), "Leave out a topic, or several: 5,9. Repeatable.", metavar="TOPICS", common=True
    )
    undo: bool = setting(False, "Undo all earlier merges and drops, before any new edits.", common=True)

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
        if not (self.name or self.name_subtopic or self.merge or self.drop or self.undo):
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
