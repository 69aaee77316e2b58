"""From a reader's table to a batch of words. Preparing and inference share this one path."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._columns.values import is_missing
from gibbsflow._errors import InputError
from gibbsflow._formats.readers.limits import MAX_DOCUMENT_TOKENS, check_limit
from gibbsflow._locations import locate
from gibbsflow._logs import logger
from gibbsflow._outages import is_file
from gibbsflow._preparing.text import spelling
from gibbsflow._preparing.text.acronyms import acronyms_among, find_acronyms, lower_shouted
from gibbsflow._preparing.text.batch import TokenBatch
from gibbsflow._preparing.text.boilerplate import NO_BOILERPLATE, Boilerplate, strip_boilerplate
from gibbsflow._preparing.text.cuts import between_punctuation, between_spaces
from gibbsflow._preparing.text.languages import (
    classify,
    drop_by_language,
    has_own_spelling,
    parse_languages,
    respell,
    stop_words_of,
)
from gibbsflow._preparing.text.numbering import split_pieces
from gibbsflow._preparing.text.patterns import compile_pattern, find_matches
from gibbsflow._preparing.text.scan import replace_rows, sizes_of
from gibbsflow._preparing.text.stop_words import StopList, examples, stop_list
from gibbsflow._preparing.text.strip import strip_by_rule
from gibbsflow._preparing.text.subwords import read_tokenizer, split_subwords
from gibbsflow._settings.words import DEFAULT_STRIP, LEARNED_KINDS, Words
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import Stripped, TextSettings

_IN_MANIFEST = ("input", "tokenizer", "lower_case", "stem", "hash_words", "phrases", "segmented")
"""The fields that an `Analyzer` and its `TextSettings` have alike."""
_LONGEST_MARK = 8  # bytes of a mark such as nan, with any spaces around it
_BAD_FUNCTION = "The tokenizer function must return a list of strings for each text."


@dataclass(frozen=True)
class Analyzer:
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
    acronyms: tuple[str, ...] = ()  # the spellings that are no stop words in prose, such as WHO
    strip: tuple[str, ...] = ()
    boilerplate: Boilerplate = NO_BOILERPLATE
    languages: tuple[str, ...] = ()
    language_stop_words: tuple[tuple[str, ...], ...] = ()  # each language's own, if there are several
    seeks_language: bool = False  # whether a sample is yet to decide `languages`; until then it is English
    judges_strip: bool = False  # whether a sample is yet to decide if quoted lines and @names stay
    takes_stop_lists: bool = True  # whether `languages` bring their lists, as they do without --stop-words
    given_stop_words: StopList = StopList([], [])  # those of `stop_words` that do not come from `languages`

    @classmethod
    def choose(cls, kind: str, words: Words, fixed_vocabulary: bool) -> Self:
        """The analyzer that the settings ask for, checked. Only raw text has a default stop list."""
        _refuse_needless(kind, words, fixed_vocabulary)
        strip = _strip_kinds(kind, words)
        analyzer = cls(
            kind,
            lower_case=kind == "text" and not words.keep_case,
            stem=words.stem and _stem_language(words.stem),
            hash_words=words.hash_words,
            phrases=words.phrases,
            segmented=kind == "text" and words.tokenizer == "default",
            takes_stop_lists=words.stop_words is None,
            strip=strip,
            judges_strip=bool(strip) and words.strip is None,
        )._with_tokenizer(words.tokenizer)
        codes = () if words.language.lower() == "auto" else parse_languages(words.language)
        choice = "none" if words.stop_words is None else words.stop_words
        punctuated = kind != "text" or analyzer.tokenizer != "default"
        analyzer = analyzer.with_stop_words(stop_list(choice, words.extra_stop_words or (), punctuated))
        if codes:
            return analyzer.in_languages(codes)
        if kind != "text" or fixed_vocabulary or (punctuated and not analyzer.takes_stop_lists):
            return analyzer
        return replace(analyzer.in_languages(("en",)), seeks_language=True)

    def in_languages(self, codes: tuple[str, ...]) -> Self:
        """The analyzer with these languages' spelling and stop lists. The first is the main one."""
        if not (self.takes_stop_lists or (self._splits_words and any(map(has_own_spelling, codes)))):
            codes = ()
        published, entries = self.given_stop_words
        own, typed = spelling.comparable_set(entries), pa.array(entries, pa.string())
        for code in codes if self._splits_words else ():
            own.update(spelling.comparable_set(respell(typed, code, lower=True).to_pylist()))
        lists = [{*published, *(stop_words_of(code) if self.takes_stop_lists else ())} for code in codes]
        lists = [spelling.comparable_set(list(each)) for each in lists or [set(published)]]
        return replace(self, acronyms=())._with_lists(codes, [], lists, own)

    def with_more_languages(self, codes: Sequence[str]) -> Self:
        """A stored analyzer that knows these languages too. Its own keep the lists that it stored."""
        stored = [{*self.stop_words, *each} for each in self.language_stop_words or [()]]
        lists = [spelling.comparable_set(list(stop_words_of(code))) for code in (*self.languages, *codes)]
        own = set(self.stop_words).difference(*lists[: len(stored)])
        return self._with_lists((*self.languages, *codes), stored, lists[len(stored) :], own)

    def _with_lists(
        self, codes: tuple[str, ...], stored: list[set[str]], new: list[set[str]], own: set[str]
    ) -> Self:
        """The user's `own` words go in any letter case. Only raw text can be told apart by language."""
        lists = stored + [each | own for each in new]
        by_document = len(codes) > 1 and self.input == "text"
        common = set.intersection(*lists) if by_document else set.union(*lists)
        acronyms = acronyms_among(set.union(*new) - own) if self._splits_words else set()
        return replace(
            self,
            languages=codes,
            stop_words=tuple(sorted(common)),
            language_stop_words=tuple(tuple(sorted(each - common)) for each in lists if by_document),
            acronyms=tuple(sorted(acronyms.union(self.acronyms))),
            seeks_language=False,
        )

    def with_vocabulary(self, names: pa.Array) -> Self:
        """A given vocabulary has the acronyms that it spells in capitals, unless all its words are so."""
        if not self._splits_words or names.equals(pc.utf8_upper(names)):
            return replace(self, acronyms=())
        possible = acronyms_among(stop_words_of("en") - set(self.stop_words)).union(self.acronyms)
        listed = names.filter(pc.is_in(names, pa.array(possible, pa.string())))
        return replace(self, acronyms=tuple(sorted(listed.to_pylist())))

    @property
    def _splits_words(self) -> bool:
        """Whether acronyms and each language's spelling apply, as they do under the default tokenizer."""
        return self.input == "text" and self.tokenizer == "default"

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
                f"There is no tokenizer {name!r}.",
                "Give default, whitespace, regex:PATTERN, bpe, or the path of a tokenizer.json.",
                setting="tokenizer",
            )
        return replace(self, tokenizer=name)

    def with_stop_words(self, listed: StopList) -> Self:
        """The user's own entries are tokenised as the text is, or `covid-19` would never match `covid`."""
        own = listed.own
        if own and self.input == "text" and self.tokenizer not in ("bpe", "function"):
            entries = _comparable(own)
            analyzer = replace(self, stop_words=_comparable(listed.published + own), languages=())
            batch = analyzer.tokenize("text", pa.array(entries, pa.large_string()), {})
            tokens = batch.lists(batch.word_types.take(batch.tokens))
            _warn_of_entries(dict(zip(entries, tokens.to_pylist(), strict=True)))
            own = own + batch.word_types.to_pylist()
        analyzer = replace(self, given_stop_words=StopList(listed.published, own))
        return analyzer.in_languages(self.languages)

    def describe(self, word_ids: int | None, named: bool) -> TextSettings:
        """The part that goes in the manifest. `save` writes the rest to files."""
        alike = {name: getattr(self, name) for name in _IN_MANIFEST}
        return TextSettings(
            **alike, word_ids=word_ids, named=named, strip=list(self.strip), languages=list(self.languages)
        )

    def save(self, folder: UPath) -> None:
        write_table(folder / "stop_words.parquet", pa.table({"word": pa.array(self.stop_words, pa.string())}))
        if self.acronyms:
            write_table(folder / "acronyms.parquet", pa.table({"word": self._acronym_array}))
        if self.language_stop_words:
            lists = pa.array(self.language_stop_words, pa.list_(pa.string()))
            write_table(folder / "languages.parquet", pa.table({"code": self.languages, "stop_words": lists}))
        if LEARNED_KINDS.intersection(self.strip):
            hashes, documents = self.boilerplate
            columns = {"hash": pa.array(hashes, pa.int64()), "documents": pa.array(documents, pa.int64())}
            write_table(folder / "boilerplate.parquet", pa.table(columns))
        if self.subwords:
            (folder / "tokenizer.json").write_text(self.subwords, encoding="utf-8")

    @classmethod
    def load(cls, folder: UPath, described: TextSettings) -> Self:
        boilerplate, lists, acronyms = NO_BOILERPLATE, [], []
        if is_file(folder / "acronyms.parquet"):
            acronyms = read_table(folder / "acronyms.parquet")["word"].to_pylist()
        if LEARNED_KINDS.intersection(described.strip):
            table = read_table(folder / "boilerplate.parquet")
            boilerplate = Boilerplate(*(tuple(table[name].to_pylist()) for name in ("hash", "documents")))
        if len(described.languages) > 1 and described.input == "text":
            lists = read_table(folder / "languages.parquet")["stop_words"].to_pylist()
        return cls(
            **{name: getattr(described, name) for name in _IN_MANIFEST},
            stop_words=tuple(read_table(folder / "stop_words.parquet")["word"].to_pylist()),
            subwords=read_tokenizer(folder / "tokenizer.json") if described.tokenizer == "bpe" else None,
            acronyms=tuple(acronyms),
            strip=tuple(described.strip),
            boilerplate=boilerplate,
            languages=tuple(described.languages),
            language_stop_words=tuple(map(tuple, lists)),
        )

    def clean(self, texts: pa.Array) -> tuple[pa.Array, list[Stripped]]:
        """Raw texts without what --strip removes, and how much that was. A cell such as `nan` is empty."""
        texts = _without_missing(texts)
        if not self.strip:
            return texts, []
        texts, losses = strip_by_rule(texts, self.strip)
        if self.boilerplate.hashes:
            before, texts = texts, strip_boilerplate(texts, self.boilerplate)
            kind = "repeats" if "repeats" in self.strip else "boilerplate"
            losses[kind] = losses.get(kind, 0) + sizes_of(before) - sizes_of(texts)
        return texts, [
            Stripped(kind=kind, documents=int(np.count_nonzero(lost)), bytes=int(lost.clip(0).sum()))
            for kind, lost in losses.items()
            if lost.any()
        ]

    def languages_of(self, kind: str, content: pa.Array) -> np.ndarray | None:
        """The place in `languages` of each raw text's own, if there are several."""
        if kind != "text" or not self.language_stop_words:
            return None
        return classify(content, self.languages)

    def tokenize(
        self, kind: str, content: pa.Array, columns: dict[str, pa.Array], languages: np.ndarray | None = None
    ) -> TokenBatch:
        """Split and normalise. Stop words are still in. Without `languages`, all is in the main language."""
        if kind == "ids":
            batch = TokenBatch.from_lists(content, columns)
        elif kind == "tokens":
            batch = self._from_tokens(content, columns)
        elif self.tokenizer == "default":
            pieces, (words, parents, _) = self._split_words(content, columns, languages)
            batch = pieces.rename(words, parents)
        elif self.tokenizer == "whitespace":
            batch = TokenBatch(*split_pieces(content, between_spaces(content)), columns)
            batch = batch.rename(*spelling.split_spaces(batch.word_types, self.lower_case))
        else:
            batch = self._from_tokens(self._split([text or "" for text in content.to_pylist()]), columns)
        return _not_too_long(batch)

    def content_words(
        self,
        kind: str,
        content: pa.Array,
        columns: dict[str, pa.Array],
        dropped: Counter[str] | None = None,
    ) -> TokenBatch:
        """As `tokenize` and then `drop_stop_words`. `dropped` counts the `stop_words` and the `non_words`."""
        languages = self.languages_of(kind, content)
        if kind != "text" or self.tokenizer != "default":
            batch = self.tokenize(kind, content, columns, languages)
            kept = self.drop_stop_words(batch, languages)
            if dropped is not None:
                dropped["stop_words"] += len(batch.tokens) - len(kept.tokens)
            return kept
        pieces, (words, parents, left_out) = self._split_words(content, columns, languages)
        if languages is None and self.stop_words:  # The stop words then go in the same pass over the tokens.
            kept = pieces.rename(words, parents, self.is_stop_word)
        else:
            kept = self.drop_stop_words(pieces.rename(words, parents), languages)
        if dropped is not None:
            counts = pieces.counts()
            dropped["stop_words"] += int(counts[parents].sum()) - len(kept.tokens)
            dropped["non_words"] += int(counts[left_out].sum())
        return _not_too_long(kept)

    def _split_words(
        self, texts: pa.Array, columns: dict[str, pa.Array], languages: np.ndarray | None
    ) -> tuple[TokenBatch, spelling.PieceWords]:
        """The texts as pieces, and the words of those pieces."""
        texts = self._respelled(texts, languages)
        pieces = TokenBatch(*split_pieces(texts, between_punctuation(texts)), columns)
        listed = pa.concat_arrays([self._stop_array, *self._language_arrays])
        split = spelling.split_words(pieces.word_types, listed, self.segmented)
        pieces, split = lower_shouted(pieces, split, self._acronym_array)
        if self.lower_case:
            split = split._replace(words=self._but_acronyms(split.words, spelling.lowered(split.words)))
        return pieces, split

    def _respelled(self, texts: pa.Array, languages: np.ndarray | None = None) -> pa.Array:
        for place, code in enumerate(self.languages[: 1 if languages is None else None]):
            if self._splits_words and has_own_spelling(code):
                new = respell(texts, code, self.lower_case)
                texts = new if languages is None else pc.if_else(languages == place, new, texts)
        return texts

    def _but_acronyms(self, words: pa.Array, folded: pa.Array) -> pa.Array:
        rows = find_acronyms(words, self._acronym_array)
        return replace_rows(folded, rows, words.take(rows)) if len(rows) else folded

    def fold(self, words: pa.Array) -> pa.Array:
        """Whole words, such as seed words or a given vocabulary, as they are spelled in a batch."""
        variants = self.input == "text" and self.tokenizer != "bpe"
        return self._but_acronyms(words, spelling.fold(self._respelled(words), self.lower_case, variants))

    @cached_property
    def _acronym_array(self) -> pa.Array:
        return pa.array(self.acronyms, pa.string())

    @cached_property
    def _stop_array(self) -> pa.Array:
        return pa.array(self.stop_words, pa.string())

    @cached_property
    def _language_arrays(self) -> list[pa.Array]:
        return [pa.array(words, pa.string()) for words in self.language_stop_words]

    def is_stop_word(self, words: pa.Array) -> np.ndarray:
        listed = spelling.is_listed(words, self._stop_array)
        rows = np.flatnonzero(listed)
        listed[rows[find_acronyms(words.take(rows), self._acronym_array)]] = False
        return listed

    def drop_stop_words(self, batch: TokenBatch, languages: np.ndarray | None) -> TokenBatch:
        """`languages` are those of `languages_of`.

        Word ids have no names here: their stop words go when the vocabulary is chosen.
        """
        if languages is not None:
            word_types = self._but_acronyms(batch.word_types, spelling.comparable(batch.word_types))
            listed = np.array([pc.is_in(word_types, words) for words in self._language_arrays], bool)
            batch = drop_by_language(batch, languages, listed)
        if not self.stop_words or batch.word_types.type != pa.string():
            return batch
        return batch.rename(batch.word_types, unwanted=self.is_stop_word)

    @property
    def merges_word_types(self) -> bool:
        return bool(self.stem or self.hash_words)

    def keys(self, word_types: pa.Array) -> pa.Array:
        """What identifies each word type in the vocabulary: itself, its stem, or its hash bucket."""
        if not self.merges_word_types:
            return word_types
        keys = word_types.to_pylist()
        if self.stem:
            import Stemmer

            keys = Stemmer.Stemmer(self.stem, 0).stemWords(keys)
        if self.hash_words:
            keys = [str(zlib.crc32(key.encode()) % self.hash_words) for key in keys]
        return pa.array(keys, pa.string())

    def _from_tokens(self, lists: pa.Array, columns: dict[str, pa.Array]) -> TokenBatch:
        batch = TokenBatch.from_lists(lists, columns)
        words = self.fold(batch.word_types.cast(pa.string()))
        return batch.rename(pc.if_else(pc.equal(words, ""), None, words))

    def _split(self, texts: list[str]) -> pa.Array:
        lists: Sequence[Any]
        if self.subwords:
            return split_subwords(self.subwords, texts)
        if self.tokenizer.startswith("regex:"):
            lists = find_matches(
                self.tokenizer,
                (spelling.fold_text(text, self.lower_case, variants=True) for text in texts),
            )
        elif self.function:
            lists = [
                _checked(self.function(spelling.fold_text(text, False))) if text else [] for text in texts
            ]
        else:
            raise InputError(
                "The corpus was tokenised by a Python function, which cannot be stored.",
                "Apply it to the new documents, and pass lists of tokens.",
            )
        try:
            return pa.array(lists, pa.list_(pa.string()))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise InputError(_BAD_FUNCTION) from None


