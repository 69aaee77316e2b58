"""How text becomes words and vectors, and which words are kept."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from gibbsflow._settings.base import Affects, Settings, setting

DEFAULT_STRIP = ("html", "links", "emails", "mentions", "ansi", "quotes", "boilerplate")
_ALL_NOISE = (*DEFAULT_STRIP, "domains", "encoded")
STRIP_KINDS = (*_ALL_NOISE, "repeats")
LEARNED_KINDS = frozenset({"boilerplate", "repeats"})

PYTHON_LIST, PYTHON_FUNCTION = "list", "function"
"""What a manifest records in place of a list of words or a function that was given in Python."""


def _text_or_words(value: Any) -> Any:
    """Paths become text and any collection of words a tuple, so that manifests can hold them."""
    if isinstance(value, os.PathLike) or hasattr(value, "protocol"):
        return str(value)
    if isinstance(value, set | frozenset):
        return tuple(sorted(value))
    if hasattr(value, "columns"):  # A table would otherwise be read as its columns' names.
        names = list(getattr(value, "column_names", value.columns))
        if len(names) != 1 and "word" not in names:
            raise ValueError("A table should have one column, or a column 'word'")
        value = value["word" if "word" in names else names[0]]
    if hasattr(value, "to_pylist"):
        return tuple(value.to_pylist())
    return tuple(value.tolist()) if hasattr(value, "tolist") else value


def _one_or_many(value: Any) -> Any:
    value = _text_or_words(value)
    return (value,) if isinstance(value, str) else value


def _strip_kinds(value: Any) -> Any:
    """The kinds that names such as `html,links` or `all` stand for, in one order."""
    value = _one_or_many(value)
    if not isinstance(value, list | tuple):
        return value
    names = {name.strip().lower() for item in value for name in str(item).split(",")} - {""}
    if names - {*STRIP_KINDS, "all"} and names != {"none"}:
        raise ValueError(f"It should be all, none, or some of {', '.join(STRIP_KINDS)}")
    names.update(_ALL_NOISE if "all" in names else ())
    return tuple(kind for kind in STRIP_KINDS if kind in names) or ("none",)


def _words_by_id(value: Any) -> Any:
    """gensim's `Dictionary` maps ids to words, and scikit-learn's `vocabulary_` maps words to ids."""
    if not isinstance(value, Mapping):
        return _text_or_words(value)
    by_word = all(isinstance(key, str) for key in value)
    words = {number: word for word, number in value.items()} if by_word else value
    if set(words) != set(range(len(value))):
        raise ValueError(f"Its ids should run from 0 to {len(value) - 1:,}, each used once")
    return tuple(words[number] for number in range(len(words)))


def _as_recorded(value: Any) -> Any:
    return PYTHON_FUNCTION if callable(value) else PYTHON_LIST if isinstance(value, tuple) else value


PathAsText = BeforeValidator(_text_or_words)
WordsById = BeforeValidator(_words_by_id)
WithoutPythonValue = PlainSerializer(_as_recorded, when_used="json")


class Words(Settings):
    heading = "Words"
    affects = Affects.CORPUS

    tokenizer: Annotated[str | Callable[[str], Any], PathAsText, WithoutPythonValue] = setting(
        "default",
        "How to split text: default (runs of letters and digits), whitespace, regex:PATTERN, "
        "bpe (trains one) or a tokenizer.json.",
        may_be_path="file",
    )
    keep_case: bool = setting(False, "Do not put text in lower case.")
    strip: Annotated[tuple[str, ...] | None, BeforeValidator(_strip_kinds)] = setting(
        None,
        f"What to remove from raw text: all, none, or some of {', '.join(STRIP_KINDS)}. "
        "The default leaves out the last three, and all leaves out repeats.",
        metavar="KINDS",
    )
    language: str = setting(
        "auto", "Languages whose stop words to remove, such as de or en,fr. auto detects them.", common=True
    )
    stop_words: Annotated[str | tuple[str, ...] | None, PathAsText, WithoutPythonValue] = setting(
        None,
        "Replace the stop list with a language's, a file of words, or none. Default: that of --language.",
        by_content=True,
        may_be_path="file",
        metavar="LIST",
    )
    extra_stop_words: Annotated[tuple[str, ...] | None, BeforeValidator(_one_or_many)] = setting(
        None,
        "Words to add to the stop list, with commas, or a file of them. Repeatable.",
        by_content=True,
        may_be_path="file",
        common=True,
    )
    min_df: float | None = setting(
        None,
        "Drop words that are in fewer documents than this: a count, or a fraction below 1. "
        "Default for text: 5, or 2 under 1,000 documents. A tiny corpus keeps all.",
        ge=0,
    )
    max_df: float | None = setting(
        None,
        "Drop words that are in more documents than this: a fraction up to 1, or a count. "
        "Default for text: 0.5. A tiny corpus keeps all.",
        gt=0,
    )
    max_words: int | None = setting(None, "Keep only this many of the commonest words.", ge=1, nightly=True)
    hash_words: int | None = setting(None, "Hash words into this many buckets.", ge=1, lt=2**31)
    stem: str | None = setting(
        None, "Merge the forms of a word, by the stemmer of this language.", metavar="LANGUAGE"
    )
    phrases: bool = setting(False, "Join words that often go together, such as health_care.")
    phrase_score: float = setting(
        0.5, "With --phrases: the least NPMI at which two words are joined.", gt=0, le=1
    )
    embed: Annotated[str | None, PathAsText] = setting(
        None,
        "Embed each text, to guide its topics: a sentence-transformers model's name or folder.",
        min_length=1,
        may_be_path="folder",
        metavar="MODEL",
    )
    embed_prompt: str | None = setting(
        None, "With --embed: put this before each text, such as 'query: ' for the e5 models.", metavar="TEXT"
    )
