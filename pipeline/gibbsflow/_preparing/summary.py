"""Telling the user what preparing found in the text, what it dropped, and what it kept."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from gibbsflow._logs import logger
from gibbsflow._preparing.first_pass import TokenizedTable
from gibbsflow._preparing.text.analyzer import Analyzer
from gibbsflow._preparing.text.languages import names
from gibbsflow._preparing.text.sample import Learned
from gibbsflow._preparing.text.stop_words import examples
from gibbsflow._preparing.vocabulary import ChosenVocabulary
from gibbsflow._settings.words import STRIP_KINDS
from gibbsflow._store.files import holds_vectors
from gibbsflow._store.manifests import Cleaning, CorpusManifest, LanguageShare, Stripped

_SHORT_DOCUMENT = 20
"""With fewer tokens than this, a document says little about which words go together."""


def report_cleaning(asked: Analyzer, learned: Learned, batches: Sequence[TokenizedTable]) -> Cleaning | None:
    """Log what was learned from raw text and stripped from it, and return that for the manifest."""
    analyzer = learned.analyzer
    if analyzer.input != "text":
        return None
    shares = learned.languages or {}
    languages = [
        LanguageShare(code=code, name=names().get(code, code), share=shares.get(code))
        for code in analyzer.languages
        if analyzer.takes_stop_lists
    ]
    nothing = Cleaning(bytes_read=0, languages=languages, stripped=[], repeated_words=list(learned.repeated))
    cleaning = with_batches(nothing, batches)
    if learned.languages is not None and languages:
        _log_languages(cleaning)
    if "quotes" in asked.strip and "quotes" not in analyzer.strip:
        logger.info(
            "Quoted lines stay, as the writers answer them point by point, and so do the names in "
            "e-mail addresses. --strip all removes them."
        )
    if cleaning.stripped:
        _log_stripped(cleaning)
    return cleaning


def with_batches(cleaning: Cleaning, batches: Sequence[TokenizedTable]) -> Cleaning:
    """`cleaning` with the bytes that these batches read and lost added to it."""
    losses = cleaning.stripped + [loss for batch in batches for loss in batch.stripped]
    stripped = [
        Stripped(
            kind=kind, documents=sum(each.documents for each in some), bytes=sum(each.bytes for each in some)
        )
        for kind in STRIP_KINDS
        if (some := [loss for loss in losses if loss.kind == kind])
    ]
    bytes_read = cleaning.bytes_read + sum(batch.text_bytes for batch in batches)
    return cleaning.model_copy(update={"bytes_read": bytes_read, "stripped": stripped})


def with_new_languages(cleaning: Cleaning, learned: Learned) -> Cleaning:
    """Log the languages that a night brought, and add them to the record."""
    new = [
        LanguageShare(code=code, name=names().get(code, code), share=None) for code in learned.languages or ()
    ]
    if new:
        logger.info(
            "The new documents are also in %s. Each document now loses the stop words of its own language.",
            " and ".join(f"{each.name} ({each.code})" for each in new),
        )
        _warn_of_unlisted(new)
    return cleaning.model_copy(update={"languages": cleaning.languages + new})


def _fields(cleaning: Cleaning, name: str) -> dict[str, Any]:
    return {"fields": cleaning.model_dump(include={name})}


def _log_languages(cleaning: Cleaning) -> None:
    found = cleaning.languages
    if found[0].share is None:
        message = "Language: there is too little prose to tell, so the English stop list is used."
    elif len(found) == 1:
        message = f"Language: {found[0].name} ({found[0].code})."
    else:
        listed = ", ".join(f"{each.name} ({each.code}, {each.share:.0%})" for each in found)
        message = f"Languages: {listed}. Each document loses the stop words of its own."
    logger.info("%s To choose another, give --language.", message, extra=_fields(cleaning, "languages"))
    _warn_of_unlisted(found)


def _warn_of_unlisted(found: list[LanguageShare]) -> None:
    if unlisted := [each.code for each in found if each.code not in names()]:
        logger.warning(
            "There is no stop list for the language with the code %s, so its function words may lead "
            "the topics. Give a file of them with --extra-stop-words, or try --max-df 0.1.",
            examples(unlisted),
        )


def _log_stripped(cleaning: Cleaning) -> None:
    def share(size: int) -> str:
        return f"{size / cleaning.bytes_read:.1%}"

    kinds = [
        f"{each.kind} {share(each.bytes)} (in {each.documents:,} document{'s' * (each.documents != 1)})"
        for each in cleaning.stripped
    ]
    logger.info(
        "Stripped %s of the text: %s. To keep it all, give --strip none.",
        share(sum(each.bytes for each in cleaning.stripped)),
        ", ".join(kinds),
        extra=_fields(cleaning, "stripped"),
    )


def log_summary(
    manifest: CorpusManifest,
    earlier: CorpusManifest | None,
    vocabulary: ChosenVocabulary,
    types: dict[str, pa.DataType],
) -> None:
    """For a night, the figures are those of its own documents."""
    documents, duplicates = manifest.documents, manifest.dropped.duplicates or 0
    if earlier:
        _log_added(manifest, earlier)
        documents -= earlier.documents
        duplicates -= earlier.dropped.duplicates or 0
    else:
        _log_kept(manifest)
        _suggest_embedding(manifest, types)
    if duplicates:
        logger.info(
            "%s of the documents (%.1f%%) repeat the words of an earlier one. %s",
            f"{duplicates:,}",
            100 * duplicates / documents,
            "They keep their rows, and are left out of training."
            if manifest.settings.get("dedupe")
            else "To train on each text once, add --dedupe.",
        )
    if vocabulary.turned_away:
        logger.warning(
            "The vocabulary is full (--max-words), so %s new words are left out. Raise it to let them in.",
            f"{vocabulary.turned_away:,}",
        )
    if vocabulary.unsplit:
        logger.warning(
            "Many of the tokens hold spaces, and each became one word. If they are sentences or whole "
            "texts, give each document as one string, and not as a list."
        )


def _log_kept(manifest: CorpusManifest) -> None:
    dropped = manifest.dropped
    losses = [f"{each.words:,} words ({each.tokens:,} tokens) by {each.filter}" for each in dropped.filters]
    if dropped.non_word_tokens:
        losses.insert(0, f"{dropped.non_word_tokens:,} numbers and single letters")
    if dropped.stop_word_tokens:
        losses.insert(0, f"{dropped.stop_word_tokens:,} stop-word tokens")
    facts = manifest.model_dump(include={"documents", "tokens", "words", "test_documents", "dropped"})
    logger.info(
        "Kept %s documents%s, %s tokens and %s words. Dropped %s.%s",
        f"{manifest.documents:,}",
        f" (of {dropped.documents_read:,} read)" if dropped.documents_read != manifest.documents else "",
        f"{manifest.tokens:,}",
        f"{manifest.words:,}",
        "; ".join(losses) or "no words",
        f" Set aside {manifest.test_documents:,} test documents." if manifest.test_documents else "",
        extra={"fields": facts},
    )


def _log_added(manifest: CorpusManifest, earlier: CorpusManifest) -> None:
    names = ("documents", "tokens", "words")
    added = {name: getattr(manifest, name) - getattr(earlier, name) for name in names}
    logger.info(
        "Added %s documents, %s tokens and %s words to the corpus.",
        *(f"{value:,}" for value in added.values()),
        extra={"fields": added},
    )


def _suggest_embedding(manifest: CorpusManifest, types: dict[str, pa.DataType]) -> None:
    has_vectors = manifest.embedder or any(map(holds_vectors, types.values()))
    mean_length = manifest.tokens / manifest.documents
    if manifest.text.input == "text" and mean_length < _SHORT_DOCUMENT and not has_vectors:
        is_english = manifest.text.languages in ([], ["en"])
        logger.info(
            "The documents have only %.1f tokens on average. Short texts get better topics with --embed %s.",
            mean_length,
            "all-MiniLM-L6-v2" if is_english else "paraphrase-multilingual-MiniLM-L12-v2",
        )
