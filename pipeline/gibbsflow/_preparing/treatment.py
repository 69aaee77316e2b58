"""From a reader's table to a batch of words. Preparing and inference share this one path."""

import logging
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._locations import locate
from gibbsflow._preparing import spelling
from gibbsflow._preparing.batch import EXCERPT, TokenBatch
from gibbsflow._preparing.boilerplate import NO_BOILERPLATE, Boilerplate, strip_boilerplate
from gibbsflow._preparing.languages import drop_by_language, parse_languages, stop_words_of
from gibbsflow._preparing.numbering import split_pieces
from gibbsflow._preparing.patterns import compile_pattern, find_matches
from gibbsflow._preparing.scan import sizes_of
from gibbsflow._preparing.stop_words import StopList, examples, stop_list
from gibbsflow._preparing.strip import strip_by_rule
from gibbsflow._preparing.subwords import read_tokenizer, split_subwords
from gibbsflow._readers.limits import MAX_DOCUMENT_TOKENS, check_limit
from gibbsflow._settings.words import DEFAULT_STRIP, Words
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import Stripped, TextSettings

logger = logging.getLogger("gibbsflow")

EXCERPT_LENGTH = 300
_BAD_FUNCTION = "The tokenizer function must return a list of strings for each text."


@dataclass(frozen=True)
class Treatment:
    """How documents become words. `describe` and `save` store it; `load` brings it back."""

    input: str  # text, tokens or ids: what the corpus was made from
    tokenizer: str = "default"  # default, whitespace, regex:PATTERN, bpe or function
    lower_case: bool = True
    stem: str | None = None
    hash_words: int | None = None
    phrases: bool = False
    stop_words: tuple[str, ...] = ()
    subwords: str | None = None  # a tokenizer.json's content
    function: Callable[[str], Iterable[str]] | None = None
    segmented: bool = False  # whether ICU finds the words of scripts without spaces
    strip: tuple[str, ...] = ()
    boilerplate: Boilerplate = NO_BOILERPLATE
    languages: tuple[str, ...] = ()
    language_stop_words: tuple[tuple[str, ...], ...] = ()  # if several, what each drops besides `stop_words`
    seeks_language: bool = False  # if so, English stands in until `in_languages` is called
    judges_quotes: bool = False  # whether `strip` is yet to be softened, if writers answer quotations
    added_stop_words: tuple[str, ...] = ()  # those of `stop_words` that do not come from `languages`

    @classmethod
    def choose(cls, kind: str, words: Words, fixed_vocabulary: bool) -> Self:
        """The treatment that the settings ask for, checked. Only raw text has a default stop list."""
        _refuse_needless(kind, words, fixed_vocabulary)
        strip = _strip_kinds(kind, words)
        treatment = cls(
            kind,
            lower_case=kind == "text" and not words.keep_case,
            stem=words.stem and _stem_language(words.stem),
            hash_words=words.hash_words,
            phrases=words.phrases,
            segmented=kind == "text" and words.tokenizer == "default",
            strip=strip,
            judges_quotes=bool(strip) and words.strip is None,
        )._with_tokenizer(words.tokenizer)
        codes = () if words.language.lower() == "auto" else parse_languages(words.language)
        choice = "none" if words.stop_words is None else words.stop_words
        punctuated = kind != "text" or treatment.tokenizer != "default"
        treatment = treatment._with_stop_words(stop_list(choice, words.extra_stop_words or (), punctuated))
        if words.stop_words is not None or not (codes or (kind == "text" and not fixed_vocabulary)):
            return treatment
        treatment = replace(treatment, added_stop_words=treatment.stop_words).in_languages(codes or ("en",))
        return replace(treatment, seeks_language=not codes)

    def in_languages(self, codes: tuple[str, ...]) -> Self:
        """The treatment with these languages' stop lists. Only raw text can be told apart by language."""
        lists = [set(_comparable(list(stop_words_of(code, self.segmented)))) for code in codes]
        by_document = len(codes) > 1 and self.input == "text"
        common = set.intersection(*lists) if by_document else set.union(*lists)
        return replace(
            self,
            languages=codes,
            stop_words=tuple(sorted(common.union(self.added_stop_words))),
            language_stop_words=tuple(tuple(sorted(each - common)) for each in lists if by_document),
            seeks_language=False,
        )

    def _with_tokenizer(self, name: str | Callable[[str], Iterable[str]]) -> Self:
        if callable(name):
            return replace(self, tokenizer="function", function=name)
        if name.startswith("regex:"):
            compile_pattern(name)
        elif name.lower().endswith(".json"):
            # Its own normaliser decides on letter case, and marks such as Ġ are capitals.
            return replace(self, tokenizer="bpe", subwords=read_tokenizer(locate(name)), lower_case=False)
        elif name not in ("default", "whitespace", "bpe"):
            raise InputError(
                f"tokenizer (--tokenizer) cannot be {name!r}: it should be default, whitespace, "
                "regex:PATTERN, bpe, or the path of a tokenizer.json."
            )
        return replace(self, tokenizer=name)

    def _with_stop_words(self, listed: StopList) -> Self:
        """The user's own entries are tokenised as the text is, or `covid-19` would never match `covid`."""
        treatment = replace(self, stop_words=_comparable(listed.published + listed.own))
        if not listed.own or self.input != "text" or self.tokenizer in ("bpe", "function"):
            return treatment
        entries = _comparable(listed.own)
        batch = treatment.tokenize("text", pa.array(entries, pa.large_string()), {})
        tokens = batch.lists(batch.forms.take(batch.tokens))
        _warn_of_entries(dict(zip(entries, tokens.to_pylist(), strict=True)))
        return replace(self, stop_words=_comparable([*treatment.stop_words, *batch.forms.to_pylist()]))

    def describe(self, word_ids: int | None, named: bool) -> TextSettings:
        """The part that goes in the manifest. `save` writes the rest to files."""
        return TextSettings(
            input=self.input,
            tokenizer=self.tokenizer,
            lower_case=self.lower_case,
            stem=self.stem,
            hash_words=self.hash_words,
            phrases=self.phrases,
            word_ids=word_ids,
            named=named,
            segmented=self.segmented,
            strip=list(self.strip),
            languages=list(self.languages),
        )

    def save(self, folder: UPath) -> None:
        write_table(folder / "stop_words.parquet", pa.table({"word": pa.array(self.stop_words, pa.string())}))
        if self.language_stop_words:
            lists = pa.array(self.language_stop_words, pa.list_(pa.string()))
            write_table(folder / "languages.parquet", pa.table({"code": self.languages, "stop_words": lists}))
        if "boilerplate" in self.strip:
            hashes, documents = self.boilerplate
            columns = {"hash": pa.array(hashes, pa.int64()), "documents": pa.array(documents, pa.int64())}
            write_table(folder / "boilerplate.parquet", pa.table(columns))
        if self.subwords:
            (folder / "tokenizer.json").write_text(self.subwords, encoding="utf-8")

    @classmethod
    def load(cls, folder: UPath, described: TextSettings) -> Self:
        boilerplate, lists = NO_BOILERPLATE, []
        if "boilerplate" in described.strip:
            table = read_table(folder / "boilerplate.parquet")
            boilerplate = Boilerplate(*(tuple(table[name].to_pylist()) for name in ("hash", "documents")))
        if len(described.languages) > 1 and described.input == "text":
            lists = read_table(folder / "languages.parquet")["stop_words"].to_pylist()
        return cls(
            input=described.input,
            tokenizer=described.tokenizer,
            lower_case=described.lower_case,
            stem=described.stem,
            hash_words=described.hash_words,
            phrases=described.phrases,
            stop_words=tuple(read_table(folder / "stop_words.parquet")["word"].to_pylist()),
            subwords=read_tokenizer(folder / "tokenizer.json") if described.tokenizer == "bpe" else None,
            segmented=described.segmented,
            strip=tuple(described.strip),
            boilerplate=boilerplate,
            languages=tuple(described.languages),
            language_stop_words=tuple(map(tuple, lists)),
        )

    def clean(self, texts: pa.Array) -> tuple[pa.Array, list[Stripped]]:
        """Raw texts without what --strip removes, and how much that was."""
        if not self.strip:
            return texts, []
        texts, losses = strip_by_rule(texts, self.strip)
        if self.boilerplate.hashes:
            before, texts = texts, strip_boilerplate(texts, self.boilerplate)
            losses["boilerplate"] = losses.get("boilerplate", 0) + sizes_of(before) - sizes_of(texts)
        return texts, [
            Stripped(kind=kind, documents=int(np.count_nonzero(lost)), bytes=int(lost.clip(0).sum()))
            for kind, lost in losses.items()
            if lost.any()
        ]

    def tokenize(self, kind: str, content: pa.Array, columns: dict[str, pa.Array]) -> TokenBatch:
        """Split and normalise. Stop words are still in."""
        if kind == "ids":
            batch = TokenBatch.from_lists(content, columns)
        elif kind == "tokens":
            batch = self._from_tokens(content, columns)
        elif self.tokenizer == "default":
            batch = TokenBatch(*split_pieces(content, spelling.PUNCTUATION), columns)
            listed = pa.concat_arrays([self._stop_array, *self._language_arrays])
            batch = batch.rename(*spelling.split_words(batch.forms, self.lower_case, listed, self.segmented))
        elif self.tokenizer == "whitespace":
            batch = TokenBatch(*split_pieces(content, spelling.SPACES), columns)
            batch = batch.rename(*spelling.split_spaces(batch.forms, self.lower_case))
        else:
            batch = self._from_tokens(self._split([text or "" for text in content.to_pylist()]), columns)
        longest = int(np.diff(batch.offsets).max(initial=0))
        check_limit("The input", longest, MAX_DOCUMENT_TOKENS, "tokens in one document")
        return batch

    @cached_property
    def _stop_array(self) -> pa.Array:
        return pa.array(self.stop_words, pa.string())

    @cached_property
    def _language_arrays(self) -> list[pa.Array]:
        return [pa.array(words, pa.string()) for words in self.language_stop_words]

    def is_stop_word(self, words: pa.Array) -> pa.Array:
        return spelling.is_listed(words, self._stop_array)

    def drop_stop_words(self, batch: TokenBatch, texts: pa.Array | None) -> TokenBatch:
        """`texts` are the batch's documents, if it was made from raw text. They tell each one's language.

        Word ids have no names here: their stop words go when the vocabulary is chosen.
        """
        if self.language_stop_words and texts is not None:
            forms = spelling.comparable(batch.forms)
            listed = np.array([pc.is_in(forms, words) for words in self._language_arrays], bool)
            batch = drop_by_language(batch, texts, self.languages, listed)
        if not self.stop_words or batch.forms.type != pa.string():
            return batch
        return batch.without(self.is_stop_word(batch.forms))

    @property
    def merges_forms(self) -> bool:
        return bool(self.stem or self.hash_words)

    def keys(self, forms: pa.Array) -> pa.Array:
        """What identifies each form in the vocabulary: itself, its stem, or its hash bucket."""
        if not self.merges_forms:
            return forms
        keys = forms.to_pylist()
        if self.stem:
            import Stemmer

            keys = Stemmer.Stemmer(self.stem, 0).stemWords(keys)
        if self.hash_words:
            keys = [str(zlib.crc32(key.encode()) % self.hash_words) for key in keys]
        return pa.array(keys, pa.string())

    def _from_tokens(self, lists: pa.Array, columns: dict[str, pa.Array]) -> TokenBatch:
        batch = TokenBatch.from_lists(lists, columns)
        words = spelling.fold(batch.forms.cast(pa.string()), self.lower_case)
        return batch.rename(pc.if_else(pc.equal(words, ""), None, words))

    def _split(self, texts: list[str]) -> pa.Array:
        lists: Sequence[Any]
        if self.subwords:
            return split_subwords(self.subwords, texts)
        if self.tokenizer.startswith("regex:"):
            lists = find_matches(
                self.tokenizer, (spelling.fold_text(text, self.lower_case) for text in texts)
            )
        elif self.function:
            lists = [
                _checked(self.function(spelling.fold_text(text, False))) if text else [] for text in texts
            ]
        else:
            raise InputError(
                "The corpus was tokenised by a Python function, which cannot be stored. "
                "Apply it to the new documents, and pass lists of tokens."
            )
        try:
            return pa.array(lists, pa.list_(pa.string()))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise InputError(_BAD_FUNCTION) from None


