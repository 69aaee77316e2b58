"""The topics that a user names, as numbers: those to take, and their shares of a budget."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas
from upath import UPath

from gibbsflow._analysis.selection.rule import KEY_BITS, Rule
from gibbsflow._columns.names import find_column
from gibbsflow._errors import InputError, first_few
from gibbsflow._locations import locate
from gibbsflow._logs import logger
from gibbsflow._outages import reporting_outages
from gibbsflow._settings.selection import UNIFORM, Selection
from gibbsflow._store.model import StoredModel

_LAYOUT = (
    'Give uniform, a CSV file with the columns topic and share, or a JSON file such as {"3": 2, "5": 1}.'
)


def wanted_topics(model: StoredModel, selection: Selection) -> tuple[Rule, np.ndarray]:
    """The rule that takes all their documents, and each topic's share: that in the mix, or else 1, or 0."""
    whole = model.whole
    wanted, excluded = (
        _numbers(whole, selection.topic, "topic"),
        _numbers(whole, selection.exclude, "exclude"),
    )
    if model is not whole:  # A topic stands for all its children.
        wanted, excluded = (
            np.flatnonzero(np.isin(whole.mapping.parents, each)).tolist() for each in (wanted, excluded)
        )
        wanted += _numbers(model, selection.subtopic, "subtopic")
    shares = np.zeros(model.size)
    shares[wanted or model.mapping.numbers] = 1
    shares[excluded] = 0
    if selection.mix == UNIFORM:  # An empty topic could fill none of its quota.
        shares[model.mapping.numbers] *= model.topics["share"].to_numpy() > 0
    elif selection.mix is not None:
        shares *= _mix(model, selection.mix)
    if not shares.any():
        raise InputError("No topic is left to take documents from.", "Check --topic, --exclude and --mix.")
    may_lead = shares > 0
    if selection.min_weight and not selection.has_quotas:
        may_lead = ~np.isin(np.arange(model.size), excluded)
    limits = (shares > 0).astype(np.int64) << KEY_BITS
    rule = Rule(limits, may_lead, selection.min_weight, selection.seed, model.level, selection.min_fit)
    return rule, shares


def _numbers(model: StoredModel, topics: Iterable[int | str], setting: str) -> list[int]:
    """Text is a list with commas, unless a topic has it for a name."""
    names = model.topics["name"].to_pylist()
    lists = (each.split(",") if isinstance(each, str) and each not in names else [each] for each in topics)
    return [_number(model, names, topic, setting) for listed in lists for topic in listed]


def _number(model: StoredModel, names: list[Any], topic: int | str, setting: str) -> int:
    """A name wins over a number, as labels such as 1 to 5 name the topics 0 to 4."""
    topic = topic.strip() if isinstance(topic, str) and topic not in names else topic
    noun = model.level.noun
    if names.count(topic) > 1:
        raise InputError(f"Several {noun}s are named {topic!r}.", "Give their numbers.", setting=setting)
    if topic in names:
        number = int(model.mapping.numbers[names.index(topic)])
        if str(topic).isdecimal() and int(topic) != number:
            logger.warning("Taking %r for the name of %s %d, and not for a number.", topic, noun, number)
        return number
    if isinstance(topic, str) and not topic.isdecimal():
        known = first_few([repr(name) for name in names if name], 10)
        advice = f"Give a number, or one of {known}." if known else f"Give a number: no {noun} has a name."
        raise InputError(f"No {noun} is named {topic!r}.", advice, setting=setting)
    try:
        model.check_topic(int(topic))
    except InputError as error:
        error.setting = setting
        raise
    return int(topic)


def _mix(model: StoredModel, given: Any) -> np.ndarray:
    names, shares = model.topics["name"].to_pylist(), np.full(model.size, np.nan)
    for topic, share in given.items() if isinstance(given, dict) else _read_mix(locate(given)):
        if not 0 <= share < math.inf:
            raise InputError(f"Topic {topic} has the share {share}.", "Give 0 or more.", setting="mix")
        if not np.isnan(shares[number := _number(model, names, topic, "mix")]):
            raise InputError(f"Topic {number} is listed twice.", setting="mix")
        shares[number] = share
    return np.nan_to_num(shares)


def _read_mix(path: UPath) -> list[tuple[str, float]]:
    try:
        with reporting_outages(path), path.open("r", encoding="utf-8-sig") as file:
            if path.suffix.lower() == ".json":
                return [(topic, float(share)) for topic, share in dict(json.load(file)).items()]
            table = pandas.read_csv(file, dtype=str, keep_default_na=False)
        topics = find_column(table.columns, "topic")
        shares = find_column(table.columns, "share") or find_column(table.columns, "weight")
        if not (topics and shares):
            raise ValueError(f"its columns are {first_few(table.columns, 10)}")
        return list(zip(table[topics], map(float, table[shares]), strict=True))
    except (OSError, ValueError, TypeError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"Cannot read {path}: {reason}.", _LAYOUT, setting="mix") from None