def _not_too_long(batch: TokenBatch) -> TokenBatch:
    longest = int(np.diff(batch.offsets).max(initial=0))
    check_limit("The input", longest, MAX_DOCUMENT_TOKENS, "tokens in one document")
    return batch


def _strip_kinds(kind: str, words: Words) -> tuple[str, ...]:
    """By default a function gets each text whole, as it must when the user applies it to new documents."""
    if kind != "text" or words.strip == ("none",):
        return ()
    return words.strip or (() if callable(words.tokenizer) else DEFAULT_STRIP)


def _without_missing(texts: pa.Array) -> pa.Array:
    """Only short cells are looked at, as long ones would be copied."""
    sizes = sizes_of(texts)
    short = np.flatnonzero((sizes > 1) & (sizes <= _LONGEST_MARK))
    missing = np.zeros(len(texts), bool)
    missing[short] = is_missing(texts.take(short).cast(pa.string()))
    return pc.if_else(missing, pa.scalar("", texts.type), texts) if missing.any() else texts


def _comparable(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(spelling.comparable_set(words)))


def _warn_of_entries(tokens: dict[str, list[str]]) -> None:
    """`tokens` has what the tokenizer makes of each stop word.

    Single letters get no warning, as they are on nearly every list.
    """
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
        raise InputError(
            f"There is no stemmer for {language!r}.", f"Give one of {known}.", setting="stem"
        ) from None
    return language.lower()


def _refuse_needless(kind: str, words: Words, fixed_vocabulary: bool) -> None:
    """A setting that could do nothing is refused rather than ignored."""
    merging = [name for name in ("stem", "hash_words", "phrases") if getattr(words, name)]
    if kind != "text" and words.tokenizer != "default":
        raise InputError(f"It applies to raw text, and this input holds {kind}.", setting="tokenizer")
    if kind != "text" and words.strip not in (None, ("none",)):
        raise InputError(f"It applies to raw text, and this input holds {kind}.", setting="strip")
    if merging and (kind == "ids" or fixed_vocabulary):
        raise InputError(
            "It changes the vocabulary, so it cannot be used with word ids, counts or a given vocabulary.",
            setting=merging[0],
        )