def excerpts(text: pa.Array) -> dict[str, pa.Array]:
    """A column with the start of each text, for the report."""
    start = pc.utf8_slice_codeunits(text, 0, EXCERPT_LENGTH)
    return {EXCERPT: start.cast(pa.string()).fill_null("")}


def _strip_kinds(kind: str, words: Words) -> tuple[str, ...]:
    """By default a function gets each text whole, as it must when the user applies it to new documents."""
    if kind != "text" or words.strip == ("none",):
        return ()
    return words.strip or (() if callable(words.tokenizer) else DEFAULT_STRIP)


def _comparable(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(spelling.comparable(pa.array(words, pa.string())).to_pylist())))


def _warn_of_entries(tokens: dict[str, list[str]]) -> None:
    """`tokens` has what the tokenizer makes of each stop word. Single letters are on nearly every list."""
    letters = {entry for entry in tokens if len(entry) == 1 and entry.isalpha()}
    if unmatched := [entry for entry, words in tokens.items() if not words and entry not in letters]:
        logger.warning(
            "These stop words can never match, as the tokenizer makes no word of them: %s.",
            examples(unmatched),
        )
    if changed := [entry for entry, words in tokens.items() if words not in ([], [entry])]:
        logger.warning(
            "These stop words can never match as written, as the tokenizer splits or trims them: %s. "
            "What it makes of them is dropped wherever it occurs: %s.",
            examples(changed),
            examples(list(dict.fromkeys(word for entry in changed for word in tokens[entry]))),
        )


def _checked(tokens: object) -> list[str]:
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise InputError(_BAD_FUNCTION)
    return list(tokens)


def _stem_language(language: str) -> str:
    import Stemmer

    try:
        Stemmer.Stemmer(language.lower())
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise InputError(f"stem (--stem) cannot be {language!r}: it should be one of {known}.") from None
    return language.lower()


def _refuse_needless(kind: str, words: Words, fixed_vocabulary: bool) -> None:
    """A setting that could do nothing is refused rather than ignored."""
    merging = [name for name in ("stem", "hash_words", "phrases") if getattr(words, name)]
    if kind != "text" and words.tokenizer != "default":
        raise InputError(f"tokenizer (--tokenizer) applies to raw text, and this input holds {kind}.")
    if kind != "text" and words.strip not in (None, ("none",)):
        raise InputError(f"strip (--strip) applies to raw text, and this input holds {kind}.")
    if merging and (kind == "ids" or fixed_vocabulary):
        raise InputError(
            f"{merging[0]} ({Words.flags(merging[0])[-1]}) changes the vocabulary, so it cannot be used "
            "with word ids, counts or --vocabulary."
        )
