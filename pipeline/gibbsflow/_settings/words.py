"""How text becomes words and vectors, and which words are kept."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from gibbsflow._settings.base import Settings

DEFAULT_STRIP = ("html", "links", "emails", "mentions", "ansi", "quotes", "boilerplate")
STRIP_KINDS = (*DEFAULT_STRIP, "domains", "encoded")


def _text_or_words(value: Any) -> Any:
    """Paths become text and any collection of words a tuple, so that manifests can hold them."""
    if isinstance(value, os.PathLike) or hasattr(value, "protocol"):
        return str(value)
    if isinstance(value, set | frozenset):
        return tuple(sorted(value))
    if hasattr(value, "columns"):  # A table would otherwise be read as its columns' names.
        names = list(getattr(value, "column_names", value.columns))
        if len(names) != 1 and "word" not in names:
            raise ValueError("a table should have one column, or a column 'word'")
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
        raise ValueError(f"it should be all, none, or some of {', '.join(STRIP_KINDS)}")
    return tuple(kind for kind in STRIP_KINDS if names & {kind, "all"}) or ("none",)


def _words_by_id(value: Any) -> Any:
    """gensim's `Dictionary` maps ids to words, and scikit-learn's `vocabulary_` maps words to ids."""
    if not isinstance(value, Mapping):
        return _text_or_words(value)
    by_word = all(isinstance(key, str) for key in value)
    words = {number: word for word, number in value.items()} if by_word else value
    if set(words) != set(range(len(value))):
        raise ValueError(f"its ids should run from 0 to {len(value) - 1:,}, each used once")
    return tuple(words[number] for number in range(len(words)))


PathAsText = BeforeValidator(_text_or_words)
WordsById = BeforeValidator(_words_by_id)


class Words(Settings):
    tokenizer: Annotated[str | Callable[[str], Any], PathAsText] = Field(
        "default", description="default, whitespace, regex:PATTERN, bpe (trains one) or a tokenizer.json."
    )
    keep_case: bool = Field(False, description="Do not put text in lower case.")
    strip: Annotated[tuple[str, ...] | None, BeforeValidator(_strip_kinds)] = Field(
        None,
        description=f"What to remove from raw text: all, none, or some of {', '.join(STRIP_KINDS)}. "
        "Default: all but the last two.",
    )
    language: str = Field(
        "auto", description="Whose stop list to take: codes or names, such as de or en,fr. auto finds out."
    )
    stop_words: Annotated[str | tuple[str, ...] | None, PathAsText] = Field(
        None, description="The whole stop list: a language, a file of words, or none. Default: by --language."
    )
    extra_stop_words: Annotated[tuple[str, ...] | None, BeforeValidator(_one_or_many)] = Field(
        None, description="Words to add to the stop list, with commas, or a file of them. Repeatable."
    )
    min_df: float | None = Field(
        None, ge=0, description="Drop words in fewer documents: a count, or a fraction below 1."
    )
    max_df: float | None = Field(
        None, gt=0, description="Drop words in more documents: a fraction up to 1, or a count."
    )
    max_words: int | None = Field(None, ge=1, description="Keep only this many of the commonest words.")
    hash_words: int | None = Field(None, ge=1, lt=2**31, description="Hash words into this many buckets.")
    stem: str | None = Field(None, description="Merge the forms of a word, by the stemmer of this language.")
    phrases: bool = Field(False, description="Join words that often go together, such as health_care.")
    phrase_score: float = Field(0.5, gt=0, le=1, description="Least NPMI at which two words are a phrase.")
    embed: Annotated[str | None, PathAsText] = Field(
        None,
        min_length=1,
        description="Embed each text, to guide its topics: a sentence-transformers model's name or folder.",
    )
